import { eachAtOnce } from '../model/async';
import type { Job } from '../model/cluster';
import type { Finding } from '../model/finding';
import { hasStalled, stalledFinding } from '../planner/versions';
import type { Kit } from './kit';

/** A version that has just been registered has no deployment until the scheduler gets to it. */
const SCHEDULER_MS = 5000;
const LOOK_EVERY_MS = 500;

/** The refusal of each job whose newest version never went into service, on a fresh read. */
export async function stalledJobs({ view, clock }: Kit, jobs: readonly Job[]): Promise<Finding[]> {
  const mayHaveStalled = (job: Job): boolean => hasStalled(view, job) || view.deployment(job.key)?.status === 'failed';
  const findings = await eachAtOnce(jobs.filter(mayHaveStalled), async ({ key }) => {
    for (const giveUpAt = clock.now() + SCHEDULER_MS; ; await clock.sleep(LOOK_EVERY_MS)) {
      await view.refreshVersions(key);
      const job = view.job(key);
      if (!job || !hasStalled(view, job)) return [];
      const failed = view.deployment(key)?.status === 'failed' && view.deployment(key)?.jobVersion === job.version;
      if (failed || clock.now() >= giveUpAt) return [stalledFinding(view, job)];
    }
  });
  return findings.flat();
}
