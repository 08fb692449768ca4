import { uniq } from 'es-toolkit';
import { allocationsOnAll, isBatch, type NodeRef } from '../model/cluster';
import { note, warning, type Finding } from '../model/finding';
import type { FindingCode } from '../model/finding-codes';
import { formatDuration, some } from '../model/words';
import type { Draft } from './draft';
import { isListed } from './globs';
import type { Situation } from './situation';
import { deploymentInTheWay, jobsStartedAnew, outdatedSystemJobs } from './versions';

/** What the run will wait for. */
export function delayFindings(
  { manifest, snapshot }: Situation,
  nodes: readonly NodeRef[],
  { waves }: Draft,
): Finding[] {
  const { policy, name: subject } = manifest;
  const findings: Finding[] = [];
  const list = (code: FindingCode, jobs: string[], word: (shown: string) => string, remedy?: string): void => {
    if (jobs.length > 0)
      findings.push((remedy ? warning : note)({ code, subject, message: word(some(uniq(jobs))), remedy }));
  };
  if (policy.force || !policy.drains) return findings;
  const demands = waves.flatMap((wave) => wave.demands);
  const patience = policy.grace + policy.deadline;
  const limit = patience === Infinity ? '' : `, for up to ${formatDuration(patience)} on each node`;
  list(
    'services-stay',
    policy.grace === Infinity ? demands.map(({ job }) => job.key) : [],
    (jobs) =>
      `grace is 'forever', and services never leave by themselves, so the run waits until somebody moves ${jobs}`,
    'give grace a duration, after which they are moved',
  );
  const outdated = outdatedSystemJobs(snapshot);
  list(
    'half-deployed',
    nodes.flatMap(({ id }) => outdated.get(id)?.key ?? []),
    (jobs) =>
      `the system job ${jobs} is half deployed, and Nomad stops its older copies on cordoned nodes; so no waiting node is closed, and a node with such a copy goes alone`,
  );
  const batch = allocationsOnAll(snapshot, nodes, isBatch);
  list(
    'batch-work',
    batch.map((each) => each.job),
    (jobs) => `it waits for the batch work of ${jobs} to finish${limit}`,
  );
  const deploying = jobsStartedAnew(snapshot, manifest, nodes).filter(({ key }) =>
    deploymentInTheWay(snapshot, policy, key),
  );
  list(
    'deployment',
    deploying.map((job) => job.key),
    (jobs) => `it waits for the deployment of ${jobs} to end${limit}`,
  );
  list(
    'task-schedule',
    demands
      .filter(({ job, group }) => group.pauses && !isListed(policy.ignoreUnhealthy, job))
      .map(({ job }) => job.key),
    (jobs) =>
      `a schedule pauses tasks of ${jobs}, and a paused copy is not healthy, so the run may wait for it${limit}`,
    'run it within those hours, or list the job in ignoreUnhealthy',
  );
  return findings;
}
