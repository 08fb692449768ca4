import { isDeepStrictEqual } from 'node:util';
import { digest } from '../model/digest';
import type { Review } from '../model/plan';
import { jobContent, keysLeftOutIfAny } from './identity';
import { undoneBy } from './kinds';
import type { Manifest } from './manifest';
import { type Policy, withEarlierDefaults } from './policy';

/** Settings leave these values out. Stored plans and the digests of sources depend on that. */
const IMPLIED: Partial<Policy> = {
  strategy: 'waves',
  overlap: false,
  ignoreOwners: [],
  blackouts: [],
  checks: [],
  approval: 'none',
  rebalance: false,
  drains: true,
};

function withoutImplied(policy: Policy): Partial<Policy> {
  return Object.fromEntries(
    Object.entries(policy).filter(
      ([key, value]) => key !== 'unset' && !isDeepStrictEqual(IMPLIED[key as keyof Policy], value),
    ),
  );
}

const DIGEST_PREFIX = 'digest ';

/** A setting whose value is not shown. */
export const asDigest = (value: unknown): string => DIGEST_PREFIX + digest(value, 12);
export const isDigest = (setting: string): boolean => setting.startsWith(DIGEST_PREFIX);

/**
 * What a review covers, by field, so that a saved plan can name what has changed. Commands and job content are digests.
 * Left out are the connection, `onSkipped`, `waitFor`, `notify`, the job's time-outs and resources, and a drain's
 * `reason`, `meta` and `drainOn`.
 */
export function settingsOf(manifest: Manifest): Record<string, string> {
  const settings: Record<string, string> = {};
  const shown = (value: unknown): string => (value === Infinity ? 'no limit' : JSON.stringify(value));
  const add = (prefix: string, values: object, show: (value: unknown) => string): void => {
    for (const [key, value] of Object.entries(values)) if (value !== undefined) settings[prefix + key] = show(value);
  };
  add('', { name: manifest.name, kind: manifest.kind }, shown);
  add('nodes.', manifest.nodes, shown);
  const { checks, drains, blackouts, ...policy } = withoutImplied(manifest.policy);
  add('policy.', { ...policy, blackouts: blackouts?.map(({ from, to, timeZone }) => ({ from, to, timeZone })) }, shown);
  add('policy.', { checks }, asDigest);
  add('', { drain: drains }, shown);
  add('', { runBy: manifest.runBy === 'deploy' ? undefined : manifest.runBy }, shown);
  add('', { accept: manifest.accept?.length ? manifest.accept : undefined }, shown);
  add('hooks.', manifest.hooks, asDigest);
  if (manifest.kind === 'drain') add('', { state: manifest.state }, shown);
  else {
    const applied = undoneBy(manifest);
    const { revision, keepIneligible, retryFailed, rerunOn, schedule, job } = applied ?? manifest;
    add('', { revision, keepIneligible, retryFailed, rerunOn, schedule }, shown);
    add('job.', { ...jobContent(job), keys: keysLeftOutIfAny(job) }, asDigest);
    add('', { state: applied && manifest.state }, shown);
    add('job.', { undo: applied && jobContent(manifest.job).script }, asDigest);
  }
  return settings;
}

/** A plan that was saved under earlier defaults goes on with those. */
export function asReviewed(manifest: Manifest, review: Pick<Review, 'settings'> | undefined): Manifest {
  const earlier = withEarlierDefaults(manifest);
  return review && isDeepStrictEqual(settingsOf(earlier), { ...review.settings }) ? earlier : manifest;
}
