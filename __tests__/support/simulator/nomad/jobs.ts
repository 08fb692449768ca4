import { deliver } from '../hosts/runner';
import { contentOf, keyOf, onEveryNode, withDefaults, type JobSpec } from '../spec';
import { Refusal, type Actor, type Evaluation, type Job } from '../state';
import type { World } from '../world';
import { draftPlan, newEvaluation, unblock } from './scheduler';

const KEPT_VERSIONS = 6;

export function findJob(world: World, key: string): Job {
  const job = world.store.jobs.get(key);
  if (!job?.versions[0]) throw new Refusal(404, 'job not found');
  return job;
}

function validated(world: World, input: unknown): JobSpec {
  if (!(input as JobSpec | undefined)?.TaskGroups?.length) throw new Refusal(500, 'Missing job task groups');
  const spec = withDefaults(input, world.legacy);
  for (const { Update: update, ReschedulePolicy, Count } of spec.TaskGroups) {
    const invalid = (why: string): Refusal =>
      new Refusal(500, `1 error occurred:\n\t* Task group validation failed: ${why}`);
    if (onEveryNode(spec) && ReschedulePolicy && !world.legacy)
      throw invalid('System or sysbatch jobs should not have a reschedule policy');
    if (onEveryNode(spec) && Count > 1) throw invalid('Count cannot exceed 1 with system scheduler');
    if (update?.AutoPromote && !update.Canary) throw invalid('Auto Promote requires a Canary count greater than zero');
  }
  return spec;
}

/** The version that registering would store. An unchanged job gives none. */
function nextVersion(world: World, spec: JobSpec, current: JobSpec | undefined): JobSpec | undefined {
  if (current && contentOf(current) === contentOf(spec)) return undefined;
  const index = world.store.index + 1;
  const Version = current ? current.Version + 1 : 0;
  return Object.assign(spec, {
    Version,
    Stable: false,
    CreateIndex: current?.CreateIndex ?? index,
    JobModifyIndex: index,
  });
}

export function register(
  world: World,
  input: unknown,
  by: Actor,
  how: 'register' | 'revert' | 'scale' | 'stop' = 'register',
  enforceIndex?: number,
): Evaluation {
  const { store } = world;
  const spec = validated(world, input);
  const job: Job = store.jobs.get(keyOf(spec)) ?? { key: keyOf(spec), versions: [], allocs: new Set() };
  const current = job.versions[0];
  if (enforceIndex !== undefined && enforceIndex !== (current?.JobModifyIndex ?? 0)) {
    const why = current
      ? `job exists with conflicting job modify index: ${current.JobModifyIndex}`
      : 'job does not exist';
    throw new Refusal(500, `Enforcing job modify index ${enforceIndex}: ${why}`);
  }
  const version = nextVersion(world, spec, current);
  const evaluation = newEvaluation(world, job, version ?? current!);
  if (!version) {
    store.commit('EvaluationUpdated', [evaluation]);
    return evaluation;
  }
  job.versions = [version, ...job.versions.filter((each) => each.Version !== version.Version)].slice(0, KEPT_VERSIONS);
  store.jobs.set(job.key, job);
  if (version.Type === 'system' && !version.Stop) store.systemJobs.add(job);
  else store.systemJobs.delete(job);
  store.commit(how === 'stop' ? 'JobDeregistered' : 'JobRegistered', [{ kind: 'job', spec: version }, evaluation]);
  world.tell({ type: 'job', job, by, how });
  return evaluation;
}

export function revert(world: World, job: Job, to: number, from: number | undefined, by: Actor): Evaluation {
  const current = job.versions[0]!;
  if (to === current.Version) throw new Refusal(500, "can't revert to current version");
  const old = job.versions.find((each) => each.Version === to);
  if (!old)
    throw new Refusal(500, `job "${current.ID}" in namespace "${current.Namespace}" at version ${to} not found`);
  if (from !== undefined && from !== current.Version) {
    throw new Refusal(500, `Current job has version ${current.Version}; enforcing version ${from}`);
  }
  return register(world, old, by, 'revert');
}

/** It copies the job as it stands, with any temporary edit. */
export function scale(world: World, job: Job, name: string, Count: number, by: Actor, index?: number): Evaluation {
  if (job.deployment?.status === 'running') throw new Refusal(400, 'job scaling blocked due to active deployment');
  const current = job.versions[0]!;
  const TaskGroups = current.TaskGroups.map((group) => (group.Name === name ? { ...group, Count } : group));
  const enforced = index && world.traits.has('checksIndexOnScaling') ? index : undefined;
  return register(world, { ...current, TaskGroups }, by, 'scale', enforced);
}

/** Recent versions delete its allocations at once, with no event, while their tasks still run. */
export function purge(world: World, job: Job, by: Actor): void {
  const { store } = world;
  const spec = job.versions[0]!;
  job.versions = [];
  store.systemJobs.delete(job);
  const evaluation = newEvaluation(world, job, spec);
  store.commit('JobDeregistered', world.legacy ? [evaluation] : [{ kind: 'job', spec }, evaluation]);
  world.tell({ type: 'job', job, by, how: 'purge' });
  if (world.legacy) return;
  if (job.deployment) store.deployments.delete(job.deployment.id);
  job.deployment = undefined;
  for (const alloc of job.allocs) {
    store.forget(alloc);
    deliver(world, alloc);
  }
  unblock(world);
}

export function dryRun(world: World, input: unknown): unknown {
  const spec = validated(world, input);
  const stored = world.store.jobs.get(keyOf(spec));
  const version = nextVersion(world, spec, stored?.versions[0]) ?? stored!.versions[0]!;
  const { deployment } = stored ?? {};
  // The reconciler writes to the deployment's groups, so it gets copies.
  const groups = new Map([...(deployment?.groups ?? [])].map(([name, group]) => [name, { ...group }]));
  const own = deployment?.groups;
  if (deployment) Object.assign(deployment, { groups });
  const draft = draftPlan(world, stored ?? { key: keyOf(spec), versions: [], allocs: new Set() }, version, version);
  if (deployment) Object.assign(deployment, { groups: own });
  return {
    FailedTGAllocs: Object.keys(draft.failures).length > 0 ? draft.failures : null,
    Annotations: { DesiredTGUpdates: draft.updates, PreemptedAllocs: null },
    JobModifyIndex: stored?.versions[0]?.JobModifyIndex ?? 0,
  };
}
