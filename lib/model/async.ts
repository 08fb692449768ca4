import { setMaxListeners } from 'node:events';
import type { Clock } from './clock';

/** Like `Promise.all`, but lets every task end before it throws, so that nothing still writes during clean-up. */
export async function eachAtOnce<T, R>(items: Iterable<T>, task: (item: T) => Promise<R>): Promise<R[]> {
  const tasks = [...items].map((item) => task(item));
  try {
    return await Promise.all(tasks);
  } catch (error) {
    await Promise.allSettled(tasks);
    throw error;
  }
}

export async function allOf(...tasks: Promise<unknown>[]): Promise<void> {
  await eachAtOnce(tasks, (task) => task);
}

/**
 * Shares one call of `read` among many callers. Each still gets a result that was read after it asked. `gather` is
 * awaited before each call, while more callers may join.
 */
export function coalesce<T>(read: () => Promise<T>, gather?: () => unknown): () => Promise<T> {
  let running: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return () => {
    if (!next) {
      next = (gather ? running.then(gather) : running).then(() => {
        next = undefined;
        return read();
      });
      running = next.catch(() => undefined);
    }
    return next;
  };
}

/** A controller that follows `parent` until it is aborted itself. A whole wave may listen to it. */
export function childController(parent?: AbortSignal): AbortController {
  const child = new AbortController();
  setMaxListeners(0, child.signal);
  if (!parent) return child;
  const follow = (): void => child.abort(parent.reason);
  if (parent.aborted) follow();
  else parent.addEventListener('abort', follow);
  child.signal.addEventListener('abort', () => parent.removeEventListener('abort', follow));
  return child;
}

/** Wakes one waiter. A ring while nobody waits is kept, so none falls between a check and the wait after it. */
export class Bell {
  private rung = false;
  private wake?: () => void;
  /** It outlasts a ring, since a new timer for each of a busy job's events is costly. */
  private alarm?: { readonly at: number; readonly cancel: () => void };

  constructor(private readonly clock: Clock) {}

  readonly ring = (): void => {
    this.rung = true;
    this.wake?.();
  };

  /** Until it rings, or for at most `ms`. */
  async wait(ms: number): Promise<void> {
    if (!this.rung) {
      const at = this.clock.now() + ms;
      if (at < (this.alarm?.at ?? Infinity)) this.setAlarm(at, ms);
      await new Promise<void>((resolve) => (this.wake = resolve));
    }
    this.rung = false;
  }

  /** Ends its timer, which would keep the process alive. */
  silence(): void {
    this.alarm?.cancel();
    this.alarm = undefined;
  }

  private setAlarm(at: number, ms: number): void {
    this.silence();
    const cancel = this.clock.after(ms, () => {
      this.alarm = undefined;
      this.ring();
    });
    this.alarm = { at, cancel };
  }
}

/** Shares one result of `read` for `ms` from when it was asked for. A failure is not kept. */
export function cached<T>(clock: Clock, ms: number, read: () => Promise<T>): () => Promise<T> {
  let last: { until: number; result: Promise<T> } | undefined;
  return () => {
    if (!last || clock.now() >= last.until) {
      last = { until: clock.now() + ms, result: read() };
      last.result.catch(() => (last = undefined));
    }
    return last.result;
  };
}
