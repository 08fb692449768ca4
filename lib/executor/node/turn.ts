import type { NodeRef } from '../../model/cluster';
import type { Stage } from '../../model/node-record';
import type { GroupRef } from '../workloads/health-targets';
import type { Cohort } from './cohort';
import type { Transcript } from './transcript';

/** What this process remembers of one node's turn. A crash loses it, which costs only time. */
export class Turn implements Transcript {
  /** It ends for now, and the rollout decides when it goes on. */
  postponed = false;
  mayEvict = false;
  emptied = false;
  cohortIsEmpty = false;
  drainSet = false;
  reopened = false;
  rebooted = false;
  /** For emptying it. */
  deadline = Infinity;
  /** The stage whose gates this process has found it safe to open. */
  startedStage?: Stage;
  readonly moved: GroupRef[] = [];
  readonly tries = { empty: 0, park: 0, disturbed: 0 };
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
