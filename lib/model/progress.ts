// What the journal keeps besides its nodes.
import { digest } from './digest';
import { sameDigests, type Hold, type NodeRecord, type WorkDigests } from './node-record';
import type { ExpectedEnd } from './estimate';
import type { Signature } from './who';
import { count } from './words';

export const RUN_STATUSES = ['running', 'grace', 'paused', 'halted', 'done', 'aborted', 'released'] as const;

export interface RunRecord {
  readonly name: string;
  readonly kind: 'maintenance' | 'drain';
  readonly status: (typeof RUN_STATUSES)[number];
  readonly work: WorkDigests;
  readonly revision?: string;
  /** The group's size at first start, which a percentage refers to. */
  readonly groupSize: number;
  /** Names the caller's attempt, so that Terraform can ask whether that very one finished. */
  readonly ticket?: string;
  readonly scope?: string;
  /** When this revision began. Absent if a release that did not record that began it. */
  readonly beganAt?: number;
  readonly updatedAt: number;
  readonly message?: string;
  /** These three are absent at their defaults. */
  readonly strategy?: 'continuous';
  readonly overlap?: boolean;
  readonly cordon?: 'brief';
  /** Why no further node starts, while the run goes on. */
  readonly waitingFor?: readonly string[];
  /** While it goes on, or has paused for a window. It is only shown. */
  readonly expectedEnd?: ExpectedEnd;
  /** It has halted, but was only interrupted, or a person has seen to it since. A controller then goes on. */
  readonly mayGoOn?: boolean;
  /** It has halted at its very end, and only for the nodes that it had to skip. */
  readonly onlySkipped?: boolean;
  /** It has paused for the windows of jobs' owners. */
  readonly forWindows?: boolean;
  /** Why it halts, from the moment that it knows until its nodes in flight have finished. */
  readonly halting?: string;
}

export const reachedItsEnd = (run: RunRecord | undefined): boolean =>
  run?.status === 'done' || (run?.status === 'halted' && run.onlySkipped === true);

/** Who took the run up last, and when. */
export interface Actor extends Signature {
  readonly scope?: string;
}

/** A deploy has left the run to the controller, or the controller has it as a source. */
export interface Handed extends Signature {
  readonly work: WorkDigests;
  readonly revision?: string;
  readonly ticket?: string;
  /** Its schedule decides the revisions. It is only shown, in the JSON of `status`. */
  readonly scheduled?: boolean;
  readonly source?: boolean;
}

/** How many healthy copies a group had before the run moved any, and so must have again. */
export interface HealthTarget {
  readonly job: string;
  readonly group: string;
  /** 0 for a system job that is only to be called back to the nodes that return. */
  readonly healthy: number;
  /** Of the job, when those copies served. */
  readonly version?: number;
  /** Tells apart the `drain` commands that share a name. */
  readonly scope?: string;
  /** For a system job whose template a move may restart. */
  readonly served?: Served;
}

/** Where a system job was healthy: on each node that had a copy at Nomad's `index`, but for those listed. */
export interface Served {
  readonly index: number;
  readonly specIndex: number;
  /** The starts of nodes' IDs. */
  readonly except: readonly string[];
}

/** How often a group of one copy has been down under one plan. */
export interface GapTally {
  readonly job: string;
  readonly group: string;
  readonly scope?: string;
  readonly plan: string;
  readonly count: number;
  /** The allocation that was stopped last. */
  readonly last: string;
}

export interface UpdateSettings {
  readonly Canary: number;
  readonly MaxParallel: number;
  readonly AutoPromote: boolean;
  readonly AutoRevert: boolean;
}

/** A temporary edit of one group of somebody's job. */
export interface SurgeRecord {
  readonly job: string;
  readonly group: string;
  /** The owner's version. */
  readonly version: number;
  readonly before: UpdateSettings | null;
  readonly during: UpdateSettings;
  /** Which `drain` command made it, of those that share a name. */
  readonly scope?: string;
}

/** One copy's group and node. */
export interface CopyRecord {
  readonly job: string;
  readonly group: string;
  readonly node: string;
  readonly scope?: string;
}

/** A copy that is stopped to wait for its own node. */
export interface StayRecord extends CopyRecord {
  /** A temporary edit of its job keeps it from other nodes. */
  readonly pinned: boolean;
  /** It must be healthy again, and not only placed. */
  readonly served: boolean;
  /** The job's version and the group's count, as of the stop. */
  readonly version: number;
  readonly count: number;
}

/** A copy that is stopped to move, and whose disk has yet to be seen on its next node. */
export interface DiskRecord extends CopyRecord {
  readonly allocation: string;
  /** The group's count, and the size of the disk, before the stop. */
  readonly count: number;
  readonly bytes: number;
}

/** A point at which a run waits for a person. */
export interface Approval {
  readonly work: WorkDigests;
  readonly point: 'canary' | 'wave';
  /** How many nodes had had their turn. */
  readonly after: number;
  /** Absent while it is waited for. */
  readonly given?: Signature;
  /** How many nodes the wave that it allowed has taken out. */
  readonly spentOn?: number;
}

/** Nomad's index when a revision first began. */
export interface Beginning {
  readonly revision: string;
  readonly index: number;
}

/** How bunched a group was before the run moved any of it. */
export interface Bunching {
  readonly job: string;
  readonly group: string;
  /** The most copies that shared a node, under `node`, and a value of each `spread` attribute, under its name. */
  readonly most: Readonly<Record<string, number>>;
  readonly scope?: string;
  /** Set once rebalancing has begun: a copy with a higher index has been moved by it. */
  readonly movedAfter?: number;
}

/** One name's part of the journal. */
export interface Progress {
  readonly run?: RunRecord;
  /** `at` tells one abort from the next. */
  readonly abort?: { readonly work: WorkDigests; readonly at?: number };
  readonly nodes: ReadonlyMap<string, NodeRecord>;
  readonly pause?: Signature;
  readonly approvals?: ReadonlyMap<string, Approval>;
  readonly beginning?: Beginning;
}

/** Another run's hold on a node. */
export interface OtherHold {
  readonly run: string;
  readonly record: NodeRecord & { readonly hold: Hold };
  /** A process that lives is taking the node through its turn. */
  readonly inTurn: boolean;
  /** The node will be open again with no person's help. */
  readonly temporary: boolean;
}

/** Changes whenever somebody takes the run up, or its work changes. It needs no two clocks to agree. */
export const takeUpDigest = (run: RunRecord | undefined, actor: Actor | undefined): string | undefined =>
  run && digest([run.work, actor?.at ?? 0]);

export const describePoint = ({ point, after }: Approval): string =>
  point === 'canary' ? 'after the canary nodes' : `after ${count(after, 'node')}`;

export const lastApprovalOf = (approvals: readonly Approval[], digests: WorkDigests): Approval | undefined =>
  approvals.filter((each) => sameDigests(each.work, digests)).sort((a, b) => b.after - a.after)[0];

/** The approval at which a run has stopped, if nobody has given it since. */
export function awaitedApproval(approvals: readonly Approval[], run: RunRecord | undefined): Approval | undefined {
  const last = run && lastApprovalOf(approvals, run.work);
  return last?.given || run?.status === 'done' ? undefined : last;
}
