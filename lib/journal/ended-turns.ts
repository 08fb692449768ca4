// A node's record holds its latest turn, which reaches the history only later.
import { isUndefined, omitBy } from 'es-toolkit';
import type { PastTurn, TurnSoFar } from '../model/history';
import { hasFailed, digestsIn, isUndo, MENDED_BY_HAND, type NodeRecord } from '../model/node-record';
import type { Actor } from '../model/progress';
import { timesOf, unpackSteps } from '../model/steps';
import type { RunRecords } from './run-records';

/** The turns that the records tell of, and that the history may not have yet. */
export function unarchivedTurns(records: RunRecords, actor = records.actor): PastTurn[] {
  return [...records.nodes.values()].flatMap((record) =>
    record.endedAt === record.archived ? [] : (turnIn(record, records, actor) ?? []),
  );
}

export function turnSoFar(record: NodeRecord, records: RunRecords, endedAt?: number): TurnSoFar {
  const { id, name, moves, rebooted } = record;
  const steps = timesOf(unpackSteps(record.steps), endedAt);
  const startedAt = record.startedAt ?? steps?.[0]?.startedAt;
  return { id, name, startedAt, steps, moves, rebooted, outputs: records.outputsOf(record) };
}

/** The node's latest turn, if that has ended. */
export function turnIn(record: NodeRecord, records: RunRecords, actor?: Actor): PastTurn | undefined {
  const { state: result, endedAt, hold } = record;
  const { run } = records;
  const hasEnded = result === 'done' || result === 'drained' || result === 'failed' || result === 'unknown';
  // One that a person has released as done keeps the times of its failure, and the history has both.
  if (!hasEnded || endedAt === undefined || (record.state === 'done' && record.message === MENDED_BY_HAND))
    return undefined;
  // A process archives what it finds before it signs, so an older turn is of one that did neither.
  const isTheirs = actor && endedAt >= actor.at && (hold?.scope ?? actor.scope) === actor.scope;
  const work = digestsIn(record);
  return {
    result,
    endedAt,
    ...turnSoFar(record, records, endedAt),
    message: hasFailed(record) ? record.failure.message : record.state === 'done' ? record.message : undefined,
    exitCode: hasFailed(record) ? record.failure.exitCode : undefined,
    job: run?.kind === 'drain' ? undefined : work?.job,
    undo: isUndo(work) || undefined,
    revision: run && work?.revision === run.work.revision ? run.revision : undefined,
    beganAt: !work || work.revision === run?.work.revision ? run?.beganAt : undefined,
    by: isTheirs ? actor.by : undefined,
  };
}

/** A turn may be told of twice: by its record and the history, or since its writer was killed. The oldest come first. */
export function distinctTurns<T extends PastTurn>(all: readonly T[]): T[] {
  const found = new Map<string, T>();
  for (const turn of all) {
    const key = `${turn.id} ${turn.endedAt} ${turn.result}`;
    const known = found.get(key);
    found.set(key, known ? { ...turn, ...omitBy(known, isUndefined) } : turn);
  }
  return [...found.values()].sort((a, b) => a.endedAt - b.endedAt);
}
