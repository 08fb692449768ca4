import { z } from 'zod';
import { checksSchema } from './checks';
import type { DrainPolicyProps } from './props';
import type { Schedule } from './schedule';
import { either, spelt, textsLike, wordsInAnyCase } from './spelling';
import { blackoutSchema, windowsSchema } from './times';
import { duration, globs, positiveNumber, text, timeLimit, wholeNumber } from './values';

const BUDGET = "must be a whole number from 1, a share from '1%' to '100%', or 'all'";
const isShare = (value: string): boolean =>
  /^\d+(\.\d+)?%$/.test(value) && parseFloat(value) > 0 && parseFloat(value) <= 100;

const share = spelt(
  z
    .string()
    .refine((value) => value === 'all' || isShare(value), BUDGET)
    .meta({ pattern: '^all$' }),
  either(
    wordsInAnyCase(['all']),
    textsLike(String.raw`(\d+(?:\.\d+)?) ?%`, (_, percent) => `${percent}%`),
  ),
);

/** The defaults of the releases that wrote journal formats 1 and 2. */
const EARLIER_DEFAULTS = {
  strategy: 'waves',
  overlap: false,
  canaryNodes: 0,
  cordon: 'auto',
  surge: 'none',
  rebalance: false,
} as const;
const UNSETTLED = Object.keys(EARLIER_DEFAULTS) as (keyof typeof EARLIER_DEFAULTS)[];

export const asksForSurge = ({ surge }: { readonly surge?: string }): boolean =>
  surge === 'singletons' || surge === 'all';

export const policySchema = z
  .strictObject({
    maxUnavailable: z.union([positiveNumber, share], BUDGET).default(1),
    canaryNodes: wholeNumber.optional(),
    topology: spelt(text, wordsInAnyCase(['datacenter']))
      .regex(/^(datacenter|(meta|attr)\..+)$/, "must be 'datacenter', 'meta.KEY' or 'attr.KEY'")
      .optional(),
    strategy: z.enum(['waves', 'continuous']).optional(),
    overlap: z.boolean().optional(),
    cordon: z.enum(['auto', 'wave', 'group', 'brief']).default('auto'),
    grace: duration('forever').default(0),
    deadline: duration('none').optional(),
    onDeadline: z.enum(['halt', 'force']).optional(),
    force: z.boolean().default(false),
    ignoreSystemJobs: z.union([z.boolean(), globs], 'must be true, false or a list of job patterns').default(false),
    surge: z.enum(['auto', 'none', 'singletons', 'all']).optional(),
    neverSurge: globs.default([]),
    allowUnplaced: globs.default([]),
    ignoreUnhealthy: globs.default([]),
    ignoreOwners: globs.default([]),
    consulMaintenance: z.boolean().default(false),
    waveInterval: duration().default(0),
    maxFailedNodes: wholeNumber.default(0),
    window: windowsSchema.optional(),
    blackouts: z.array(blackoutSchema).max(1000, 'must be at most 1000 periods').readonly().default([]),
    maxDuration: timeLimit.optional(),
    checks: checksSchema.default([]),
    approval: z.enum(['none', 'canary', 'wave']).default('none'),
    rebalance: z.boolean().optional(),
  })
  .superRefine((policy, context) => {
    const reject = (field: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [field], message });
    const { maxUnavailable: most, force } = policy;
    if (typeof most === 'number' && policy.maxFailedNodes >= most) {
      reject('maxFailedNodes', `must be below maxUnavailable (${most}), since failed nodes stay out`);
    }
    if (typeof most === 'number' && (policy.canaryNodes ?? 0) > most) {
      reject('canaryNodes', `must not be above maxUnavailable (${most})`);
    }
    if (force && policy.deadline) reject('deadline', "cannot go with force, which has none; use onDeadline: 'force'");
    if (force && policy.onDeadline === 'halt') reject('onDeadline', 'cannot go with force; leave one out');
    if (force && asksForSurge(policy)) reject('surge', 'cannot go with force, which waits for no replacement');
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
    /** The fields whose default depends on the kind of run, or has changed between releases. */
    unset: UNSETTLED.filter((field) => policy[field] === undefined || (field === 'cordon' && policy.cordon === 'auto')),
    strategy: policy.strategy ?? (policy.approval === 'wave' ? ('waves' as const) : ('continuous' as const)),
    overlap: policy.overlap ?? true,
    canaryNodes: policy.canaryNodes ?? Number(policy.approval === 'canary'),
    surge: policy.surge ?? ('auto' as const),
    /** `auto` only parts copies that have all ended up on one node. */
    rebalance: policy.rebalance ?? (policy.force || policy.grace === Infinity ? false : ('auto' as const)),
    /** A maintenance with `drain: false` turns it off. */
    drains: true,
    deadline: policy.force ? 0 : (policy.deadline ?? 3_600_000),
    onDeadline: policy.force ? ('force' as const) : (policy.onDeadline ?? ('halt' as const)),
  })) satisfies z.ZodType<unknown, DrainPolicyProps>;

/** With its defaults, and durations in milliseconds. */
export type Policy = z.output<typeof policySchema>;

/** The schema gives the defaults of a drain. */
export function forMaintenance(policy: Policy, drains: boolean): Policy {
  const hasCanary = policy.unset.includes('canaryNodes') && policy.maxUnavailable !== 'all';
  return {
    ...policy,
    drains,
    canaryNodes: hasCanary ? 1 : policy.canaryNodes,
    cordon: policy.cordon === 'auto' ? 'brief' : policy.cordon,
    rebalance: drains && policy.rebalance,
  };
}

export interface EarlierTimes {
  /** As those releases read them, if one has taken its zone from another. */
  readonly inUtc?: Pick<Policy, 'window' | 'blackouts'> & { readonly schedule?: Schedule };
}

/** For a run that was reviewed under those defaults. */
export function withEarlierDefaults<T extends EarlierTimes & { readonly policy: Policy }>(manifest: T): T {
  const earlier = Object.fromEntries(manifest.policy.unset.map((field) => [field, EARLIER_DEFAULTS[field]]));
  const { schedule, ...times } = manifest.inUtc ?? {};
  return { ...manifest, ...(schedule && { schedule }), policy: { ...manifest.policy, ...earlier, ...times } };
}
