import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

/** Polls until `probe` returns something truthy. An error counts as "not yet", and the last one is reported. */
export async function waitFor<T>(
  what: string,
  probe: () => T | Promise<T>,
  timeoutMs = 60_000,
): Promise<Exclude<T, false | undefined | null>> {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    let reason = '';
    try {
      const value = await probe();
      if (value) return value as Exclude<T, false | undefined | null>;
    } catch (error) {
      if (error instanceof Hopeless) throw error;
      reason = `: ${String(error)}`;
    }
    if (Date.now() > deadline) throw new Error(`Waited ${timeoutMs / 1000}s for ${what}${reason}`);
    await sleep(100);
  }
}

/** Thrown by a probe to end the wait at once. */
export class Hopeless extends Error {}
