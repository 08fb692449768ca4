// The temporary edit that makes Nomad start replacements first: whether it can work, and the way back from it.
import { uniq } from 'es-toolkit';
import { ApiError, ignoring } from '../../clients/http';
import { type Constraint, type GroupDocument, type JobDocument, notOnNode } from '../../clients/job-document';
import type { Nomad } from '../../clients/nomad';
import type { DryRun } from '../../clients/replies';
import type { Health } from '../../cluster/health';
import type { View } from '../../cluster/view';
import type { RunRecords } from '../../journal/run-records';
import type { Policy } from '../../manifest/policy';
import { eachAtOnce } from '../../model/async';
import { type Demand, type Group, type JobGroup, type JobRef, jobRef, whyNotElsewhere } from '../../model/cluster';
import { Problem } from '../../model/finding';
import type { SurgeRecord, UpdateSettings } from '../../model/progress';
import { clip } from '../../model/words';
import { missingCopies } from '../../planner/floor';
import { surges } from '../../planner/surging';
import type { Kit } from '../kit';

// Constraints that every node meets. They mark ours, in whatever copy of the job somebody makes.
const BEGIN = 'nomad-maintenance-surge-begin';
const END = 'nomad-maintenance-surge-end';
const RESTORE_ATTEMPTS = 10;
const DEPLOYMENT_ENDS_WITHIN_MS = 10_000;
const LOOK_EVERY_MS = 300;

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

/** A deployment that succeeds just after an edit makes its own version the current one again, with our edit in it. */
export async function letDeploymentEnd({ view, clock }: Pick<Kit, 'view' | 'clock'>, job: string): Promise<void> {
  const until = clock.now() + DEPLOYMENT_ENDS_WITHIN_MS;
  while (view.deployment(job)?.succeeding && clock.now() < until) {
    await clock.sleep(LOOK_EVERY_MS);
    await view.refreshDeployment(job);
  }
}

/** Ends a surge at any point, whoever began it. */
export async function restoreJob(
  { nomad, view, clock }: Pick<Kit, 'nomad' | 'view' | 'clock'>,
  records: RunRecords,
  surge: SurgeRecord,
): Promise<void> {
  const ref = jobRef(surge.job);
  await view.refreshDeployment(surge.job);
  await letDeploymentEnd({ view, clock }, surge.job);
  for (let attempt = 0; attempt < RESTORE_ATTEMPTS; attempt++) {
    const job = await view.refreshJob(surge.job);
    if (!job || !isSurged(job)) return records.clearSurge(surge);
    const ours = job.Version === surge.version + 1;
    // Nomad announces a deployment's success before reads show it, so `Stable` may be behind. A write is not.
    if (ours) await markUnstable(nomad, ref, surge.version + 1);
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
export async function markUnstable(nomad: Nomad, ref: JobRef, version: number): Promise<void> {
  await nomad.markUnstable(ref, version).catch(ignoring((error) => error.transient));
  // Nomad makes the marked version the current one. If the owner had just deployed, theirs is put back.
  const [[newest], current] = await Promise.all([nomad.jobVersions(ref), nomad.job(ref)]);
  if (newest && current && (current.Version ?? 0) < (newest.Version ?? 0)) {
    await nomad.registerIfUnchanged(newest, current.JobModifyIndex ?? 0);
  }
}

export const REPLACES_OTHERS = 'a new version of the job would replace other copies too';

/** As it does with a copy whose node no longer meets its constraints. */
export const replacesOthers = ({ updates }: DryRun, surged?: string): boolean =>
  Object.entries(updates).some(
    ([name, { Canary, DestructiveUpdate }]) => name !== surged && Canary + DestructiveUpdate > 0,
  );

/** Why the scheduler's plan for an edited job is not just the canaries that were asked for. */
export function obstacleIn(
  { failures, preempted, updates }: DryRun,
  group: string,
  canaries: number,
): string | undefined {
  const failure = failures.get(group);
  if (failure) return `there is no room for a second copy: ${whyNotElsewhere(failure)}`;
  if (preempted.length > 0) return `a second copy would preempt ${preempted[0]}`;
  const exact = Object.entries(updates).every(([name, { Canary, DestructiveUpdate, Stop }]) =>
    name === group
      ? Canary === canaries && DestructiveUpdate === 0 && Stop === 0
      : Canary + DestructiveUpdate + Stop === 0,
  );
  return exact && group in updates ? undefined : REPLACES_OTHERS;
}

export const rejectedFor = (text: string): string =>
  `Nomad no longer accepts its job: ${clip(text.replace(/\s+/g, ' ').trim(), 300)}`;

/** For `catch`, after a dry run. A job that runs may fail the validation of a newer Nomad, or a newer Sentinel policy. */
export function rejectionIn(error: unknown): string {
  if (!(error instanceof ApiError) || error.transient || error.denied) throw error;
  return rejectedFor(error.text);
}

/** The other groups that a deployment of the job judges anew. */
export const judgedBeside = ({ job, group }: JobGroup): Group[] =>
  job.groups.filter(({ name, undeployed }) => name !== group.name && !undeployed);

/** Why a deployment of the job could not succeed: it needs every copy of every group, and not only the canaries. */
export async function deploymentObstacle(view: View, health: Health, surged: JobGroup): Promise<string | undefined> {
  const { job } = surged;
  const why = (group: Group, what: string): string => `a surge is a deployment, and its group "${group.name}" ${what}`;
  const short = job.groups.find((group) => missingCopies(view, { job, group }) > 0);
  if (short) return why(short, 'lacks a copy');
  for (const group of judgedBeside(surged)) {
    // A copy without a verdict is only starting.
    const ailing = (await health.ofGroup(job.key, group)).find(
      ({ allocation, state }) =>
        allocation.startedHealthy !== undefined && (state === 'down' || health.byTasks(allocation, group)),
    );
    if (ailing) return why(group, `has a copy that ${ailing.why}`);
  }
  return undefined;
}

/** A second copy needs no more room than a replacement, unless the old one counts against it. */
export const surgeIsInDoubt = ({ distinctProperty }: Group): boolean => Boolean(distinctProperty);

/** Why each of the demands that should be surged cannot be. Without `closed`, the scheduler is not asked. */
export async function unsurgeable(
  { nomad, view }: { readonly nomad: Nomad; readonly view: View },
  policy: Policy,
  demands: readonly Demand[],
  closed?: readonly string[],
): Promise<Map<string, string>> {
  const reasonOf = async ({ job, group, allocations }: Demand): Promise<string | undefined> => {
    if (view.deployment(job.key)?.status === 'failed') return 'its last deployment failed, and a surge is a deployment';
    // A deployment that is going on is waited for first, and says nothing of how it will be then.
    if (!surgeIsInDoubt(group) || view.deployment(job.key)?.active) return undefined;
    const document = closed && (await nomad.job(job));
    if (!document) return 'it has distinct_property, and the scheduler was not asked whether a second copy has a place';
    const others = new Set(view.allocationsOf(job.key).map((each) => each.nodeId));
    const off = uniq([...allocations.map((each) => each.nodeId), ...closed.filter((id) => !others.has(id))]);
    const { edited } = surgeEdit(document, group.name, off, allocations.length);
    return obstacleIn(await nomad.dryRun(edited), group.name, allocations.length);
  };
  const surged = demands.filter(({ job, group }) => surges(policy, job, group));
  const reasons = await eachAtOnce(surged, reasonOf);
  return new Map(surged.flatMap(({ key }, i) => (reasons[i] ? [[key, reasons[i]]] : [])));
}
