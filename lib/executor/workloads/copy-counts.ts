import { type Allocation, type Demand, groupOf, runsSteadily } from '../../model/cluster';
import type { Kit } from '../kit';

interface Tally {
  readonly job: string;
  readonly group: string;
  count?: number;
  running?: number;
  healthy?: number;
}

/** Tells how many copies of each moved group run, whenever that changes. Only reports use it. */
export class CopyCounts {
  /** The groups of each job, as they were last told. */
  private readonly tallies = new Map<string, Tally[]>();
  /** An update in place, like the one that ends a surge, takes the verdict away from a copy that goes on serving. */
  private readonly lostVerdict = new Set<string>();

  constructor(private readonly use: Kit) {
    use.view.allocationListeners.add(this.take);
  }

  /** Call it before the group's first stop. */
  follow({ job, group }: Demand): void {
    const tallies = this.tallies.get(job.key) ?? [];
    if (tallies.some((each) => each.group === group.name)) return;
    const tally = { job: job.key, group: group.name };
    this.tallies.set(job.key, [...tallies, tally]);
    this.tell(tally);
  }

  end(): void {
    this.use.view.allocationListeners.delete(this.take);
    for (const tally of [...this.tallies.values()].flat()) this.tell(tally);
  }

  private readonly take = (before: Allocation | undefined, now: Allocation | undefined): void => {
    const copy = now ?? before;
    const tally = copy && this.tallies.get(copy.job)?.find((each) => each.group === copy.group);
    if (!tally) return;
    const keepsServing = before && now && this.isUp(before) && this.hasPassed(before) && this.isUp(now);
    if (keepsServing && now.startedHealthy === undefined) this.lostVerdict.add(copy.id);
    else this.lostVerdict.delete(copy.id);
    this.tell(tally);
  };

  private isUp(copy: Allocation): boolean {
    return copy.wanted && copy.clientStatus === 'running' && this.use.view.isOnReadyNode(copy);
  }

  private hasPassed({ id, startedHealthy }: Allocation): boolean {
    return startedHealthy ?? this.lostVerdict.has(id);
  }

  private tell(tally: Tally): void {
    const { view, reporter } = this.use;
    const { job, group } = tally;
    const { plainlyWell, others } = view.copiesOf(job, group);
    const alsoRunning = others.filter((copy) => runsSteadily(copy) && view.isOnReadyNode(copy));
    const count = groupOf(view.job(job), group)?.count ?? 0;
    const running = plainlyWell + alsoRunning.length;
    const healthy = plainlyWell + alsoRunning.filter((copy) => this.hasPassed(copy)).length;
    if (count === tally.count && running === tally.running && healthy === tally.healthy) return;
    Object.assign(tally, { count, running, healthy });
    reporter.emit({ type: 'copies', job, group, count, running, healthy });
  }
}
