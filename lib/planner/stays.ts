// How a copy stands that was stopped to wait for its own node.
import { maxBy } from 'es-toolkit';
import { type Snapshot, type Allocation, groupOf, groupKey, copiesOf } from '../model/cluster';
import { refusal, type Finding } from '../model/finding';
import type { StayRecord } from '../model/progress';
import { command } from '../model/shell';
import { missingCopies } from './floor';

export function copyOf(snapshot: Snapshot, { job, group, node }: StayRecord): Allocation | undefined {
  return copiesOf(snapshot, job, group).find(({ nodeId }) => nodeId === node);
}

/** Whether its group lacks it. One that its owner has stopped, or has scaled down since, does not. */
export function isAway(snapshot: Snapshot, stay: StayRecord): boolean {
  const job = snapshot.job(stay.job);
  const group = groupOf(job, stay.group);
  if (!job || !group || job.stopped || copyOf(snapshot, stay)) return false;
  return group.count >= stay.count || missingCopies(snapshot, { job, group }) > 0;
}

/** If a deploy has taken the pin away from a copy that was waiting, or one that had no pin has started elsewhere. */
export function droppedPin(snapshot: Snapshot, stay: StayRecord, run: string): Finding | undefined {
  const { job, group, node, pinned, count } = stay;
  const now = groupOf(snapshot.job(job), group);
  if (!now || now.pinnedTo?.includes(node) || !isAway(snapshot, stay)) return undefined;
  const copies = copiesOf(snapshot, job, group);
  const stray = copies.length >= now.count ? maxBy(copies, ({ createIndex }) => createIndex) : undefined;
  if (!pinned && !stray) return undefined;
  const name = snapshot.nodes.get(node)?.name ?? node;
  const tie =
    count > 1
      ? `distinct_hosts, and a set_contains_any constraint on \${node.unique.id} that lists ${name} and the nodes of its other old copies`
      : `a constraint that keeps it to ${name}`;
  const what = pinned
    ? `a deploy of ${job} has dropped the pin of group "${group}", so Nomad may start its copy`
    : `${groupKey(job, group)} had no pin, and Nomad has started its copy`;
  return refusal({
    code: 'pin-dropped',
    subject: groupKey(job, group),
    message: `${what} elsewhere, without the data on ${name}`,
    details: stray && [`its newest copy is on ${snapshot.nodes.get(stray.nodeId)?.name ?? stray.nodeId}`],
    remedy: `tell its owner at once. To get the copy back, they deploy the job with ${tie}. Then run \`${command('retry', run)}\``,
  });
}
