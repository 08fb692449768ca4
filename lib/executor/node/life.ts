// The life of one node in a run: every state, and every way from one to another. Pure.
import type { NodeUpdate } from '../../journal/run-records';
import { Problem, refusal } from '../../model/finding';
import {
  attemptOf,
  expectationsIn,
  hasFailed,
  holds,
  isEmptying,
  isInFlight,
  isOut,
  isUndo,
  jobBegunOn,
  jobNamedIn,
  lastingIn,
  NEEDED_NOTHING,
  MENDED_BY_HAND,
  NOTHING_EXPECTED,
  sameDigests,
  digestsIn,
  type Attempt,
  type Failure,
  type NodeLife,
  type NodeRecord,
  type NodeState,
  type Stage,
  type WorkDigests,
} from '../../model/node-record';

export type Transition =
  | 'needNothing'
  | 'begin'
  | 'startGrace'
  | 'passHook'
  | 'takeOut'
  | 'drain'
  | 'startStage'
  | 'noteBoot'
  | 'passStage'
  | 'disturb'
  | 'withdrawGate'
  | 'reopen'
  | 'finish'
  | 'fail'
  | 'retry'
  | 'withdraw'
  | 'release'
  | 'supersede'
  | 'adopt'
  | 'takeOver'
  | 'survive';

const FAILED = ['failed', 'unknown'] as const;
const AS_BEFORE = ['pending', 'done'] as const;

/** For each state, the transitions that it allows and the states that they may lead to. */
export const LIFE: Readonly<Record<NodeState, Partial<Record<Transition, readonly NodeState[]>>>> = {
  /** Its turn is still to come. After a `retry` it is still held, and so begins as `out`. */
  pending: {
    needNothing: ['done'],
    takeOver: ['done'],
    begin: ['begun', 'out'],
    adopt: ['out', 'returning'],
    fail: FAILED,
    withdraw: ['pending'],
    release: AS_BEFORE,
    supersede: ['pending'],
  },
  /** Cordoned, with nothing evicted yet. */
  begun: {
    begin: ['begun'],
    startGrace: ['begun'],
    takeOut: ['out'],
    fail: FAILED,
    withdraw: AS_BEFORE,
    release: AS_BEFORE,
    supersede: ['begun'],
  },
  /** Its work is leaving, or has left. From here until it is reopened, it counts against `maxUnavailable`. */
  out: {
    begin: ['out'],
    startGrace: ['out'],
    passHook: ['out'],
    takeOut: ['out'],
    drain: ['drained'],
    startStage: ['running'],
    passStage: ['returning'],
    fail: FAILED,
    withdraw: AS_BEFORE,
    release: AS_BEFORE,
    supersede: ['out'],
  },
  /** A gate may have been opened: the job, the reboot or verify. */
  running: {
    startStage: ['running'],
    noteBoot: ['running'],
    passStage: ['running', 'returning'],
    disturb: ['out'],
    withdrawGate: ['out'],
    fail: FAILED,
    release: AS_BEFORE,
    supersede: ['out'],
  },
  /** It has passed every stage, and is still held. */
  returning: {
    reopen: ['proving'],
    survive: ['out'],
    finish: ['done'],
    fail: FAILED,
    release: AS_BEFORE,
    supersede: ['out', 'pending', 'returning'],
  },
  /** It is open again, and its system jobs have yet to prove themselves. */
  proving: { finish: ['done'], fail: FAILED, release: AS_BEFORE, supersede: ['pending'] },
  /** It is done with the work that it passed. Other work makes it begin again. */
  done: {
    needNothing: ['done'],
    fail: FAILED,
    begin: ['begun', 'out'],
    finish: ['done'],
    withdraw: AS_BEFORE,
    release: AS_BEFORE,
  },
  /** A drain has emptied it, and holds it until it is released. */
  drained: { begin: ['begun'], withdraw: ['pending'], release: AS_BEFORE },
  /** It waits for a person. */
  failed: { retry: ['pending', 'returning', 'proving'], release: AS_BEFORE },
  /** Likewise, and a task may have done a part of its work. */
  unknown: { retry: ['pending', 'returning', 'proving'], release: AS_BEFORE },
};

/** Mostly another process has changed the record, so that what was decided no longer applies. */
export class IllegalTransition extends Problem {
  constructor({ name, state }: NodeRecord, transition: Transition) {
    const message = `the record of ${name} says ${state}, which does not allow the step ${transition}`;
    const remedy = 'see `nomad-maintenance status`, then run the same command again';
    super([refusal({ code: 'record-changed', subject: name, message, remedy })]);
  }
}

/** The update that takes a record through a transition. Fields of the old state do not carry over. */
function by(transition: Transition, next: (record: NodeRecord) => NodeLife & Partial<NodeRecord>): NodeUpdate {
  return (record) => {
    const life = LIFE[record.state][transition] && next(record);
    if (!life || !LIFE[record.state][transition]?.includes(life.state)) throw new IllegalTransition(record, transition);
    const dropsAttempt = attemptOf(record) && !('attempt' in life && life.attempt) && transition !== 'withdrawGate';
    const touched = (life.state !== 'done' && (dropsAttempt || record.touched)) || undefined;
    const result = Object.assign(lastingIn(record), { hold: record.hold, touched }, life);
    return Object.assign(result, { began: beganAfter(record, result, transition, life.began) });
  };
}

/** Keeps which job began on a node, for an undo, through the states that would forget it. */
function beganAfter(
  record: NodeRecord,
  next: NodeRecord,
  transition: Transition,
  given: NodeRecord['began'],
): NodeRecord['began'] {
  if (transition === 'withdrawGate' || (record.state === 'running' && next.state === 'running')) return record.began;
  if (next.state === 'done' && isUndo(next.passed)) return undefined;
  const [began, named] = [given ?? jobBegunOn(record), jobNamedIn(next)];
  if (next.state === 'running') return began || undefined;
  if (began) return sameDigests(named, began) ? undefined : began;
  return named ? false : began;
}

const passedBefore = (record: NodeRecord): WorkDigests | undefined =>
  attemptOf(record) ? undefined : digestsIn(record);
const asBefore = (passed: WorkDigests | undefined, message?: string): NodeLife =>
  passed ? { state: 'done', passed, message } : { state: 'pending' };
const comingBack = (record: NodeRecord, attempt: Attempt): NodeLife => ({
  state: record.hold ? 'returning' : 'proving',
  attempt: { ...attempt, resumeAt: 'return' },
});

/** `unless` has said that it needs nothing. */
export const needNothing = (digests: WorkDigests): NodeUpdate =>
  by('needNothing', () => ({
    state: 'done',
    passed: digests,
    message: NEEDED_NOTHING,
    ahead: { work: digests, needless: true },
    local: undefined,
    replaces: undefined,
  }));

export const begin = (now: number): NodeUpdate =>
  by('begin', (record) => {
    if (isInFlight(record)) return record;
    // Its expectations stay: a node that earlier work has harmed must regain what it had before that.
    const rebooted = attemptOf(record) && record.rebooted;
    const anew = {
      startedAt: now,
      rebooted,
      endedAt: undefined,
      moves: undefined,
      steps: undefined,
      replaces: undefined,
    };
    const known = { passed: passedBefore(record), attempt: attemptOf(record), ...anew };
    return isOut(record) ? { state: 'out', beforeDrainOwed: true, ...known } : { state: 'begun', ...known };
  });

/** A grace that an earlier process began is not made longer. */
export const startGrace = (until: number): NodeUpdate =>
  by('startGrace', (record) =>
    isEmptying(record) ? { ...record, graceUntil: Math.min(record.graceUntil ?? until, until) } : record,
  );

export const passHook = by('passHook', (record) =>
  record.state === 'out' ? { ...record, beforeDrainOwed: undefined } : record,
);

export const takeOut = by('takeOut', (record) => (isEmptying(record) ? { ...record, state: 'out' } : record));

export const drain = by('drain', () => ({ state: 'drained' }));

export const startStage = (stage: Stage, digests: WorkDigests, nodeIndex?: number): NodeUpdate =>
  by('startStage', (record) => ({
    state: 'running',
    attempt: {
      ...attemptOf(record),
      stage,
      work: digests,
      // A reboot that has been let go is only looked for by the job that takes it up.
      bootId: stage === 'reboot' ? attemptOf(record)?.bootId : undefined,
      joinedAfter: attemptOf(record)?.joinedAfter ?? nodeIndex,
    },
  }));

/** The reboot's task has said which boot it is in. */
export const noteBoot = (bootId: string): NodeUpdate =>
  by('noteBoot', (record) => ({ state: 'running', attempt: { stage: 'reboot', ...attemptOf(record), bootId } }));

export const passStage = (next: Stage | 'return', digests?: WorkDigests): NodeUpdate =>
  by('passStage', (record) => {
    const attempt = { stage: 'job' as const, ...attemptOf(record), resumeAt: next, work: digests ?? digestsIn(record) };
    return { state: next === 'return' ? 'returning' : 'running', attempt, local: undefined };
  });

/** Between two stages it was found open, or with work on it, and must be emptied again. */
export const disturb = by('disturb', (record) => ({ state: 'out', attempt: attemptOf(record) }));

/** Its first gate was closed again before any task had started. */
export const withdrawGate = by('withdrawGate', () => ({ state: 'out' }));

/** Goes with the end of its hold. */
export const reopen = by('reopen', (record) => ({ state: 'proving', attempt: attemptOf(record) ?? { stage: 'job' } }));

export const finish = (message?: string): NodeUpdate =>
  by('finish', (record) => {
    const passed = digestsIn(record);
    const needless = record.ahead?.needless && sameDigests(passed, record.ahead.work);
    return {
      state: 'done',
      passed,
      message: needless ? NEEDED_NOTHING : message,
      ahead: needless ? record.ahead : undefined,
    };
  });

export const fail = (state: 'failed' | 'unknown', failure: Failure, digests: WorkDigests | undefined): NodeUpdate =>
  by('fail', (record) => {
    const attempt = attemptOf(record);
    return { state, failure, work: digests, attempt: attempt && { ...attempt, work: digests }, ahead: undefined };
  });

/** It has passed every stage, so a `retry` only has it prove itself again. */
export const failAfterPassing = (failure: Failure): NodeUpdate =>
  by('fail', (record) => {
    const work = digestsIn(record);
    const attempt = { stage: 'job', ...attemptOf(record), work, resumeAt: 'return' } as const;
    return { state: 'failed', failure, work, attempt, ahead: undefined };
  });

/** The node stays out, and stages that have passed are not repeated. */
export const retry = by('retry', (record) => {
  const attempt = attemptOf(record);
  if (attempt?.resumeAt === 'return') return { ...comingBack(record, attempt), steps: undefined, moves: undefined };
  const failure = hasFailed(record) ? { ...record.failure, atWork: undefined } : undefined;
  return { state: 'pending', failure, attempt: attempt && { ...attempt, tried: true, bootId: undefined } };
});

/** It goes back to what it was, since no task has started on it. */
export const withdraw = by('withdraw', (record) => ({
  ...(!passedBefore(record) && NOTHING_EXPECTED),
  ...asBefore(passedBefore(record), record.state === 'done' ? record.message : undefined),
}));

/** A person returns it. `mended` is the work that they say it is done with. */
export const release = (mended?: WorkDigests): NodeUpdate =>
  by('release', (record) => {
    const attempt = attemptOf(record);
    const hasPassed = attempt ? attempt.resumeAt === 'return' : !hasFailed(record);
    const life = mended ? asBefore(mended, MENDED_BY_HAND) : asBefore(hasPassed ? digestsIn(record) : undefined);
    return { ...NOTHING_EXPECTED, ...life, began: mended, ahead: undefined, local: undefined };
  });

/** The run has other work now, so the stages that it has passed no longer count. */
export const supersede = by('supersede', (record) => {
  const { stage = 'job', resumeAt, tried, joinedAfter } = attemptOf(record) ?? {};
  // Its machine may be gone. If not, it survives, and runs the new job.
  if (joinedAfter !== undefined && resumeAt === 'return' && record.state === 'returning') return record;
  if (resumeAt === 'return') return { state: holds(record) ? 'out' : 'pending' };
  if (record.state === 'running') return { state: 'out', attempt: { stage, tried: true } };
  return record.state === 'pending' || isEmptying(record) ? { ...record, attempt: { stage, tried } } : record;
});

/** A node that lost its state in the reboot is a new one to Nomad. It goes on where the `old` one was. */
export const adopt = (old: NodeRecord, resumeAt: Stage | 'return'): NodeUpdate =>
  by('adopt', () => ({
    state: resumeAt === 'return' ? 'returning' : 'out',
    attempt: { stage: 'reboot', resumeAt, work: digestsIn(old) },
    began: jobBegunOn(old),
    afterReturnOwed: old.afterReturnOwed,
    ...expectationsIn(old),
    startedAt: old.startedAt,
    steps: old.steps,
    moves: old.moves,
    rebooted: true,
  }));

/** A new node stands for the `old` one, whose machine the job has destroyed, and must have what that had. */
export const takeOver = (old: NodeRecord): NodeUpdate =>
  by('takeOver', () => ({
    ...{
      state: 'done',
      passed: digestsIn(old),
      message: `it replaces ${old.name}`,
      replaces: old.id,
      began: digestsIn(old),
    },
    ...{ ...expectationsIn(old), afterReturnOwed: old.afterReturnOwed, startedAt: old.startedAt, endedAt: undefined },
  }));

/** Its machine is still there, so another try must run the job again. */
export const survive = by('survive', (record) => ({
  state: 'out',
  attempt: { stage: 'job', ...attemptOf(record), resumeAt: undefined },
}));
