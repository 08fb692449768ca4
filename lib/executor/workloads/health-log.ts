// The health of a revision's services over time. It is stored beside the journal, and the next process goes on with it.
import { ApiError } from '../../clients/http';
import { healthOf } from '../../journal/displays';
import { fitServices, packServices, readServices, type Services } from '../../journal/story';
import { childController, coalesce } from '../../model/async';
import { groupKey } from '../../model/cluster';
import { HealthSeries } from '../../model/health-series';
import type { GroupCounts, ServiceStory } from '../../model/story';
import type { RunKit } from '../kit';

type GroupRef = Pick<ServiceStory, 'job' | 'group'>;

/** A kill should not lose a gap. Other changes can wait, and with many groups all wait longer. */
const STORED_AFTER_MS = { gap: 250, other: 15_000, perGroup: 100 };

export class HealthLog {
  private readonly series = new Map<string, HealthSeries>();
  private leftOut = 0;
  private due?: { readonly at: number; readonly timer: AbortController };
  private changed = false;
  private ended = false;

  constructor(private readonly use: RunKit) {}

  get services(): Services {
    const { clock, notes } = this.use;
    const otherMoves = notes.otherMoves || undefined;
    return { ...fitServices([...this.series.values()], clock.date(), this.leftOut), otherMoves };
  }

  get isEmpty(): boolean {
    return this.series.size === 0;
  }

  /** Gives the groups that were last seen short of what they had. */
  async takeUp(): Promise<GroupRef[]> {
    const { nomad, records, terms } = this.use;
    if (!terms.ownsStory) return [];
    const { services, servicesLeftOut = 0, otherMoves = 0 } = await readServices(nomad.variables, records);
    this.leftOut = servicesLeftOut;
    this.use.notes.otherMoves += otherMoves;
    for (const service of services) this.series.set(groupKey(service.job, service.group), new HealthSeries(service));
    return services.filter(({ points }) => (points.at(-1)?.healthy ?? 0) < Math.max(1, points[0]?.healthy ?? 0));
  }

  healedAt({ job, group }: GroupRef, time: number): void {
    // The time is by a node's clock.
    if (time < this.use.clock.date()) this.series.get(groupKey(job, group))?.healedAt(time);
  }

  add({ job, group }: GroupRef, counts: GroupCounts, failing: number): void {
    const series = this.series.get(groupKey(job, group)) ?? new HealthSeries({ job, group });
    this.series.set(groupKey(job, group), series);
    const { isDown } = series;
    series.add({ time: this.use.clock.date(), ...counts }, failing);
    this.changed = true;
    const ms = isDown === series.isDown ? STORED_AFTER_MS.other : STORED_AFTER_MS.gap;
    this.storeWithin(ms + Math.max(0, this.series.size - 20) * STORED_AFTER_MS.perGroup);
  }

  async end(): Promise<void> {
    this.ended = true;
    this.due?.timer.abort();
    // A move may have been counted after its last change, and an open gap has lasted until now.
    this.changed ||=
      (this.use.notes.otherMoves > 0 && !this.isEmpty) || [...this.series.values()].some(({ isDown }) => isDown);
    await this.store();
  }

  private storeWithin(ms: number): void {
    const { clock } = this.use;
    const at = clock.now() + ms;
    if (this.ended || (this.due && this.due.at <= at)) return;
    this.due?.timer.abort();
    const timer = childController();
    this.due = { at, timer };
    void clock.sleep(ms, timer.signal).then(async () => {
      if (timer.signal.aborted) return;
      this.due = undefined;
      await this.store().catch(this.use.waits.stop);
    });
  }

  private readonly store = coalesce(async (): Promise<void> => {
    const { nomad, records, claims, terms } = this.use;
    if (!this.changed || !terms.ownsStory || !claims.surelyHeld) return;
    this.changed = false;
    try {
      await healthOf(nomad.variables, records.name).write(packServices(this.services, records.run?.beganAt));
    } catch (error) {
      // It is only for people to read, and the run's own writes report a lasting failure.
      if (!(error instanceof ApiError)) throw error;
      this.changed = true;
    }
  });
}
