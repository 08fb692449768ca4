// What a policy means for one job or group.
import type { Policy } from '../manifest/policy';
import {
  isMaintenanceWork,
  isReady,
  isSystem,
  type Allocation,
  type Group,
  type Job,
  type Node,
  type NodeRef,
  type Snapshot,
} from '../model/cluster';
import { isEmptying, type NodeRecord } from '../model/node-record';
import { isListed, matchesGlob } from './globs';

export const mayRunOn = ({ pool, datacenters }: Job, node: Node): boolean =>
  (pool === 'all' || node.pool === pool) && datacenters.some((dc) => matchesGlob(dc, node.datacenter));

/** Whether it must have ended before its node counts as empty. */
export function mustLeave({ ignoreSystemJobs: stay, drains }: Policy, allocation: Allocation): boolean {
  if (!drains || isMaintenanceWork(allocation)) return false;
  return !isSystem(allocation) || !(typeof stay === 'boolean' ? stay : isListed(stay, allocation));
}

/** What has not ended on a node. One that is not ready reports nothing, so nothing is waited for there. */
export const liveOn = (snapshot: Snapshot, { id }: NodeRef): Allocation[] =>
  isReady(snapshot.nodes.get(id)) ? snapshot.allocationsOn(id) : [];

export const workOn = (snapshot: Snapshot, policy: Policy, node: NodeRef): Allocation[] =>
  liveOn(snapshot, node).filter((allocation) => mustLeave(policy, allocation));

/** What a node's grace still waits for, and until when. */
export function graceLeft(
  snapshot: Snapshot,
  { grace }: Policy,
  record: NodeRecord | undefined,
  now: number,
): { readonly work: Allocation[]; readonly until: number } | undefined {
  if (grace === 0 || !isEmptying(record) || record.graceUntil === undefined || now >= record.graceUntil)
    return undefined;
  const work = liveOn(snapshot, record).filter((each) => !isSystem(each) && !isMaintenanceWork(each));
  return work.length > 0 ? { work, until: record.graceUntil } : undefined;
}

/** Whether each wave is healthy again before anything goes on. */
export const inLockStep = ({ strategy, overlap }: Policy): boolean => strategy === 'waves' && !overlap;

export function wantsSurge(policy: Policy, job: Job, group: Group): boolean {
  if (policy.force || isListed(policy.neverSurge, job)) return false;
  return job.surge ?? (policy.surge === 'all' || (policy.surge === 'singletons' && group.count === 1));
}

/** Why two copies of the group may not run side by side, or cannot be told to. */
export function surgeObstacle(policy: Policy, job: Job, group: Group): string | undefined {
  if (job.multiregion) return 'it is multiregion, so an edit would be deployed in every region';
  if (group.singleWriterVolume) return 'its volume takes one writer';
  if (group.disk) return `a second copy would not get its ${group.disk} disk`;
  if (group.manualHealth) return 'its deployments wait for a person to judge health';
  if (isListed(policy.ignoreUnhealthy, job)) return 'a surge waits for health, and it is in ignoreUnhealthy';
  return undefined;
}

export const surges = (policy: Policy, job: Job, group: Group): boolean =>
  wantsSurge(policy, job, group) && !surgeObstacle(policy, job, group);

/** The fewest healthy copies that a group of `size` must keep. Only a singleton ever goes to none. */
export function healthyFloor(group: Group, size: number): number {
  return Math.max(size - group.maxParallel, Math.min(1, size - 1));
}

export function resolveBudget({ maxUnavailable }: Policy, groupSize: number): number {
  if (typeof maxUnavailable === 'number') return maxUnavailable;
  const share = maxUnavailable === 'all' ? 100 : parseFloat(maxUnavailable);
  return Math.max(1, Math.floor((groupSize * share) / 100));
}
