// Nomad's own drainer. It paces by the health latch, good or bad, and at a deadline it stops everything.
import { isPlugin } from '../spec';
import { isTerminal, NOMAD, type Actor, type Alloc, type Evaluation, type Node } from '../state';
import type { World } from '../world';
import { newEvaluation } from './scheduler';

export function evict(world: World, allocs: readonly Alloc[], by: Actor, how: 'stop' | 'drain'): Evaluation[] {
  for (const alloc of allocs) {
    if (!isTerminal(alloc) && !alloc.migrate) world.tell({ type: 'eviction', alloc, by, how });
    alloc.migrate = true;
    if (how === 'drain' && alloc.spec.Type === 'batch' && !world.legacy) alloc.drained = true;
  }
  const jobs = new Map(allocs.map((alloc) => [alloc.job, alloc.spec]));
  const evaluations = [...jobs].map(([job, spec]) => newEvaluation(world, job, spec));
  if (allocs.length > 0) world.store.commit('AllocationUpdateDesiredStatus', [...allocs, ...evaluations]);
  return evaluations;
}

export function wakeDrainer(world: World): void {
  if (world.drainerDue || world.store.draining.size === 0) return;
  world.drainerDue = true;
  world.time.after(world.delay('drainer'), () => {
    world.drainerDue = false;
    for (const node of world.store.draining) drainSome(world, node);
  });
}

function drainSome(world: World, node: Node): void {
  const drain = node.drain!;
  const waitedFor = [...node.live].filter((alloc) => alloc.spec.Type !== 'system' && !isPlugin(alloc.group));
  for (const alloc of waitedFor) {
    if (alloc.spec.Type === 'service' && !alloc.migrate && !isTerminal(alloc) && canSpare(world, alloc)) {
      evict(world, [alloc], drain.by, 'drain');
    }
  }
  if (drain.recheck && waitedFor.length === 0) finishDrain(world, node);
  drain.recheck = false;
}

function canSpare(world: World, { job, group }: Alloc): boolean {
  const current = job.versions[0]?.TaskGroups.find((each) => each.Name === group.Name) ?? group;
  const judged = [...job.allocs].filter(
    (other) =>
      other.group.Name === group.Name &&
      !isTerminal(other) &&
      other.healthy !== undefined &&
      // Older versions count those that they have already asked to move, and so exceed max_parallel.
      (world.legacy || !other.migrate),
  );
  return judged.length > current.Count - (current.Migrate?.MaxParallel ?? 1);
}

/** "Complete" is set while what this stops is still running. */
export function finishDrain(world: World, node: Node): void {
  const { by, ignoreSystem } = node.drain!;
  const rest = [...node.live].filter((alloc) => !isTerminal(alloc) && !(ignoreSystem && alloc.spec.Type === 'system'));
  evict(world, rest, by, 'drain');
  node.drain = undefined;
  node.lastDrain!.status = 'complete';
  world.tell({ type: 'drain', node, on: false, by: NOMAD });
  world.store.commit('NodeDrain', [node]);
}
