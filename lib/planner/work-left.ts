import { uniq } from 'es-toolkit';
import type { Policy } from '../manifest/policy';
import { isOfMaintenanceJob, isReady, isSystem, type Allocation, type NodeRef, type Snapshot } from '../model/cluster';
import { isEmptying, type NodeRecord } from '../model/node-record';
import { count, formatDuration, some } from '../model/words';
import { isListed } from './globs';

/** Whether it must have ended before its node counts as empty. */
export function mustLeave({ ignoreSystemJobs: stay, drains }: Policy, allocation: Allocation): boolean {
  if (!drains || isOfMaintenanceJob(allocation)) return false;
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
  const work = liveOn(snapshot, record).filter((each) => !isSystem(each) && !isOfMaintenanceJob(each));
  return work.length > 0 ? { work, until: record.graceUntil } : undefined;
}

export function describeGrace({ grace }: Policy, work: readonly Allocation[]): string {
  const limit = grace === Infinity ? '' : `, for up to ${formatDuration(grace)}`;
  const jobs = some(uniq(work.map((each) => each.job)), 3);
  return `${count(work.length, 'allocation')} (${jobs}) may leave unforced${limit}`;
}
