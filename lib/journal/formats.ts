// What is stored in Nomad's variables. Every later release must read what an earlier one wrote.
import { z, type ZodType } from 'zod';
import type { Items, Place } from '../clients/variables';
import { UNKNOWNS } from '../model/estimate';
import { Problem } from '../model/finding';
import { AHEAD_SCRIPTS, type Failure, HOLD_KINDS, type NodeRecord, STAGES } from '../model/node-record';
import {
  type Actor,
  type Approval,
  type Beginning,
  type Bunching,
  type DiskRecord,
  type GapTally,
  type Handed,
  type HealthTarget,
  RUN_STATUSES,
  type RunRecord,
  type StayRecord,
  type SurgeRecord,
} from '../model/progress';
import { SYSTEMS } from '../model/quorum';
import type { Signature } from '../model/who';
import { redactData } from '../model/secrets';
import { clip } from '../model/words';

export const JOURNAL_FORMAT = '3';
/** migrations.ts brings the earlier ones up to date. */
const READABLE_FORMATS = ['1', '2', JOURNAL_FORMAT];

/** Of one entry of a page. */
export const MAX_ENTRY_BYTES = 1000;

export const JOURNAL_ROOT: Place = { namespace: 'default', path: 'nomad-maintenance/' };

export const inJournal = (path: string): Place => ({ ...JOURNAL_ROOT, path: JOURNAL_ROOT.path + path });

export const work = z.object({ revision: z.string(), job: z.string(), keys: z.string().optional() });
export const flag = z.boolean().optional();
export const number = z.number().optional();
export const text = z.string().optional();
const texts = z.array(z.string()).optional();

const attempt = z.object({
  work: work.optional(),
  stage: z.enum(STAGES),
  resumeAt: z.enum([...STAGES, 'return']).optional(),
  tried: flag,
  bootId: text,
  joinedAfter: number,
});

const failure = z.object({ message: text, exitCode: number, atWork: flag, harmed: flag });

const hold = z.object({
  kind: z.enum(HOLD_KINDS),
  cordonedBefore: flag,
  drainBefore: text,
  drainSet: flag,
  consulSet: flag,
  outOfTurn: flag,
  scope: text,
});

/** What a node's record may have in any state. */
export const lasting = z.object({
  id: z.string(),
  name: z.string(),
  hold: hold.optional(),
  parked: z.object({ namespace: z.string(), jobId: z.string() }).optional(),
  metaSet: flag,
  afterReturnOwed: flag,
  ahead: z.object({ work, passed: z.enum(AHEAD_SCRIPTS).optional(), needless: flag, late: flag }).optional(),
  local: z
    .object({ host: z.string(), machine: z.string(), pid: z.number(), folder: z.string(), until: z.number() })
    .optional(),
  replaces: text,
  touched: flag,
  began: work.or(z.literal(false)).optional(),
  systemJobs: texts,
  systemIndex: number,
  drivers: texts,
  consulAgent: flag,
  servers: z.array(z.enum(SYSTEMS)).optional(),
  stayMs: number,
  beside: z.enum(['unproved', 'ailing']).optional(),
  startedAt: number,
  endedAt: number,
  moves: number,
  steps: text,
  toMove: number,
  rebooted: flag,
  archived: number,
});

const emptying = { passed: work.optional(), attempt: attempt.optional(), graceUntil: number };

export const nodeRecord: ZodType<NodeRecord> = z.discriminatedUnion('state', [
  lasting.extend({ state: z.literal('pending'), attempt: attempt.optional(), failure: failure.optional() }),
  lasting.extend({ state: z.literal('begun'), ...emptying }),
  lasting.extend({ state: z.literal('out'), ...emptying, beforeDrainOwed: flag }),
  lasting.extend({ state: z.enum(['running', 'returning', 'proving']), attempt }),
  lasting.extend({ state: z.literal('done'), passed: work.optional(), message: text }),
  lasting.extend({ state: z.literal('drained') }),
  lasting.extend({ state: z.enum(['failed', 'unknown']), work: work.optional(), attempt: attempt.optional(), failure }),
]);

export const runRecord: ZodType<RunRecord> = z.object({
  name: z.string(),
  kind: z.enum(['maintenance', 'drain']),
  status: z.enum(RUN_STATUSES),
  work,
  revision: text,
  groupSize: z.number(),
  ticket: text,
  scope: text,
  beganAt: number,
  updatedAt: z.number(),
  message: text,
  strategy: z.literal('continuous').optional(),
  overlap: flag,
  cordon: z.literal('brief').optional(),
  waitingFor: texts,
  expectedEnd: z
    .object({ endsAt: z.number(), leftOut: z.array(z.enum(UNKNOWNS)) })
    .optional()
    .catch(undefined),
  mayGoOn: flag,
  onlySkipped: flag,
  halting: text,
  forWindows: flag,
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

export const gapRecord: ZodType<GapTally> = z.object({
  job: z.string(),
  group: z.string(),
  scope: text,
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
  served: z.object({ index: z.number(), specIndex: z.number(), except: z.array(z.string()) }).optional(),
});

export const marksRecord = z.array(z.string());

const update = z.object({
  Canary: z.number(),
  MaxParallel: z.number(),
  AutoPromote: z.boolean(),
  AutoRevert: z.boolean(),
});

export const surgeRecord = z.object({
  job: z.string(),
  group: z.string(),
  version: z.number(),
  before: update.nullable(),
  during: update,
  scope: text,
}) satisfies ZodType<SurgeRecord>;

const copyRecord = z.object({ job: z.string(), group: z.string(), node: z.string(), scope: text });

export const stayRecord: ZodType<StayRecord> = copyRecord.extend({
  pinned: z.boolean(),
  served: z.boolean(),
  count: z.number(),
  version: z.number(),
});

export const diskRecord: ZodType<DiskRecord> = copyRecord.extend({
  allocation: z.string(),
  count: z.number(),
  bytes: z.number(),
});

export const isReadable = ({ format = '' }: Items): boolean => READABLE_FORMATS.includes(format);

export function checkFormat({ path }: Place, items: Items): void {
  if (isReadable(items)) return;
  throw Problem.of({
    code: 'journal-format',
    subject: path,
    message: `the variable ${path} has format ${items.format ?? 'none'}, and this release reads up to ${JOURNAL_FORMAT}`,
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

/** Only a message can be long, and it is cut to fit. */
export function encode(given: object & { readonly message?: string; readonly failure?: Failure }): string {
  const record = redactData(given);
  const json = JSON.stringify(record);
  const { message: long = '' } = record.failure ?? record;
  if (long.length < 20 || Buffer.byteLength(json) <= MAX_ENTRY_BYTES) return json;
  const message = clip(long, Math.min(500, Math.floor(long.length * 0.8)));
  return encode(record.failure ? { ...record, failure: { ...record.failure, message } } : { ...record, message });
}

/** The schema puts the fields in one order, so an update that changes nothing gives the same text, and no write. */
export const encodeNode = (record: NodeRecord): string =>
  encode(nodeRecord.parse(record.name.length > 100 ? { ...record, name: clip(record.name, 100) } : record));

export function cannotList(): Problem {
  return Problem.of({
    code: 'permission-denied',
    subject: JOURNAL_ROOT.path,
    message: `the token cannot list the variables under ${JOURNAL_ROOT.path}, where progress is kept`,
    remedy: `give it "list" on that path in the namespace ${JOURNAL_ROOT.namespace}; examples/acl has a policy`,
  });
}
