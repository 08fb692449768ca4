// What one run knows of one node. executor/node/life.ts has the transitions between these states.
import type { JobRef, Node, NodeRef } from './cluster';
import type { System } from './quorum';

/** Digests of what a run does to a node. */
export interface WorkDigests {
  readonly revision: string;
  readonly job: string;
  /** Of what `job` leaves out of a jobspec in JSON. Formats 1 and 2 lack it, and so agree with any. */
  readonly keys?: string;
}

/** Starts the `revision` digest of an undo, so that no release can take an undone node for one that has the revision. */
export const UNDO_MARK = 'undo-';

export const isUndo = (work: WorkDigests | undefined): boolean => work?.revision.startsWith(UNDO_MARK) === true;

export const NEEDED_NOTHING = 'it needed nothing';

export const STAGES = ['job', 'reboot', 'verify'] as const;
export type Stage = (typeof STAGES)[number];

/** These run while a node still serves, in this order. */
export const AHEAD_SCRIPTS = ['unless', 'prepare'] as const;
export type AheadScript = (typeof AHEAD_SCRIPTS)[number];

/** Whatever runs for a node. `command` is that of `exec`. */
export type Script = Stage | AheadScript | 'command';

/** How far a node has come with the scripts that run ahead of its turn. */
export interface Ahead {
  readonly work: WorkDigests;
  readonly passed?: AheadScript;
  /** `unless` has said that it needs nothing. */
  readonly needless?: boolean;
  /** It had no room for them, so they run once it is empty. */
  readonly late?: boolean;
}

/** A script on a deploying machine, which may outlive the process that started it. */
export interface LocalProcess {
  readonly host: string;
  /** Equal where a process ID means the same. */
  readonly machine: string;
  readonly pid: number;
  /** The name of its temporary folder, which it removes as it ends. */
  readonly folder: string;
  /** By the wall clock. It ends itself by then. */
  readonly until: number;
}

export const HOLD_KINDS = [
  /** Cordoned so that work does not land on it before its turn. */
  'waiting',
  /** Taken out for its turn. */
  'wave',
  /** Finished, and held by `keepIneligible`. */
  'kept',
  /** Ours to reopen once somebody else's Consul maintenance ends. */
  'consul',
  /** About to be reopened. Other runs do not count this as a hold, or two could each wait for the other. */
  'releasing',
] as const;
export type HoldKind = (typeof HOLD_KINDS)[number];

/** A run's claim that a node stays cordoned, with all that must be undone when it ends. */
export interface Hold {
  readonly kind: HoldKind;
  /** It was cordoned before our hold, so it stays cordoned after. */
  readonly cordonedBefore?: boolean;
  /** When the node's latest drain started, as of our hold: a later one is somebody else's. */
  readonly drainBefore?: string;
  /** Nomad's own drain is ours to end. */
  readonly drainSet?: boolean;
  /** Consul maintenance is ours to end. */
  readonly consulSet?: boolean;
  /** Drained ahead of other runs, and outside the budget. */
  readonly outOfTurn?: boolean;
  /** Which `drain` command took it, of those that share a name. */
  readonly scope?: string;
}

/** Exists from the first opened gate. Such a node is not returned unless it passes, or a person says so. */
export interface Attempt {
  /** Absent once a later revision has made its results worthless. */
  readonly work?: WorkDigests;
  /** The latest stage whose gate was opened. */
  readonly stage: Stage;
  /** Stages before this one have passed and are not run again. */
  readonly resumeAt?: Stage | 'return';
  /** A task of an earlier attempt ran on it, and did not pass. */
  readonly tried?: boolean;
  /** A digest of the boot ID from before the reboot. The reboot's task does not act until this is recorded. */
  readonly bootId?: string;
  /** Set if the script destroys the machine: a node with a higher index than this has registered since it began. */
  readonly joinedAfter?: number;
}

export interface Failure {
  readonly message?: string;
  readonly exitCode?: number;
  /** Its task ran out of time, and was left running. */
  readonly atWork?: boolean;
  /** It was done and has since lost something, or a script has hurt work beside it. No `maxFailedNodes` allows for that. */
  readonly harmed?: boolean;
}

/** What was healthy on a node before its turn. It is kept until the run ends, since the node must have it again. */
export interface Expectations {
  /** The system jobs' groups, as executor/health/marks.ts writes them. */
  readonly systemJobs?: readonly string[];
  /** A system job with a higher index than this has been deployed since. */
  readonly systemIndex?: number;
  readonly drivers?: readonly string[];
  readonly consulAgent?: boolean;
  readonly servers?: readonly System[];
  /** A system job has crashed on it since. Its copies prove nothing until they have stayed up for this long. */
  readonly stayMs?: number;
  /** The services beside its script have yet to prove themselves anew, or one of them was last seen not to serve. */
  readonly beside?: 'unproved' | 'ailing';
}

export const NOTHING_EXPECTED: Required<Record<keyof Expectations, undefined>> = {
  systemJobs: undefined,
  systemIndex: undefined,
  drivers: undefined,
  consulAgent: undefined,
  servers: undefined,
  stayMs: undefined,
  beside: undefined,
};

export function expectationsIn(record: Expectations): Expectations {
  const { systemJobs, systemIndex, drivers, consulAgent, servers, stayMs } = record;
  return { systemJobs, systemIndex, drivers, consulAgent, servers, stayMs };
}

/** What a run may hold or owe in any state, since a crash can come between any two writes. */
export interface Obligations extends Expectations {
  readonly hold?: Hold;
  readonly parked?: JobRef;
  /** The node meta that `consul-sync` publishes is ours to remove. */
  readonly metaSet?: boolean;
  readonly afterReturnOwed?: boolean;
  readonly ahead?: Ahead;
  readonly local?: LocalProcess;
  /** The ID of the old node that this one stands for. */
  readonly replaces?: string;
  /** A job began on it and was not seen through, though its attempt is over. It lasts until the node is done. */
  readonly touched?: boolean;
  /** The last job that began on it, or `false` for none. It is set only where the rest of the record does not tell. */
  readonly began?: WorkDigests | false;
}

/** What a record keeps from one state to the next. */
export function lastingIn(record: NodeRef & Omit<Obligations, 'hold'> & TurnFacts): NodeRef & Obligations & TurnFacts {
  const { id, name, parked, metaSet, afterReturnOwed, ahead, local, replaces, startedAt, endedAt, moves } = record;
  const { systemJobs, systemIndex, drivers, consulAgent, servers, rebooted, archived } = record;
  return {
    id,
    name,
    parked,
    metaSet,
    afterReturnOwed,
    ahead,
    local,
    replaces,
    startedAt,
    endedAt,
    moves,
    steps: record.steps,
    rebooted,
    archived,
    systemJobs,
    systemIndex,
    drivers,
    consulAgent,
    servers,
    stayMs: record.stayMs,
    beside: record.beside,
    touched: record.touched,
    began: record.began,
  };
}

/** Of its latest turn. */
export interface TurnFacts {
  readonly startedAt?: number;
  readonly endedAt?: number;
  readonly moves?: number;
  /** As `packSteps` writes them. */
  readonly steps?: string;
  /** The copies that it still had when `moves` was stored. */
  readonly toMove?: number;
  /** Absent where that is not known. */
  readonly rebooted?: boolean;
  /** Equal to `endedAt` once the history has this turn. */
  readonly archived?: number;
}

interface Emptying {
  /** What it passed before, and is done with again if it is put back untouched. */
  readonly passed?: WorkDigests;
  readonly attempt?: Attempt;
  readonly graceUntil?: number;
}

export type NodeLife =
  | { readonly state: 'pending'; readonly attempt?: Attempt; readonly failure?: Failure }
  | ({ readonly state: 'begun' } & Emptying)
  | ({ readonly state: 'out'; readonly beforeDrainOwed?: boolean } & Emptying)
  | { readonly state: 'running' | 'returning' | 'proving'; readonly attempt: Attempt }
  | { readonly state: 'done'; readonly passed?: WorkDigests; readonly message?: string }
  | { readonly state: 'drained' }
  | {
      readonly state: 'failed' | 'unknown';
      /** What it failed at. */
      readonly work?: WorkDigests;
      readonly attempt?: Attempt;
      readonly failure: Failure;
    };

export type NodeState = NodeLife['state'];

/** Each field that names a change to the cluster is written before that change. */
export type NodeRecord = NodeRef & Obligations & TurnFacts & NodeLife;
export type RecordIn<S extends NodeState> = NodeRecord & { readonly state: S };
export type FailedRecord = RecordIn<'failed' | 'unknown'>;

type WithState = { readonly state: NodeState } | undefined;

/** The message of a node that is done on a person's word. */
export const MENDED_BY_HAND = 'mended by hand';

export const blankRecord = ({ id, name }: NodeRef): NodeRecord => ({ id, name, state: 'pending' });

export const isBlank = (record: NodeRecord): boolean =>
  record.state === 'pending' &&
  !(
    record.hold ??
    record.parked ??
    record.afterReturnOwed ??
    record.attempt ??
    record.metaSet ??
    record.ahead ??
    record.touched ??
    record.local ??
    record.began
  );

export const isEmptying = (record: NodeRecord | undefined): record is RecordIn<'begun' | 'out'> =>
  record?.state === 'begun' || record?.state === 'out';

/** It has passed, and is not yet done. */
export const isComingBack = (record: WithState): boolean =>
  record?.state === 'returning' || record?.state === 'proving';

/** A node that has passed is `returning` for just as long as it is held, whoever takes or ends the hold. */
export function inStepWithHold(record: NodeRecord): NodeRecord {
  if (record.state === 'returning' && !record.hold) return { ...record, state: 'proving' };
  return record.state === 'proving' && record.hold ? { ...record, state: 'returning' } : record;
}

/** It is done, and its run has yet to end. */
export const isWatched = (record: NodeRecord | undefined): boolean =>
  record?.state === 'done' && (record.drivers ?? record.systemJobs) !== undefined;

export const isInFlight = (record: WithState): boolean =>
  record?.state === 'begun' || record?.state === 'out' || record?.state === 'running' || isComingBack(record);

/** Such a node is finished, whatever the time. */
export const hasBegunEvicting = (record: WithState): boolean => isInFlight(record) && record?.state !== 'begun';

export const hasFailed = <R extends WithState>(record: R): record is R & { state: 'failed' | 'unknown' } =>
  record?.state === 'failed' || record?.state === 'unknown';

/** It failed, is still held, and may now be tried again. */
export const isRetrying = (record: NodeRecord | undefined): boolean =>
  record?.state === 'pending' && record.hold?.kind === 'wave';

export const holds = (record: NodeRecord | undefined): boolean =>
  record?.hold !== undefined && record.hold.kind !== 'releasing';

/** Such a hold keeps no other run from the node. */
export const onlySteers = ({ kind }: Hold): boolean => kind === 'waiting' || kind === 'releasing';

/** Held for its own maintenance or drain, and not only to steer other work. */
export const isHeldForItsTurn = (record: NodeRecord | undefined): boolean =>
  record?.hold?.kind === 'wave' || record?.hold?.kind === 'kept';

/** Whether it counts against `maxUnavailable`. */
export function isOut(record: NodeRecord | undefined): boolean {
  if (!record?.hold || record.hold.outOfTurn) return false;
  const { kind } = record.hold;
  return kind === 'kept' || (kind === 'wave' && record.state !== 'begun' && record.state !== 'drained');
}

export const attemptOf = (record: NodeRecord | undefined): Attempt | undefined =>
  record && 'attempt' in record ? record.attempt : undefined;

/** A job may have done a part of its work on it, so that its own word on what it needs is worthless. */
export const isTouched = (record: NodeRecord | undefined): boolean => Boolean(attemptOf(record) ?? record?.touched);

export const isHarmed = (record: NodeRecord | undefined): boolean =>
  hasFailed(record) && record.failure.harmed === true;

/** Whether so many nodes have failed, or one so badly, that no other may start. */
export const exceedsFailures = (failed: readonly NodeRecord[], most: number): boolean =>
  failed.length > most || failed.some(isHarmed);

/** Earlier work has left it worse than it was, or unproved, and nobody has released it. */
export const isSuspect = (record: NodeRecord | undefined): boolean =>
  record?.drivers !== undefined && isTouched(record);

/** What it last ran, passed or failed at. */
export function digestsIn(record: NodeRecord | undefined): WorkDigests | undefined {
  if (hasFailed(record)) return record.work;
  return attemptOf(record)?.work ?? (record && 'passed' in record ? record.passed : undefined);
}

/** The job of its attempt, or the one that it has passed, whether or not that ran. */
export function jobNamedIn(record: NodeRecord): WorkDigests | undefined {
  const attempt = attemptOf(record);
  const work = attempt ? attempt.work : 'passed' in record ? record.passed : undefined;
  return isUndo(work) ? undefined : work;
}

/** The last job that began on it and is not undone. `false` says for sure that there is none. */
export function jobBegunOn(record: NodeRecord | undefined): WorkDigests | false | undefined {
  if (!record) return undefined;
  const named = jobNamedIn(record);
  // Until its gate can no longer be taken back, `began` is the job before.
  if (named && record.state === 'running') return named;
  const needless =
    (record.state === 'done' && record.message === NEEDED_NOTHING) ||
    (record.ahead?.needless && sameDigests(named, record.ahead.work));
  return record.began ?? (needless ? false : named);
}

export const sameJob = (a: WorkDigests, b: WorkDigests): boolean =>
  a.job === b.job && (!a.keys || !b.keys || a.keys === b.keys);

export const sameDigests = (a: WorkDigests | undefined, b: WorkDigests): boolean =>
  a?.revision === b.revision && sameJob(a, b);

/** Whether somebody else has set a drain on a node since we took our hold. It then stays theirs. */
export function drainedByOthers(hold: Hold, { lastDrain, draining }: Node): boolean {
  if (!lastDrain || lastDrain.run !== undefined || lastDrain.startedAt === hold.drainBefore) return false;
  return !lastDrain.onShutdown || (draining && !hold.drainSet);
}

/** Whether the node would stay cordoned if this hold ended. */
export const closedByOthers = (hold: Hold, node: Node): boolean =>
  Boolean(hold.cordonedBefore) || drainedByOthers(hold, node);
