import { attemptOf, digestsIn, expectationsIn, type NodeRecord } from './node-record';
import type { FlatRecord } from './status';

/** A node's record in the documented shape of `status --json`. */
export function toFlat(record: NodeRecord): FlatRecord {
  const { hold } = record;
  const attempt = attemptOf(record);
  const failure = 'failure' in record ? record.failure : undefined;
  return {
    state: record.state === 'proving' ? 'returning' : record.state,
    id: record.id,
    name: record.name,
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
