import type { View } from '../../cluster/view';
import type { Clock } from '../../model/clock';
import { groupOf, type Demand } from '../../model/cluster';
import type { Reporter } from '../reporter';

interface Uses {
  readonly view: View;
  readonly clock: Clock;
  readonly reporter: Reporter;
}

interface Followed {
  /** What was told last of each group. */
  readonly told: Map<string, string>;
  /** The IDs of the running copies that have passed their start-up. */
  passed?: ReadonlySet<string>;
  /** When the job may be counted again. */
  restsUntil: number;
}

/** Counting takes time in proportion to a job's size, so a large one is counted only now and then. */
const FEW_COPIES = 50;
const REST_MS_PER_COPY = 10;

/** Tells how many copies of each moved group run, whenever that changes. Only reports use it. */
export class CopyCounts {
  private readonly jobs = new Map<string, Followed>();

  constructor(private readonly use: Uses) {
    use.view.onAllocation = (job): void => {
      if (use.clock.now() >= (this.jobs.get(job)?.restsUntil ?? Infinity)) this.count(job);
    };
  }

  /** Call it before the group's first stop. */
  follow({ job, group }: Demand): void {
    const followed = this.jobs.get(job.key) ?? { told: new Map<string, string>(), restsUntil: 0 };
    if (followed.told.has(group.name)) return;
    this.jobs.set(job.key, followed);
    followed.told.set(group.name, '');
    this.count(job.key);
  }

  end(): void {
    this.use.view.onAllocation = undefined;
    for (const job of this.jobs.keys()) this.count(job);
  }

  private count(job: string): void {
    const { view, clock, reporter } = this.use;
    const followed = this.jobs.get(job);
    if (!followed) return;
    const all = view.allocationsOf(job);
    followed.restsUntil = all.length > FEW_COPIES ? clock.now() + all.length * REST_MS_PER_COPY : 0;
    const up = all.filter((each) => each.wanted && each.clientStatus === 'running' && view.isOnReadyNode(each));
    // An update in place, like the one that ends a surge, takes the verdict away from a copy that goes on serving.
    const passed = new Set(up.filter(({ id, verdict }) => verdict ?? followed.passed?.has(id)).map(({ id }) => id));
    followed.passed = passed;
    for (const [group, told] of followed.told) {
      const running = up.filter((each) => each.group === group && !each.restarting);
      const copies = {
        count: groupOf(view.job(job), group)?.count ?? 0,
        running: running.length,
        healthy: running.filter(({ id }) => passed.has(id)).length,
      };
      followed.told.set(group, JSON.stringify(copies));
      if (followed.told.get(group) !== told) reporter.emit({ type: 'copies', job, group, ...copies });
    }
  }
}
