// Jobs whose copies do not all run the newest version. Nomad replaces a stopped copy with the newest.
import { uniq } from 'es-toolkit';
import type { Manifest } from '../manifest/manifest';
import type { Policy } from '../manifest/policy';
import {
  allocationsOnAll,
  isReady,
  runsSteadily,
  type Allocation,
  type Job,
  type NodeRef,
  type Snapshot,
} from '../model/cluster';
import { refusal, type Finding } from '../model/finding';
import { commandOf, flagWith } from '../model/shell';
import { count } from '../model/words';
import { isListed } from './globs';
import { mayRunShort } from './owners';

export const isOutdated = ({ wanted, jobVersion = Infinity }: Allocation, job: Job | undefined): boolean =>
  wanted && jobVersion < (job?.version ?? 0);

/** Nothing is updated on a node that is not ready, so a copy there says nothing of its job. */
function outdatedCopies(snapshot: Snapshot, job: Job): Allocation[] {
  if (job.version === 0 || job.stopped) return [];
  return snapshot
    .allocationsOf(job.key)
    .filter((each) => isOutdated(each, job) && isReady(snapshot.nodes.get(each.nodeId)));
}

/** Whether it has older copies that no deployment is replacing, though they could be replaced. */
export function hasStalled(snapshot: Snapshot, job: Job): boolean {
  if (snapshot.deployment(job.key)?.active) return false;
  const outdated = outdatedCopies(snapshot, job);
  return outdated.length > 0 && !werePassedOver(snapshot, job, outdated);
}

/** Older versions of Nomad update a system job on the open nodes only, and there the new version is in service. */
function werePassedOver(snapshot: Snapshot, job: Job, outdated: readonly Allocation[]): boolean {
  if (job.type !== 'system' || snapshot.deployment(job.key)?.status === 'failed') return false;
  const serves = (each: Allocation): boolean => each.jobVersion === job.version && runsSteadily(each);
  return (
    outdated.every(({ nodeId }) => snapshot.nodes.get(nodeId)?.eligible === false) &&
    snapshot.allocationsOf(job.key).some(serves)
  );
}

/** The system job of which each node has an older copy. Any evaluation of it stops that copy if the node is cordoned. */
export function outdatedSystemJobs(snapshot: Snapshot): Map<string, Job> {
  return new Map(
    snapshot.systemJobs().flatMap((job) => outdatedCopies(snapshot, job).map(({ nodeId }) => [nodeId, job])),
  );
}

/** The jobs of which a run would have Nomad start new copies: moved services, and system jobs on nodes that return. */
export function jobsStartedAnew(snapshot: Snapshot, manifest: Manifest, nodes: readonly NodeRef[]): Job[] {
  const { policy, kind } = manifest;
  if (policy.force || !policy.drains) return [];
  const wanted = new Set(allocationsOnAll(snapshot, nodes, (each) => each.wanted).map((each) => each.job));
  // A node with the canary counts too: once that is stopped, Nomad updates the copy on another node in its place.
  const halfDeployed = kind === 'maintenance' ? uniq([...outdatedSystemJobs(snapshot).values()]) : [];
  const jobs = policy.grace === Infinity ? [] : [...wanted].flatMap((key) => snapshot.job(key) ?? []);
  return [
    ...jobs.filter(({ type }) => type === 'service'),
    ...halfDeployed.filter(({ key }) => wanted.has(key)),
  ].filter((job) => !job.stopped && !isListed(policy.ignoreUnhealthy, job));
}

/**
 * The deployment that must end before a copy is stopped. One that only waits for room, which may be on a node that we
 * hold, need not: either it changes no version, or the job may run short.
 */
export function deploymentInTheWay(snapshot: Snapshot, policy: Policy, key: string): string | undefined {
  const deployment = snapshot.deployment(key);
  const job = snapshot.job(key);
  if (!deployment?.active) return undefined;
  if (job && deployment.status === 'running' && snapshot.isBlocked(key)) {
    if (job.groups.some((group) => mayRunShort(policy, job, group)) || outdatedCopies(snapshot, job).length === 0)
      return undefined;
  }
  // A pin's own deployment cannot end while a copy is down, and may not fail by time.
  const isDown = (copy: Allocation): boolean => copy.wanted && !runsSteadily(copy);
  if (
    job?.groups.some(({ pinnedTo }) => pinnedTo) &&
    snapshot.allocationsOf(key).some(isDown) &&
    outdatedCopies(snapshot, job).length === 0
  )
    return undefined;
  return `its deployment ${deployment.id.slice(0, 8)} is ${deployment.status}: ${deployment.description}`;
}

export function stalledFinding(snapshot: Snapshot, job: Job): Finding {
  const copies = outdatedCopies(snapshot, job);
  const serving = copies.reduce((newest, each) => Math.max(newest, each.jobVersion ?? 0), 0);
  const deployment = snapshot.deployment(job.key);
  const what =
    deployment?.jobVersion === job.version
      ? `deployment ${deployment.id.slice(0, 8)} of ${job.key} has ${deployment.status === 'failed' ? 'failed' : 'ended'}`
      : `deployment of ${job.key} has failed or stalled`;
  const revert = commandOf(`nomad job revert ${flagWith('-namespace', job.namespace)}`, [job.jobId, String(serving)]);
  return refusal({
    code: 'failed-deployment',
    subject: job.key,
    message: `the ${what}, so a copy that we stop could come back as version ${job.version}, which never went into service`,
    details: [
      `${count(copies.length, 'copy', 'copies')} of version ${serving} ${copies.length === 1 ? 'is' : 'are'} still running`,
    ],
    remedy: `go back with \`${revert}\`, or deploy a version that works; to stop its copies anyway, list it in ignoreUnhealthy`,
  });
}
