// Nomad plans one job at a time, so jobs that compete for the same room are judged as groups of one made-up job.
import { uniq } from 'es-toolkit';
import { notOnNode, type Constraint, type GroupDocument, type JobDocument } from '../clients/job-document';
import { MAINTENANCE_JOB_PREFIX, type Demand, type Job, type Snapshot } from '../model/cluster';

const isPortable = (constraint: Constraint): boolean => !constraint.Operand?.startsWith('distinct_');

/** What decides where a job's groups fit, and nothing else: no configuration, templates or secrets. */
export function skeletonOf(job: JobDocument): JobDocument {
  return {
    TaskGroups: job.TaskGroups.map((group) => ({
      Name: group.Name,
      Constraints: [...(job.Constraints ?? []), ...(group.Constraints ?? [])].filter(isPortable),
      // They decide whose room a copy takes.
      Affinities: [job, group, ...group.Tasks].flatMap((owner) => owner.Affinities ?? []),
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

interface Skeletons extends Snapshot {
  skeleton(job: string): JobDocument | undefined;
}

export const standInName = (position: number): string => `g${position}`;

const skeletonOfGroup = (view: Skeletons, { job, group }: Demand): GroupDocument | undefined =>
  view.skeleton(job.key)?.TaskGroups.find(({ Name }) => Name === group.name);

export const hasVolumes = (view: Skeletons, demand: Demand): boolean =>
  Object.keys(skeletonOfGroup(view, demand)?.Volumes ?? {}).length > 0;

/** Gives nothing if none of the groups exists any more. */
export function standInJob(
  view: Skeletons,
  demands: readonly Demand[],
  closed: readonly string[],
): JobDocument | undefined {
  const { job } = demands.find((demand) => hasVolumes(view, demand)) ?? demands[0] ?? {};
  const samePool = demands.every((each) => each.job.pool === job?.pool);
  const sameDatacenters = demands.every((each) => String(each.job.datacenters) === String(job?.datacenters));
  const TaskGroups = demands.flatMap((demand, i) => {
    const skeleton = skeletonOfGroup(view, demand);
    if (!skeleton) return [];
    const Constraints = [
      ...(skeleton.Constraints ?? []),
      ...(samePool ? [] : inPool(demand.job)),
      ...(sameDatacenters ? [] : [inDatacenters(demand.job)]),
      ...apartFromRivals(view, demand),
    ];
    return { ...skeleton, Name: standInName(i), Count: demand.allocations.length, Constraints };
  });
  if (!job || TaskGroups.length === 0) return undefined;
  return {
    ID: `${MAINTENANCE_JOB_PREFIX}dry-run`,
    Type: 'service',
    // Room that only preemption would give is no room.
    Priority: 1,
    Namespace: job.namespace,
    NodePool: samePool ? job.pool : 'all',
    Datacenters: sameDatacenters ? [...job.datacenters] : ['*'],
    Constraints: closed.map(notOnNode),
    TaskGroups,
  };
}

const inPool = ({ pool }: Job): Constraint[] =>
  pool === 'all' ? [] : [{ LTarget: '${node.pool}', Operand: '=', RTarget: pool }];

function inDatacenters({ datacenters }: Job): Constraint {
  const patterns = datacenters.map((each) => each.replace(/[\\^$.|?+()[\]{}]/g, '\\$&').replaceAll('*', '.*'));
  return { LTarget: '${node.datacenter}', Operand: 'regexp', RTarget: `^(${patterns.join('|')})$` };
}

function apartFromRivals(snapshot: Snapshot, { job, group }: Demand): Constraint[] {
  if (!group.distinctHosts) return [];
  const rivals = snapshot
    .allocationsOf(job.key)
    .filter((each) => each.wanted && (group.distinctHosts === 'job' || each.group === group.name));
  return [{ Operand: 'distinct_hosts', RTarget: 'true' }, ...uniq(rivals.map((each) => each.nodeId)).map(notOnNode)];
}
