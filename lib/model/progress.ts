import type { JobRef, Node, NodeRef } from './cluster';

/** Digests of what a run does to a node. */
export interface Work {
  readonly revision: string;
  readonly job: string;
}

export const STAGES = ['job', 'reboot', 'verify'] as const;
export type Stage = (typeof STAGES)[number];

/**
 * pending -> begun -> out -> running -> returning -> done, or for a drain ... -> out -> drained.
 * Any state in flight may end in failed or unknown. A retry makes that pending again, with its hold kept.
 * A node that is withdrawn before any task has started goes back to what it was.
 */
export const NODE_STATES = [
  'pending',
  /** Parked or cordoned; nothing evicted yet. */
  'begun',
  'out',
  /** A gate may have been opened. */
  'running',
  /** Passed, and on its way back. */
  'returning',
  'done',
  'drained',
  'failed',
  'unknown',
] as const;
export type NodeState = (typeof NODE_STATES)[number];

export const HOLDS = [
  /** Cordoned so that work does not land on it before its turn. */
  'waiting',
  /** Taken out by a wave. */
  'wave',
  /** Finished, and held by `keepIneligible`. */
  'kept',
  /** Ours to reopen once somebody else's Consul maintenance ends. */
  'consul',
  /** About to be reopened. Other runs do not count this as a hold, or two could each wait for the other. */
  'releasing',
] as const;
export type Hold = (typeof HOLDS)[number];

/** What one run has done to one node. Each field that names a change is written before that change. */
export interface NodeRecord extends NodeRef {
  readonly state: NodeState;
  /** What it last ran or failed. Without a `stage` or a failure, it passed that. */
  readonly work?: Work;
  readonly hold?: Hold;
  /** It was cordoned before our hold, so it stays cordoned after. */
  readonly cordonedBefore?: boolean;
  /** When the node's latest drain started, as of our hold: a later one is somebody else's. */
  readonly drainBefore?: string;
  /** Nomad's own drain is ours to end. */
  readonly drainSet?: boolean;
  /** Consul maintenance is ours to end. */
  readonly consulSet?: boolean;
  /** The node meta that `consul-sync` publishes is ours to remove. */
  readonly metaSet?: boolean;
  /** It is out already, and this attempt has yet to pass `beforeDrain`. */
  readonly beforeDrainOwed?: boolean;
  /** The hook `afterReturn` is owed. */
  readonly hooked?: boolean;
  /** Drained without the lease and outside the budget. */
  readonly urgent?: boolean;
  /** Which `drain` command took it, of those that share a name. */
  readonly scope?: string;
  /** Short digests of the system jobs that were healthy on it. */
  readonly systemJobs?: readonly string[];
  readonly parked?: JobRef;
  /** The latest stage whose gate was opened. It stays through a retry: such a node is not returned unless it passes. */
  readonly stage?: Stage;
  /** A task of an earlier attempt ran on it, and did not pass. */
  readonly tried?: boolean;
  /** Stages before this one have passed and are not run again. */
  readonly resumeAt?: Stage | 'return';
  readonly graceUntil?: number;
  readonly startedAt?: number;
  readonly endedAt?: number;
  readonly moves?: number;
  readonly exitCode?: number;
  readonly message?: string;
}

export const RUN_STATUSES = ['running', 'grace', 'paused', 'halted', 'done', 'aborted', 'released'] as const;

export interface RunRecord {
  readonly name: string;
  readonly kind: 'maintenance' | 'drain';
  readonly status: (typeof RUN_STATUSES)[number];
  readonly work: Work;
  readonly revision?: string;
  /** The group's size at first start, which a percentage refers to. */
  readonly groupSize: number;
  /** Names the caller's attempt, so that Terraform can ask whether that very one finished. */
  readonly ticket?: string;
  readonly scope?: string;
  readonly updatedAt: number;
  readonly message?: string;
}

/** Health that a run has taken from a group and must see restored. */
export interface Debt {
  readonly job: string;
  readonly group: string;
  /** 0 for a system job that is only to be called back to the nodes that return. */
  readonly healthy: number;
  /** Tells apart the `drain` commands that share a name. */
  readonly scope?: string;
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
  /** Made without the lease, so another run cannot tell that its maker is dead until `until`. */
  readonly unleased?: { readonly scope: string; readonly until: number };
}

/** One name's part of the journal. */
export interface Progress {
  readonly run?: RunRecord;
  readonly abort?: { readonly work: Work };
  readonly nodes: ReadonlyMap<string, NodeRecord>;
}

/** Another run's hold on a node. */
export interface Claim {
  readonly run: string;
  readonly record: NodeRecord;
  /** A cordon that is lifted before any other run starts, by its run or by the one that takes over. */
  readonly temporary: boolean;
}

export const isInFlight = (record: NodeRecord | undefined): boolean =>
  record?.state === 'begun' || record?.state === 'out' || record?.state === 'running' || record?.state === 'returning';

export const hasFailed = (record: NodeRecord | undefined): boolean =>
  record?.state === 'failed' || record?.state === 'unknown';

/** It failed, is still held, and may now be tried again. */
export const isRetrying = (record: NodeRecord | undefined): boolean =>
  record?.state === 'pending' && record.hold === 'wave';

export const holds = (record: NodeRecord | undefined): boolean =>
  record?.hold !== undefined && record.hold !== 'releasing';

/** Whether it counts against `maxUnavailable`. */
export const isOut = (record: NodeRecord | undefined): boolean =>
  record !== undefined &&
  !record.urgent &&
  (record.hold === 'kept' || (record.hold === 'wave' && record.state !== 'begun' && record.state !== 'drained'));

export const sameWork = (a: Work | undefined, b: Work): boolean => a?.revision === b.revision && a.job === b.job;

/** Whether somebody else has set a drain on a node since we took our hold. It then stays theirs. */
export function drainedByOthers(record: NodeRecord, { lastDrain, draining }: Node): boolean {
  if (!lastDrain || lastDrain.run !== undefined || lastDrain.startedAt === record.drainBefore) return false;
  return !lastDrain.onShutdown || (draining && !record.drainSet);
}
