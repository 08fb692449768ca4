import type { JobRef, NodeRef } from './cluster';
import type { ControllerNote } from './controller';
import type { LiveView } from './live';
import type {
  Ahead,
  Attempt,
  Expectations,
  Failure,
  Hold,
  HoldKind,
  LocalProcess,
  NodeState,
  TurnFacts,
} from './node-record';
import type { Approval, Handed, RunRecord, StayRecord } from './progress';
import type { Signature } from './who';

/** A node's record with all its fields side by side, as `status` prints it. */
export interface FlatRecord
  extends NodeRef, TurnFacts, Failure, Expectations, Partial<Attempt>, Omit<Hold, 'kind' | 'outOfTurn'> {
  /** A node that is proving itself is `returning` with no hold. */
  readonly state: Exclude<NodeState, 'proving'>;
  readonly hold?: HoldKind;
  /** The hold's `outOfTurn`. */
  readonly urgent?: boolean;
  readonly parked?: JobRef;
  readonly metaSet?: boolean;
  readonly ahead?: Ahead;
  readonly local?: LocalProcess;
  readonly replaces?: string;
  readonly beforeDrainOwed?: boolean;
  /** The hook `afterReturn` is owed. */
  readonly hooked?: boolean;
  readonly graceUntil?: number;
}

/** A node as the cluster has it now. */
export interface NodeNow {
  /** Nomad's, or `gone`. */
  readonly status: string;
  readonly eligible?: boolean;
}

export interface NodeStatus extends FlatRecord {
  /** Whether its record is of the run's latest revision and job. */
  readonly current: boolean;
  /** The revision of its record. */
  readonly revision?: string;
  readonly now?: NodeNow;
  /** The run is an undo, and no job that it could take back began here. */
  readonly spared?: boolean;
  /** It has left the run's group. */
  readonly unmatched?: boolean;
}

export interface ProcessStatus {
  readonly run: string;
  readonly holder: string;
  readonly startedAt: number;
  readonly renewedAt: number;
  readonly scope?: string;
}

export interface RunStatus {
  readonly name: string;
  readonly run?: RunRecord;
  readonly aborted: boolean;
  /** Set from `pause` until `resume`. */
  readonly paused?: Signature;
  /** Those of the latest revision. The last may still be waited for. */
  readonly approvals?: readonly Approval[];
  /** Those of which the journal has a record. */
  readonly nodes: readonly NodeStatus[];
  /** The other nodes of the group. Absent if the records do not tell which nodes it has. */
  readonly unreached?: readonly NodeStatus[];
  /** How many nodes there are in all. */
  readonly total?: number;
  /** Whether a process is at work on it. */
  readonly underWay?: boolean;
  readonly live?: LiveView;
  readonly startedBy?: Signature;
  readonly handed?: Handed;
  /** Absent if the token may not read it. */
  readonly controller?: ControllerNote;
  /** Those that have a lease. One that was killed stays here until a run has seen that. */
  readonly processes?: readonly ProcessStatus[];
  /** Jobs that carry a temporary edit. */
  readonly surged: readonly string[];
  /** The copies that were stopped to wait for their own nodes. `dropped` if a deploy has taken the pin from one since. */
  readonly staying?: readonly (StayRecord & { readonly nodeName?: string; readonly dropped?: boolean })[];
}

export interface Status {
  readonly version: 1;
  /** The first of `leases`. */
  readonly lease?: ProcessStatus;
  /** One for each process that is at work in the region. */
  readonly leases?: readonly ProcessStatus[];
  readonly runs: readonly RunStatus[];
}
