// In which order and with what care the work of some nodes moves. Pure.
import { group as groupBy } from 'd3-array';
import { partition } from 'es-toolkit';
import type { Demand } from '../../model/cluster';

export interface MovingPlan {
  /** The groups that have no room elsewhere, and may run short. */
  readonly short: ReadonlySet<string>;
  /** The groups that cannot be surged from these nodes, and move the plain way. */
  readonly unsurgeable: ReadonlySet<string>;
  /** The groups that have few places, so that the scheduler is asked before each stop. */
  readonly scarce: ReadonlySet<string>;
  /** No group is stopped until the copies of lower tiers have been placed. */
  readonly tiers: readonly (readonly Demand[])[];
  readonly tierOf: (key: string) => number;
}

export const NOTHING_MOVES = movingPlan([], [], new Set(), new Set());

/** Those with few places go first, the largest first. Those that may run short go last, and so take no room from others. */
export function movingPlan(
  demands: readonly Demand[],
  scarceDemands: readonly Demand[],
  short: ReadonlySet<string>,
  unsurgeable: ReadonlySet<string>,
): MovingPlan {
  const sizeOf = ({ allocations: [copy] }: Demand): number => (copy?.memory ?? 0) + (copy?.cpu ?? 0) / 1e6;
  const first = scarceDemands.filter(({ key }) => !short.has(key)).sort((a, b) => sizeOf(b) - sizeOf(a));
  const scarce = new Set(first.map(({ key }) => key));
  const [last, usual] = partition(
    demands.filter(({ key }) => !scarce.has(key)),
    ({ key }) => short.has(key),
  );
  const tiers = [...groupBy(first, sizeOf).values(), usual, last];
  const numbers = new Map(tiers.flatMap((tier, number) => tier.map(({ key }) => [key, number])));
  return { short, unsurgeable, scarce, tiers, tierOf: (key) => numbers.get(key) ?? tiers.length - 2 };
}
