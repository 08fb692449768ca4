import { group as groupBy } from 'd3-array';
import { type Gap, type HealthPoint, lowestOf, type ServiceStory } from './story';

const MOST = { points: 120, gaps: 20 };

/** How many copies of one group served over time. Thinning it never hides how low it went. */
export class HealthSeries implements ServiceStory {
  readonly job: string;
  readonly group: string;
  points: HealthPoint[];
  gaps: Gap[];
  earlierGaps: ServiceStory['earlierGaps'];
  unjudged?: boolean;
  /** Its last point is another process's, so what came since went unseen. */
  private inherited: boolean;

  constructor(from: Pick<ServiceStory, 'job' | 'group'> & Partial<ServiceStory>) {
    ({ job: this.job, group: this.group, earlierGaps: this.earlierGaps, unjudged: this.unjudged } = from);
    this.points = [...(from.points ?? [])];
    this.gaps = [...(from.gaps ?? [])];
    this.inherited = this.points.length > 0;
  }

  get isDown(): boolean {
    return this.gaps.length > 0 && this.gaps.at(-1)?.endedAt === undefined;
  }

  /** `failing` of the running copies were last seen to fail a check. */
  add({ time, count, running, healthy }: HealthPoint, failing = 0): void {
    if (this.points.length === 0 && healthy === 0 && running > failing) this.unjudged = true;
    const point = { time, count, running, healthy: this.unjudged ? running - failing : healthy };
    this.points.push(point);
    if (this.isDown !== (point.healthy === 0 && count > 0)) this.turn(time);
    this.inherited = false;
    if (this.points.length > MOST.points) this.thin();
  }

  /** Ends a gap that was open when an earlier process ended, at the time when Nomad called a copy healthy. */
  healedAt(time: number): void {
    const last = this.points.at(-1);
    if (!last || !this.inherited || !this.isDown || time <= last.time) return;
    this.points.push({ time, count: last.count, running: Math.max(1, last.running), healthy: 1 });
    this.turn(time);
  }

  private turn(time: number): void {
    const open = this.isDown ? this.gaps.pop() : undefined;
    this.gaps.push(open ? { ...open, endedAt: time, atMost: this.inherited || undefined } : { startedAt: time });
    const { startedAt, endedAt } = (this.gaps.length > MOST.gaps && this.gaps.shift()) || {};
    if (startedAt === undefined || endedAt === undefined) return;
    const { count = 0, ms = 0 } = this.earlierGaps ?? {};
    this.earlierGaps = { count: count + 1, ms: ms + endedAt - startedAt };
  }

  /** Keeps the lowest and the last point of each stretch of time. */
  private thin(): void {
    const [from = 0, to = 0] = [this.points[0]?.time, this.points.at(-1)?.time];
    const stretchMs = (Math.abs(to - from) + 1) / (MOST.points / 3);
    const stretches = groupBy(this.points.slice(1), ({ time }) => Math.floor((time - from) / stretchMs));
    const kept = [...stretches.values()].flatMap((same) => [...new Set([lowestOf(same), ...same.slice(-1)])]);
    this.points = [...this.points.slice(0, 1), ...kept];
  }
}
