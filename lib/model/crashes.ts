// What a copy's crashes say about its node. Pure.
import type { Allocation, Crash } from './cluster';

/** For clocks that differ, and runs that vary. */
const MARGIN_MS = 5000;
/** Nobody is kept waiting longer to see whether a crash comes again. */
export const LONGEST_STAY_MS = 5 * 60_000;

/** How long each run of a copy lasts, if it keeps ending by itself. One that has since stayed up for longer does not. */
export function usualLifeMs({ crashes = [] }: Allocation, date: number): number | undefined {
  const last = crashes.at(-1);
  if (!last) return undefined;
  const lives = crashes.map(({ lastedMs }) => lastedMs);
  const upForMs = date - (last.restartedAt ?? date);
  return upForMs <= Math.max(...lives) * 1.5 + MARGIN_MS ? Math.min(...lives) : undefined;
}

/** Whether it is no worse than those from before the run. */
export const isUsual = (crash: Crash | undefined, lifeMs: number | undefined): boolean =>
  crash !== undefined && lifeMs !== undefined && crash.lastedMs >= lifeMs / 2;

export const canBeOutlived = ({ lastedMs }: Crash): boolean => lastedMs * 2 <= LONGEST_STAY_MS;

/** How long a copy must stay up to show that these are over. */
export const stayMsAfter = (crashes: readonly Crash[]): number =>
  Math.max(0, ...crashes.filter(canBeOutlived).map(({ lastedMs }) => Math.ceil(lastedMs * 2)));
