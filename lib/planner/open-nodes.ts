// Which nodes take the work: the key to moving each allocation once.
import { group as groupBy } from 'd3-array';
import { isReady, type Demand, type Node, type NodeRef, type Snapshot } from '../model/cluster';
import { closedByOthers, hasFailed } from '../model/node-record';
import { mayRunShort } from './owners';
import { Room, type Fit } from './room';
import type { Situation } from './situation';

/** The nodes that are open to work, or will be when the run needs them. */
export function openNodes(situation: Situation, withReturning: boolean): Node[] {
  const { snapshot, progress, inConsulMaintenance, manifest } = situation;
  return [...snapshot.nodes.values()].filter((node) => {
    if (!isReady(node) || inConsulMaintenance.has(node.id)) return false;
    if (node.eligible) return true;
    const own = progress.nodes.get(node.id);
    const others = situation.holdsOn(node.id);
    const returns = withReturning && manifest.kind === 'maintenance' && own?.hold?.kind === 'wave' && !hasFailed(own);
    if (own?.hold && own.hold.kind !== 'waiting' && !returns) return false;
    const hold = own?.hold ?? others[0]?.record.hold;
    return hold && !closedByOthers(hold, node) && others.every((other) => other.temporary);
  });
}

/** The waiting nodes, with those last that are best left open: the last in line that have no copy of what moves. */
export function bestOpenLast(snapshot: Snapshot, demands: readonly Demand[], waiting: readonly NodeRef[]): NodeRef[] {
  const movingJobs = new Set(demands.map(({ job }) => job.key));
  const shares = groupBy(waiting, ({ id }) => snapshot.allocationsOn(id).some((each) => movingJobs.has(each.job)));
  return [...(shares.get(true) ?? []), ...(shares.get(false) ?? [])];
}

/** How many of the last in line must stay open for a wave's work, and how it then fits. */
export function fewestOpen(
  situation: Situation,
  demands: readonly Demand[],
  wave: readonly NodeRef[],
  waiting: readonly NodeRef[],
): { open: number; fit: Fit } {
  const room = new Room(situation.snapshot, openNodes(situation, false));
  const fitWith = (open: number): Fit => {
    room.clear();
    return room.place(demands, [...wave, ...waiting.slice(0, waiting.length - open)]);
  };
  const best = fitWith(waiting.length);
  const { policy } = situation.manifest;
  const hopeless = (demand: Demand): boolean =>
    best.shortfalls.has(demand.key) && mayRunShort(policy, demand.job, demand.group);
  const enough = (fit: Fit): boolean => demands.every((each) => !fit.shortfalls.has(each.key) || hopeless(each));
  let found = { open: waiting.length, fit: best };
  for (let low = 0; low < found.open && enough(found.fit);) {
    const open = low === 0 ? 0 : Math.floor((low + found.open) / 2);
    const fit = fitWith(open);
    if (enough(fit)) found = { open, fit };
    else low = open + 1;
  }
  return found;
}
