/** A map that forgets an entry at the second `age` after it was set. */
export class Recent<T> {
  private young = new Map<string, T>();
  private old = new Map<string, T>();

  get(key: string): T | undefined {
    return this.young.get(key) ?? this.old.get(key);
  }

  has(key: string): boolean {
    return this.young.has(key) || this.old.has(key);
  }

  set(key: string, value: T): void {
    this.young.set(key, value);
  }

  age(): void {
    [this.old, this.young] = [this.young, new Map<string, T>()];
  }
}
