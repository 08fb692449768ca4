// What is stored in Nomad's variables. Every later release must read what an earlier one wrote.
import { z, type ZodType } from 'zod';
import type { Items, Place } from '../clients/variables';
import { Problem } from '../model/finding';
import { AHEAD_SCRIPTS, HOLD_KINDS, STAGES } from '../model/node-record';
import {
  RUN_STATUSES,
  type Actor,
  type Approval,
  type Beginning,
  type Bunching,
  type GapTally,
  type Handed,
  type HealthTarget,
  type Presence,
  type RunRecord,
  type SurgeRecord,
} from '../model/progress';
import { SYSTEMS } from '../model/quorum';
import type { FlatRecord } from '../model/status';
import type { Signature } from '../model/who';

export const JOURNAL_FORMAT = '1';
/** A page has this format only while it holds something that the first release would do harm by overlooking. */
const NEWER_FORMAT = '2';
const NEEDS_NEWER = /"(local":\{|joinedAfter":)/;

export const formatOf = (items: Items): string =>
  'pause' in items || Object.values(items).some((entry) => NEEDS_NEWER.test(entry)) ? NEWER_FORMAT : JOURNAL_FORMAT;

export const JOURNAL_ROOT: Place = { namespace: 'default', path: 'nomad-maintenance/' };

export const inJournal = (path: string): Place => ({ ...JOURNAL_ROOT, path: JOURNAL_ROOT.path + path });

export const work = z.object({ revision: z.string(), job: z.string() });
export const flag = z.boolean().optional();
export const number = z.number().optional();
export const text = z.string().optional();
const texts = z.array(z.string()).optional();

export const nodeRecord: ZodType<FlatRecord> = z.object({
  id: z.string(),
  name: z.string(),
  state: z.enum(['pending', 'begun', 'out', 'running', 'returning', 'done', 'drained', 'failed', 'unknown']),
  work: work.optional(),
  hold: z.enum(HOLD_KINDS).optional(),
  cordonedBefore: flag,
  drainBefore: text,
  drainSet: flag,
  consulSet: flag,
  metaSet: flag,
  beforeDrainOwed: flag,
  hooked: flag,
  urgent: flag,
  scope: text,
  systemJobs: texts,
  systemIndex: number,
  drivers: texts,
  consulAgent: flag,
  servers: z.array(z.enum(SYSTEMS)).optional(),
  parked: z.object({ namespace: z.string(), jobId: z.string() }).optional(),
  stage: z.enum(STAGES).optional(),
  tried: flag,
  bootId: text,
  joinedAfter: number,
  ahead: z.object({ work, passed: z.enum(AHEAD_SCRIPTS).optional(), needless: flag, late: flag }).optional(),
  local: z
    .object({ host: z.string(), machine: z.string(), pid: z.number(), folder: z.string(), until: z.number() })
    .optional(),
  replaces: text,
  resumeAt: z.enum([...STAGES, 'return']).optional(),
  graceUntil: number,
  startedAt: number,
  endedAt: number,
  moves: number,
  rebooted: flag,
  archived: number,
  exitCode: number,
  atWork: flag,
  message: text,
});

export const runRecord: ZodType<RunRecord> = z.object({
  name: z.string(),
  kind: z.enum(['maintenance', 'drain']),
  status: z.enum(RUN_STATUSES),
  work,
  revision: text,
  groupSize: z.number(),
  ticket: text,
  scope: text,
  updatedAt: z.number(),
  message: text,
  strategy: z.literal('continuous').optional(),
  overlap: flag,
  cordon: z.literal('brief').optional(),
  waitingFor: texts,
  mayGoOn: flag,
  halting: text,
});

export const abortRecord = z.object({ work, at: number });

export const who = z.object({
  token: text,
  user: text,
  host: z.string(),
  pipeline: text,
  commit: text,
  controller: text,
});

export const signature = z.object({ by: who, at: z.number() }) satisfies ZodType<Signature>;

export const actorRecord: ZodType<Actor> = signature.extend({ scope: text });

export const handedRecord: ZodType<Handed> = signature.extend({
  work,
  revision: text,
  ticket: text,
  scheduled: flag,
  source: flag,
});

export const approvalRecord: ZodType<Approval> = z.object({
  work,
  point: z.enum(['canary', 'wave']),
  after: z.number(),
  given: signature.optional(),
  spentOn: z.number().optional(),
});

export const beginningRecord: ZodType<Beginning> = z.object({ revision: z.string(), index: z.number() });

export const bunchingRecord: ZodType<Bunching> = z.object({
  job: z.string(),
  group: z.string(),
  most: z.record(z.string(), z.number()),
  scope: text,
  movedAfter: number,
});

export const presenceRecord: ZodType<Presence> = z.object({
  work,
  scope: text,
  queued: flag,
  at: z.number(),
  ms: z.number(),
});

export const gapRecord: ZodType<GapTally> = z.object({
  job: z.string(),
  group: z.string(),
  plan: z.string(),
  count: z.number(),
  last: z.string(),
});

export const targetRecord: ZodType<HealthTarget> = z.object({
  job: z.string(),
  group: z.string(),
  healthy: z.number(),
  version: number,
  scope: text,
});

const update = z.object({
  Canary: z.number(),
  MaxParallel: z.number(),
  AutoPromote: z.boolean(),
  AutoRevert: z.boolean(),
});

export const surgeRecord: ZodType<SurgeRecord> = z.object({
  job: z.string(),
  group: z.string(),
  version: z.number(),
  before: update.nullable(),
  during: update,
  unleased: z.object({ scope: z.string(), until: z.number() }).optional(),
});

export function checkFormat({ path }: Place, items: Items): void {
  if (items.format === JOURNAL_FORMAT || items.format === NEWER_FORMAT) return;
  throw Problem.of({
    code: 'journal-format',
    subject: path,
    message: `the variable ${path} has format ${items.format ?? 'none'}, and this release reads ${JOURNAL_FORMAT} and ${NEWER_FORMAT}`,
    remedy: 'use the release that wrote it, or a later one',
  });
}

export function decode<T>(schema: ZodType<T>, json: string, where: string): T {
  try {
    return schema.parse(JSON.parse(json));
  } catch {
    throw Problem.of({
      code: 'journal-damaged',
      subject: where,
      message: `the journal's entry ${where} is not as the executor wrote it`,
      remedy: `mend or remove that item; \`nomad var list ${JOURNAL_ROOT.path}\` shows the pages`,
    });
  }
}
