import { z } from 'zod';
import { isRecord } from '../model/collections';
import { UNKNOWNS } from '../model/estimate';
import { Problem } from '../model/finding';
import type { FindingCode } from '../model/finding-codes';
import { PLAN_VERSION, type Plan } from '../model/plan';
import { SYSTEMS } from '../model/quorum';
import { listOf } from '../model/schemas';
import { badFile, readText } from './files';
import { checkNesting } from './nesting';
import { validateExactly } from './validate';

/** Both have room for 10,000 nodes with 30 services on each. */
const MAX_PLAN_BYTES = 64 * 1024 * 1024;
const MOST_VALUES = 3_000_000;
const MOST_SETTINGS = 1000;

const REMEDY = 'save a plan with `nomad-maintenance plan SOURCE --out FILE`';

// Not strict: a later release may add fields without changing the version.
const node = z.object({ id: z.string().min(1), name: z.string() });
const size = z.object({ cpu: z.number(), memory: z.number() });

const range = z.object({ least: z.number(), most: z.number() });
const wave = z.object({
  number: z.number(),
  topology: z.string().optional(),
  nodes: listOf(node),
  moves: listOf(
    z.object({
      job: z.string(),
      group: z.string(),
      allocations: z.number(),
      method: z.enum(['paced', 'surge', 'gap', 'short', 'finish', 'stop', 'force']),
      stays: z.boolean().optional(),
    }),
  ),
  room: z.object({
    needed: size,
    free: size,
    fits: z.boolean(),
    short: z.boolean().optional(),
    judgedBy: z.enum(['estimate', 'scheduler']),
  }),
});

const finding = z.object({
  severity: z.enum(['refusal', 'warning', 'note']),
  // Another release may have saved a code that this one does not know.
  code: z.string().transform((code) => code as FindingCode),
  subject: z.string(),
  message: z.string(),
  details: listOf(z.string()).optional(),
  remedy: z.string().optional(),
});

const planSchema: z.ZodType<Plan> = z.object({
  version: z.literal(PLAN_VERSION),
  name: z.string(),
  kind: z.enum(['maintenance', 'drain', 'release']),
  revision: z.string().optional(),
  job: z.string().optional(),
  undo: z.boolean().optional(),
  undoes: z.string().optional(),
  verdict: z.enum(['ready', 'nothing-to-do', 'refused', 'blocked']),
  reasons: listOf(z.string()),
  matched: z.number(),
  done: z.number(),
  maxUnavailable: z.number(),
  cordon: z.object({
    mode: z.enum(['wave', 'group', 'brief']),
    why: z.string().optional(),
    suspended: z.boolean().optional(),
  }),
  strategy: z.literal('continuous').optional(),
  overlap: z.boolean().optional(),
  drain: z.literal(false).optional(),
  waves: listOf(wave),
  bounds: z.object({ moves: range, gaps: listOf(range.extend({ job: z.string(), group: z.string() })) }).optional(),
  // It is only shown, so one that a later release wrote otherwise is left out.
  estimate: z
    .object({
      duration: z.number(),
      startsAt: z.number(),
      endsAt: z.number(),
      windows: z.number().optional(),
      turnsMeasured: z.number(),
      leftOut: listOf(z.enum(UNKNOWNS)),
    })
    .optional()
    .catch(undefined),
  servers: listOf(node.extend({ system: z.enum(SYSTEMS), leader: z.boolean() })).optional(),
  content: z
    .object({
      reboots: z.enum(['never', 'always', 'when', 'by-script', 'replaced']).optional(),
      scripts: listOf(z.object({ field: z.string(), title: z.string(), text: z.string() })),
      inputs: listOf(z.string()),
    })
    .optional(),
  changed: z.object({ since: z.string().optional(), changes: listOf(z.string()) }).optional(),
  controller: z
    .object({
      handed: z.boolean(),
      schedule: z.object({ cron: z.string(), timeZone: z.string(), next: z.number() }).optional(),
    })
    .optional(),
  skipped: listOf(node.extend({ reason: z.string() })),
  findings: listOf(finding),
  settings: z
    .unknown()
    .refine((map) => !isRecord(map) || Object.keys(map).length <= MOST_SETTINGS, `must be at most ${MOST_SETTINGS}`)
    .pipe(z.record(z.string(), z.string())),
});

/** Reads what `plan --out` saved. */
export function readPlan(file: string): Plan {
  const data = parseJson(file);
  checkNesting(data, file);
  if (!isRecord(data) || !('waves' in data)) throw badFile(file, 'is not a saved plan', REMEDY);
  if (typeof data.version === 'number' && data.version > PLAN_VERSION) {
    throw badFile(file, `is a plan of format ${data.version}`, 'apply it with the release that made it, or plan again');
  }
  try {
    return validateExactly(planSchema, data, file);
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    throw new Problem(error.findings.slice(0, 1).map((first) => ({ ...first, remedy: `it is damaged; ${REMEDY}` })));
  }
}

function parseJson(file: string): unknown {
  const json = readText(file, MAX_PLAN_BYTES, REMEDY);
  // A value may take two bytes in the file, and a hundred in memory.
  for (let values = 0, start = /[,[{]/g; start.test(json);) {
    if (++values > MOST_VALUES) throw badFile(file, `is over the limit of ${MOST_VALUES} values`, REMEDY);
  }
  try {
    return JSON.parse(json);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw badFile(file, 'is not a saved plan: it is not JSON, or is cut short', REMEDY);
  }
}
