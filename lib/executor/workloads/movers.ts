// In which order and with what care the work of some nodes moves.
import { group as groupBy } from 'd3-array';
import { partition } from 'es-toolkit';
import type { Allocation, Demand, NodeRef } from '../../model/cluster';
import { isLeftRunning } from '../../planner/local-data';
import { surges } from '../../planner/surging';
import { Mover, type MoverUses } from './mover';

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
  /** For each tier, the wait until those before it have been placed. The nodes share them. */
  readonly placed: Map<number, Promise<unknown>>;
}

const TIER_POLL_MS = 100;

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
  return {
    short,
    unsurgeable,
    scarce,
    tiers,
    placed: new Map(),
    tierOf: (key) => numbers.get(key) ?? tiers.length - 2,
  };
}

/** One mover for each task group, shared by all nodes. */
export class Movers {
  private readonly byGroup = new Map<string, Mover>();

  constructor(private readonly use: MoverUses) {}

  async moveOff(node: NodeRef, demands: readonly Demand[], plan: MovingPlan, deadline: number): Promise<void> {
    await this.use.waits.together(
      groupBy(demands, ({ key }) => plan.tierOf(key)),
      async ([tier, ofTier]) => {
        if (plan.tiers.slice(0, tier).some((earlier) => earlier.length > 0))
          await this.earlierTiersPlaced(plan, tier, deadline);
        await this.moveTogether(node, ofTier, plan, deadline);
      },
    );
  }

  /** Within a job the surges go first, since a new version can spoil the health of copies that are starting. */
  private async moveTogether(
    node: NodeRef,
    demands: readonly Demand[],
    plan: MovingPlan,
    deadline: number,
  ): Promise<void> {
    const { policy, waits } = this.use;
    const isSurged = ({ key, job, group }: Demand): boolean =>
      !plan.short.has(key) && !plan.unsurgeable.has(key) && surges(policy, job, group);
    const latestSurges = new Map<string, Promise<void>>();
    await waits.together(partition(demands, isSurged).flat(), (demand) => {
      const { key, job } = demand;
      const place = plan.short.has(key) ? 'none' : plan.scarce.has(key) ? 'scarce' : 'plenty';
      const mover = this.byGroup.get(key) ?? new Mover(this.use);
      this.byGroup.set(key, mover);
      const move = (): Promise<void> => mover.moveOff(node.id, demand, { deadline, place, surge: isSurged(demand) });
      const moved = latestSurges.get(job.key)?.then(move) ?? move();
      if (isSurged(demand)) latestSurges.set(job.key, moved);
      return moved;
    });
  }

  private earlierTiersPlaced(plan: MovingPlan, tier: number, deadline: number): Promise<unknown> {
    const { terms, view, clock, records, waits } = this.use;
    const shared = plan.placed.get(tier);
    if (shared) return shared;
    // A CSI plugin leaves only after all else.
    let left = plan.tiers
      .slice(0, tier)
      .flat()
      .flatMap((demand) =>
        demand.group.csiPlugin || isLeftRunning(terms.manifest, view, demand) ? [] : demand.allocations,
      );
    const isToMove = ({ id, nodeId }: Allocation): boolean => {
      const copy = view.allocation(id);
      return Boolean(
        copy && (copy.wanted || copy.leaving) && view.isOnReadyNode(copy) && records.nodes.get(nodeId)?.state === 'out',
      );
    };
    // A group that is stuck must leave the others time to move with care.
    const until = clock.now() + (deadline - clock.now()) / 4;
    const placed = waits.until({ subject: 'smaller work', everyMs: TIER_POLL_MS, deadline: until, quiet: true }, () => {
      const [first] = (left = left.filter(isToMove));
      return first && `${first.job} has fewer places, and moves first`;
    });
    plan.placed.set(tier, placed);
    return placed;
  }
}
