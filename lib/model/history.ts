import type { NodeRef } from './cluster';
import type { Who } from './who';

export const TURN_RESULTS = ['done', 'drained', 'released', 'failed', 'unknown'] as const;

/** One turn of one node. What the records do not tell is absent. */
export interface PastTurn extends NodeRef {
  readonly result: (typeof TURN_RESULTS)[number];
  readonly startedAt?: number;
  readonly endedAt: number;
  readonly rebooted?: boolean;
  readonly message?: string;
  readonly revision?: string;
  readonly by?: Who;
}

export interface HistoryReport {
  readonly version: 1;
  /** The oldest first. */
  readonly turns: readonly (PastTurn & { readonly run: string })[];
}
