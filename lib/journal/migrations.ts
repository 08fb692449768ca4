// Turns what was stored in format 1 or 2 into format 3 as it is read. The two differ only in what they may hold.
// The history, outlines, notes and leases are the same in all three.
import { z, type ZodType } from 'zod';
import type { Items, Place } from '../clients/variables';
import { HOLD_KINDS, lastingIn, STAGES, type Attempt, type NodeLife, type NodeRecord } from '../model/node-record';
import type { SurgeRecord } from '../model/progress';
import type { FlatRecord } from '../model/status';
import {
  checkFormat,
  decode,
  encode,
  encodeNode,
  flag,
  JOURNAL_FORMAT,
  lasting,
  number,
  surgeRecord,
  text,
  work,
} from './formats';

/** Nomad keeps the page as it was until one of its entries changes. */
export function migratePage(place: Place, items: Items): Items {
  checkFormat(place, items);
  if (items.format === JOURNAL_FORMAT) return items;
  const entries = Object.entries(items).flatMap(([key, json]): [string, string][] => {
    const where = `${key} of ${place.path}`;
    if (key.startsWith('node:')) return [[key, encodeNode(fromFlat(decode(flatNode, json, where)))]];
    if (key.startsWith('surge:')) return [[key, encode(withScope(decode(unleasedSurge, json, where)))]];
    return key.startsWith('alive:') ? [] : [[key.replace(/^debt:/, 'target:'), json]];
  });
  return { ...Object.fromEntries(entries), format: JOURNAL_FORMAT };
}

/** Its manifest was written, and reviewed, for the defaults of that time. */
export const migrateHandover = <T extends object>({ format }: Items, handover: T): T =>
  format === JOURNAL_FORMAT ? handover : { ...handover, earlierDefaults: true };

const unleasedSurge = surgeRecord.extend({ unleased: z.object({ scope: z.string() }).optional() });

function withScope({ unleased, ...surge }: z.output<typeof unleasedSurge>): SurgeRecord {
  return unleased?.scope ? { ...surge, scope: unleased.scope } : surge;
}

/** The fields of the hold, the attempt and the failure lie side by side. */
const flatNode: ZodType<FlatRecord> = lasting.omit({ afterReturnOwed: true }).extend({
  state: z.enum(['pending', 'begun', 'out', 'running', 'returning', 'done', 'drained', 'failed', 'unknown']),
  work: work.optional(),
  hold: z.enum(HOLD_KINDS).optional(),
  cordonedBefore: flag,
  drainBefore: text,
  drainSet: flag,
  consulSet: flag,
  urgent: flag,
  scope: text,
  beforeDrainOwed: flag,
  hooked: flag,
  stage: z.enum(STAGES).optional(),
  resumeAt: z.enum([...STAGES, 'return']).optional(),
  tried: flag,
  bootId: text,
  joinedAfter: number,
  graceUntil: number,
  exitCode: number,
  atWork: flag,
  message: text,
});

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
        attempt: { work, stage: stage ?? 'job', resumeAt: 'return', tried, bootId, joinedAfter },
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
