// How fast a policy lets work move.
import type { Policy } from '../manifest/policy';
import type { Group } from '../model/cluster';
import type { Plan } from '../model/plan';

/** Whether the run stops copies with care, so that each needs a place and its group must be able to spare it. */
export const needsPlaces = ({ drains, force, grace }: Policy): boolean => drains && !force && grace !== Infinity;

/** The fewest healthy copies that a group of `size` must keep. Only a singleton ever goes to none. */
export function healthyFloor(group: Group, size: number): number {
  return Math.max(size - group.maxParallel, Math.min(1, size - 1));
}

/** How a plan and a journal label the run. Nothing is decided by it. */
export const labelsOf = ({ strategy, overlap, drains }: Policy): Pick<Plan, 'strategy' | 'overlap'> => ({
  strategy: strategy === 'continuous' ? strategy : undefined,
  overlap: (overlap && drains) || undefined,
});
