import type { NodeRef } from '../../model/cluster';
import type { Stage } from '../../model/node-record';
import type { OnLine } from '../node-job/runner';
import type { Reporter } from '../reporter';
import type { GroupRef } from '../workloads/health-targets';
import type { MovingPlan } from '../workloads/movers';

/** What is known of the nodes that started together. */
export interface Cohort {
  readonly moving: MovingPlan;
  /** The wait for the groups that an earlier process moved, which its nodes share. */
  earlierMoves?: Promise<unknown>;
}

export interface Transcript {
  /** The end of a node's output. */
  log?: string[];
}

const LINES_KEPT = 20;

export const relayTo =
  (reporter: Reporter, { id, name }: NodeRef, transcript: Transcript): OnLine =>
  (task, line) => {
    transcript.log = [...(transcript.log ?? []), line].slice(-LINES_KEPT);
    reporter.emit({ type: 'log', node: { id, name }, task, line });
  };

/** What this process remembers of one node's turn. The record has its state, and a crash costs only time. */
export class Turn implements Transcript {
  emptied = false;
  drainSet = false;
  reopened = false;
  rebooted = false;
  /** For emptying it. */
  deadline = Infinity;
  /** The stage whose gates this process has found it safe to open. */
  startedStage?: Stage;
  readonly moved: GroupRef[] = [];
  readonly tries = { empty: 0, park: 0, disturbed: 0, crowdedOut: 0, start: 0 };
  log?: string[];

  constructor(
    readonly node: NodeRef,
    readonly cohort: Cohort,
    /** An earlier process may have evicted work from it. */
    readonly resumed: boolean,
    /** Lets another node start, though this turn goes on. */
    readonly freeSlot: () => void,
  ) {}

  /** Work may have got onto the node since it was emptied. */
  emptyAgain(): void {
    this.emptied = false;
    this.drainSet = false;
  }
}
