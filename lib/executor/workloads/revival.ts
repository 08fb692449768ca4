import type { Group, Job } from '../../model/cluster';
import { isListed } from '../../planner/globs';
import type { RunKit } from '../kit';

/**
 * Nomad may open a deployment for copies that wait for their node, fail it, and then place them no more. Scaling to
 * the same count ends that, and changes nothing else. It is done only for the very version that `served` before.
 */
export class Revival {
  private readonly revived = new Set<string>();

  constructor(private readonly use: RunKit) {}

  async revive(job: Job, group: Group, served: number | undefined): Promise<void> {
    const { nomad, view, policy, reporter } = this.use;
    if (served !== job.version || !isListed(policy.allowUnplaced, job) || this.revived.has(job.key)) return;
    if (!view.deployment(job.key)) await view.refreshDeployment(job.key);
    const { status, jobVersion } = view.deployment(job.key) ?? {};
    if (status !== 'failed' || jobVersion !== served || this.revived.has(job.key)) return;
    this.revived.add(job.key);
    if ((await view.refreshJob(job.key))?.Version !== served) return;
    await nomad.scale(job, group.name, group.count);
    reporter.say(`asked Nomad to place ${job.key} again, since it gave up while the node was out`);
  }
}
