import type { View } from '../../cluster/view';
import { groupOf, type Demand } from '../../model/cluster';
import type { Reporter } from '../reporter';

interface Uses {
  readonly view: View;
  readonly reporter: Reporter;
}

/** The IDs of one group's copies. They are kept up to date, since counting anew at each event is costly. */
interface Tally {
  readonly running: Set<string>;
  /** Those that have passed their start-up, even if a task of theirs is restarting. */
  readonly passed: Set<string>;
  readonly healthy: Set<string>;
  told?: string;
}

/** Tells how many copies of each moved group run, whenever that changes. Only reports use it. */
export class CopyCounts {
  /** By job, and then by group. */
  private readonly tallies = new Map<string, Map<string, Tally>>();

  constructor(private readonly use: Uses) {
    use.view.onAllocation = (allocation): void => {
      const tally = this.tallies.get(allocation.job)?.get(allocation.group);
      if (!tally) return;
      this.take(tally, allocation.id);
      this.tell(tally, allocation.job, allocation.group);
    };
  }

  /** Call it before the group's first stop. */
  follow({ job, group }: Demand): void {
    const groups = this.tallies.get(job.key) ?? new Map<string, Tally>();
    if (groups.has(group.name)) return;
    const tally: Tally = { running: new Set(), passed: new Set(), healthy: new Set() };
    this.tallies.set(job.key, groups.set(group.name, tally));
    this.recount(tally, job.key, group.name);
  }

  end(): void {
    this.use.view.onAllocation = undefined;
    for (const [job, groups] of this.tallies) for (const [group, tally] of groups) this.recount(tally, job, group);
  }

  private recount(tally: Tally, job: string, group: string): void {
    for (const each of this.use.view.allocationsOf(job)) if (each.group === group) this.take(tally, each.id);
    this.tell(tally, job, group);
  }

  private take({ running, passed, healthy }: Tally, id: string): void {
    const { view } = this.use;
    const copy = view.allocation(id);
    const up = copy !== undefined && copy.wanted && copy.clientStatus === 'running' && view.isOnReadyNode(copy);
    const put = (ids: Set<string>, belongs: boolean): unknown => (belongs ? ids.add(id) : ids.delete(id));
    // An update in place, like the one that ends a surge, takes the verdict away from a copy that goes on serving.
    put(passed, up && (copy.startedHealthy ?? passed.has(id)));
    put(running, up && !copy.restarting);
    put(healthy, running.has(id) && passed.has(id));
  }

  private tell(tally: Tally, job: string, group: string): void {
    const count = groupOf(this.use.view.job(job), group)?.count ?? 0;
    const copies = { count, running: tally.running.size, healthy: tally.healthy.size };
    const told = `${count} ${copies.running} ${copies.healthy}`;
    if (told !== tally.told) this.use.reporter.emit({ type: 'copies', job, group, ...copies });
    tally.told = told;
  }
}
