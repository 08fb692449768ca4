// Where the copies of a jobspec would be, had it been deployed.
import { type Allocation, type Job, type Node, isReady, type Size, type Snapshot } from '../model/cluster';
import { naturalOrder } from '../model/collections';
import { suitsNode } from './places';

/** Nobody would read more of one group. */
const MOST_COPIES = 20_000;

/** They stay where its registered version has them. Others are spread, as Nomad spreads a job's copies. */
export function supposedCopies(snapshot: Snapshot, job: Job, sizeOf: (group: string) => Size): Allocation[] {
  const running = snapshot.allocationsOf(job.key).filter(({ wanted }) => wanted);
  const onEvery = job.type === 'system' || job.type === 'sysbatch';
  const nodes = [...snapshot.nodes.values()]
    .filter(isReady)
    .sort((a, b) => Number(b.eligible) - Number(a.eligible) || naturalOrder(a.name, b.name));
  const used = new Set<Node>();
  return job.groups.flatMap((group) => {
    const homes = new Map(running.filter((each) => each.group === group.name).map((each) => [each.nodeId, each]));
    const suited = nodes
      .filter((node) => suitsNode(snapshot, { job, group }, node))
      .filter((node) => (group.drivers ?? []).every((driver) => node.drivers.includes(driver)))
      .filter((node) => group.distinctHosts !== 'job' || !used.has(node))
      .sort((a, b) => Number(homes.has(b.id)) - Number(homes.has(a.id)));
    const most = onEvery || group.distinctHosts ? suited.length : MOST_COPIES;
    return Array.from({ length: Math.min(onEvery ? most : group.count, most) }).flatMap((_, i): Allocation[] => {
      const node = suited[i % suited.length];
      if (!node) return [];
      used.add(node);
      return [
        {
          ...{ id: `supposed-${group.name}-${i}`, namespace: job.namespace, jobId: job.jobId, job: job.key },
          ...{ jobType: job.type, group: group.name, nodeId: node.id, ...sizeOf(group.name) },
          ...{ wanted: true, leaving: false, clientStatus: 'running', startedHealthy: true },
          ...{ canary: false, restarting: false, createIndex: 0, modifyIndex: 0 },
          healthyAfterMs: homes.get(node.id)?.healthyAfterMs,
        },
      ];
    });
  });
}
