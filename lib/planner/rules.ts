// What a policy means for one job or group.
import picomatch from 'picomatch';
import type { Policy } from '../manifest/policy';
import {
  isMaintenanceWork,
  isSystem,
  jobKey,
  type Allocation,
  type Group,
  type Job,
  type JobRef,
} from '../model/cluster';

const compiled = new Map<string, (text: string) => boolean>();

/** `*` crosses slashes, which job IDs may hold. */
export function matchesGlob(pattern: string, text: string): boolean {
  const test = compiled.get(pattern) ?? picomatch(pattern, { bash: true, dot: true, nonegate: true });
  compiled.set(pattern, test);
  return text === pattern || test(text);
}

export function isListed(patterns: readonly string[], job: JobRef): boolean {
  return patterns.some(
    (pattern) => matchesGlob(pattern, job.jobId) || (pattern.includes('/') && matchesGlob(pattern, jobKey(job))),
  );
}

/** Whether it must have ended before its node counts as empty. */
export function mustLeave({ ignoreSystemJobs: stay }: Policy, allocation: Allocation): boolean {
  if (isMaintenanceWork(allocation)) return false;
  return !isSystem(allocation) || !(typeof stay === 'boolean' ? stay : isListed(stay, allocation));
}

export function wantsSurge(policy: Policy, job: Job, group: Group): boolean {
  if (policy.force || isListed(policy.neverSurge, job)) return false;
  return job.surge ?? (policy.surge === 'all' || (policy.surge === 'singletons' && group.count === 1));
}

/** Why two copies of the group may not run side by side, or cannot be told to. */
export function surgeObstacle(policy: Policy, job: Job, group: Group): string | undefined {
  if (group.singleWriterVolume) return 'its volume takes one writer';
  if (group.disk) return `a second copy would not get its ${group.disk} disk`;
  if (group.manualHealth) return 'its deployments wait for a person to judge health';
  if (isListed(policy.ignoreUnhealthy, job)) return 'a surge waits for health, and it is in ignoreUnhealthy';
  return undefined;
}

export const surges = (policy: Policy, job: Job, group: Group): boolean =>
  wantsSurge(policy, job, group) && !surgeObstacle(policy, job, group);

/** The fewest healthy copies that a group of `size` must keep. Only a singleton ever goes to none. */
export function healthyFloor(group: Group, size: number): number {
  return Math.max(size - group.maxParallel, Math.min(1, size - 1));
}

export function resolveBudget({ maxUnavailable }: Policy, groupSize: number): number {
  if (typeof maxUnavailable === 'number') return maxUnavailable;
  const share = maxUnavailable === 'all' ? 100 : parseFloat(maxUnavailable);
  return Math.max(1, Math.floor((groupSize * share) / 100));
}
