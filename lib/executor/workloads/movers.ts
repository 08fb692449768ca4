import { partition } from 'es-toolkit';
import type { Demand, NodeRef } from '../../model/cluster';
import { Mover, type MoverUses, type MoveOrder } from './mover';

/** One mover for each task group, shared by all nodes. */
export class Movers {
  private readonly byGroup = new Map<string, Mover>();

  constructor(private readonly use: MoverUses) {}

  /** Within a job the surges go first, since a new version can spoil the health of copies that are starting. */
  async moveOff(node: NodeRef, demands: readonly Demand[], orderOf: (demand: Demand) => MoveOrder): Promise<void> {
    const latestSurges = new Map<string, Promise<void>>();
    await this.use.waits.together(partition(demands, (demand) => orderOf(demand).surge).flat(), (demand) => {
      const order = orderOf(demand);
      const move = (): Promise<void> => this.moverOf(demand).moveOff(node.id, demand, order);
      const moved = latestSurges.get(demand.job.key)?.then(move) ?? move();
      if (order.surge) latestSurges.set(demand.job.key, moved);
      return moved;
    });
  }

  private moverOf({ key }: Demand): Mover {
    const mover = this.byGroup.get(key) ?? new Mover(this.use);
    this.byGroup.set(key, mover);
    return mover;
  }
}
