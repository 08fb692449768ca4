// What exists. The servers' beliefs (`Node`, `Alloc`) are kept apart from the truth on each machine (`Host`, `Local`).
import type { GroupSpec, JobSpec, Size, TaskSpec } from './spec';

/** Who made a request. `run` is set for the executor, and absent for operators and for Nomad itself. */
export interface Actor {
  readonly name: string;
  readonly run?: string;
}

export const OPERATOR: Actor = { name: 'operator' };
export const NOMAD: Actor = { name: 'nomad' };

interface Stored {
  createIndex: number;
  modifyIndex: number;
}

export interface Host {
  readonly address: string;
  powered: boolean;
  /** A frozen agent holds its connections and does nothing. */
  agent: 'up' | 'down' | 'frozen';
  boots: number;
  /** What it gives as its boot ID, if that does not change with its boots. */
  bootId?: number;
  /** When it last booted, if not long ago. */
  bootedAt?: number;
  shutdown?: 'pending' | 'under way';
  /** A script has asked for that shutdown. */
  shutdownByScript?: boolean;
  /** Why Nomad fails a task, as it arrives or once it is past its templates, if it does. */
  failsSetUp?: (task: Task, at: 'arrival' | 'start') => string | undefined;
  rebootMs: number;
  /** The deadline of `drain_on_shutdown`, if the agent has it. */
  readonly drainOnShutdownMs?: number;
  /** Allocations that have not ended here, whatever the servers think. */
  readonly runs: Set<Alloc>;
  /** Consul maintenance, as the node's own agent has it. */
  maintenance?: string;
  cancelHeartbeat?: () => void;
  /** Its agent is a server too. */
  readonly server: boolean;
  startedAt: number;
  /** Whether Docker works, if it is installed. */
  docker?: boolean;
  /** A system job's task that starts here dies after this long. */
  systemJobsLastMs?: number;
  /** Its tasks' folders are on a tmpfs. */
  readonly volatile: boolean;
  /** The copies that have written to each host volume or bind mount. */
  readonly volumes: Map<string, Set<Alloc>>;
  /** It never comes back. */
  destroyed?: boolean;
}

export interface Node extends Stored, Size {
  readonly kind: 'node';
  readonly id: string;
  readonly name: string;
  readonly datacenter: string;
  readonly pool: string;
  readonly nodeClass: string;
  readonly meta: Record<string, string>;
  readonly attributes: Record<string, string>;
  readonly hostVolumes: readonly string[];
  status: 'ready' | 'down' | 'disconnected';
  /** Whether Docker is healthy, as its agent last reported. */
  docker?: boolean;
  eligible: boolean;
  drain?: { readonly deadline: number; readonly ignoreSystem: boolean; readonly by: Actor; recheck: boolean };
  lastDrain?: { startedAt: number; status: string; meta?: Record<string, string> };
  purged?: boolean;
  /** Those that the servers do not know to have ended. */
  readonly live: Set<Alloc>;
  /** The sum of their sizes. */
  readonly used: Size;
  readonly allocs: Set<Alloc>;
  readonly host: Host;
}

export interface Job {
  readonly key: string;
  /** The current one first. Empty once it is purged. */
  versions: JobSpec[];
  readonly allocs: Set<Alloc>;
  deployment?: Deployment;
  pending?: Evaluation[];
  blocked?: Evaluation;
}

export type ClientStatus = 'pending' | 'running' | 'complete' | 'failed' | 'lost' | 'unknown';

export interface Alloc extends Stored {
  readonly kind: 'alloc';
  readonly id: string;
  /** Its place in the order of creation. */
  serial: number;
  /** The number in its name. */
  readonly slot: number;
  readonly job: Job;
  readonly node: Node;
  spec: JobSpec;
  group: GroupSpec;
  desired: 'run' | 'stop';
  migrate: boolean;
  /** Batch work that a drain has stopped is not placed again. */
  drained?: boolean;
  status: ClientStatus;
  healthy?: boolean;
  readonly createdAt: number;
  judgedAt?: number;
  canary: boolean;
  deployment?: Deployment;
  readonly previous?: Alloc;
  next?: Alloc;
  /** It has failed, and is replaced only at that time. */
  followUp?: { readonly id: string; readonly at: number };
  /** As last reported, in the API's form. */
  taskStates?: Record<string, unknown>;
  /** Deleted from the servers. */
  collected?: boolean;
  readonly local: Local;
}

export interface Local {
  readonly tasks: Task[];
  /** Before its tasks may start, it waits for its predecessor, that one's disk, and its volumes. */
  phase: 'waiting' | 'copying' | 'started' | 'ended';
  /** Replacements that wait for it to end. */
  successors?: Alloc[];
  disk?: 'copied' | 'lost';
  /** Its ephemeral disk: the size of each file, by a path such as `alloc/data/x`. */
  readonly files: Map<string, number | 'socket'>;
  /** Its agent has failed it, and none of its tasks, after a boot. */
  unrestored?: boolean;
  /** A gate's template has been rendered into the shared folder. */
  opened?: boolean;
  /** Its tasks have finished starting up. */
  ready: boolean;
  sick: boolean;
  /** When it last stopped serving without being told to. */
  brokeAt?: number;
  /** A script has made it sick, which its checks show only from then on. */
  showsAt?: number;
  /** The health watch, which starts afresh with each deployment. */
  watch?: { readonly deployment?: Deployment; verdict?: boolean; passingSince?: number };
}

export interface Task {
  readonly spec: TaskSpec;
  state: 'pending' | 'running' | 'dead';
  failed: boolean;
  restarts: number;
  startedAt?: number;
  readonly events: { Type: string; DisplayMessage: string; ExitCode: number; Time: number }[];
  /** Present while its process is alive. */
  process?: Process;
  /** The exit code of a process whose end the agent has not yet collected. */
  exit?: number;
  /** Its templates have been rendered since the agent started. Until then the agent does not watch its process. */
  rendered: boolean;
  /** A timer is about to move it on. */
  busy?: boolean;
  blockedOn?: string;
  killing?: boolean;
  /** The wrapper's files, which survive a reboot. */
  disk: { started?: boolean; result?: string; bootBefore?: number };
  stdout: string;
  stderr: string;
}

export interface Process {
  /** Set while maintenance work is under way in it. */
  act?: Act;
}

/** One execution of a maintenance script or task. */
export interface Act {
  readonly node: Node;
  readonly alloc: Alloc;
  /** `job`, `reboot` or `verify`, or the name of a jobspec's task. */
  readonly stage: string;
  readonly revision: string;
  readonly startedAt: number;
  endedAt?: number;
  outcome?: number | 'cut off';
}

/** One execution of a script that may run beside a node's work. */
export interface SideRun {
  readonly node: Node;
  readonly alloc: Alloc;
  /** `unless`, `prepare`, or the `command` of `exec`. */
  readonly stage: string;
  readonly at: number;
  outcome?: number;
}

/** One execution of a job's action. */
export interface ActionRun {
  readonly alloc: Alloc;
  readonly name: string;
  readonly by: Actor;
  readonly startedAt: number;
  endedAt?: number;
  outcome?: number | 'cut off';
}

export interface DeploymentGroup {
  total: number;
  canaries: number;
  promoted: boolean;
  readonly placedCanaries: Alloc[];
}

export interface Deployment extends Stored {
  readonly kind: 'deployment';
  readonly id: string;
  readonly job: Job;
  readonly spec: JobSpec;
  status: 'running' | 'paused' | 'successful' | 'failed' | 'cancelled';
  description: string;
  readonly groups: Map<string, DeploymentGroup>;
  cancelDeadline?: () => void;
}

export interface Failure {
  readonly ConstraintFiltered: Record<string, number>;
  readonly DimensionExhausted: Record<string, number>;
}

export interface Evaluation extends Stored {
  readonly kind: 'evaluation';
  readonly id: string;
  readonly job: Job;
  readonly spec: JobSpec;
  status: 'pending' | 'complete' | 'blocked' | 'canceled';
  /** If it was given one apart from its job's. */
  priority?: number;
  failures?: Record<string, Failure>;
}

export interface Variable extends Stored {
  readonly namespace: string;
  readonly path: string;
  readonly items: Record<string, string>;
}

/** What a script on the deploying machine does for a node. */
export interface LocalAct {
  readonly by: Actor;
  readonly node: Node;
  /** From the script's first line, which is a comment. */
  readonly stage: string;
  outcome?: number;
}

/** What truly happened, for the checkers and the trace. */
export type Fact =
  | { type: 'eligibility'; node: Node; eligible: boolean; by: Actor; changed: boolean }
  | { type: 'drain'; node: Node; on: boolean; by: Actor }
  /** Told before it takes effect. */
  | { type: 'eviction'; alloc: Alloc; by: Actor; how: 'stop' | 'drain' | 'promote' }
  | { type: 'placed' | 'workload-start' | 'workload-end' | 'serving'; alloc: Alloc }
  | { type: 'stopped'; alloc: Alloc }
  | { type: 'act-start' | 'act-end'; act: Act }
  | { type: 'local-start' | 'local-end'; act: LocalAct }
  | { type: 'action-start' | 'action-end'; run: ActionRun }
  | { type: 'side-start'; run: SideRun }
  | { type: 'job'; job: Job; by: Actor; how: 'register' | 'revert' | 'scale' | 'stop' | 'purge' }
  | { type: 'maintenance'; node: Node; reason?: string; before?: string; by: Actor }
  | { type: 'variable'; path: string; items?: Record<string, string>; by: Actor }
  /** A process is cut off from the truth for a while, by a failed request, a freeze or its death. */
  | { type: 'trouble'; by: Actor; forMs: number }
  /** A script has broken a copy that serves beside it. */
  | { type: 'broken'; alloc: Alloc }
  | { type: 'loss'; node: Node; of: 'power' | 'agent' | 'docker' }
  | { type: 'deployment-failed'; deployment: Deployment }
  /** An agent has waited for its own drain from `since` until its deadline. */
  | { type: 'shutdown-stalled'; node: Node; since: number }
  | { type: 'note'; text: string };

export const hasEnded = ({ status }: Alloc): boolean =>
  status === 'complete' || status === 'failed' || status === 'lost';
export const isTerminal = (alloc: Alloc): boolean => alloc.desired === 'stop' || hasEnded(alloc);
export const isOpen = (node: Node): boolean => node.status === 'ready' && node.eligible && !node.purged;
export const isAlive = (alloc: Alloc): boolean => alloc.local.tasks.some((task) => task.process);
export const isMaintenance = (job: JobSpec): boolean =>
  job.Type === 'sysbatch' && job.ID.startsWith('nomad-maintenance-');

/** An answer other than 200. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}
