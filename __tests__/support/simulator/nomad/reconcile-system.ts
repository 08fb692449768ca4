// System and sysbatch jobs: one allocation of each group on every open node that suits it.
import type { GroupSpec, JobSpec } from '../spec';
import { hasEnded, isOpen, isTerminal, type Alloc, type Node } from '../state';
import type { World } from '../world';
import { isTargeted, rulesOf, type Draft } from './draft';
import { fitsInPlace } from './reconcile';

export function reconcileSystem(world: World, draft: Draft, spec: JobSpec | undefined): void {
  const groups = new Map(spec && !spec.Stop ? spec.TaskGroups.map((group) => [group.Name, group]) : []);
  const covered = new Map([...groups.keys()].map((name) => [name, new Set<Node>()]));
  for (const alloc of draft.job.allocs) {
    const { node } = alloc;
    const group = groups.get(alloc.group.Name);
    if (!hasEnded(alloc) && (node.purged || node.status === 'down')) draft.stops.set(alloc, 'lost');
    else if (!isTerminal(alloc)) {
      covered.get(alloc.group.Name)?.add(node);
      if (!spec || !group || alloc.migrate) draft.stops.set(alloc, undefined);
      else if (isOpen(node) || node.status !== 'ready' || !world.legacy) review(draft, alloc, spec, group);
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
    if (pinned && done.size + draft.tally(group.Name).Place === 0 && others > 0) {
      const ConstraintFiltered = { [`\${node.unique.id} = ${pinned}`]: others };
      draft.failures[group.Name] ??= { ConstraintFiltered, DimensionExhausted: {} };
    }
  }
}

function review(draft: Draft, alloc: Alloc, spec: JobSpec, group: GroupSpec): void {
  const { node } = alloc;
  if (node.status === 'disconnected' && alloc.status === 'running') draft.disconnected.push(alloc);
  if (node.status === 'disconnected' || node.drain || alloc.spec.JobModifyIndex === spec.JobModifyIndex) return;
  // On a cordoned node, recent versions stop it even for a harmless update.
  if (isOpen(node) && fitsInPlace(alloc, spec, group)) return void draft.inPlace.push(alloc);
  draft.stops.set(alloc, undefined);
  if (isOpen(node)) draft.placeOn({ spec, group, slot: 0, previous: alloc }, node);
}
