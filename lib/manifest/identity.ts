// Journals and Terraform state hold these digests. A change to them would start a run on upgrade.
import { isRecord } from '../model/collections';
import { digest } from '../model/digest';
import { sameJob, UNDO_MARK, type WorkDigests } from '../model/node-record';
import { JOB_DEFAULTS, readJobspec } from './job';
import { undoneBy } from './kinds';
import type { Manifest } from './manifest';
import type { MaintenanceJobProps } from './props';
import { normalizeText } from './values';

export type JobContent = Omit<MaintenanceJobProps, 'timeout' | 'reboot'> & {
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

/**
 * `jobContent` drops every key named `Resources`, though only a task's own is a limit. These are the others, such as one
 * in `Env`, by their paths. Only a jobspec in JSON has keys.
 */
function keysLeftOut({ jobspec }: Pick<JobContent, 'jobspec'>): Record<string, unknown> | undefined {
  const job = jobspec && readJobspec(typeof jobspec === 'string' ? normalizeText(jobspec) : jobspec);
  if (!isRecord(job)) return undefined;
  const keysIn = (value: unknown, path: string): [string, unknown][] =>
    Object.entries(typeof value === 'object' ? (value ?? {}) : {}).flatMap(([key, item]): [string, unknown][] => {
      if (key !== 'Resources') return keysIn(item, `${path}/${key}`);
      return /^\/TaskGroups\/\d+\/Tasks\/\d+$/.test(path) ? [] : [[path, item]];
    });
  return Object.fromEntries(keysIn(job, ''));
}

/** What has none of them keeps the triggers and the settings that it has always had. */
export function keysLeftOutIfAny(job: Pick<JobContent, 'jobspec'>): Record<string, unknown> | undefined {
  const keys = keysLeftOut(job);
  return keys && Object.keys(keys).length > 0 ? keys : undefined;
}

export const DRAIN_DIGESTS: WorkDigests = { revision: 'drain', job: 'drain' };

export function digestsOf(manifest: Manifest): WorkDigests {
  if (manifest.kind === 'drain') return DRAIN_DIGESTS;
  const digests = { revision: digest(manifest.revision), job: digest(jobContent(manifest.job)) };
  const applied = undoneBy(manifest);
  if (applied) {
    const undone = applied.rerunOn === 'revision' ? digests.revision : digestsOf(applied);
    return { revision: UNDO_MARK + digest(undone), job: digests.job };
  }
  const keys = keysLeftOut(manifest.job);
  return keys ? { ...digests, keys: digest(keys, 8) } : digests;
}

/** Whether a node that passed these digests need not run this manifest's. */
export function satisfies(digests: WorkDigests | undefined, manifest: Manifest, wanted: WorkDigests): boolean {
  const anyJob = manifest.kind === 'maintenance' && manifest.rerunOn === 'revision';
  return digests?.revision === wanted.revision && (anyJob || sameJob(digests, wanted));
}
