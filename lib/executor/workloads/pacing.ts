// Which copies a group can spare, and the words for what it waits for. Pure.
import type { Census, Condition } from '../../cluster/health';
import type { Allocation, Group, Snapshot } from '../../model/cluster';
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

/** `2 of 3 copies healthy; allocation 1a2b3c4d on node-2 is pending`. */
export function describeHealth(
  { nodes }: Snapshot,
  { conditions, alsoHealthy }: Census,
  wanted: number,
  noun = 'copy',
): string {
  const ailing = conditions.filter(({ state }) => state !== 'healthy');
  const missing = wanted - conditions.length - alsoHealthy;
  const reasons = [
    ...ailing.map(
      ({ allocation: { id, nodeId }, why }) => `allocation ${id.slice(0, 8)} on ${nodes.get(nodeId)?.name} ${why}`,
    ),
    ...(missing > 0 ? [`${missing} not placed yet, or failed`] : []),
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
