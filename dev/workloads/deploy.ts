import { type AllocationStub, isLive, type LocalCluster } from '../cluster';
import { Hopeless, waitFor } from '../cluster/wait';
import { type Job, jobKey } from './jobs';
import type { WorkloadLog } from './log';

export interface Placement {
  readonly job: Job;
  /** The nodes it may start on. With one name per allocation (repeats allowed), exactly those. @default any */
  readonly on?: readonly string[];
}

/** Places the jobs one after another, leaving no constraint in them, then waits until all are healthy. */
export async function deploy(cluster: LocalCluster, log: WorkloadLog, placements: readonly Placement[]): Promise<void> {
  for (const { job, on } of placements) await withOnly(cluster, on, () => register(cluster, job));
  for (const { job, on } of placements) {
    await untilHealthy(cluster, log, job);
    if (on?.length === wantedCount(job) && job.Type === 'service') await rebalance(cluster, log, job, on);
  }
  for (const { job } of placements) log.markDeployed(jobKey(job.ID, job.Namespace));
}

async function withOnly(
  cluster: LocalCluster,
  open: readonly string[] | undefined,
  act: () => Promise<void>,
): Promise<void> {
  if (!open) return act();
  const kept = open.map((name) => cluster.client(name).id);
  const others = (await cluster.nodes()).filter((n) => n.SchedulingEligibility === 'eligible' && !kept.includes(n.ID));
  const set = (Eligibility: string): Promise<unknown> =>
    Promise.all(others.map(({ ID }) => cluster.api(`/v1/node/${ID}/eligibility`, { Eligibility })));
  try {
    await set('ineligible');
    await act();
  } finally {
    await set('eligible');
  }
}

async function register(cluster: LocalCluster, job: Job): Promise<void> {
  if (job.Namespace !== 'default') await cluster.api(`/v1/namespace/${job.Namespace}`, { Name: job.Namespace });
  await untilPlaced(cluster, job, await cluster.api(`/v1/jobs?namespace=${job.Namespace}`, { Job: job }));
}

async function untilPlaced(cluster: LocalCluster, job: Job, { EvalID }: { EvalID: string }): Promise<void> {
  await waitFor(`${job.ID} to be placed`, async () => {
    const path = `/v1/evaluation/${EvalID}?namespace=${job.Namespace}`;
    const { Status, FailedTGAllocs } = await cluster.api<{ Status: string; FailedTGAllocs?: object | null }>(path);
    if (FailedTGAllocs && job.Type !== 'system') {
      throw new Hopeless(`${job.ID} cannot be placed: ${JSON.stringify(FailedTGAllocs)}`);
    }
    return Status !== 'pending';
  });
}

async function untilHealthy(cluster: LocalCluster, log: WorkloadLog, job: Job): Promise<void> {
  await waitFor(`${job.ID} to be healthy`, async () => {
    const allocations = await wantedAllocations(cluster, job);
    const ready = new Set(log.records().flatMap(({ event, alloc }) => (event === 'ready' ? [alloc] : [])));
    if (!allocations.every(({ ID, ClientStatus }) => ready.has(ID) && ClientStatus !== 'pending')) {
      throw new Error(allocations.map((a) => `${a.ClientStatus} on ${a.NodeName}`).join(', '));
    }
    if (job.Type === 'batch') return allocations.length > 0;

    const deployment = await cluster.api<{ Status: string } | null>(jobPath(job, 'deployment'));
    if (deployment && deployment.Status !== 'successful') throw new Error(`its deployment is ${deployment.Status}`);
    if (job.Type === 'system') return allocations.length > 0;
    const healthy = allocations.filter((a) => isLive(a) && (!deployment || a.DeploymentStatus?.Healthy));
    return healthy.length === wantedCount(job);
  });
}

/** The scheduler usually spreads a job evenly over the open nodes, but nothing makes it. */
async function rebalance(cluster: LocalCluster, log: WorkloadLog, job: Job, on: readonly string[]): Promise<void> {
  const missing = [...on];
  const misplaced: AllocationStub[] = [];
  for (const allocation of await wantedAllocations(cluster, job)) {
    if (missing.includes(allocation.NodeName)) missing.splice(missing.indexOf(allocation.NodeName), 1);
    else misplaced.push(allocation);
  }
  for (const { ID } of misplaced) {
    await withOnly(cluster, missing.splice(0, 1), async () => {
      await untilPlaced(cluster, job, await cluster.api(`/v1/allocation/${ID}/stop?namespace=${job.Namespace}`, {}));
    });
  }
  await waitFor(`the misplaced allocations of ${job.ID} to end`, async () => {
    return !(await cluster.allocations()).some((a) => isLive(a) && misplaced.some(({ ID }) => ID === a.ID));
  });
  await untilHealthy(cluster, log, job);
}

async function wantedAllocations(cluster: LocalCluster, job: Job): Promise<AllocationStub[]> {
  const all = await cluster.api<AllocationStub[]>(jobPath(job, 'allocations'));
  return all.filter(({ DesiredStatus }) => DesiredStatus === 'run');
}

function wantedCount(job: Job): number {
  return job.TaskGroups.reduce((sum, { Count }) => sum + Count, 0);
}

function jobPath(job: Job, part: string): string {
  return `/v1/job/${encodeURIComponent(job.ID)}/${part}?namespace=${job.Namespace}`;
}
