// Whether a group could spare a node's copies at once. It goes by the mirror alone; the mover reads live checks.
import {
  type Allocation,
  type Group,
  groupKey,
  type JobGroup,
  type NodeRef,
  runsSteadily,
  type Snapshot,
} from '../../model/cluster';
import { isListed } from '../../planner/globs';
import type { Service } from '../../planner/order';
import { healthyFloor } from '../../planner/pace';
import type { Situation } from '../../planner/situation';
import { surges } from '../../planner/surging';
import { deploymentInTheWay } from '../../planner/versions';
import { mayRunShort } from '../owners';
import { fellowsOf, describeFellow, sizeOfFellow } from '../sets';
import type { GroupFacts, Objection } from './moment';

/** A copy that was once found unhealthy may have recovered, which only its checks can show. */
export const seemsHealthy = (copy: Allocation, { checks }: Group): boolean =>
  runsSteadily(copy) &&
  (copy.startedHealthy === true || (copy.startedHealthy === false && (checks.nomad || checks.consul)));

export const healthyCopiesIn =
  (snapshot: Snapshot) =>
  ({ job, group }: JobGroup): number => {
    const { plainlyWell, others } = snapshot.copiesOf(job.key, group.name);
    return plainlyWell + others.filter((each) => seemsHealthy(each, group)).length;
  };

/** `claimed` copies are about to leave other nodes. */
export function groupObjection(
  { manifest: { kind, policy }, snapshot }: Situation,
  facts: GroupFacts,
  node: NodeRef,
  service: Service,
  claimed: number,
): Objection | undefined {
  const { job, group } = service;
  if (isListed(policy.ignoreUnhealthy, job)) return undefined;
  const object = (until: Objection['until'], why: string): Objection => ({
    until,
    reason: `${groupKey(job.key, group.name)}${why}`,
  });
  const recovering = facts.isRecovering(service);
  const mayWait = mayRunShort(policy, job, group);
  if (recovering && (mayWait || group.maxParallel <= 1)) return object('recovered', ' is still recovering');
  const healthy = facts.healthyCopies(service);
  if (mayWait && kind === 'maintenance' && healthy < Math.min(facts.targetOf(service), group.count)) {
    return object('mended', ' has yet to get its copy back');
  }

  const deployment = deploymentInTheWay(snapshot, policy, job.key);
  if (deployment) return object('deployed', `: ${deployment}`);
  const ours = recovering || claimed > 0;
  if (surges(policy, job, group)) return ours ? object('recovered', ' is being moved off another node') : undefined;
  const own = snapshot
    .allocationsOn(node.id)
    .filter((each) => each.job === job.key && each.group === group.name && each.wanted);
  // A copy that does not serve may always go, unless it is a replacement that is still starting.
  if (!own.some((each) => seemsHealthy(each, group)))
    return recovering ? object('recovered', ' is still recovering') : undefined;
  const ailing = fellowsOf(snapshot, policy, service)
    .map((member) => ({ ...member, left: 0 }))
    .find((member) => facts.healthyCopies(member) < sizeOfFellow(member));
  if (ailing)
    return object(
      facts.isRecovering(ailing) ? 'recovered' : 'mended',
      `: ${describeFellow(ailing, facts.healthyCopies(ailing))}`,
    );
  if (mayWait || group.maxParallel === 0 || healthy - claimed > healthyFloor(group, group.count)) return undefined;
  return ours
    ? object('recovered', ' is being moved off another node')
    : object('mended', ` has ${healthy} of ${group.count} copies healthy`);
}
