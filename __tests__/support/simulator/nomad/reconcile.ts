// Service and batch jobs: what to stop, place and update so that a job is as its owner wants it.
import { outlastsDisconnects, tasksOf, type GroupSpec, type JobSpec } from '../spec';
import { hasEnded, type Alloc, type Deployment, type DeploymentGroup } from '../state';
import type { World } from '../world';
import { isTargeted, unmet, type Draft, type Placement } from './draft';

const isLost = (alloc: Alloc): boolean =>
  Boolean(alloc.node.purged) ||
  alloc.node.status === 'down' ||
  // What is stopping on a disconnected node is given up only once the node is down.
  (alloc.node.status === 'disconnected' &&
    !outlastsDisconnects(alloc.group) &&
    alloc.desired === 'run' &&
    !alloc.migrate);

export function reconcile(world: World, draft: Draft, spec: JobSpec | undefined): void {
  const latest = draft.job.deployment;
  const isCurrent = latest && !spec?.Stop && latest.spec.JobModifyIndex === spec?.JobModifyIndex;
  if (isActive(latest) && !isCurrent) draft.cancels = latest;
  if (isCurrent && latest.status !== 'successful') draft.deployment = latest;

  const groups = new Map(spec && !spec.Stop ? spec.TaskGroups.map((group) => [group.Name, [] as Alloc[]]) : []);
  for (const alloc of draft.job.allocs) {
    if (!hasEnded(alloc) && isLost(alloc)) draft.stops.set(alloc, 'lost');
    if (alloc.desired === 'stop' && !alloc.drained) continue;
    const abandoned = alloc.canary && (alloc.deployment !== draft.deployment || alloc.deployment?.status === 'failed');
    const members = groups.get(alloc.group.Name);
    if (members && !abandoned) members.push(alloc);
    else stop(draft, alloc);
  }
  if (!spec || spec.Stop) return;
  const settled = spec.TaskGroups.map((group) => reconcileGroup(world, draft, spec, group, groups.get(group.Name)!));
  draft.completes = draft.deployment?.status === 'running' && settled.every(Boolean);
}

export const isActive = (deployment: Deployment | undefined): boolean =>
  deployment?.status === 'running' || deployment?.status === 'paused';

function stop(draft: Draft, alloc: Alloc): void {
  if (!draft.stops.has(alloc)) draft.stops.set(alloc, undefined);
  draft.tally(alloc.group.Name).Stop++;
}

/** Tells whether the group has nothing more to do. */
function reconcileGroup(world: World, draft: Draft, spec: JobSpec, group: GroupSpec, allocs: Alloc[]): boolean {
  const tally = draft.tally(group.Name);
  const known = draft.deployment?.groups.get(group.Name);
  const state: DeploymentGroup = known ?? { total: 0, canaries: 0, promoted: false, placedCanaries: [] };
  const isCanarying = (): boolean => state.canaries > 0 && !state.promoted;

  const { staying, leaving } = sortOut(world, draft, spec, group, allocs);
  const canaries = staying.filter((alloc) => state.placedCanaries.includes(alloc));
  let regular = isCanarying() ? staying.filter((alloc) => !canaries.includes(alloc)) : staying;
  for (const alloc of surplus(regular, leaving, canaries, group.Count)) {
    if (leaving.includes(alloc)) leaving.splice(leaving.indexOf(alloc), 1);
    else stop(draft, alloc);
  }
  regular = regular.filter((alloc) => !draft.stops.has(alloc) || alloc.drained);

  const outdated = regular.filter((alloc) => alloc.spec.JobModifyIndex !== spec.JobModifyIndex && !hasEnded(alloc));
  const destructive = outdated.filter((alloc) => !fitsInPlace(alloc, spec, group)).sort((a, b) => a.slot - b.slot);
  const inPlace = outdated.filter((alloc) => !destructive.includes(alloc));
  draft.inPlace.push(...inPlace);
  tally.InPlaceUpdate += inPlace.length;

  const taken = new Set([...regular, ...leaving].map((alloc) => alloc.slot));
  const freeSlot = (): number => {
    let slot = 0;
    while (taken.has(slot)) slot++;
    taken.add(slot);
    return slot;
  };
  const update = group.Update?.MaxParallel ? group.Update : undefined;
  const failed = draft.deployment?.status === 'failed' || draft.deployment?.status === 'paused';
  const missing = Math.max(0, group.Count - regular.length - leaving.length);
  const needsCanaries = destructive.length > 0 && canaries.length < (update?.Canary ?? 0) && !state.promoted;
  if (needsCanaries) state.canaries = update!.Canary;

  // Recent versions overlook stopped copies, and so open a deployment for a group whose only copy waits.
  const isNew = !(world.legacy ? [...draft.job.allocs] : allocs).some(
    (alloc) => alloc.spec === spec && alloc.group === group,
  );
  if (!known) state.total = outdated.length + missing;
  if (!known && update && !failed && state.total > 0 && (outdated.length > 0 || isNew)) {
    (draft.deployment ??= newDeployment(world, draft, spec)).groups.set(group.Name, state);
  }

  if (needsCanaries && !failed) {
    const slots = [...new Set(destructive.map(({ slot }) => slot))].filter(
      (slot) => !canaries.some((each) => each.slot === slot),
    );
    for (let n = canaries.length; n < state.canaries; n++, tally.Canary++) {
      draft.place({ spec, group, slot: slots.shift() ?? freeSlot(), canary: true });
    }
  }
  for (const previous of leaving) {
    // Beside unpromoted canaries, a replacement keeps the old version.
    const version: Pick<Placement, 'spec' | 'group'> = isCanarying() ? previous : { spec, group };
    tally.Migrate++;
    draft.place({ spec: version.spec, group: version.group, slot: previous.slot, previous });
  }
  if (!failed && !isCanarying()) {
    for (let n = 0; n < missing; n++, tally.Place++) draft.place({ spec, group, slot: freeSlot() });
    const limit = update ? room(draft.deployment, regular, update.MaxParallel) - missing : Infinity;
    for (const previous of destructive.slice(0, Math.max(0, limit))) {
      tally.DestructiveUpdate++;
      draft.stops.set(previous, undefined);
      if (!draft.place({ spec, group, slot: previous.slot, previous })) draft.stops.delete(previous);
    }
  }

  if (outdated.length + missing + leaving.length > 0 || isCanarying()) return false;
  if (!known) return true;
  // Nomad counts each allocation that became healthy in this deployment, even if it has gone since.
  const passed = [...draft.job.allocs].filter(
    (alloc) => alloc.deployment === draft.deployment && alloc.group.Name === group.Name && alloc.healthy,
  );
  return passed.length >= Math.max(state.total, state.canaries);
}

/** Stops what must leave, whether or not there will be room for it elsewhere. */
function sortOut(
  world: World,
  draft: Draft,
  spec: JobSpec,
  group: GroupSpec,
  allocs: Alloc[],
): { staying: Alloc[]; leaving: Alloc[] } {
  const staying: Alloc[] = [];
  const leaving: Alloc[] = [];
  const retries = group.ReschedulePolicy?.Attempts !== 0 || group.ReschedulePolicy.Unlimited;
  const isResting = ({ followUp }: Alloc): boolean => world.time.now < (followUp?.at ?? 0);
  for (const alloc of allocs) {
    if (alloc.drained) {
      if (alloc.desired === 'run') draft.stops.set(alloc, draft.stops.get(alloc));
      staying.push(alloc);
    } else if (spec.Type === 'batch' && hasEnded(alloc) && alloc.status !== 'lost') {
      if (alloc.spec.JobModifyIndex === spec.JobModifyIndex) staying.push(alloc);
    } else if (alloc.status === 'failed' && (!retries || isResting(alloc)) && !alloc.migrate && alloc.spec === spec)
      staying.push(alloc);
    else if (alloc.migrate || hasEnded(alloc) || draft.stops.has(alloc)) {
      if (!draft.stops.has(alloc)) draft.stops.set(alloc, undefined);
      if (!alloc.canary) leaving.push(alloc);
    } else staying.push(alloc);
  }
  return { staying, leaving };
}

/** First those that promoted canaries replace, then those that leave anyway, then the highest numbers. */
function surplus(regular: Alloc[], leaving: Alloc[], canaries: Alloc[], count: number): Alloc[] {
  const excess = regular.length + leaving.length - count;
  if (excess <= 0) return [];
  const replaced = regular.filter(
    (alloc) => !canaries.includes(alloc) && canaries.some(({ slot }) => slot === alloc.slot),
  );
  return [...new Set([...replaced, ...leaving, ...regular.toSorted((a, b) => b.slot - a.slot)])].slice(0, excess);
}

export function fitsInPlace(alloc: Alloc, spec: JobSpec, group: GroupSpec): boolean {
  const sameTasks = tasksOf(alloc.group, alloc.spec) === tasksOf(group, spec);
  return sameTasks && isTargeted(spec, alloc.node) && !unmet(spec, group, alloc.node);
}

/** How many more allocations a deployment may replace now. */
function room(deployment: Deployment | undefined, allocs: Alloc[], maxParallel: number): number {
  const own = allocs.filter((alloc) => deployment && alloc.deployment === deployment);
  return own.some((alloc) => alloc.healthy === false) ? 0 : maxParallel - own.filter((alloc) => !alloc.healthy).length;
}

export function newDeployment(world: World, { job }: Draft, spec: JobSpec): Deployment {
  const begun = { status: 'running', description: 'Deployment is running', createIndex: 0, modifyIndex: 0 } as const;
  return { kind: 'deployment', id: world.random.uuid(), job, spec, groups: new Map(), ...begun };
}
