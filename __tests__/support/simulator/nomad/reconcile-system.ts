// System and sysbatch jobs: one allocation of each group on every open node that suits it.
import { type GroupSpec, type JobSpec, tasksOf } from '../spec';
import { type Alloc, hasEnded, isOpen, isTerminal, type Node } from '../state';
import type { World } from '../world';
import { type Draft, isTargeted, rulesOf, unmet } from './draft';
import { fitsInPlace, isActive, newDeployment } from './reconcile';
import { evaluate } from './scheduler';

export function reconcileSystem(world: World, draft: Draft, spec: JobSpec | undefined): void {
  const groups = new Map(spec && !spec.Stop ? spec.TaskGroups.map((group) => [group.Name, group]) : []);
  const mayUpdate = rollOut(world, draft, spec);
  const covered = new Map([...groups.keys()].map((name) => [name, new Set<Node>()]));
  for (const alloc of draft.job.allocs) {
    const { node } = alloc;
    const group = groups.get(alloc.group.Name);
    if (!hasEnded(alloc) && (node.purged || node.status === 'down')) draft.stops.set(alloc, 'lost');
    else if (!isTerminal(alloc)) {
      covered.get(alloc.group.Name)?.add(node);
      if (!spec || !group || alloc.migrate) draft.stops.set(alloc, undefined);
      else if (isOpen(node) || node.status !== 'ready' || !world.legacy) review(draft, alloc, spec, group, mayUpdate);
    } else if (spec?.Type === 'sysbatch' && alloc.spec.JobModifyIndex === spec.JobModifyIndex) {
      // Only this record keeps it from running again, and only until it is collected.
      covered.get(alloc.group.Name)?.add(node);
    }
  }
  if (!spec) return;
  for (const group of groups.values()) {
    const { pinned } = rulesOf(group, spec);
    const done = covered.get(group.Name)!;
    const nodes = pinned === undefined ? world.store.open : [world.store.nodes.get(pinned) ?? []].flat();
    for (const node of nodes) {
      if (done.has(node) || !isOpen(node) || !isTargeted(spec, node)) continue;
      if (draft.placeOn({ spec, group, slot: 0 }, node)) draft.tally(group.Name).Place++;
    }
    const others = world.store.open.length;
    const [asked] = spec.Constraints?.find(({ Operand }) => Operand === 'set_contains_any')?.RTarget?.split(',') ?? [];
    const unsuited = asked && draft.tally(group.Name).Place === 0 && unmet(spec, group, world.store.nodes.get(asked)!);
    if (unsuited) draft.failures[group.Name] ??= { ConstraintFiltered: { [unsuited]: 1 }, DimensionExhausted: {} };
    if (pinned && done.size + draft.tally(group.Name).Place === 0 && others > 0) {
      const ConstraintFiltered = { [`\${node.unique.id} = ${pinned}`]: others };
      draft.failures[group.Name] ??= { ConstraintFiltered, DimensionExhausted: {} };
    }
  }
}

/**
 * From 1.11, a system job with canaries has a deployment. It updates one node and waits to be promoted. Gives the test
 * of whether one more copy may be replaced now. A node that has no copy gets the newest version in any case.
 */
function rollOut(world: World, draft: Draft, spec: JobSpec | undefined): () => boolean {
  const latest = draft.job.deployment;
  if (isActive(latest) && latest?.spec !== spec) draft.cancels = latest;
  const [group] = spec?.TaskGroups ?? [];
  if (!spec || spec.Stop || world.legacy || !group?.Update?.Canary) return () => true;
  const live = [...draft.job.allocs].filter((alloc) => !isTerminal(alloc));
  const outdated = live.some((alloc) => tasksOf(alloc.group, alloc.spec) !== tasksOf(group, spec));
  if (latest?.spec === spec) draft.deployment = latest;
  else if (outdated) {
    draft.deployment = newDeployment(world, draft, spec);
    draft.deployment.groups.set(group.Name, { total: live.length, canaries: 1, promoted: false, placedCanaries: [] });
  }
  const state = draft.deployment?.groups.get(group.Name);
  if (!state || draft.deployment?.status === 'successful') return () => true;
  draft.completes = state.promoted && !outdated;
  if (state.promoted && outdated && draft.deployment?.status === 'running')
    world.time.after(1000, () => evaluate(world, draft.job));
  let canaries = [...draft.job.allocs].filter((alloc) => alloc.spec === spec).length;
  return () => draft.deployment?.status === 'running' && (state.promoted || canaries++ < state.canaries);
}

function review(draft: Draft, alloc: Alloc, spec: JobSpec, group: GroupSpec, mayUpdate: () => boolean): void {
  const { node } = alloc;
  if (node.status === 'disconnected' && alloc.status === 'running') draft.disconnected.push(alloc);
  if (node.status === 'disconnected' || node.drain || alloc.spec.JobModifyIndex === spec.JobModifyIndex) return;
  // On a cordoned node, recent versions stop it even for a harmless update.
  if (isOpen(node) && fitsInPlace(alloc, spec, group)) return void draft.inPlace.push(alloc);
  if (isOpen(node) && !mayUpdate()) return;
  draft.stops.set(alloc, undefined);
  if (isOpen(node)) draft.placeOn({ spec, group, slot: 0, previous: alloc }, node);
}
