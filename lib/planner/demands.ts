import { groupBy } from 'es-toolkit';
import type { Policy } from '../manifest/policy';
import { allocationsOnAll, groupKey, isService, type Demand, type NodeRef, type Snapshot } from '../model/cluster';
import { isListed } from './globs';

/** The services that must move off some nodes. Those that may not run short come first, and the largest of them. */
export function demandsOn(snapshot: Snapshot, policy: Policy, nodes: readonly NodeRef[]): Demand[] {
  if (!policy.drains) return [];
  const movingCopies = allocationsOnAll(snapshot, nodes, (each) => isService(each) && each.wanted);
  const demands: Demand[] = [];
  for (const [key, ofJob] of Object.entries(groupBy(movingCopies, (each) => each.job))) {
    const job = snapshot.job(key);
    for (const group of job && !job.stopped ? job.groups : []) {
      const allocations = ofJob.filter((each) => each.group === group.name);
      if (job && allocations.length > 0) demands.push({ key: groupKey(key, group.name), job, group, allocations });
    }
  }
  const optional = (demand: Demand): number => Number(isListed(policy.allowUnplaced, demand.job));
  const size = (demand: Demand): number => demand.allocations[0]?.memory ?? 0;
  return demands.sort((a, b) => optional(a) - optional(b) || size(b) - size(a) || (a.key < b.key ? -1 : 1));
}
