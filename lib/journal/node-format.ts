// Maps a node's record to and from the flat form in which every release stores it.
import { attemptOf, workIn, type Attempt, type NodeLife, type NodeRecord } from '../model/node-record';
import type { FlatRecord } from '../model/status';
import { clip } from '../model/words';

export function fromFlat(flat: FlatRecord): NodeRecord {
  const { id, name, hold: kind, cordonedBefore, drainBefore, drainSet, consulSet, urgent, scope } = flat;
  const { parked, metaSet, hooked: afterReturnOwed, systemJobs, drivers, startedAt, endedAt, moves } = flat;
  const hold = kind && { kind, cordonedBefore, drainBefore, drainSet, consulSet, urgent, scope };
  const common = { id, name, hold, parked, metaSet, afterReturnOwed, systemJobs, drivers, startedAt, endedAt, moves };
  return Object.assign(common, lifeOf(flat));
}

function lifeOf(flat: FlatRecord): NodeLife {
  const { state, work, stage, resumeAt, tried, graceUntil, beforeDrainOwed, message, exitCode } = flat;
  const attempt: Attempt | undefined = stage && { work, stage, resumeAt, tried };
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
        attempt: { work, stage: stage ?? 'job', resumeAt: 'return', tried },
      };
    case 'done':
      return { state, passed: work, message };
    case 'drained':
      return { state };
    case 'failed':
    case 'unknown':
      return { state, work, attempt, failure: { message, exitCode } };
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
    work: workIn(record),
    hold: hold?.kind,
    cordonedBefore: hold?.cordonedBefore,
    drainBefore: hold?.drainBefore,
    drainSet: hold?.drainSet,
    consulSet: hold?.consulSet,
    urgent: hold?.urgent,
    scope: hold?.scope,
    parked: record.parked,
    metaSet: record.metaSet,
    hooked: record.afterReturnOwed,
    systemJobs: record.systemJobs,
    drivers: record.drivers,
    stage: attempt?.stage,
    resumeAt: attempt?.resumeAt,
    tried: attempt?.tried,
    beforeDrainOwed: record.state === 'out' ? record.beforeDrainOwed : undefined,
    graceUntil: 'graceUntil' in record ? record.graceUntil : undefined,
    startedAt: record.startedAt,
    endedAt: record.endedAt,
    moves: record.moves,
    exitCode: failure?.exitCode,
    message: record.state === 'done' ? record.message : failure?.message,
  };
}
