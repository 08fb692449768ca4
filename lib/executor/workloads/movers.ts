import { group as groupBy } from 'd3-array';
import type { Demand, NodeRef } from '../../model/cluster';
import { Mover, type MoverUses, type Terms } from './mover';

/** One mover for each task group, shared by all nodes. */
export class Movers {
  private readonly byGroup = new Map<string, Mover>();

  constructor(private readonly use: MoverUses) {}

  /** Within a job the surges go first, since a new version can spoil the health of copies that are starting. */
  async moveOff(node: NodeRef, demands: readonly Demand[], termsOf: (demand: Demand) => Terms): Promise<void> {
    const { waits } = this.use;
    const move = (demand: Demand): Promise<void> => this.moverOf(demand).moveOff(node.id, demand, termsOf(demand));
    await waits.together(groupBy(demands, ({ job }) => job.key).values(), async (groups) => {
      for (const demand of groups) if (termsOf(demand).surge) await move(demand);
      await waits.together(
        groups.filter((demand) => !termsOf(demand).surge),
        move,
      );
    });
  }

  private moverOf({ key }: Demand): Mover {
    const mover = this.byGroup.get(key) ?? new Mover(this.use);
    this.byGroup.set(key, mover);
    return mover;
  }
}
