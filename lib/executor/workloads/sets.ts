// Lets one mover at a time, over all runs, stop a copy of a `maintenance_set`.
import type { Health } from '../../cluster/health';
import { eachAtOnce } from '../../model/async';
import type { Demand, JobGroup } from '../../model/cluster';
import { fellowsOf, describeFellow, setKeyOf, sizeOfFellow } from '../../planner/sets';
import type { RunKit } from '../kit';
import { healthyIn } from './pacing';

interface Uses extends RunKit {
  readonly health: Health;
}

export class Sets {
  /** The group that has each set in this process. */
  private readonly holders = new Map<string, string>();

  constructor(private readonly use: Uses) {}

  /** Why the rest of its set cannot spare a copy of this group, if it cannot. */
  async lack(member: JobGroup): Promise<string | undefined> {
    const { policy, view, health } = this.use;
    const lacks = await eachAtOnce(fellowsOf(view, policy, member), async (fellow) => {
      const healthy = fellow.job.stopped ? 0 : healthyIn(await health.census(fellow.job.key, fellow.group));
      return healthy < sizeOfFellow(fellow) ? describeFellow(fellow, healthy) : undefined;
    });
    return lacks.find(Boolean);
  }

  /** Gives who has the set instead. */
  async take(demand: Demand): Promise<string | undefined> {
    const { policy, claims } = this.use;
    const set = setKeyOf(policy, demand);
    const holder = set && this.holders.get(set);
    if (!set || holder === demand.key) return undefined;
    if (holder) return `${holder} of its set is being stopped`;
    this.holders.set(set, demand.key);
    const rival = await claims.take('move', set);
    if (rival) this.holders.delete(set);
    return rival && `the run ${rival.run} is moving its set`;
  }

  /** Reads the other members anew, since whoever had the set before may have stopped one. */
  async confirm(member: JobGroup): Promise<void> {
    const { policy, view } = this.use;
    const jobs = new Set(fellowsOf(view, policy, member).map(({ job }) => job.key));
    await eachAtOnce(jobs, (job) => view.refreshAllocationsOf(job));
  }

  letGo({ key }: Demand): void {
    for (const [set, holder] of this.holders) {
      if (holder === key && this.holders.delete(set)) this.use.claims.drop('move', [set]);
    }
  }
}
