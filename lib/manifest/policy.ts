import { z } from 'zod';
import { checksSchema } from './checks';
import type { DrainPolicyProps } from './props';
import { blackoutSchema, windowsSchema } from './times';
import { duration, globs, positiveNumber, text, timeLimit, wholeNumber } from './values';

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
    window: windowsSchema.optional(),
    blackouts: z.array(blackoutSchema).readonly().default([]),
    maxDuration: timeLimit.optional(),
    checks: checksSchema.default([]),
    approval: z.enum(['none', 'canary', 'wave']).default('none'),
    rebalance: z.boolean().default(false),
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
    if (policy.approval === 'wave' && policy.strategy === 'continuous') {
      reject('approval', "cannot be 'wave' with strategy 'continuous', which has no waves; use 'canary'");
    }
    if (policy.approval === 'canary' && policy.canaryNodes === 0) reject('approval', 'needs canaryNodes of at least 1');
    if (policy.rebalance && (force || policy.grace === Infinity)) {
      reject('rebalance', `moves work with care, so it cannot go with ${force ? 'force' : "grace 'forever'"}`);
    }
    if (policy.deadline === 0 && !force && policy.onDeadline !== 'force') {
      reject('deadline', "would halt at once; use 'none' for no deadline, or force: true to stop everything");
    }
  })
  .transform((policy) => ({
    ...policy,
    /** A maintenance with `drain: false` turns it off. */
    drains: true,
    deadline: policy.force ? 0 : (policy.deadline ?? 3_600_000),
    onDeadline: policy.force ? ('force' as const) : (policy.onDeadline ?? ('halt' as const)),
  })) satisfies z.ZodType<unknown, DrainPolicyProps>;

/** With its defaults, and durations in milliseconds. */
export type Policy = z.output<typeof policySchema>;
