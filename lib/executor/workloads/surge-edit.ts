// The temporary edit that makes Nomad start replacements first, and the way back from it.
import { ignoring } from '../../clients/http';
import { notOnNode, type Constraint, type GroupDocument, type JobDocument } from '../../clients/job-document';
import type { Nomad } from '../../clients/nomad';
import type { View } from '../../cluster/view';
import type { RunRecords } from '../../journal/run-records';
import { jobRef } from '../../model/cluster';
import { Problem } from '../../model/finding';
import type { SurgeRecord, UpdateSettings } from '../../model/progress';

// Constraints that every node meets. They mark ours, in whatever copy of the job somebody makes.
const BEGIN = 'nomad-maintenance-surge-begin';
const END = 'nomad-maintenance-surge-end';
const RESTORE_ATTEMPTS = 10;

const position = (group: GroupDocument, marker: string): number =>
  (group.Constraints ?? []).findIndex((constraint) => constraint.RTarget === marker);

export const isSurged = (job: JobDocument | undefined): boolean =>
  job?.TaskGroups.some((group) => position(group, BEGIN) >= 0) ?? false;

export function surgeEdit(
  job: JobDocument,
  groupName: string,
  nodeIds: readonly string[],
  canaries: number,
): { edited: JobDocument } & Pick<SurgeRecord, 'before' | 'during'> {
  const update = job.TaskGroups.find((group) => group.Name === groupName)?.Update;
  const before: UpdateSettings | null = update
    ? {
        Canary: update.Canary ?? 0,
        MaxParallel: update.MaxParallel ?? 0,
        AutoPromote: update.AutoPromote ?? false,
        AutoRevert: update.AutoRevert ?? false,
      }
    : null;
  const during = {
    Canary: canaries,
    MaxParallel: Math.max(1, before?.MaxParallel ?? 1),
    AutoPromote: false,
    AutoRevert: false,
  };
  const ours: Constraint[] = [BEGIN, ...nodeIds, END].map(notOnNode);
  const TaskGroups = job.TaskGroups.map((group) =>
    group.Name === groupName
      ? { ...group, Constraints: [...(group.Constraints ?? []), ...ours], Update: { ...group.Update, ...during } }
      : group,
  );
  // With the owner's tag, `nomad job revert` to that tag would find this version first.
  return { edited: { ...job, TaskGroups, VersionTag: undefined }, before, during };
}

/** Takes our edits out of somebody's copy. A setting that they have changed since stays theirs. */
export function withoutSurge(job: JobDocument, { before, during }: SurgeRecord): JobDocument {
  const TaskGroups = job.TaskGroups.map((group) => {
    const begin = position(group, BEGIN);
    if (begin < 0) return group;
    const end = Math.max(begin, position(group, END));
    const Constraints = (group.Constraints ?? []).filter((_, i) => i < begin || i > end);
    const fields = Object.keys(during) as (keyof UpdateSettings)[];
    const untouched = fields.filter((field) => group.Update?.[field] === during[field]);
    const restored = Object.fromEntries(untouched.map((field) => [field, before?.[field]]));
    const Update = !before && untouched.length === fields.length ? null : { ...group.Update, ...restored };
    return { ...group, Constraints: Constraints.length > 0 ? Constraints : null, Update };
  });
  return { ...job, TaskGroups, VersionTag: undefined };
}

/** Ends a surge at any point, whoever began it. */
export async function restoreJob(
  { nomad, view }: { readonly nomad: Nomad; readonly view: View },
  records: RunRecords,
  surge: SurgeRecord,
): Promise<void> {
  const ref = jobRef(surge.job);
  for (let attempt = 0; attempt < RESTORE_ATTEMPTS; attempt++) {
    const job = await view.refreshJob(surge.job);
    if (!job || !isSurged(job)) return records.clearSurge(surge);
    const ours = job.Version === surge.version + 1;
    // Nomad announces a deployment's success before reads show it, so `Stable` may be behind. A write is not.
    if (ours) await markUnstable(nomad, surge);
    if (ours) await nomad.revert(ref, surge.version + 1, surge.version);
    else await nomad.registerIfUnchanged(withoutSurge(job, surge), job.JobModifyIndex ?? 0);
  }
  throw Problem.of({
    code: 'surge-not-restored',
    subject: surge.job,
    message: `${surge.job} keeps changing, and still carries the constraints and canaries of a surge`,
    remedy: 'deploy it again from its source, or run the same command again',
  });
}

/** Or a later auto-revert could return to our edit. */
async function markUnstable(nomad: Nomad, surge: SurgeRecord): Promise<void> {
  const ref = jobRef(surge.job);
  await nomad.markUnstable(ref, surge.version + 1).catch(ignoring((error) => error.transient));
  // Nomad makes the marked version the current one. If the owner had just deployed, theirs is put back.
  const [[newest], current] = await Promise.all([nomad.jobVersions(ref), nomad.job(ref)]);
  if (newest && current && (current.Version ?? 0) < (newest.Version ?? 0)) {
    await nomad.registerIfUnchanged(newest, current.JobModifyIndex ?? 0);
  }
}
