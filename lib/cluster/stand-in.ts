// Nomad plans one job at a time, so jobs that compete for the same room are judged as groups of one made-up job.
import { notOnNode, type Constraint, type GroupDocument, type JobDocument } from '../clients/job-document';
import { MAINTENANCE_JOB_PREFIX, type Demand, type Snapshot } from '../model/cluster';
import { unique } from '../model/collections';

const isPortable = (constraint: Constraint): boolean => !constraint.Operand?.startsWith('distinct_');

/** What decides where a job's groups fit, and nothing else: no configuration, templates or secrets. */
export function outlineOf(job: JobDocument): JobDocument {
  return {
    TaskGroups: job.TaskGroups.map((group) => ({
      Name: group.Name,
      Constraints: [...(job.Constraints ?? []), ...(group.Constraints ?? [])].filter(isPortable),
      Networks: group.Networks,
      EphemeralDisk: group.EphemeralDisk,
      Volumes: Object.fromEntries(
        Object.entries(group.Volumes ?? {}).filter(([, v]) => v.Type !== 'csi' && !v.PerAlloc && !v.Sticky),
      ),
      Tasks: group.Tasks.map(({ Name, Driver, Constraints, Resources, Lifecycle, LogConfig }) => {
        return { Name, Driver, Constraints, Resources, Lifecycle, LogConfig };
      }),
    })),
  };
}

export function standInGroup(snapshot: Snapshot, demand: Demand, outline: GroupDocument, Name: string): GroupDocument {
  const { job, group, allocations } = demand;
  const Constraints = [...(outline.Constraints ?? [])];
  if (group.distinctHosts) {
    const rivals = snapshot
      .allocationsOf(job.key)
      .filter((each) => each.wanted && (group.distinctHosts === 'job' || each.group === group.name));
    Constraints.push({ Operand: 'distinct_hosts', RTarget: 'true' });
    for (const id of unique(rivals.map((each) => each.nodeId))) Constraints.push(notOnNode(id));
  }
  return { ...outline, Name, Count: allocations.length, Constraints };
}

export function standInJob({ job }: Demand, TaskGroups: GroupDocument[], closed: readonly string[]): JobDocument {
  return {
    ID: `${MAINTENANCE_JOB_PREFIX}dry-run`,
    Type: 'service',
    // Room that only preemption would give is no room.
    Priority: 1,
    Namespace: job.namespace,
    NodePool: job.pool,
    Datacenters: [...job.datacenters],
    Constraints: closed.map(notOnNode),
    TaskGroups,
  };
}
