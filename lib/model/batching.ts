import { coalesce } from './async';
import type { Clock } from './clock';

/** Up to this many nodes in flight, each asks Nomad for itself and at once. */
const FEW_NODES = 20;
const MS_PER_NODE = 1;
const LONGEST_DELAY_MS = 500;
const WOKEN_AT_ONCE = 40;

/** With many nodes in flight, work is done in batches: requests are shared, and waits wake a few at a time. */
export class Batching {
  nodesInFlight = 0;
  private readonly toWake = new Set<() => void>();

  constructor(private readonly clock: Clock) {}

  get manyInFlight(): boolean {
    return this.nodesInFlight > FEW_NODES;
  }

  /** Counts further nodes as in flight while a task deals with them. */
  async countingInFlight<T>(nodes: number, task: () => Promise<T>): Promise<T> {
    this.nodesInFlight += nodes;
    try {
      return await task();
    } finally {
      this.nodesInFlight -= nodes;
    }
  }

  /** Gives others time to join, if there are many. */
  gather(longestMs = LONGEST_DELAY_MS): Promise<void> | undefined {
    return this.manyInFlight ? this.clock.sleep(Math.min(longestMs, this.nodesInFlight * MS_PER_NODE)) : undefined;
  }

  /**
   * Calls `wake`, at once unless many nodes are in flight. Thousands that woke together would advance in step, and all
   * their garbage would live long enough to be costly.
   */
  stagger(wake: () => void): void {
    if (!this.manyInFlight) return wake();
    if (this.toWake.size === 0) this.clock.after(0, this.wakeSome);
    this.toWake.add(wake);
  }

  private readonly wakeSome = (): void => {
    let woken = 0;
    for (const wake of this.toWake) {
      if (woken++ === WOKEN_AT_ONCE) return void this.clock.after(0, this.wakeSome);
      this.toWake.delete(wake);
      wake();
    }
  };

  /** Shares one call of `request` among many callers. Each still gets a result that was read after it asked. */
  shared<T>(request: () => Promise<T>): () => Promise<T> {
    return coalesce(request, () => this.gather());
  }
}
