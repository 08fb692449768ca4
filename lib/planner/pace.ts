// How fast a policy lets work move.
import type { Policy } from '../manifest/policy';
import type { Group } from '../model/cluster';

/** Whether each wave is healthy again before anything goes on. */
export const inLockStep = ({ strategy, overlap }: Policy): boolean => strategy === 'waves' && !overlap;

/** The fewest healthy copies that a group of `size` must keep. Only a singleton ever goes to none. */
export function healthyFloor(group: Group, size: number): number {
  return Math.max(size - group.maxParallel, Math.min(1, size - 1));
}
