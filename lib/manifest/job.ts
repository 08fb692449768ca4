import { omit } from 'es-toolkit';
import { z } from 'zod';
import { isRecord } from '../model/collections';
import { Problem } from '../model/finding';
import { messageOf } from '../model/words';
import { checkNesting, TOO_DEEP } from './nesting';
import type { MaintenanceJobProps } from './props';
import { selectorSchema } from './selector';
import { anyCase, spelt, type Spelling, SWITCH, textsLike } from './spelling';
import { label, positiveNumber, sourceText, text, textMap, timeLimit } from './values';

export const JOB_DEFAULTS = {
  driver: 'raw_exec',
  aheadAtOnce: 10,
  rebootCommand: 'systemctl reboot',
  bootIdCommand: 'cat /proc/sys/kernel/random/boot_id',
} as const;

const SOURCES = ['script', 'scriptFile', 'jobspec', 'jobspecFile'] as const;

/** HCL stays text. JSON becomes the job itself, without its `Job` wrapper. Throws on broken JSON. */
export function readJobspec(jobspec: string | Readonly<Record<string, unknown>>): string | Record<string, unknown> {
  if (typeof jobspec === 'string' && !jobspec.trimStart().startsWith('{')) return jobspec;
  const parsed = typeof jobspec === 'string' ? (JSON.parse(jobspec) as Record<string, unknown>) : jobspec;
  return isRecord(parsed.Job) ? parsed.Job : parsed;
}

const jobspec = z
  .union([sourceText, z.record(z.string(), z.unknown())], 'must be HCL text, JSON text or an object')
  .transform((source, context) => {
    try {
      const job = readJobspec(source);
      checkNesting(job, 'job.jobspec');
      if (typeof job === 'string' || Array.isArray(job.TaskGroups)) return job;
      context.addIssue({
        code: 'custom',
        message: 'has no TaskGroups: JSON must be as `nomad job run -output` prints it',
      });
    } catch (error) {
      const unparsed = `starts like JSON but does not parse: ${messageOf(error)}`;
      context.addIssue({ code: 'custom', message: error instanceof Problem ? TOO_DEEP : unparsed });
    }
    return z.NEVER;
  });

const amountOf = (...units: string[]): z.ZodInt =>
  spelt(
    positiveNumber,
    textsLike(String.raw`(\d+) ?${anyCase(units)}?`, (_, amount) => Number(amount)),
  );

export const memorySize = amountOf('mb', 'mib').min(10, 'must be at least 10 (MB)');
export const namespaceName = label(text).regex(/^[A-Za-z0-9-]+$/, 'must be the name of a namespace');
export const scriptDriver = text.refine(
  (name) => !/^(docker|podman|java|qemu)$/.test(name),
  "cannot run a plain script; use 'raw_exec' or a jobspec",
);

const resources = z
  .strictObject({
    cpu: amountOf('mhz').optional(),
    memory: memorySize.optional(),
  })
  .optional();

const rebootSchema = z.strictObject({
  command: sourceText.default(JOB_DEFAULTS.rebootCommand),
  when: sourceText.optional(),
  bootIdCommand: sourceText.default(JOB_DEFAULTS.bootIdCommand),
  timeout: timeLimit.default(15 * 60_000),
  resources,
});

const ON_OR_OFF: Spelling = {
  clean: (value, typed) => {
    const on = SWITCH.clean(value, typed);
    if (typeof on !== 'boolean') return value;
    return on ? {} : undefined;
  },
  also: [{ type: 'boolean' }, ...SWITCH.also],
};

const NOT_ON_EXECUTOR = {
  jobspec: 'give a script',
  jobspecFile: 'give a script',
  reboot: 'have the script restart the node, and wait for it',
  meta: 'use env',
  driver: 'leave it out',
  namespace: 'leave it out',
  resources: 'leave it out',
  verifyResources: 'leave it out',
};

export const jobSchema = z
  .strictObject({
    script: sourceText.optional(),
    scriptFile: text.optional(),
    jobspec: jobspec.optional(),
    jobspecFile: text.optional(),
    variables: z.record(z.string().regex(/^[A-Za-z_][\w-]*$/, 'must be an HCL name'), z.unknown()).optional(),
    meta: textMap.default({}),
    env: textMap.default({}),
    driver: scriptDriver.default(JOB_DEFAULTS.driver),
    namespace: namespaceName.optional(),
    resources,
    timeout: timeLimit.default(30 * 60_000),
    verify: sourceText.optional(),
    verifyResources: resources,
    reboot: spelt(rebootSchema, ON_OR_OFF).optional(),
    undo: sourceText.optional(),
    unless: sourceText.optional(),
    prepare: sourceText.optional(),
    aheadAtOnce: positiveNumber.optional(),
    runOn: z.enum(['node', 'executor']).optional(),
    replacedBy: selectorSchema.optional(),
  })
  .superRefine((job, context) => {
    const reject = (message: string, ...path: string[]): void => context.addIssue({ code: 'custom', path, message });
    const given = SOURCES.filter((source) => job[source] !== undefined);
    if (given.length !== 1)
      reject(`needs exactly one of ${SOURCES.join(', ')}, but has ${given.join(' and ') || 'none'}`);
    if (job.variables && typeof job.jobspec !== 'string' && !job.jobspecFile) {
      reject('work only with an HCL jobspec; use env or meta', 'variables');
    }
    if (job.jobspec && job.resources) reject("are for a script; set them in the jobspec's tasks", 'resources');
    if (job.verifyResources && !job.verify) reject('are for verify, which is not set', 'verifyResources');
    if (job.aheadAtOnce && !job.unless && !job.prepare)
      reject('is for unless and prepare, and neither is set', 'aheadAtOnce');
    if (job.replacedBy && job.runOn !== 'executor')
      reject("needs runOn: 'executor', since the script destroys the machine", 'replacedBy');
    if (job.replacedBy && job.verify)
      reject("cannot go with replacedBy, whose node is gone by then; use the policy's checks", 'verify');
    if (job.replacedBy && job.undo) reject('cannot go with replacedBy, whose node is gone by then', 'undo');
    if (job.runOn === 'executor') {
      const forNomad = { ...job, meta: Object.keys(job.meta)[0], driver: job.driver !== JOB_DEFAULTS.driver };
      for (const [field, instead] of Object.entries(NOT_ON_EXECUTOR)) {
        if (forNomad[field as keyof typeof job]) reject(`cannot go with runOn: 'executor'; ${instead}`, field);
      }
    }
    if (
      job.jobspec &&
      job.driver !== JOB_DEFAULTS.driver &&
      !(job.verify ?? job.undo ?? job.reboot ?? job.unless ?? job.prepare)
    ) {
      reject("is for a script; set it in the jobspec's tasks", 'driver');
    }
  }) satisfies z.ZodType<unknown, MaintenanceJobProps>;

export type MaintenanceJobSpec = z.output<typeof jobSchema>;

/** The job that takes this one back. Its reboot, its limits and its environment are the same. */
export const undoOf = (job: MaintenanceJobSpec): MaintenanceJobSpec => ({
  ...omit(job, ['scriptFile', 'jobspec', 'jobspecFile', 'verify', 'verifyResources', 'unless', 'prepare']),
  script: job.undo,
});
