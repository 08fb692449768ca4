/** Chance that a seed replays. */
export class Random {
  private state: number;

  constructor(seed: number) {
    this.state = seed >>> 0;
  }

  /** In [0, 1): a counter, scrambled by the finalizer of MurmurHash3. */
  next(): number {
    let bits = (this.state = (this.state + 0x9e3779b9) >>> 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }

  /** A whole number, both ends included. */
  between(least: number, most: number): number {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  chance(probability: number): boolean {
    return this.next() < probability;
  }

  pick<T>(items: readonly T[]): T | undefined {
    return items[this.between(0, items.length - 1)];
  }

  uuid(): string {
    const word = (): string => (this.next() * 2 ** 32).toString(16).padStart(8, '0');
    const [b, c] = [word(), word()];
    return [word(), b.slice(0, 4), b.slice(4), c.slice(0, 4), c.slice(4) + word()].join('-');
  }

  fork(): Random {
    return new Random(this.next() * 2 ** 32);
  }
}
