// No copy is stopped unless it has a place now. Room that was there when its node started may have gone since.
import { sum } from 'd3-array';
import { ignoring } from '../../clients/http';
import { dryRun } from '../../cluster/dry-run';
import { type Allocation, type Demand, isReady } from '../../model/cluster';
import { guardsDisk } from '../../planner/local-data';
import { mayRunShort } from '../../planner/owners';
import { mayRunOn, placesIn } from '../../planner/room';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import type { RunKit } from '../kit';

interface Uses extends RunKit {
  readonly waiting: WaitingNodes;
}

export class Places {
  private nodes: readonly string[] = [];
  /** Where the last search ended, since a node that had room mostly has more. */
  private cursor = 0;

  constructor(private readonly use: Uses) {}

  /** Why these copies would have no place, if they would not. The scheduler is asked only if that is in doubt. */
  async lack(demand: Demand, going: readonly Allocation[], place: 'plenty' | 'scarce'): Promise<string | undefined> {
    const { policy, waiting } = this.use;
    const copies = { ...demand, allocations: going };
    const mayWait = mayRunShort(policy, demand.job, demand.group) && !guardsDisk(this.use.terms.manifest, demand);
    if (mayWait || (place === 'plenty' && this.arePlain(copies))) return undefined;
    if (!(await this.askScheduler(copies))) return undefined;
    await waiting.makeWayFor(demand.job.key);
    return this.askScheduler(copies);
  }

  private async askScheduler(demand: Demand): Promise<string | undefined> {
    // Where it will not say, as without the permission, the check before the node started must do.
    const judgement = await dryRun(this.use.nomad, this.use.view, [demand], []).catch(
      ignoring((error) => !error.transient),
    );
    const why = judgement?.shortfalls.get(demand.key);
    return why && `its next copy has no place: ${why}`;
  }

  private arePlain({ job, group, allocations }: Demand): boolean {
    const { view, records } = this.use;
    if (this.nodes.length !== view.nodes.size) this.nodes = [...view.nodes.keys()];
    let left = allocations.length;
    for (let seen = 0; seen < this.nodes.length; seen++, this.cursor++) {
      const node = view.nodes.get(this.nodes[this.cursor % this.nodes.length] ?? '');
      if (!isReady(node) || !(node.eligible || records.of(node)?.hold?.kind === 'waiting') || !mayRunOn(job, node))
        continue;
      const work = view.allocationsOn(node.id);
      if (group.distinctHosts && work.some((each) => each.job === job.key && each.wanted)) continue;
      const free = {
        cpu: node.cpu - sum(work, ({ cpu }) => cpu),
        memory: node.memory - sum(work, ({ memory }) => memory),
      };
      if ((left -= placesIn(free, allocations[0] ?? free, group)) <= 0) return true;
    }
    return false;
  }
}
