import { ignoring } from '../../clients/http';
import type { Job, Group } from '../../model/cluster';
import type { Kit } from '../kit';

/**
 * Nomad may open a deployment for copies that wait for their node, fail it, and then place them no more. Scaling to
 * the same count ends that, and changes nothing else. It is done only for the very version that `served` before.
 */
export async function revive(
  { nomad, view, reporter }: Kit,
  job: Job,
  group: Group,
  served: number | undefined,
): Promise<void> {
  if (served !== job.version) return;
  if (!view.deployment(job.key)) await view.refreshDeployment(job.key);
  const { status, jobVersion } = view.deployment(job.key) ?? {};
  if (status !== 'failed' || jobVersion !== served || (await view.refreshJob(job.key))?.Version !== served) return;
  await nomad.scale(job, group.name, group.count, job.specIndex).catch(ignoring((error) => error.transient));
  await view.refreshJob(job.key);
  reporter.say(`asked Nomad to place ${job.key} again, since it gave up while the node was out`);
}
