// Journals and Terraform state hold these digests. A change to them would start a run on upgrade.
import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../model/collections';
import { digest } from '../model/digest';
import type { WorkDigests } from '../model/node-record';
import { JOB_DEFAULTS, readJobspec } from './job';
import type { Manifest } from './manifest';
import type { Policy } from './policy';
import type { MaintenanceJobProps } from './props';
import { normalizeText } from './values';

type JobContent = Omit<MaintenanceJobProps, 'timeout' | 'reboot'> & {
  readonly reboot?: { readonly command?: string; readonly when?: string; readonly bootIdCommand?: string };
};

/** What a job does to a node, without time-outs and resources. The same with or without its defaults written out. */
export function jobContent(job: JobContent): Record<string, unknown> {
  // Editors add and drop a last newline. In a construct, a value may still be the placeholder of a Terraform token.
  const clean = <T>(source: T): T | string => (typeof source === 'string' ? normalizeText(source).trimEnd() : source);
  const { reboot } = job;
  const jobspec = job.jobspec && readJobspec(clean(job.jobspec));
  return {
    script: clean(job.script),
    jobspec: isRecord(jobspec) ? withoutResources(jobspec) : jobspec,
    variables: job.variables ?? {},
    meta: job.meta ?? {},
    env: job.env ?? {},
    driver: job.driver ?? JOB_DEFAULTS.driver,
    namespace: job.namespace ?? 'default',
    verify: clean(job.verify),
    unless: clean(job.unless),
    prepare: clean(job.prepare),
    runOn: job.runOn === 'node' ? undefined : job.runOn,
    replacedBy: job.replacedBy,
    reboot: reboot && {
      command: clean(reboot.command ?? JOB_DEFAULTS.rebootCommand),
      when: clean(reboot.when),
      bootIdCommand: clean(reboot.bootIdCommand ?? JOB_DEFAULTS.bootIdCommand),
    },
  };
}

function withoutResources(jobspec: Record<string, unknown>): unknown {
  return JSON.parse(JSON.stringify(jobspec, (key, value: unknown) => (key === 'Resources' ? undefined : value)));
}

export const DRAIN_WORK: WorkDigests = { revision: 'drain', job: 'drain' };

export function workOf(manifest: Manifest): WorkDigests {
  if (manifest.kind === 'drain') return DRAIN_WORK;
  return { revision: digest(manifest.revision), job: digest(jobContent(manifest.job)) };
}

/** Whether a node that passed `work` need not run this manifest's. */
export function satisfies(work: WorkDigests | undefined, manifest: Manifest, wanted: WorkDigests): boolean {
  const anyJob = manifest.kind === 'maintenance' && manifest.rerunOn === 'revision';
  return work?.revision === wanted.revision && (anyJob || work.job === wanted.job);
}

/** Saved plans of the first release have none of these, and must still match a manifest that sets none. */
const LATER_DEFAULTS: Partial<Policy> = {
  strategy: 'waves',
  overlap: false,
  blackouts: [],
  checks: [],
  approval: 'none',
  rebalance: false,
  drains: true,
};

function withoutLaterDefaults(policy: Policy): Partial<Policy> {
  return Object.fromEntries(
    Object.entries(policy).filter(([key, value]) => !isDeepStrictEqual(LATER_DEFAULTS[key as keyof Policy], value)),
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
  const { checks, drains, blackouts, ...policy } = withoutLaterDefaults(manifest.policy);
  add('policy.', { ...policy, blackouts: blackouts?.map(({ from, to, timeZone }) => ({ from, to, timeZone })) }, shown);
  add('policy.', { checks }, asDigest);
  add('', { drain: drains }, shown);
  add('', { runBy: manifest.runBy === 'deploy' ? undefined : manifest.runBy }, shown);
  add('hooks.', manifest.hooks, asDigest);
  if (manifest.kind === 'drain') add('', { state: manifest.state }, shown);
  else {
    const { revision, keepIneligible, retryFailed, rerunOn, schedule } = manifest;
    add('', { revision, keepIneligible, retryFailed, rerunOn, schedule }, shown);
    add('job.', jobContent(manifest.job), asDigest);
  }
  return settings;
}
