/** What takes time that nobody can tell beforehand. */
export const UNKNOWNS = ['script', 'reboot', 'hooks', 'batch', 'grace', 'approval', 'pauses', 'rebalance'] as const;
export type Unknown = (typeof UNKNOWNS)[number];

/** How long a run will take if every turn ends well. It is only shown, and no run decides anything by it. */
export interface Estimate {
  /** Milliseconds of work, without the waits for a window. */
  readonly duration: number;
  readonly startsAt: number;
  readonly endsAt: number;
  /** In how many of them nodes start. Absent if no window or blackout binds the run. */
  readonly windows?: number;
  /** How many earlier turns told how long the steps take. With none, it rests on the jobs' own timings alone. */
  readonly turnsMeasured: number;
  readonly leftOut: readonly Unknown[];
}

/** When a run that has begun should end. */
export type ExpectedEnd = Pick<Estimate, 'endsAt' | 'leftOut'>;

export const endOf = (estimate: Estimate | undefined): ExpectedEnd | undefined =>
  estimate && { endsAt: estimate.endsAt, leftOut: estimate.leftOut };
