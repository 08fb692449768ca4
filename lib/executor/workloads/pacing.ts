// Which copies a group can spare, and the words for what it waits for. Pure.
import type { Census, Condition } from '../../cluster/health';
import type { Mirror } from '../../cluster/mirror';
import type { Allocation, Group, JobGroup } from '../../model/cluster';
import { count, some } from '../../model/words';

export const HEALTH_REMEDY = 'see `nomad job status`; mend the job and run it again, or list it in ignoreUnhealthy';

/** Of the copies that are `leaving`, those that may be stopped now and still leave `floor` healthy ones. */
export function sparable(group: Group, census: Census, leaving: readonly Allocation[], floor: number): Allocation[] {
  let healthy = healthyIn(census);
  const spare = ({ state }: Condition): boolean => {
    if (state === 'down' || state === 'hidden') return true;
    const cost = state === 'healthy' ? 1 : 0;
    if (group.maxParallel === 0 || healthy - cost < floor) return false;
    healthy -= cost;
    return true;
  };
  const ids = new Set(leaving.map(({ id }) => id));
  return (
    census.conditions
      .filter(({ allocation }) => ids.has(allocation.id))
      // A fixed order, so that a stop whose answer was lost is repeated and not added to.
      .sort(({ allocation: a }, { allocation: b }) => a.createIndex - b.createIndex || (a.id < b.id ? -1 : 1))
      .filter(spare)
      .map(({ allocation }) => allocation)
  );
}

export const healthyIn = ({ conditions, alsoHealthy }: Census): number =>
  conditions.reduce((total, { state }) => total + Number(state === 'healthy'), alsoHealthy);

/** Why a group has that many copies too few. */
export function describeMissing(view: Mirror, { job, group }: JobGroup, missing: number): string {
  const failure = view.placementFailure(job.key, group.name);
  if (failure) return `Nomad finds no place for ${missing}: ${failure.reasons.join(', ') || 'no node is open to it'}`;
  const deployment = view.deployment(job.key);
  const isHeld = deployment?.jobVersion === job.version && ['failed', 'paused'].includes(deployment.status);
  const last = view.lastCasualty(job.key);
  const isReplaced = view
    .allocationsOf(job.key)
    .some((each) => each.group === group.name && each.createIndex >= (last?.modifyIndex ?? 0));
  const causes = [
    last?.group === group.name &&
      !isReplaced &&
      `allocation ${last.id.slice(0, 8)} on ${view.nodes.get(last.nodeId)?.name} ${last.clientStatus === 'lost' ? 'was lost' : 'has failed'}`,
    isHeld && `its deployment ${deployment.status === 'paused' ? 'is paused' : 'has failed'}`,
  ].filter(Boolean);
  return `Nomad has yet to place ${missing}${causes.length > 0 ? `: ${causes.join(', and ')}` : ''}`;
}

/** `2 of 3 copies healthy; allocation 1a2b3c4d on node-2 is pending`. */
export function describeHealth(
  view: Mirror,
  of: JobGroup,
  { conditions, alsoHealthy }: Census,
  wanted: number,
  noun = 'copy',
): string {
  const ailing = conditions.filter(({ state }) => state !== 'healthy');
  const missing = wanted - conditions.length - alsoHealthy;
  const reasons = [
    ...ailing.map(
      ({ allocation: { id, nodeId }, why }) => `allocation ${id.slice(0, 8)} on ${view.nodes.get(nodeId)?.name} ${why}`,
    ),
    ...(missing > 0 ? [describeMissing(view, of, missing)] : []),
  ];
  const healthy = `${alsoHealthy + conditions.length - ailing.length} of ${count(wanted, noun, noun === 'copy' ? 'copies' : undefined)} healthy`;
  return reasons.length > 0 ? `${healthy}; ${some(reasons, 3)}` : healthy;
}

/** How many healthy copies a group must have again once these have left. */
export function owedHealth({ conditions, alsoHealthy }: Census, leaving: readonly Allocation[]): number {
  const ids = new Set(leaving.map((allocation) => allocation.id));
  const owed = conditions.filter(
    ({ state, allocation }) => state === 'healthy' || (state !== 'down' && ids.has(allocation.id)),
  );
  return owed.length + alsoHealthy;
}
