// A node's record holds its latest turn, which reaches the history only later.
import type { PastTurn } from '../model/history';
import { hasFailed, digestsIn, type NodeRecord } from '../model/node-record';
import type { Actor } from '../model/progress';
import type { RunRecords } from './run-records';

/** The turns that the records tell of, and that the history may not have yet. */
export function unarchivedTurns(records: RunRecords, actor = records.actor): PastTurn[] {
  return [...records.nodes.values()].flatMap((record) => turnIn(record, records, actor) ?? []);
}

function turnIn(record: NodeRecord, { run }: RunRecords, actor: Actor | undefined): PastTurn | undefined {
  const { id, name, state: result, startedAt, endedAt, rebooted, archived, hold } = record;
  const hasEnded = result === 'done' || result === 'drained' || result === 'failed' || result === 'unknown';
  if (!hasEnded || endedAt === undefined || endedAt === archived) return undefined;
  // A process archives what it finds before it signs, so an older turn is of one that did neither.
  const isTheirs = actor && endedAt >= actor.at && (hold?.scope ?? actor.scope) === actor.scope;
  return {
    ...{ id, name, result, startedAt, endedAt, rebooted },
    message: hasFailed(record) ? record.failure.message : record.state === 'done' ? record.message : undefined,
    revision: run && digestsIn(record)?.revision === run.work.revision ? run.revision : undefined,
    by: isTheirs ? actor.by : undefined,
  };
}
