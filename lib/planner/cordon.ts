// Which nodes take the work: the key to moving each allocation once.
import { group as groupBy } from 'd3-array';
import {
  allocationsOnAll,
  isReady,
  isSystem,
  type Demand,
  type Node,
  type NodeRef,
  type Snapshot,
} from '../model/cluster';
import { closedByOthers, hasFailed } from '../model/node-record';
import type { Plan } from '../model/plan';
import { some } from '../model/words';
import { demandsOn } from './demands';
import { isListed } from './globs';
import { Room, type Fit } from './room';
import type { Situation } from './situation';
import { isOutdated } from './versions';

/** The nodes that are open to work, or will be when the run needs them. */
export function openNodes(situation: Situation, withReturning: boolean): Node[] {
  const { snapshot, progress, inConsulMaintenance, manifest } = situation;
  return [...snapshot.nodes.values()].filter((node) => {
    if (!isReady(node) || inConsulMaintenance.has(node.id)) return false;
    if (node.eligible) return true;
    const own = progress.nodes.get(node.id);
    const claims = situation.claimsOn(node.id);
    const returns = withReturning && manifest.kind === 'maintenance' && own?.hold?.kind === 'wave' && !hasFailed(own);
    if (own?.hold && own.hold.kind !== 'waiting' && !returns) return false;
    const hold = own?.hold ?? claims[0]?.record.hold;
    return hold && !closedByOthers(hold, node) && claims.every((claim) => claim.temporary);
  });
}

/** A system job that Nomad would stop on one of these nodes if it were cordoned, as it does any outdated copy. */
export function halfDeployedOn(snapshot: Snapshot, nodes: readonly NodeRef[]): string | undefined {
  const copies = allocationsOnAll(snapshot, nodes, (each) => isSystem(each) && each.wanted);
  return copies.find((each) => isOutdated(each, snapshot.job(each.job)) || snapshot.deployment(each.job)?.active)?.job;
}

/** The waiting nodes, with those last that are best left open: the last in line that have no copy of what moves. */
export function bestOpenLast(snapshot: Snapshot, demands: readonly Demand[], waiting: readonly NodeRef[]): NodeRef[] {
  const movingJobs = new Set(demands.map(({ job }) => job.key));
  const shares = groupBy(waiting, ({ id }) => snapshot.allocationsOn(id).some((each) => movingJobs.has(each.job)));
  return [...(shares.get(true) ?? []), ...(shares.get(false) ?? [])];
}

export function chooseCordon(
  situation: Situation,
  room: Room,
  nodes: readonly NodeRef[],
  waiting: readonly NodeRef[],
): Plan['cordon'] {
  const { manifest, snapshot } = situation;
  const { cordon } = manifest.policy;
  if (cordon === 'wave' || !manifest.policy.drains) return { mode: 'wave' };
  if (cordon !== 'auto' || manifest.kind === 'drain') {
    const job = halfDeployedOn(snapshot, waiting);
    const why = job && `but not while the system job ${job} is half deployed, since Nomad would stop it there`;
    return { mode: cordon === 'auto' ? 'group' : cordon, why, suspended: job ? true : undefined };
  }
  if (waiting.length === 0) return { mode: 'wave' };
  const system = new Set(allocationsOnAll(snapshot, waiting, isSystem).map((each) => each.job));
  if (system.size > 0) {
    const harm = `Nomad would stop the system job ${some([...system], 2)} on them if somebody updated it`;
    return { mode: 'wave', why: `waiting nodes stay open, because ${harm}; with cordon: 'brief', work moves less` };
  }
  room.clear();
  const closed = new Set(nodes.map((node) => node.id));
  const fits =
    openNodes(situation, true).some((node) => !closed.has(node.id)) &&
    room.place(demandsOn(snapshot, manifest.policy, nodes), nodes).shortfalls.size === 0;
  return fits
    ? { mode: 'group', why: "the other nodes can hold the group's work, so each allocation moves once" }
    : { mode: 'wave', why: "the other nodes cannot hold the group's work" };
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
  const { allowUnplaced } = situation.manifest.policy;
  const hopeless = (demand: Demand): boolean => best.shortfalls.has(demand.key) && isListed(allowUnplaced, demand.job);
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
