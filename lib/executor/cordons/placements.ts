import pLimit from 'p-limit';
import type { Mirror } from '../../cluster/mirror';
import type { Clock } from '../../model/clock';

/** A scheduler that takes longer than this only costs a second move. */
const SCHEDULER_PATIENCE_MS = 10_000;
const POLL_MS = 10;

/** Knows when the scheduler is placing replacements of ours, since they would land on any node that opened just then. */
export class Placements {
  private underWay = 0;
  private pause?: Promise<unknown>;
  private readonly pauses = pLimit(1);

  constructor(
    private readonly view: Pick<Mirror, 'schedulerIsBehind'>,
    private readonly clock: Clock,
  ) {}

  get busy(): boolean {
    return this.underWay > 0;
  }

  /** For a task that makes the scheduler place work. */
  async during<T>(task: () => Promise<T>): Promise<T> {
    while (this.pause) await this.pause;
    this.underWay++;
    try {
      return await task();
    } finally {
      this.underWay--;
    }
  }

  /** For a task that opens nodes for a moment. */
  paused<T>(task: () => Promise<T>): Promise<T> {
    return this.pauses(() => {
      const result = this.over().then(task);
      const pause = result.catch(() => undefined).then(() => void (this.pause === pause && (this.pause = undefined)));
      this.pause = pause;
      return result;
    });
  }

  /** Resolves once all that was asked for has been placed. */
  async over(): Promise<void> {
    const { view, clock } = this;
    for (
      let since = clock.now();
      this.busy || (view.schedulerIsBehind && clock.now() - since < SCHEDULER_PATIENCE_MS);
    ) {
      if (this.busy) since = clock.now();
      await clock.sleep(Math.max(POLL_MS, (clock.now() - since) / 10));
    }
  }
}
