// `allowUnplaced` lets a copy lack a place. It lowers no floor, so a stop that could never be made is refused.
import type { Demand, JobGroup, Snapshot } from '../model/cluster';
import { refusal, warning, type Finding } from '../model/finding';
import { isInFlight, type NodeRecord } from '../model/node-record';
import { isListed } from './globs';
import { mayRunShort, isGoingDown } from './owners';
import { healthyFloor } from './pace';
import { otherPlaces } from './places';
import type { Fit } from './room';
import type { Situation } from './situation';
import { surges } from './surging';

/** Its turn has begun and has not ended well, so a copy that was stopped there may be waiting for it. */
const isOutForRun = (record: NodeRecord | undefined): boolean =>
  isInFlight(record) || (record?.hold?.kind === 'wave' && record.state !== 'drained');

export function missingCopies(snapshot: Snapshot, { job, group }: JobGroup): number {
  const { plainlyWell, others } = snapshot.copiesOf(job.key, group.name);
  return group.count - plainlyWell - others.filter((each) => each.wanted || each.leaving).length;
}

/** The fewest of these copies that find no place. */
function unplaced({ snapshot }: Situation, demand: Demand, fit: Fit): number {
  if (!fit.shortfalls.has(demand.key)) return 0;
  const { allocations } = demand;
  return allocations.length > 1 && (demand.stays || otherPlaces(snapshot, demand).length === 0)
    ? allocations.length
    : 1;
}

/** A copy that does not serve may always go. */
export const mayServe = ({ allocations }: Demand): boolean =>
  allocations.some((each) => each.clientStatus === 'running' && each.startedHealthy !== false);

/** Whether a copy that it lacks may be waiting for a node that a run will return. */
export function awaitsNode({ snapshot, progress, holdsOn }: Situation, { job, group }: JobGroup): boolean {
  const hasCopy = (id: string): boolean =>
    snapshot.allocationsOn(id).some((each) => each.job === job.key && each.group === group.name && each.wanted);
  const isOut = (id: string): boolean =>
    isOutForRun(progress.nodes.get(id)) || holdsOn(id).some(({ inTurn, temporary }) => inTurn && temporary);
  return !job.stopped && [...snapshot.nodes.keys()].some((id) => isOut(id) && !hasCopy(id));
}

/** `earlier` copies will have been stopped for good by then. */
export function floorFindings(situation: Situation, demand: Demand, fit: Fit, earlier = 0): Finding[] {
  const { manifest, snapshot } = situation;
  const { policy } = manifest;
  const { key: subject, job, group } = demand;
  if (!mayRunShort(policy, job, group) || isListed(policy.ignoreUnhealthy, job)) return [];
  if (policy.onDeadline === 'force' || policy.grace === Infinity || group.count < 2 || group.maxParallel === 0)
    return [];
  if (surges(policy, job, group) && !fit.shortfalls.has(subject) && !fit.unsurgeable?.has(subject)) return [];
  if (!mayServe(demand)) return [];
  const missing = missingCopies(snapshot, demand);
  const floor = healthyFloor(group, group.count);
  const left = group.count - missing - earlier - Math.max(1, unplaced(situation, demand, fit));
  if (left >= floor || (missing > 0 && awaitsNode(situation, demand))) return [];
  const now = `${group.count - missing} of ${group.count} copies`;
  const first =
    missing > 0
      ? 'bring back what is missing (see `nomad job status`)'
      : demand.stays
        ? 'take fewer of its nodes'
        : 'add capacity';
  const finding = {
    code: 'below-floor',
    subject,
    message: `${subject} has ${now} and must keep ${floor} serving, but this run would leave it ${left}`,
    details: ['a copy may wait for a place, but its group still keeps count - max_parallel, and at least one'],
    remedy: `${first}, lower its count, or list the job in ignoreUnhealthy too, which lets it go down`,
  } as const;
  return [isGoingDown(manifest) ? warning(finding) : refusal(finding)];
}

/** A drain's nodes do not come back, so the copies that lack a place add up over its waves. */
export function drainFloorFindings(
  situation: Situation,
  waves: readonly { readonly demands: readonly Demand[]; readonly fit: Fit }[],
): Finding[] {
  const stopped = new Map<string, number>();
  return (situation.manifest.kind === 'drain' ? waves : []).flatMap(({ demands, fit }) =>
    demands.flatMap((demand) => {
      const earlier = stopped.get(demand.key) ?? 0;
      stopped.set(demand.key, earlier + unplaced(situation, demand, fit));
      return earlier > 0 ? floorFindings(situation, demand, fit, earlier) : [];
    }),
  );
}
