// Evaluations: their queue, those that wait for room, and applying their plans.
import { deliver, newLocal } from '../hosts/runner';
import { freeClaims } from '../hosts/storage';
import { onEveryNode, type JobSpec } from '../spec';
import { hasEnded, type Alloc, type Evaluation, type Job, type Node } from '../state';
import type { World } from '../world';
import { watchProgress } from './deployments';
import { Draft, isTargeted, type Placement } from './draft';
import { wakeDrainer } from './drainer';
import { reconcile } from './reconcile';
import { reconcileSystem } from './reconcile-system';
import type { Changed } from './store';

/** Queues an evaluation. The caller commits it, with the change that caused it. */
export function newEvaluation(world: World, job: Job, spec: JobSpec): Evaluation {
  const id = world.random.uuid();
  const evaluation: Evaluation = {
    kind: 'evaluation',
    id,
    job,
    spec,
    status: 'pending',
    createIndex: 0,
    modifyIndex: 0,
  };
  enqueue(world, evaluation);
  return evaluation;
}

export function evaluate(world: World, job: Job): Evaluation | undefined {
  const spec = job.versions[0] ?? [...job.allocs][0]?.spec;
  const evaluation = spec && newEvaluation(world, job, spec);
  if (evaluation) world.store.commit('EvaluationUpdated', [evaluation]);
  return evaluation;
}

/** After a node has changed its status or reopened. */
export function evaluateNode(world: World, node: Node): void {
  const jobs = new Set<Job>();
  for (const alloc of world.legacy ? node.allocs : node.live) {
    if (world.legacy || !onEveryNode(alloc.spec)) jobs.add(alloc.job);
  }
  for (const job of world.store.systemJobs) {
    if (world.quirks.forgetsSystemJobs && node.status === 'ready') jobs.delete(job);
    else if (isTargeted(job.versions[0]!, node)) jobs.add(job);
  }
  for (const job of jobs) evaluate(world, job);
  if (node.status === 'ready') unblock(world);
}

/** There may be more room than before. */
export function unblock(world: World): void {
  for (const job of world.store.blocked) if (job.blocked) enqueue(world, job.blocked);
  world.store.blocked.clear();
}

export function draftPlan(world: World, job: Job, spec: JobSpec | undefined, kind: JobSpec): Draft {
  const draft = new Draft(world, job);
  (onEveryNode(kind) ? reconcileSystem : reconcile)(world, draft, spec);
  return draft;
}

export function newAlloc(
  world: World,
  job: Job,
  node: Node,
  { spec, group, slot, canary = false, previous }: Placement,
): Alloc {
  return {
    kind: 'alloc',
    id: world.random.uuid(),
    serial: 0,
    slot,
    job,
    node,
    spec,
    group,
    desired: 'run',
    migrate: false,
    status: 'pending',
    healthy: undefined,
    createdAt: world.time.now,
    canary,
    deployment: undefined,
    previous,
    taskStates: undefined,
    createIndex: 0,
    modifyIndex: 0,
    local: newLocal(group),
  };
}

function enqueue(world: World, evaluation: Evaluation): void {
  const { job } = evaluation;
  if (job.pending) return void job.pending.push(evaluation);
  job.pending = [evaluation];
  // An evaluation that more room wakes, with a higher priority than a job's usual one, goes ahead of all that wait.
  const isFirst = evaluation.status === 'blocked' && (evaluation.priority ?? 0) > 50;
  world.time.after(isFirst ? 0 : world.delay('scheduler'), () => process(world, job));
}

function process(world: World, job: Job): void {
  const evaluations = [...new Set(job.pending)];
  job.pending = undefined;
  const { spec } = evaluations.at(-1)!;
  const draft = draftPlan(world, job, job.versions[0], spec);
  applyPlan(world, draft);

  const failures = Object.keys(draft.failures).length > 0 ? draft.failures : undefined;
  const changed = evaluations.filter((each) => each !== job.blocked && each.status === 'pending');
  for (const each of changed) Object.assign(each, { status: 'complete', failures });
  if (draft.blocks) {
    if (!job.blocked) {
      job.blocked = { ...evaluations[0]!, id: world.random.uuid(), status: 'blocked', failures, createIndex: 0 };
      changed.push(job.blocked);
    }
    world.store.blocked.add(job);
  } else if (job.blocked) {
    job.blocked.status = evaluations.includes(job.blocked) ? 'complete' : 'canceled';
    if (job.blocked.status === 'complete') job.blocked.failures = undefined;
    changed.push(job.blocked);
    job.blocked = undefined;
    world.store.blocked.delete(job);
  }
  if (changed.length > 0) world.store.commit('EvaluationUpdated', changed);
}

function applyPlan(world: World, draft: Draft): void {
  const { job, deployment, cancels } = draft;
  const spec = job.versions[0];
  const joined = deployment?.status === 'running' ? deployment : undefined;
  const others: Changed[] = [];
  if (cancels) {
    others.push(Object.assign(cancels, { status: 'cancelled', description: 'Cancelled due to newer version of job' }));
  }
  if (joined && joined !== job.deployment) {
    others.push((job.deployment = joined));
    watchProgress(world, joined);
  }
  if (joined && draft.completes) {
    others.push(Object.assign(joined, { status: 'successful', description: 'Deployment completed successfully' }));
    joined.spec.Stable = true;
    others.push({ kind: 'job', spec: joined.spec });
  }

  for (const [alloc, status] of draft.stops) Object.assign(alloc, { desired: 'stop', status: status ?? alloc.status });
  for (const alloc of draft.disconnected) alloc.status = 'unknown';
  for (const alloc of draft.inPlace) {
    alloc.spec = spec!;
    alloc.group = spec!.TaskGroups.find((group) => group.Name === alloc.group.Name)!;
    if (alloc.deployment !== joined) Object.assign(alloc, { deployment: joined, healthy: undefined, canary: false });
  }
  const placed = draft.places.map((placement) => {
    const alloc = newAlloc(world, job, placement.node, placement);
    if (placement.previous) placement.previous.next = alloc;
    if (placement.spec === spec) alloc.deployment = joined;
    if (alloc.canary) joined?.groups.get(alloc.group.Name)?.placedCanaries.push(alloc);
    alloc.node.host.runs.add(alloc);
    return alloc;
  });

  const allocs = [...draft.stops.keys(), ...draft.disconnected, ...draft.inPlace, ...placed];
  if (allocs.length + others.length === 0) return;
  world.store.commit('PlanResult', [...new Set(others), ...allocs]);
  for (const alloc of draft.stops.keys()) world.tell({ type: 'stopped', alloc });
  for (const alloc of placed) world.tell({ type: 'placed', alloc });
  for (const alloc of allocs) {
    deliver(world, alloc);
    if (hasEnded(alloc) || alloc.status === 'unknown') noteEnd(world, alloc);
  }
  wakeDrainer(world);
}

/** The servers have learnt that an allocation is over. */
export function noteEnd(world: World, alloc: Alloc): void {
  for (const successor of alloc.local.successors ?? []) deliver(world, successor);
  // The servers take a volume from a lost node without asking its plugin.
  if (alloc.status === 'lost') freeClaims(world, (holder) => holder === alloc);
  const { drain } = alloc.node;
  // The drainer watches only services and batch jobs, and with several nodes draining it often misses the last one.
  if (drain && !onEveryNode(alloc.spec) && (world.store.draining.size === 1 || world.random.chance(0.7)))
    drain.recheck = true;
}
