import type { NodeRef } from './cluster';
import type { StepTime } from './steps';
import type { Who } from './who';

export const TURN_RESULTS = ['done', 'drained', 'released', 'failed', 'unknown'] as const;

/** The `KEY=VALUE` lines that a turn's scripts have left. */
export type Outputs = Readonly<Record<string, string>>;

/** What is known of a turn while it lasts. What the records do not tell is absent. */
export interface TurnSoFar extends NodeRef {
  readonly startedAt?: number;
  readonly steps?: readonly StepTime[];
  readonly moves?: number;
  readonly rebooted?: boolean;
  readonly outputs?: Outputs;
}

/** One turn of one node. */
export interface PastTurn extends TurnSoFar {
  readonly result: (typeof TURN_RESULTS)[number];
  readonly endedAt: number;
  readonly message?: string;
  readonly exitCode?: number;
  /** It is done on a person's word, and not since the job passed. */
  readonly byHand?: boolean;
  /** It ran `undo`, and not the job. */
  readonly undo?: boolean;
  /** The job's digest. */
  readonly job?: string;
  readonly revision?: string;
  /** The `beganAt` of its run's record, which tells it from an earlier run of the same name and revision. */
  readonly beganAt?: number;
  readonly by?: Who;
}

export interface HistoryReport {
  readonly version: 1;
  /** The oldest first. */
  readonly turns: readonly (PastTurn & { readonly run: string })[];
}
