import { childController } from '../model/async';
import type { Clock } from '../model/clock';

const USUAL_MS = 120_000;
/** For cleaning up after Ctrl-C. Whoever pressed it is waiting. */
const CANCELLED_MS = 4000;

/** How long a request is tried again while a service that has answered before does not. */
export class Patience {
  private readonly absences = new Set<{ readonly until: number }>();
  private readonly cancelling = childController();
  private cancelledAt?: number;

  constructor(private readonly clock: Clock) {}

  get isCancelled(): boolean {
    return this.cancelledAt !== undefined;
  }

  /** Whether what was first tried at `since` is worth another try. */
  lasts(since: number): boolean {
    const now = this.clock.now();
    if (this.cancelledAt !== undefined) return since >= this.cancelledAt && now < since + CANCELLED_MS;
    return now < since + USUAL_MS || [...this.absences].some(({ until }) => now < until);
  }

  /** Between two tries. A cancellation ends it. */
  rest(ms: number): Promise<void> {
    if (this.cancelledAt === undefined) return this.clock.sleep(ms, this.cancelling.signal);
    return this.clock.sleep(Math.min(ms, CANCELLED_MS / 4));
  }

  cancel(): void {
    this.cancelledAt ??= this.clock.now();
    this.cancelling.abort();
  }

  /** For a task that may itself take the service away, for up to `ms`. */
  async expectingAbsence<T>(ms: number, task: () => Promise<T>): Promise<T> {
    const absence = { until: this.clock.now() + ms };
    this.absences.add(absence);
    try {
      return await task();
    } finally {
      this.absences.delete(absence);
    }
  }
}
