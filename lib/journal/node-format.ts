// Maps a node's record to and from the flat form in which every release stores it.
import {
  attemptOf,
  expectationsIn,
  lastingIn,
  digestsIn,
  type Attempt,
  type NodeLife,
  type NodeRecord,
} from '../model/node-record';
import type { FlatRecord } from '../model/status';
import { clip } from '../model/words';

export function fromFlat(flat: FlatRecord): NodeRecord {
  const { hold: kind, cordonedBefore, drainBefore, drainSet, consulSet, urgent, scope, hooked } = flat;
  const hold = kind && { kind, cordonedBefore, drainBefore, drainSet, consulSet, outOfTurn: urgent, scope };
  return Object.assign(lastingIn(flat), { hold, afterReturnOwed: hooked }, lifeOf(flat));
}

function lifeOf(flat: FlatRecord): NodeLife {
  const { state, work, stage, resumeAt, tried, bootId, graceUntil, beforeDrainOwed, message, exitCode, atWork } = flat;
  const { joinedAfter } = flat;
  const attempt: Attempt | undefined = stage && { work, stage, resumeAt, tried, bootId, joinedAfter };
  const passed = attempt ? undefined : work;
  switch (state) {
    case 'pending':
      return { state, attempt, failure: message === undefined ? undefined : { message, exitCode } };
    case 'begun':
      return { state, passed, attempt, graceUntil };
    case 'out':
      return { state, passed, attempt, graceUntil, beforeDrainOwed };
    case 'running':
      return { state, attempt: attempt ?? { work, stage: 'job' } };
    case 'returning':
      return {
        state: flat.hold ? 'returning' : 'proving',
        attempt: { work, stage: stage ?? 'job', resumeAt: 'return', tried, joinedAfter },
      };
    case 'done':
      return { state, passed: work, message };
    case 'drained':
      return { state };
    case 'failed':
    case 'unknown':
      return { state, work, attempt, failure: { message, exitCode, atWork } };
  }
}

export function toFlat(record: NodeRecord): FlatRecord {
  const { hold } = record;
  const attempt = attemptOf(record);
  const failure = 'failure' in record ? record.failure : undefined;
  return {
    state: record.state === 'proving' ? 'returning' : record.state,
    id: record.id,
    name: clip(record.name, 100),
    work: digestsIn(record),
    hold: hold?.kind,
    cordonedBefore: hold?.cordonedBefore,
    drainBefore: hold?.drainBefore,
    drainSet: hold?.drainSet,
    consulSet: hold?.consulSet,
    urgent: hold?.outOfTurn,
    scope: hold?.scope,
    parked: record.parked,
    metaSet: record.metaSet,
    hooked: record.afterReturnOwed,
    ...expectationsIn(record),
    stage: attempt?.stage,
    resumeAt: attempt?.resumeAt,
    tried: attempt?.tried,
    bootId: attempt?.bootId,
    joinedAfter: attempt?.joinedAfter,
    ahead: record.ahead,
    local: record.local,
    replaces: record.replaces,
    beforeDrainOwed: record.state === 'out' ? record.beforeDrainOwed : undefined,
    graceUntil: 'graceUntil' in record ? record.graceUntil : undefined,
    startedAt: record.startedAt,
    endedAt: record.endedAt,
    moves: record.moves,
    rebooted: record.rebooted,
    archived: record.archived,
    exitCode: failure?.exitCode,
    atWork: failure?.atWork,
    message: record.state === 'done' ? record.message : failure?.message,
  };
}
