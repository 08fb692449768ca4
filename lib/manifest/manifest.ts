import { omit } from 'es-toolkit';
import { z } from 'zod';
import { isRecord } from '../model/collections';
import { badInput } from '../model/finding';
import { clip } from '../model/words';
import { acceptSchema } from './accept';
import { clusterSchema } from './cluster';
import { jobSchema, type MaintenanceJobSpec, undoOf } from './job';
import { checkNesting } from './nesting';
import { notifySchema } from './notify';
import { asksForSurge, type EarlierTimes, forMaintenance, type Policy, policySchema } from './policy';
import { scheduleSchema } from './schedule';
import { nodeGroupSchema } from './selector';
import { respelt } from './spelling';
import { hasUnclearZone, withSharedZone, type WrittenTimes } from './times';
import { didYouMean, validateExactly } from './validate';
import { label, positiveNumber, runName, text, textMap, timeLimit } from './values';

export const MANIFEST_VERSION = 1;

export const hooksSchema = z.strictObject({ beforeDrain: text.optional(), afterReturn: text.optional() });

const common = {
  version: z.literal(MANIFEST_VERSION, {
    error: ({ input }) =>
      input === undefined
        ? `is required: add \`version: ${MANIFEST_VERSION}\`, the version of the manifest's format`
        : `must be ${MANIFEST_VERSION}${typeof input === 'number' ? '; a later format needs a later release' : ''}`,
  }),
  name: runName,
  nodes: nodeGroupSchema,
  policy: policySchema.prefault({}),
  cluster: clusterSchema.prefault({}),
  onSkipped: z.enum(['warn', 'fail']).optional(),
  accept: acceptSchema,
  waitFor: z
    .strictObject({ nodes: nodeGroupSchema, count: positiveNumber.default(1), timeout: timeLimit.default(15 * 60_000) })
    .optional(),
  hooks: hooksSchema.default({}),
  notify: notifySchema.optional(),
  runBy: z.enum(['deploy', 'controller']).optional(),
};

type Controlled = { readonly policy: Policy } & Partial<Record<'retryFailed' | 'drainOn', unknown>>;

/** The fields that a controller cannot honour, and why. */
export function notForController({ policy, retryFailed, drainOn }: Controlled): [path: string, message: string][] {
  const faults: [string, unknown, string][] = [
    ['retryFailed', retryFailed, 'which leaves a failed node to a person; use `nomad-maintenance retry`'],
    ['drainOn', drainOn === 'destroy', 'since Terraform would not wait for the drain'],
    ['policy.maxDuration', policy.maxDuration && !policy.window, 'unless a window says when the run goes on'],
  ];
  return faults.flatMap(([path, given, why]) => (given ? [[path, `cannot go with the controller, ${why}`]] : []));
}

function checkRunBy(manifest: Controlled & { runBy?: string; schedule?: unknown }, context: z.RefinementCtx): void {
  const reject = (path: string, message: string): void =>
    context.addIssue({ code: 'custom', path: path.split('.'), message });
  if (manifest.runBy === 'controller') for (const fault of notForController(manifest)) reject(...fault);
  else if (manifest.schedule)
    reject('schedule', "needs runBy: 'controller', since a deploy does not wait for a firing");
}

export const maintenanceSchema = z
  .strictObject({
    ...common,
    kind: z.literal('maintenance'),
    job: jobSchema,
    revision: label(text).max(128, 'must be at most 128 characters').optional(),
    state: z.enum(['applied', 'undone']).optional(),
    rerunOn: z.enum(['change', 'revision']).default('change'),
    retryFailed: z.boolean().default(false),
    keepIneligible: z.boolean().default(false),
    drain: z.boolean().optional(),
    schedule: scheduleSchema.optional(),
  })
  .superRefine(checkRunBy)
  .superRefine(({ drain, job, policy, keepIneligible, state, schedule }, context) => {
    const reject = (path: string, message: string): void =>
      context.addIssue({ code: 'custom', path: path.split('.'), message });
    if (keepIneligible && job.replacedBy)
      reject('keepIneligible', 'cannot go with replacedBy, whose node is gone afterwards');
    if (state === 'undone') {
      if (job.replacedBy) reject('state', 'cannot go with replacedBy, whose old nodes are gone');
      else if (schedule) reject('state', 'cannot go with schedule, whose firings are revisions of their own');
      else if (job.undo === undefined) reject('state', 'needs job.undo, the script that takes the job back');
    }
    if (drain !== false) return;
    const needingDrain = {
      keepIneligible,
      'job.reboot': job.reboot,
      'job.replacedBy': job.replacedBy,
      'policy.force': policy.force,
      'policy.grace': policy.grace,
      'policy.surge': asksForSurge(policy),
      'policy.cordon': policy.cordon !== 'auto',
      'policy.rebalance': policy.rebalance === true,
      'policy.consulMaintenance': policy.consulMaintenance,
    };
    for (const [path, given] of Object.entries(needingDrain)) {
      if (given) reject(path, 'needs a drained node, so it cannot go with drain: false; leave one out');
    }
  });

export const drainSchema = z
  .strictObject({
    ...common,
    kind: z.literal('drain'),
    reason: label(text).max(256, 'must be at most 256 characters').optional(),
    meta: textMap.default({}),
    state: z.enum(['drained', 'released']).default('drained'),
    drainOn: z.enum(['create', 'destroy']).default('create'),
  })
  .superRefine(checkRunBy)
  .refine((drain) => drain.drainOn === 'create' || drain.state === 'drained', {
    path: ['state'],
    error: "cannot go with drainOn: 'destroy'; return those nodes with `nomad-maintenance release`",
  });

interface Written extends EarlierTimes {
  /** Under `runBy: 'controller'`, the manifest as it was given. The controller checks it again for itself. */
  readonly written?: object;
  /** A time has no zone, and the windows have several. It is read as UTC, and a plan refuses it. */
  readonly zoneIsUnclear?: boolean;
}

interface GoingDown {
  /** Set by `drain --self`: the machine goes down whatever the drain says. */
  readonly goingDown?: boolean;
}

interface Undoing {
  /** With `state: 'undone'`, the manifest's `job` is the undo, and these are as they were written. */
  readonly undoes?: { readonly job: MaintenanceJobSpec; readonly rerunOn: 'change' | 'revision' };
}

/** With its defaults, and durations in milliseconds. */
export type MaintenanceManifest = z.output<typeof maintenanceSchema> & Written & Undoing;
export type DrainManifest = z.output<typeof drainSchema> & Written & GoingDown;
export type Manifest = MaintenanceManifest | DrainManifest;

export const MANIFEST_SCHEMAS = { maintenance: maintenanceSchema, drain: drainSchema };

/** With each value in its clean spelling. `typed` has the numbers and booleans as their file has them. */
export function respeltManifest(input: unknown, typed?: unknown): unknown {
  const kind = isRecord(input) && typeof input.kind === 'string' && input.kind.toLowerCase();
  return kind === 'maintenance' || kind === 'drain' ? respelt(MANIFEST_SCHEMAS[kind], input, { typed }) : input;
}

/** `where` names the file or construct in messages. Files that the job names must have been read already. */
export function parseManifest(given: unknown, where: string): Manifest {
  checkNesting(given, where);
  const input = respeltManifest(given);
  const plain = parseAsWritten(input, where);
  const written = isRecord(input) && input.runBy === 'controller' && { written: input };
  const zoned = withSharedZone(input as WrittenTimes);
  if (hasUnclearZone(input as WrittenTimes)) return { ...plain, ...written, zoneIsUnclear: true };
  if (!zoned) return { ...plain, ...written };
  const { window, blackouts } = plain.policy;
  const inUtc = { window, blackouts, schedule: plain.kind === 'maintenance' ? plain.schedule : undefined };
  return { ...parseAsWritten(zoned, where), ...written, inUtc };
}

/** From here on an undo is a job like any other. A mended one does not run again where the last has passed. */
function withJobToRun(manifest: MaintenanceManifest): MaintenanceManifest {
  const { state, job, rerunOn } = manifest;
  const applied = omit(job, ['undo']);
  if (state !== 'undone') return { ...manifest, job: applied };
  return { ...manifest, job: undoOf(job), rerunOn: 'revision', undoes: { job: applied, rerunOn } };
}

function parseAsWritten(input: unknown, where: string): Manifest {
  const kind = isRecord(input) ? input.kind : undefined;
  if (kind === 'maintenance') {
    const manifest = validateExactly(maintenanceSchema, input, where);
    return { ...withJobToRun(manifest), policy: forMaintenance(manifest.policy, manifest.drain ?? true) };
  }
  if (kind === 'drain') return validateExactly(drainSchema, input, where);
  const misspelt = isRecord(input) && Object.keys(input).find((key) => key !== 'kind' && didYouMean(key, ['kind']));
  if (misspelt) {
    const message = `${where}: ${misspelt} is not a known option`;
    throw badInput(misspelt, message, 'did you mean kind?');
  }
  throw badInput(
    'kind',
    `${where}: kind must be "maintenance" or "drain" (got ${clip(JSON.stringify(kind) ?? 'none', 80)})`,
    'a manifest starts like {"version": 1, "kind": "maintenance", "name": "monthly", ...}',
  );
}
