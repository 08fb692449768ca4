// When a node opens, the evaluations that wait for room fill it before any job can be registered. So a job that must get
// past such a queue joins it beforehand, with the highest priority for its evaluation, which preempts nothing.
// Nomad keeps a sysbatch job's evaluation waiting only while some group lacks room on an open node. So the job gets
// one more group, which is too large for any.
import { sortBy } from 'es-toolkit';
import type { GroupDocument, JobDocument } from '../../clients/job-document';
import { isReady, type Node } from '../../model/cluster';

export const WAITING_GROUP = 'maintenance-waiting';
export const FIRST_IN_LINE = 100;

const TOO_MUCH_MB = 1e9;
/** Some may close meanwhile. */
const NODES_ASKED = 3;

/** Gives nothing if no other node is open. */
export function keptWaiting(job: JobDocument, node: Node, all: Iterable<Node>): JobDocument | undefined {
  const Driver = job.TaskGroups[0]?.Tasks[0]?.Driver ?? 'raw_exec';
  const open = [...all].filter((each) => isReady(each) && each.eligible && each.drivers.includes(Driver));
  const others = sortBy(open, [({ pool }) => Number(pool !== node.pool)]).slice(0, NODES_ASKED);
  const asked = others.filter(({ pool }) => pool === others[0]?.pool);
  if (asked.length === 0) return undefined;
  const waiting: GroupDocument = {
    Name: WAITING_GROUP,
    Constraints: [
      { LTarget: '${node.unique.id}', Operand: 'set_contains_any', RTarget: asked.map(({ id }) => id).join() },
    ],
    Tasks: [{ Name: WAITING_GROUP, Driver, Config: { command: 'true' }, Resources: { CPU: 1, MemoryMB: TOO_MUCH_MB } }],
  };
  const pinned = job.TaskGroups.map((group) => ({
    ...group,
    Constraints: [...(group.Constraints ?? []), ...(job.Constraints ?? [])],
  }));
  return {
    ...job,
    Datacenters: [...new Set([node, ...asked].map(({ datacenter }) => datacenter))],
    NodePool: asked[0]?.pool === node.pool ? node.pool : 'all',
    Constraints: null,
    TaskGroups: [...pinned, waiting],
  };
}
