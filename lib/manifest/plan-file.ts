import { z } from 'zod';
import { isRecord } from '../model/collections';
import { Problem } from '../model/finding';
import type { FindingCode } from '../model/finding-codes';
import { PLAN_VERSION, type Plan } from '../model/plan';
import { SYSTEMS } from '../model/quorum';
import { badFile, readText } from './files';
import { validate } from './validate';

const MAX_PLAN_BYTES = 128 * 1024 * 1024;

const REMEDY = 'save a plan with `nomad-maintenance plan SOURCE --out FILE`';

// Not strict: a later release may add fields without changing the version.
const node = z.object({ id: z.string().min(1), name: z.string() });
const size = z.object({ cpu: z.number(), memory: z.number() });

const range = z.object({ least: z.number(), most: z.number() });
const wave = z.object({
  number: z.number(),
  topology: z.string().optional(),
  nodes: z.array(node),
  moves: z.array(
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
  details: z.array(z.string()).optional(),
  remedy: z.string().optional(),
});

const planSchema: z.ZodType<Plan> = z.object({
  version: z.literal(PLAN_VERSION),
  name: z.string(),
  kind: z.enum(['maintenance', 'drain', 'release']),
  revision: z.string().optional(),
  verdict: z.enum(['ready', 'nothing-to-do', 'refused', 'blocked']),
  reasons: z.array(z.string()),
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
  waves: z.array(wave),
  bounds: z.object({ moves: range, gaps: z.array(range.extend({ job: z.string(), group: z.string() })) }).optional(),
  servers: z.array(node.extend({ system: z.enum(SYSTEMS), leader: z.boolean() })).optional(),
  content: z
    .object({
      reboots: z.enum(['never', 'always', 'when', 'by-script', 'replaced']).optional(),
      scripts: z.array(z.object({ field: z.string(), title: z.string(), text: z.string() })),
      inputs: z.array(z.string()),
    })
    .optional(),
  changed: z.object({ since: z.string().optional(), changes: z.array(z.string()) }).optional(),
  controller: z
    .object({
      handed: z.boolean(),
      schedule: z.object({ cron: z.string(), timeZone: z.string(), next: z.number() }).optional(),
    })
    .optional(),
  skipped: z.array(node.extend({ reason: z.string() })),
  findings: z.array(finding),
  settings: z.record(z.string(), z.string()),
});

/** Reads what `plan --out` saved. */
export function readPlan(file: string): Plan {
  const data = parseJson(file);
  if (!isRecord(data) || !('waves' in data)) throw badFile(file, 'is not a saved plan', REMEDY);
  if (typeof data.version === 'number' && data.version > PLAN_VERSION) {
    throw badFile(file, `is a plan of format ${data.version}`, 'apply it with the release that made it, or plan again');
  }
  try {
    return validate(planSchema, data, file);
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    throw new Problem(error.findings.slice(0, 1).map((first) => ({ ...first, remedy: `it is damaged; ${REMEDY}` })));
  }
}

function parseJson(file: string): unknown {
  try {
    return JSON.parse(readText(file, MAX_PLAN_BYTES, REMEDY));
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw badFile(file, 'is not a saved plan: it is not JSON, or is cut short', REMEDY);
  }
}
