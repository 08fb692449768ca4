import { z } from 'zod';
import { isRecord } from '../model/collections';
import { badInput } from '../model/finding';
import { clusterSchema } from './cluster';
import { jobSchema } from './job';
import { policySchema } from './policy';
import { groupSchema } from './selector';
import { didYouMean, validate } from './validate';
import { positiveNumber, runName, text, textMap, timeLimit } from './values';

export const MANIFEST_VERSION = 1;

export const hooksSchema = z.strictObject({ beforeDrain: text.optional(), afterReturn: text.optional() });

const common = {
  version: z.literal(MANIFEST_VERSION, `must be ${MANIFEST_VERSION}; a later format needs a later release`),
  name: runName,
  nodes: groupSchema,
  policy: policySchema.prefault({}),
  cluster: clusterSchema.prefault({}),
  onSkipped: z.enum(['warn', 'fail']).optional(),
  waitFor: z
    .strictObject({ nodes: groupSchema, count: positiveNumber.default(1), timeout: timeLimit.default(15 * 60_000) })
    .optional(),
  hooks: hooksSchema.default({}),
};

export const maintenanceSchema = z.strictObject({
  ...common,
  kind: z.literal('maintenance'),
  job: jobSchema,
  revision: text.max(128, 'must be at most 128 characters').optional(),
  rerunOn: z.enum(['change', 'revision']).default('change'),
  retryFailed: z.boolean().default(false),
  keepIneligible: z.boolean().default(false),
});

export const drainSchema = z
  .strictObject({
    ...common,
    kind: z.literal('drain'),
    reason: text.max(256, 'must be at most 256 characters').optional(),
    meta: textMap.default({}),
    state: z.enum(['drained', 'released']).default('drained'),
    drainOn: z.enum(['create', 'destroy']).default('create'),
  })
  .refine((drain) => drain.drainOn === 'create' || drain.state === 'drained', {
    path: ['state'],
    error: "cannot go with drainOn: 'destroy'; return those nodes with `nomad-maintenance release`",
  });

/** With its defaults, and durations in milliseconds. */
export type MaintenanceManifest = z.output<typeof maintenanceSchema>;
export type DrainManifest = z.output<typeof drainSchema>;
export type Manifest = MaintenanceManifest | DrainManifest;

/** `where` names the file or construct in messages. Files that the job names must have been read already. */
export function parseManifest(input: unknown, where: string): Manifest {
  const kind = isRecord(input) ? input.kind : undefined;
  if (kind === 'maintenance') return validate(maintenanceSchema, input, where);
  if (kind === 'drain') return validate(drainSchema, input, where);
  const misspelt = isRecord(input) && Object.keys(input).find((key) => key !== 'kind' && didYouMean(key, ['kind']));
  if (misspelt) {
    const message = `${where}: ${misspelt} is not a known option`;
    throw badInput(misspelt, message, 'did you mean kind?');
  }
  throw badInput(
    'kind',
    `${where}: kind must be "maintenance" or "drain" (got ${JSON.stringify(kind) ?? 'none'})`,
    'a manifest starts like {"version": 1, "kind": "maintenance", "name": "monthly", ...}',
  );
}
