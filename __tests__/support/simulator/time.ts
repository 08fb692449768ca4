interface Timer {
  readonly at: number;
  readonly order: number;
  action?: () => void;
  /** It settles a promise, so the code that waits on it must run before time moves on. */
  readonly wakes: boolean;
}

const earlier = (a: Timer, b: Timer): boolean => a.at < b.at || (a.at === b.at && a.order < b.order);
const untilIdle = (): Promise<void> => new Promise((resolve) => setImmediate(resolve));

/** A queue of timers, and a clock that jumps from one to the next. */
export class VirtualTime {
  private readonly heap: Timer[] = [];
  private made = 0;

  constructor(public now: number) {}

  /** Gives a function that cancels it. */
  after(ms: number, action: () => void, wakes = false): () => void {
    const timer: Timer = { at: this.now + Math.max(0, Math.ceil(ms)), order: this.made++, action, wakes };
    if (Number.isFinite(timer.at)) this.push(timer);
    return () => (timer.action = undefined);
  }

  /** Runs until `done` holds or `limitMs` have passed, and tells which. */
  async until(done: () => boolean, limitMs: number): Promise<boolean> {
    const end = this.now + limitMs;
    await untilIdle();
    while (!done()) {
      if ((this.heap[0]?.at ?? Infinity) > end) {
        this.now = end;
        return false;
      }
      if (this.fire()) await untilIdle();
    }
    return true;
  }

  /** Runs what is due by `time`, without waiting for promises. The wall clock can drive the simulator this way. */
  advanceTo(time: number): void {
    while ((this.heap[0]?.at ?? Infinity) <= time) this.fire();
    this.now = Math.max(this.now, time);
  }

  private fire(): boolean {
    const { at, action, wakes } = this.pop();
    if (!action) return false;
    this.now = at;
    action();
    return wakes;
  }

  private push(timer: Timer): void {
    const { heap } = this;
    let i = heap.length;
    for (; i > 0 && earlier(timer, heap[(i - 1) >> 1]!); i = (i - 1) >> 1) heap[i] = heap[(i - 1) >> 1]!;
    heap[i] = timer;
  }

  private pop(): Timer {
    const { heap } = this;
    const first = heap[0]!;
    const last = heap.pop()!;
    if (heap.length === 0) return first;
    let i = 0;
    for (let child = 1; child < heap.length; i = child, child = 2 * i + 1) {
      if (child + 1 < heap.length && earlier(heap[child + 1]!, heap[child]!)) child++;
      if (!earlier(heap[child]!, last)) break;
      heap[i] = heap[child]!;
    }
    heap[i] = last;
    return first;
  }
}
