import type { OwnerTerms } from './owner-terms';

/** CPU in MHz and memory in MB. */
export interface Size {
  readonly cpu: number;
  readonly memory: number;
}

export interface NodeRef {
  readonly id: string;
  readonly name: string;
}

export interface ConsulNode {
  readonly name: string;
  readonly datacenter?: string;
  readonly partition?: string;
}

/** What events and single reads tell of a node, and lists leave out. */
export interface NodeFacts {
  /** The IDs of the CSI node plugins that are healthy. */
  readonly plugins: readonly string[];
  /** The Consul agent that Nomad has found on it. */
  readonly consul?: ConsulNode;
}

/** Its size is what the scheduler may hand out. */
export interface Node extends NodeRef, Size {
  readonly address: string;
  readonly datacenter: string;
  readonly pool: string;
  readonly nodeClass: string;
  readonly version: string;
  readonly status: string;
  readonly eligible: boolean;
  readonly draining: boolean;
  /** Known from events and single reads; lists leave it out. */
  readonly drainHasDeadline: boolean;
  /** The current or latest drain. `run` is set if one of our runs made it, `onShutdown` if the agent itself did. */
  readonly lastDrain?: { readonly startedAt: string; readonly run?: string; readonly onShutdown: boolean };
  /** Those that are healthy. */
  readonly drivers: readonly string[];
  /** Their paths, by name. */
  readonly hostVolumes?: Readonly<Record<string, string>>;
  readonly facts?: NodeFacts;
  readonly createIndex: number;
  readonly modifyIndex: number;
}

export interface JobRef {
  readonly namespace: string;
  readonly jobId: string;
}

export interface TaskEvent {
  readonly type: string;
  readonly message: string;
  readonly exitCode: number;
}

export interface TaskState {
  readonly state: string;
  readonly failed: boolean;
  readonly started: boolean;
  readonly events: readonly TaskEvent[];
}

/** An end of a task that nobody asked for, with any exit code. The times are by its client's clock. */
export interface Crash {
  readonly at: number;
  /** How long the task had run. */
  readonly lastedMs: number;
  readonly restartedAt?: number;
}

export interface Allocation extends JobRef, Size {
  readonly id: string;
  /** `namespace/job`. */
  readonly job: string;
  readonly jobType: string;
  readonly group: string;
  readonly nodeId: string;
  /** The servers want it to run, and nobody has asked for it to move. */
  readonly wanted: boolean;
  /** Asked to move, but the scheduler has not yet acted on that. */
  readonly leaving: boolean;
  readonly clientStatus: string;
  /** Nomad's verdict on its start-up. It is a latch: it says nothing about now. */
  readonly startedHealthy?: boolean;
  /** From its placement until its latest good verdict, which an update in place makes a late one. */
  readonly healthyAfterMs?: number;
  /** The time of that verdict, by its node's clock. */
  readonly healthyAt?: number;
  /** Of a system job's copies, only those get a verdict. */
  readonly inDeployment?: boolean;
  readonly canary: boolean;
  readonly restarting: boolean;
  /** Those that have yet to start while others run. */
  readonly pendingTasks?: readonly string[];
  /** How often its tasks have been restarted, as far as is known. */
  readonly restarts?: number;
  /** The latest restart was asked for, by a template or a person. */
  readonly toldToRestart?: boolean;
  /** The last few, oldest first. The list of all allocations does not tell of them. */
  readonly crashes?: readonly Crash[];
  /** As of the last list or read. Events do not tell of an update in place. */
  readonly jobVersion?: number;
  /** Only a node's own list tells of it, and only for one that has ended. */
  readonly legacy?: Legacy;
  /** Kept for maintenance jobs only. */
  readonly tasks?: Readonly<Record<string, TaskState>>;
  readonly createIndex: number;
  readonly modifyIndex: number;
}

/** What becomes of the migrating disk of an allocation that has ended. */
export interface Legacy {
  /** The ID of the allocation that Nomad copies it to. */
  readonly heir?: string;
  /** It has failed, and Nomad will replace it after a delay. */
  readonly awaitsHeir: boolean;
}

export interface HostVolumeClaim {
  readonly source: string;
  readonly writable: boolean;
  readonly perAlloc: boolean;
  readonly sticky: boolean;
}

/** A constraint on a node's own values. */
export interface NodeRule {
  readonly target: string;
  readonly operand: string;
  readonly value: string;
}

export const ruleKey = ({ target, operand, value }: NodeRule): string => `${target} ${operand} ${value}`;

/** A `*` in its name stands for what is known only where the task runs. */
export interface ServiceName {
  readonly provider: 'nomad' | 'consul';
  readonly name: string;
}

/** The templates that restart a group's tasks when the addresses of some services change. */
export interface Reading {
  readonly services: readonly ServiceName[];
  /** The longest from such a change until the restart begins. */
  readonly withinMs: number;
}

export interface Group {
  readonly name: string;
  readonly count: number;
  readonly maxParallel: number;
  /** From its `update` block. */
  readonly hasCanary?: boolean;
  readonly minHealthyMs?: number;
  readonly healthyDeadlineMs?: number;
  /** The `min_healthy_time` of its `migrate` block. */
  readonly migrateHealthyMs?: number;
  /** The longest from a copy's breaking until one of its checks says so. */
  readonly checkLagMs?: number;
  /** A deployment's verdict leaves out what a drain would wait for. */
  readonly deploysUnchecked?: boolean;
  /** Its `update.max_parallel` is 0, so deployments pass it over, and its copies may never get a verdict. */
  readonly undeployed?: boolean;
  /** How long a Consul check with `initial_status = "passing"` may pass before its runs can fail it. */
  readonly presumedMs?: number;
  /** The longest that a copy may take to end once it is told to. */
  readonly stopMs?: number;
  /** The part of that which it always takes. */
  readonly shutdownDelayMs?: number;
  /** The longest `kill_timeout` of its tasks. */
  readonly killTimeoutMs?: number;
  /** Without the poststop tasks. */
  readonly tasks?: readonly string[];
  readonly drivers?: readonly string[];
  /** Constraints, ports, networks, cores, devices or volumes rule out nodes that have room for it. */
  readonly constrained?: boolean;
  readonly distinctProperty?: boolean;
  /** The host networks on which it claims a static port for itself alone. */
  readonly staticPortsOn?: readonly string[];
  /** The attributes of its `spread` blocks, and of its job's. */
  readonly spreads?: readonly string[];
  /** `job` if no two allocations of the job may share a node. */
  readonly distinctHosts?: 'job' | 'group';
  /** Where it fits depends on the job's own allocations and claims, so a stand-in job cannot judge it. */
  readonly needsOwnDryRun: boolean;
  readonly disk?: 'migrating' | 'sticky';
  readonly hostVolumes?: readonly HostVolumeClaim[];
  /** What its containers write to outside the allocation, in words. */
  readonly containerData?: readonly string[];
  /** Its own, its job's and its tasks'. */
  readonly rules?: readonly NodeRule[];
  /** The nodes that a run's temporary edit keeps its copies on. The other fields are as its owner has them. */
  readonly pinnedTo?: readonly string[];
  readonly terms?: OwnerTerms;
  readonly singleWriterVolume: boolean;
  /** Its owner would rather have it down than running twice, even when its node is lost. */
  readonly neverTwice?: boolean;
  /** A task of it runs only at the hours of its `schedule`. */
  readonly pauses?: boolean;
  readonly registers?: readonly ServiceName[];
  readonly reading?: Reading;
  readonly csiPlugin: boolean;
  /** The ID of the CSI plugin that it gives its node. */
  readonly nodePlugin?: string;
  /** Its deployments wait for a person to set each allocation's health. */
  readonly manualHealth: boolean;
  readonly checks: { readonly nomad: boolean; readonly consul: boolean };
  /** The names of checks with `on_update = "ignore"`, such as one that only the primary passes. */
  readonly ignoredChecks: readonly string[];
  readonly inConsul: boolean;
  /** How many checks each copy registers there, and the names of those with `on_update = "ignore_warnings"`. */
  readonly consulChecks?: {
    readonly expected: number;
    readonly namespace?: string;
    readonly mayWarn: readonly string[];
  };
}

export interface Job extends JobRef {
  readonly key: string;
  readonly type: string;
  readonly stopped: boolean;
  readonly version: number;
  /** Nomad's JobModifyIndex: it changes with the specification only. */
  readonly specIndex: number;
  readonly pool: string;
  readonly datacenters: readonly string[];
  readonly multiregion?: boolean;
  readonly groups: readonly Group[];
}

export interface Deployment {
  readonly id: string;
  readonly job: string;
  readonly jobVersion: number;
  readonly status: string;
  readonly description: string;
  readonly active: boolean;
  /** Every copy is healthy, so Nomad is about to call it successful. */
  readonly succeeding?: boolean;
  readonly createIndex: number;
  readonly modifyIndex: number;
}

export interface PlacementFailure {
  /** `full`: a node suits it, but has no room. `unsuited`: none does. */
  readonly kind: 'full' | 'quota' | 'unsuited';
  /** The scheduler's counts of the nodes that it ruled out. */
  readonly reasons: readonly string[];
}

export const whyNotElsewhere = ({ reasons }: PlacementFailure): string =>
  reasons.length > 0 ? `of the other nodes, ${reasons.join('; ')}` : 'no other node is open to it';

/** For a job that is pinned to one node. */
export const whyNotThere = ({ reasons }: PlacementFailure): string =>
  reasons.join('; ') || 'the scheduler did not choose the node';

export interface Evaluation {
  readonly id: string;
  readonly job: string;
  readonly status: string;
  /** Why allocations could not be placed, by group. */
  readonly failures: ReadonlyMap<string, PlacementFailure>;
}

export interface JobGroup {
  readonly job: Job;
  readonly group: Group;
}

/** The allocations of one group that must leave their nodes. */
export interface Demand extends JobGroup {
  readonly key: string;
  readonly allocations: readonly Allocation[];
  /** They wait for their own nodes, and take no room elsewhere. */
  readonly stays?: boolean;
}

export const WAITS_FOR_ITS_NODE = 'it stays with its node, and starts there again';

/** What Nomad's scheduler says of some demands. */
export interface Judgement {
  /** Why a group does not fit, by its key. */
  readonly shortfalls: ReadonlyMap<string, string>;
  /** Whether one dry run saw all the work, and so all of its competition for room. */
  readonly whole: boolean;
  /** A quota counts the stand-in job on top of the work, so its verdict is worthless. */
  readonly overQuota?: boolean;
}

/** One task group's allocations that have not ended. */
export interface Copies {
  /** How many are meant to run, run on a ready node with every task started, and have Nomad's good verdict. */
  readonly plainlyWell: number;
  /** The rest, which are few in a large group. */
  readonly others: readonly Allocation[];
}

/** What the planner and the rollout's rules read. */
export interface Snapshot {
  readonly nodes: ReadonlyMap<string, Node>;
  nodesNamed(name: string): Node[];
  /** Whether a node is known to fail a rule on meta or attributes. A run reads that only for groups that write to their node. */
  failsRule(nodeId: string, rule: NodeRule): boolean;
  /** Allocations that have not ended. */
  allocationsOn(nodeId: string): Allocation[];
  allocationsOf(job: string): Allocation[];
  /** The keys of the jobs that have an allocation, ended or not. */
  placedJobs(): string[];
  copiesOf(job: string, group: string): Copies;
  /** Loaded for the jobs on the nodes in question, not for all. */
  job(key: string): Job | undefined;
  /** The job's latest, if it is active or has ended since the cluster was read. */
  deployment(job: string): Deployment | undefined;
  /** Whether some of the job's work waits for room. */
  isBlocked(job: string): boolean;
  /** Those that are loaded. */
  systemJobs(): Job[];
  /** Those that are loaded, and have a group in any `maintenance_set`. */
  jobsInSets(): Job[];
  /** Those that are loaded, and have a group with a `reading`. */
  readingJobs(): Job[];
}

export const MAINTENANCE_JOB_PREFIX = 'nomad-maintenance-';

/** The run's name and its digest, the start of the node's ID, and the digest of the content with a random end. */
const PARKED_JOB_ID = new RegExp(
  `^${MAINTENANCE_JOB_PREFIX}[\\w-]{1,16}-[0-9a-f]{8}-[0-9a-f]{8}-[0-9a-f]{6}[0-9a-z]{5}$`,
);

/** Users name jobs with our prefix too. Lists and events carry no meta, so the whole form of the ID tells ours apart. */
export const isParkedJobId = (id: string): boolean => id.startsWith(MAINTENANCE_JOB_PREFIX) && PARKED_JOB_ID.test(id);

/** The default is Nomad's own. */
export const minHealthyMsOf = (group: Group): number => group.minHealthyMs ?? 10_000;

/** How long a new copy must be well before another may stop. Nomad goes by `update` in a deployment, and else by `migrate`. */
export const proofMsOf = (group: Group): number =>
  Math.max(minHealthyMsOf(group), group.migrateHealthyMs ?? 0, group.presumedMs ?? 0);

/** Whether it may write to its node, outside its allocation. */
export const writesToNode = ({ hostVolumes = [], containerData = [] }: Group): boolean =>
  containerData.length > 0 || hostVolumes.some((claim) => claim.writable);

export const jobKey = (ref: JobRef): string => `${ref.namespace}/${ref.jobId}`;

export function jobRef(key: string): JobRef {
  const slash = key.indexOf('/');
  return { namespace: key.slice(0, slash), jobId: key.slice(slash + 1) };
}

export const isReady = (node: Node | undefined): node is Node => node?.status === 'ready';

/**
 * Whether a node is the old ID of a machine that lost its state, and is back as one of its `namesakes`. The old ID is
 * disconnected, and not down, for as long as a job is parked on it.
 */
export function isDeadTwin(node: Node | undefined, namesakes: readonly Node[]): boolean {
  const ready = namesakes.filter(isReady);
  if (!node || node.status === 'down') return ready.length > 0;
  return node.status === 'disconnected' && ready.some((each) => each.createIndex > node.createIndex);
}

export const hasEnded = (allocation: Allocation): boolean =>
  allocation.clientStatus === 'complete' || allocation.clientStatus === 'failed' || allocation.clientStatus === 'lost';

/** It is meant to run and does, and none of its tasks is restarting. That says nothing of its health. */
export const runsSteadily = ({ wanted, clientStatus, restarting }: Allocation): boolean =>
  wanted && clientStatus === 'running' && !restarting;

export const isOfMaintenanceJob = (allocation: Allocation): boolean =>
  allocation.jobType === 'sysbatch' && isParkedJobId(allocation.jobId);

export const isService = (allocation: Allocation): boolean => allocation.jobType === 'service';
export const isSystem = (allocation: Allocation): boolean => allocation.jobType === 'system';
export const isBatch = (allocation: Allocation): boolean =>
  !isService(allocation) && !isSystem(allocation) && !isOfMaintenanceJob(allocation);

/** By a loop, since `flatMap` and `filter` are many times slower on a whole fleet. */
export function allocationsOnAll(
  snapshot: Snapshot,
  nodes: readonly NodeRef[],
  which: (allocation: Allocation) => boolean = () => true,
): Allocation[] {
  const all: Allocation[] = [];
  for (const { id } of nodes) for (const each of snapshot.allocationsOn(id)) if (which(each)) all.push(each);
  return all;
}

/** The copies of a group that are meant to run. */
export const copiesOf = (snapshot: Pick<Snapshot, 'allocationsOf'>, job: string, group: string): Allocation[] =>
  snapshot.allocationsOf(job).filter((each) => each.wanted && each.group === group);

export const groupOf = (job: Job | undefined, name: string): Group | undefined =>
  job?.groups.find((group) => group.name === name);

/** Names a group in messages, and in the risks of a saved plan. */
export const groupKey = (job: string, group: string): string => `${job} (group "${group}")`;

/** Whether it is a job's key or a group's. Both start with a namespace. */
export const namesJob = (subject: string): boolean => /^[\w-]+\//.test(subject);

export const describeAllocation = (allocation: Allocation): string =>
  `${allocation.job} (group "${allocation.group}", allocation ${allocation.id.slice(0, 8)})`;
