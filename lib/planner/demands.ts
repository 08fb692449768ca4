import { sum } from 'd3-array';
import { groupBy, once } from 'es-toolkit';
import type { Policy } from '../manifest/policy';
import {
  type Allocation,
  allocationsOnAll,
  type Demand,
  groupKey,
  isService,
  type JobGroup,
  type NodeRef,
  type Snapshot,
} from '../model/cluster';
import { staysInPlace } from './local-data';
import { mayRunShort } from './owners';
import type { Room } from './room';

export function demandOf(
  snapshot: Snapshot,
  policy: Policy,
  { job, group }: JobGroup,
  allocations: readonly Allocation[],
): Demand {
  const demand = { key: groupKey(job.key, group.name), job, group, allocations };
  return staysInPlace(snapshot, policy, demand) ? { ...demand, stays: true } : demand;
}

/** The services that must move off some nodes. Those that may not run short come first, and the largest of them. */
export function demandsOn(snapshot: Snapshot, policy: Policy, nodes: readonly NodeRef[]): Demand[] {
  if (!policy.drains) return [];
  const movingCopies = allocationsOnAll(snapshot, nodes, (each) => isService(each) && each.wanted);
  const demands: Demand[] = [];
  for (const [key, ofJob] of Object.entries(groupBy(movingCopies, (each) => each.job))) {
    const job = snapshot.job(key);
    for (const group of job && !job.stopped ? job.groups : []) {
      const allocations = ofJob.filter((each) => each.group === group.name);
      if (job && allocations.length > 0) demands.push(demandOf(snapshot, policy, { job, group }, allocations));
    }
  }
  const optional = (demand: Demand): number => Number(mayRunShort(policy, demand.job, demand.group));
  const size = (demand: Demand): number => demand.allocations[0]?.memory ?? 0;
  return demands.sort((a, b) => optional(a) - optional(b) || size(b) - size(a) || (a.key < b.key ? -1 : 1));
}

/**
 * Those that other work could leave with no place, since Nomad places each copy with no thought of the next. The
 * estimate cannot count the places of a group with constraints, so such a group is always among them.
 */
export function scarceAmong(demands: readonly Demand[], makeRoom: () => Room): Demand[] {
  const sizeOf = ({ allocations: [copy] }: Demand): string => `${copy?.cpu} ${copy?.memory}`;
  const alike = new Set(demands.map(sizeOf)).size === 1;
  const copies = sum(demands, ({ allocations }) => allocations.length);
  const room = once(makeRoom);
  if (demands.length < 2) return [];
  return demands.filter((each) => each.group.constrained || (!alike && !room().hasPlaces(each, copies)));
}
