// The deployment watcher: promotion, progress, failure and automatic reverts.
import { contentOf, millis } from '../spec';
import { type Actor, type Alloc, type Deployment, isTerminal, NOMAD, Refusal } from '../state';
import type { World } from '../world';
import { register } from './jobs';
import { isActive } from './reconcile';
import { draftPlan, evaluate, newEvaluation } from './scheduler';

const updatesOf = ({ spec, groups }: Deployment) =>
  spec.TaskGroups.flatMap((group) => (groups.has(group.Name) && group.Update) || []);

const passed = (canaries: Alloc[]): Alloc[] => canaries.filter((alloc) => alloc.healthy && !isTerminal(alloc));

const canariesAreHealthy = ({ groups }: Deployment): boolean =>
  [...groups.values()].every((group) => passed(group.placedCanaries).length >= group.canaries);

const awaitsPromotion = ({ groups }: Deployment): boolean =>
  [...groups.values()].some((group) => group.canaries > 0 && !group.promoted);

/**
 * Starts the progress deadline afresh. Healthy canaries may wait for a person for ever. This is harsher than Nomad
 * 1.11.3, which was seen to let a deployment run on while it has placed nothing.
 */
export function watchProgress(world: World, deployment: Deployment): void {
  deployment.cancelDeadline?.();
  if (deployment.spec.Type === 'system') return;
  const deadline = Math.min(...updatesOf(deployment).map((update) => millis(update.ProgressDeadline) || Infinity));
  deployment.cancelDeadline = world.time.after(deadline, () => {
    if (!(awaitsPromotion(deployment) && canariesAreHealthy(deployment)) && deployment.status === 'running')
      failDeployment(world, deployment, 'progress deadline');
  });
}

export function noteHealth(world: World, { deployment, healthy, group }: Alloc): void {
  if (deployment?.status !== 'running') return;
  if (!healthy && !group.Update?.ProgressDeadline) return failDeployment(world, deployment, 'unhealthy allocations');
  if (healthy) watchProgress(world, deployment);
  const automatic = updatesOf(deployment).every((update) => update.AutoPromote || !update.Canary);
  if (automatic && awaitsPromotion(deployment) && canariesAreHealthy(deployment)) promote(world, deployment, NOMAD);
  else evaluate(world, deployment.job);
}

/** It goes by the latch, so it promotes a canary that has broken since. */
export function promote(world: World, deployment: Deployment, by: Actor): void {
  if (deployment.status !== 'running') throw new Refusal(400, "can't promote terminal deployment");
  if (deployment.spec.Type === 'service' && !canariesAreHealthy(deployment))
    throw new Refusal(500, 'Task group has 0/1 healthy allocations');
  const canaries = [...deployment.groups.values()].flatMap((group) => passed(group.placedCanaries));
  for (const group of deployment.groups.values()) group.promoted = true;
  for (const alloc of canaries) alloc.canary = false;
  const { job, spec } = deployment;
  for (const [alloc, lost] of job.versions[0] === spec ? draftPlan(world, job, spec, spec).stops : []) {
    if (!lost && !alloc.migrate) world.tell({ type: 'eviction', alloc, by, how: 'promote' });
  }
  watchProgress(world, deployment);
  world.store.commit('DeploymentPromotion', [
    deployment,
    ...canaries,
    newEvaluation(world, deployment.job, deployment.spec),
  ]);
}

export function setPaused(world: World, deployment: Deployment, paused: boolean): void {
  if (!isActive(deployment)) return;
  Object.assign(deployment, {
    status: paused ? 'paused' : 'running',
    description: paused ? 'Deployment is paused' : 'Deployment is running',
  });
  world.store.commit('DeploymentStatusUpdate', [deployment, newEvaluation(world, deployment.job, deployment.spec)]);
}

export function failDeployment(world: World, deployment: Deployment, why: string): void {
  if (!isActive(deployment)) return;
  const { job, spec } = deployment;
  Object.assign(deployment, { status: 'failed', description: `Failed due to ${why}` });
  world.store.commit('DeploymentStatusUpdate', [deployment, newEvaluation(world, job, spec)]);
  world.tell({ type: 'deployment-failed', deployment });
  const stable = updatesOf(deployment).some((update) => update.AutoRevert) && job.versions.find((each) => each.Stable);
  if (stable && contentOf(stable) !== contentOf(spec)) register(world, stable, NOMAD, 'revert');
}
