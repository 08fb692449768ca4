import type { Policy } from '../manifest/policy';
import { writesToNode, type Group, type Job } from '../model/cluster';
import { isListed } from './globs';
import { termsFor } from './owners';

export function wantsSurge(policy: Policy, job: Job, group: Group): boolean {
  // An owner's no holds nobody up, so it is never set aside.
  if (policy.force || isListed(policy.neverSurge, job) || group.terms?.surge === false) return false;
  // An owner whose deploys have a canary runs two copies side by side at each of them.
  const singleton = policy.surge === 'singletons' || (policy.surge === 'auto' && group.hasCanary === true);
  return termsFor(policy, job, group)?.surge ?? (policy.surge === 'all' || (singleton && group.count === 1));
}

/** Why two copies of the group may not run side by side, or cannot be told to. */
export function surgeObstacle(policy: Policy, job: Job, group: Group): string | undefined {
  if (job.multiregion) return 'it is multiregion, so an edit would be deployed in every region';
  if (group.singleWriterVolume) return 'its volume takes one writer';
  if (group.neverTwice) return 'its disconnect block says that it must never run twice';
  const { set } = termsFor(policy, job, group) ?? {};
  if (writesToNode(group) || group.terms?.stay) return 'a second copy would not get the data on its node';
  if (set) return `its set "${set}" changes one copy at a time`;
  if (group.disk) return `a second copy would not get its ${group.disk} disk`;
  if (job.groups.some(({ manualHealth }) => manualHealth)) return 'its deployments wait for a person to judge health';
  if (isListed(policy.ignoreUnhealthy, job)) return 'a surge waits for health, and it is in ignoreUnhealthy';
  return undefined;
}

export const surges = (policy: Policy, job: Job, group: Group): boolean =>
  wantsSurge(policy, job, group) && !surgeObstacle(policy, job, group);
