/** Time and chance, passed in so that the executor can run on virtual time and replay from a seed. */
export interface Clock {
  /** Milliseconds on a clock that never jumps, for measuring how long something takes. */
  now(): number;
  /** Milliseconds since the epoch, for what is shown, stored or compared with a window. */
  date(): number;
  /** Resolves after `ms`, or as soon as `signal` aborts. Never rejects. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
  /** Calls `wake` after `ms`, unless the function that it gives is called first. It costs less than a signal. */
  after(ms: number, wake: () => void): () => void;
  /** A number in [0, 1). */
  random(): number;
}

/** Node fires a longer one at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.timeOrigin + performance.now(),
  date: () => Date.now(),
  random: () => Math.random(),
  after: (ms, wake) => {
    if (ms === 0) {
      const immediate = setImmediate(wake);
      return () => clearImmediate(immediate);
    }
    const timer = setTimeout(wake, Math.min(ms, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
  sleep: (ms, signal) =>
    new Promise((resolve) => {
      if (signal?.aborted) return resolve();
      const wake = (): void => {
        cancel();
        signal?.removeEventListener('abort', wake);
        resolve();
      };
      const cancel = systemClock.after(ms, wake);
      signal?.addEventListener('abort', wake);
    }),
};

export function randomId(clock: Clock, length = 8): string {
  return Array.from({ length }, () => Math.floor(clock.random() * 36).toString(36)).join('');
}
