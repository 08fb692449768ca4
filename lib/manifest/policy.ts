import { z } from 'zod';
import type { DrainPolicyProps } from './props';
import { duration, positiveNumber, text, globs, timeLimit, wholeNumber } from './values';

export const WEEKDAYS = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'] as const;

function isTimeZone(timeZone: string): boolean {
  try {
    new Intl.DateTimeFormat('en', { timeZone });
    return true;
  } catch {
    return false;
  }
}

const timeOfDay = text.regex(/^([01]?\d|2[0-3]):[0-5]\d$/, "must be a time of day such as '22:00'");

const windowSchema = z.strictObject({
  days: z.array(z.enum(WEEKDAYS)).min(1, 'must name a day; leave it out for every day').readonly().default(WEEKDAYS),
  start: timeOfDay,
  end: timeOfDay,
  timeZone: text.refine(isTimeZone, "must be a time zone such as 'Europe/Berlin'").default('UTC'),
});

const BUDGET = "must be a whole number from 1, a share from '1%' to '100%', or 'all'";
const isShare = (value: string): boolean =>
  /^\d+(\.\d+)?%$/.test(value) && parseFloat(value) > 0 && parseFloat(value) <= 100;

export const policySchema = z
  .strictObject({
    maxUnavailable: z
      .union([positiveNumber, z.string().refine((value) => value === 'all' || isShare(value), BUDGET)], BUDGET)
      .default(1),
    canaryNodes: wholeNumber.default(0),
    topology: text.regex(/^(datacenter|(meta|attr)\..+)$/, "must be 'datacenter', 'meta.KEY' or 'attr.KEY'").optional(),
    strategy: z.enum(['waves', 'continuous']).default('waves'),
    overlap: z.boolean().default(false),
    cordon: z.enum(['auto', 'wave', 'group', 'brief']).default('auto'),
    grace: duration('forever').default(0),
    deadline: duration('none').optional(),
    onDeadline: z.enum(['halt', 'force']).optional(),
    force: z.boolean().default(false),
    ignoreSystemJobs: z.union([z.boolean(), globs], 'must be true, false or a list of job patterns').default(false),
    surge: z.enum(['none', 'singletons', 'all']).default('none'),
    neverSurge: globs.default([]),
    allowUnplaced: globs.default([]),
    ignoreUnhealthy: globs.default([]),
    consulMaintenance: z.boolean().default(false),
    waveInterval: duration().default(0),
    maxFailedNodes: wholeNumber.default(0),
    window: windowSchema.optional(),
    maxDuration: timeLimit.optional(),
  })
  .superRefine((policy, context) => {
    const reject = (field: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [field], message });
    const { maxUnavailable: most, force } = policy;
    if (typeof most === 'number' && policy.maxFailedNodes >= most) {
      reject('maxFailedNodes', `must be below maxUnavailable (${most}), since failed nodes stay out`);
    }
    if (typeof most === 'number' && policy.canaryNodes > most) {
      reject('canaryNodes', `must not be above maxUnavailable (${most})`);
    }
    if (force && policy.deadline) reject('deadline', "cannot go with force, which has none; use onDeadline: 'force'");
    if (force && policy.onDeadline === 'halt') reject('onDeadline', 'cannot go with force; leave one out');
    if (force && policy.surge !== 'none') reject('surge', 'cannot go with force, which waits for no replacement');
    if (force && policy.grace === Infinity) reject('grace', 'never evicts, so it cannot go with force');
    if (policy.deadline === Infinity && policy.onDeadline === 'force') reject('onDeadline', 'needs a deadline');
    if (policy.deadline === 0 && !force && policy.onDeadline !== 'force') {
      reject('deadline', "would halt at once; use 'none' for no deadline, or force: true to stop everything");
    }
  })
  .transform((policy) => ({
    ...policy,
    deadline: policy.force ? 0 : (policy.deadline ?? 3_600_000),
    onDeadline: policy.force ? ('force' as const) : (policy.onDeadline ?? ('halt' as const)),
  })) satisfies z.ZodType<unknown, DrainPolicyProps>;

/** With its defaults, and durations in milliseconds. */
export type Policy = z.output<typeof policySchema>;
export type Window = z.output<typeof windowSchema>;
