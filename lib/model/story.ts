// All that has happened in one revision of a run, whichever processes did it.
import type { PastTurn, TurnSoFar } from './history';

/** How a group stands, as the run has judged it. */
export interface GroupCounts {
  readonly count: number;
  readonly running: number;
  /** Those of them that have passed their start-up, and were not last seen to fail a check. */
  readonly healthy: number;
}

export interface HealthPoint extends GroupCounts {
  readonly time: number;
}

/** A time in which a group had no healthy copy. */
export interface Gap {
  readonly startedAt: number;
  /** Absent while it lasts. */
  readonly endedAt?: number;
  /** No process saw its end, so it may have been shorter. */
  readonly atMost?: boolean;
}

/** One group that the run has moved, or that served beside its script. */
export interface ServiceStory {
  readonly job: string;
  readonly group: string;
  /** Each holds until the next. Of a long run only some are kept, among them the first, the lowest and the last. */
  readonly points: readonly HealthPoint[];
  /** The latest. */
  readonly gaps: readonly Gap[];
  /** How many came before those, and how long they were in all. */
  readonly earlierGaps?: { readonly count: number; readonly ms: number };
  /** Nomad had called none of its running copies healthy, as with `update.max_parallel = 0`. So running has to do. */
  readonly unjudged?: boolean;
}

export interface Story {
  /** When the revision began. */
  readonly startedAt?: number;
  /** Those that have ended, the oldest first. A node that was tried again has several. */
  readonly turns: readonly PastTurn[];
  readonly inFlight: readonly TurnSoFar[];
  /** Those that belong to no turn, as rebalancing makes them. */
  readonly otherMoves?: number;
  /** The IDs of the nodes whose failure nobody has retried or released. */
  readonly failed: readonly string[];
  /** Those that came off worst are first. */
  readonly services: readonly ServiceStory[];
  /** How many more there are, none of which came off worse. */
  readonly servicesLeftOut?: number;
  /** When a process last told how they stood. A gap that is open may have ended since. */
  readonly seenAt?: number;
}

export const gapCountOf = ({ gaps, earlierGaps }: ServiceStory): number => gaps.length + (earlierGaps?.count ?? 0);

/** How long it has had no healthy copy. */
export const downMsOf = ({ gaps, earlierGaps }: ServiceStory, now: number): number =>
  gaps.reduce((ms, { startedAt, endedAt = now }) => ms + Math.max(0, endedAt - startedAt), earlierGaps?.ms ?? 0);

/** The first moment at which it had the fewest healthy copies. */
export const lowestOf = (points: readonly HealthPoint[]): HealthPoint =>
  points.reduce((lowest, point) => (point.count > 0 && point.healthy < lowest.healthy ? point : lowest));
