import { min } from 'd3-array';
import type { Health } from '../../cluster/health';
import { keepsFromServing } from '../../cluster/live-checks';
import { eachAtOnce } from '../../model/async';
import { type Allocation, groupOf, type JobGroup, runsSteadily } from '../../model/cluster';
import type { Kit } from '../kit';
import type { HealthLog } from './health-log';

interface Uses extends Kit {
  readonly health: Health;
  readonly healthLog: HealthLog;
}

interface Tally {
  readonly job: string;
  readonly group: string;
  count?: number;
  running?: number;
  healthy?: number;
  failing?: number;
  checkAfter?: number;
}

const MS_PER_CHECK = 200;

/** Tells how many copies of each moved group serve, whenever that changes. Only reports use it. */
export class CopyCounts {
  /** The groups of each job, as they were last told. */
  private readonly tallies = new Map<string, Tally[]>();
  /** An update in place, like the one that ends a surge, takes the verdict away from a copy that goes on serving. */
  private readonly lostVerdict = new Set<string>();
  /** The copies that the run last saw fail a check. Nomad's own verdict never changes for that. */
  private readonly failing = new Map<string, Allocation>();

  constructor(private readonly use: Uses) {
    use.view.allocationListeners.add(this.take);
    use.health.onChecked = this.takeCheck;
  }

  /** Goes on with the groups that an earlier process last saw short. */
  async takeUp(): Promise<void> {
    const { view, healthLog } = this.use;
    const short = await healthLog.takeUp();
    await view.loadJobs(short.map(({ job }) => job));
    for (const { job, group } of short) {
      const copies = view.allocationsOf(job).filter((copy) => copy.group === group && this.isUp(copy));
      const since = min(copies, (copy) => copy.healthyAt);
      if (since !== undefined) healthLog.healedAt({ job, group }, since);
      this.track(job, group);
    }
  }

  /** Call it before the group's first stop. */
  follow({ job, group }: JobGroup): void {
    this.track(job.key, group.name);
  }

  end(): Promise<void> {
    this.use.view.allocationListeners.delete(this.take);
    this.use.health.onChecked = undefined;
    for (const tally of [...this.tallies.values()].flat()) this.tell(tally);
    return this.use.healthLog.end();
  }

  private track(job: string, group: string): void {
    if (this.tallyOf({ job, group })) return;
    const tally = { job, group };
    this.tallies.set(job, [...(this.tallies.get(job) ?? []), tally]);
    this.tell(tally);
  }

  private tallyOf({ job, group }: Tally): Tally | undefined {
    return this.tallies.get(job)?.find((each) => each.group === group);
  }

  private readonly takeCheck = (copy: Allocation, fails: boolean): void => {
    const recovers = !fails && this.failing.has(copy.id);
    if (!fails && !recovers) return;
    const tally = this.tallyOf(copy);
    if (this.noteCheck(copy, fails) && tally) this.tell(tally);
    if (tally && this.hasPassed(copy)) void this.checkOthers(tally, recovers);
  };

  /** Gives whether that is news. */
  private noteCheck(copy: Allocation, fails: boolean): boolean {
    if (fails === this.failing.has(copy.id)) return false;
    if (fails) this.failing.set(copy.id, copy);
    else this.failing.delete(copy.id);
    return true;
  }

  /** The run may wait for one copy alone, and what has hit or healed that one may have reached the others too. */
  private async checkOthers(tally: Tally, onlyFailing: boolean): Promise<void> {
    const { view, clock, health } = this.use;
    const group = groupOf(view.job(tally.job), tally.group);
    if (!group || (!onlyFailing && clock.now() < (tally.checkAfter ?? 0))) return;
    const all = onlyFailing ? this.failingIn(tally) : view.allocationsOf(tally.job);
    const copies = all.filter((copy) => copy.group === group.name && this.isUp(copy));
    tally.checkAfter = clock.now() + copies.length * MS_PER_CHECK;
    // The run's own looks report a lasting failure.
    const found = await eachAtOnce(copies, (copy) => health.checks.doubt(copy, group)).catch(() => undefined);
    if (!found || !health.onChecked) return;
    copies.forEach((copy, i) => this.noteCheck(copy, keepsFromServing(found[i])));
    this.tell(tally);
  }

  private readonly take = (before: Allocation | undefined, now: Allocation | undefined): void => {
    const copy = now ?? before;
    // Nomad has seen the checks pass of a copy that gets its good verdict now.
    if (copy && (!now?.wanted || (now.startedHealthy && !before?.startedHealthy))) this.failing.delete(copy.id);
    const tally = copy && this.tallyOf(copy);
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

  /** Of its running copies. */
  private failingIn({ job, group }: Tally): Allocation[] {
    const { view } = this.use;
    if (![...this.failing.values()].some((copy) => copy.job === job && copy.group === group)) return [];
    return view
      .allocationsOf(job)
      .filter(
        (copy) => copy.group === group && this.failing.has(copy.id) && runsSteadily(copy) && view.isOnReadyNode(copy),
      );
  }

  private tell(tally: Tally): void {
    const { view, reporter, healthLog } = this.use;
    const { job, group } = tally;
    const { plainlyWell, others } = view.copiesOf(job, group);
    const alsoRunning = others.filter((copy) => runsSteadily(copy) && view.isOnReadyNode(copy));
    const count = groupOf(view.job(job), group)?.count ?? 0;
    const running = plainlyWell + alsoRunning.length;
    const ailing = this.failingIn(tally);
    const passed = plainlyWell + alsoRunning.filter((copy) => this.hasPassed(copy)).length;
    const [healthy, failing] = [passed - ailing.filter((copy) => this.hasPassed(copy)).length, ailing.length];
    if (count === tally.count && running === tally.running && healthy === tally.healthy && failing === tally.failing)
      return;
    Object.assign(tally, { count, running, healthy, failing });
    healthLog.add(tally, { count, running, healthy }, failing);
    reporter.emit({ type: 'copies', job, group, count, running, healthy });
  }
}
