// About how long one copy of a group takes to move, by its job's own timings.
import { median } from 'd3-array';
import { type Group, type JobGroup, minHealthyMsOf, proofMsOf, type Snapshot } from '../model/cluster';

/** Each runs from the moment at which the copy is told to stop. */
export interface MoveTimes {
  /** Until it has ended. Nomad starts its replacement only then. */
  readonly stopMs: number;
  /** Until its replacement serves. A group of one copy is down for so long, unless it is surged. */
  readonly downMs: number;
  /** Until its replacement has proved itself, and the next copy may go. */
  readonly moveMs: number;
  /** Whether a running copy showed how long it took to start. If not, a slow start is left out. */
  readonly measured: boolean;
}

/** Nomad's clients hear of a change, and report their own, after a moment. */
export const REPORT_MS = 250;
const NOMAD_DEFAULTS = { killTimeoutMs: 5000, healthyDeadlineMs: 300_000 };

/** A job that is not registered has no copies, and gets what its jobspec tells. */
export function moveTimesOf(snapshot: Pick<Snapshot, 'allocationsOf'>, { job, group }: JobGroup): MoveTimes {
  const delayMs = group.shutdownDelayMs ?? 0;
  // A copy that is older than its job's spec was updated in place, and its verdict is for that.
  const tookMs = median(snapshot.allocationsOf(job.key), (copy) =>
    copy.group === group.name && copy.createIndex >= job.specIndex
      ? servedAfterMs(group, copy.healthyAfterMs)
      : undefined,
  );
  // Most tasks end at once. An owner who has raised `kill_timeout` expects some of it to be used.
  const killMs = Math.max(0, (group.killTimeoutMs ?? 0) - NOMAD_DEFAULTS.killTimeoutMs) / 2;
  const stopMs = delayMs + Math.min(killMs, Math.max(0, (tookMs ?? Infinity) - delayMs)) + REPORT_MS;
  // The time of a copy that replaced another includes that one's stop.
  const downMs = Math.max(stopMs + REPORT_MS, tookMs ?? 0);
  return { stopMs, downMs, moveMs: downMs + proofMsOf(group) + REPORT_MS, measured: tookMs !== undefined };
}

/** A time beyond the deadline comes of clocks that differ. */
function servedAfterMs(group: Group, healthyAfterMs = Infinity): number | undefined {
  if (healthyAfterMs > (group.healthyDeadlineMs ?? NOMAD_DEFAULTS.healthyDeadlineMs)) return undefined;
  const stayedMs = [minHealthyMsOf(group), group.migrateHealthyMs ?? 0].filter((ms) => ms <= healthyAfterMs);
  return healthyAfterMs - Math.max(0, ...stayedMs);
}
