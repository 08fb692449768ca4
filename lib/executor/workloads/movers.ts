import { partition } from 'es-toolkit';
import type { Demand, NodeRef } from '../../model/cluster';
import { Mover, type MoverUses, type Terms } from './mover';

/** One mover for each task group, shared by all nodes. */
export class Movers {
  private readonly byGroup = new Map<string, Mover>();

  constructor(private readonly use: MoverUses) {}

  /** Within a job the surges go first, since a new version can spoil the health of copies that are starting. */
  async moveOff(node: NodeRef, demands: readonly Demand[], termsOf: (demand: Demand) => Terms): Promise<void> {
    const latestSurges = new Map<string, Promise<void>>();
    await this.use.waits.together(partition(demands, (demand) => termsOf(demand).surge).flat(), (demand) => {
      const terms = termsOf(demand);
      const move = (): Promise<void> => this.moverOf(demand).moveOff(node.id, demand, terms);
      const moved = latestSurges.get(demand.job.key)?.then(move) ?? move();
      if (terms.surge) latestSurges.set(demand.job.key, moved);
      return moved;
    });
  }

  private moverOf({ key }: Demand): Mover {
    const mover = this.byGroup.get(key) ?? new Mover(this.use);
    this.byGroup.set(key, mover);
    return mover;
  }
}
