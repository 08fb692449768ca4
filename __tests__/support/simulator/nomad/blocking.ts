import type { HttpRequest } from '../../../../lib/clients/transport';
import type { World } from '../world';

/** Lists of variables that wait for a change. As in Nomad, any variable raises the index, and only the prefix wakes. */
export class BlockingQueries {
  private index = 1;
  private readonly waiting = new Map<() => void, string>();

  constructor(private readonly world: World) {
    world.observers.push((fact) => {
      if (fact.type !== 'variable') return;
      this.index = world.store.index;
      for (const [wake, prefix] of [...this.waiting]) if (fact.path.startsWith(prefix)) wake();
    });
  }

  /** Calls `answer` when Nomad would, which for any other request is at once. */
  hold({ url, signal }: HttpRequest, answer: () => void): void {
    const query = /\/v1\/vars\?.*wait=/.test(url) ? new URL(url).searchParams : undefined;
    if (!query || signal?.aborted || Number(query.get('index')) < this.index) return answer();
    const wake = (): void => {
      cancel();
      this.waiting.delete(wake);
      signal?.removeEventListener('abort', wake);
      this.world.time.after(0, answer);
    };
    const cancel = this.world.time.after(parseInt(query.get('wait')!), wake);
    this.waiting.set(wake, query.get('prefix')!);
    signal?.addEventListener('abort', wake);
  }
}
