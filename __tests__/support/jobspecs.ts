// Runs the jobspecs of examples/nomad as their owner would.
import { join } from 'node:path';
import { type AllocationStub, type LocalCluster, waitFor } from '../../dev/cluster';
import { PROJECT_ROOT, toolchain } from '../../dev/toolchain';
import { Running } from './cli';
import { exits, NAME } from './runs';

export type Variables = Readonly<Record<string, string | number>>;

/** Submits the file of that job's name with Nomad's own command. */
export async function submitExample(cluster: LocalCluster, job: string, variables: Variables): Promise<void> {
  const flags = Object.entries(variables).map(([name, value]) => `-var=${name}=${value}`);
  const args = ['job', 'run', '-detach', ...flags, join(PROJECT_ROOT, 'examples/nomad', `${job}.nomad.hcl`)];
  await exits(0, new Running(cluster, toolchain.nomad(cluster.nomadVersion), args));
}

export async function deployExample(cluster: LocalCluster, job: string, variables: Variables): Promise<void> {
  await submitExample(cluster, job, { min_healthy_time: '1s', ...variables });
  await waitFor(`the deployment of ${job}`, async () => {
    const { Version } = await cluster.api<{ Version: number }>(`/v1/job/${job}`);
    const { Status, JobVersion } = await cluster.api<{ Status: string; JobVersion: number }>(
      `/v1/job/${job}/deployment`,
    );
    return Status === 'successful' && JobVersion === Version;
  });
}

/** Every allocation that the job has had. */
export const copiesOf = async (cluster: LocalCluster, job: string): Promise<AllocationStub[]> =>
  (await cluster.allocations()).filter(({ JobID }) => JobID === job);

/** The examples must be safe whatever the operator has left unsaid. */
export const withNoPolicy = (names: readonly string[], script: string) => ({
  version: 1,
  kind: 'maintenance',
  name: NAME,
  nodes: { names },
  job: { script },
});
