import { group as groupBy } from 'd3-array';
import type { GroupCounts } from '../../model/story';

const MOST_POINTS = 240;

export interface Point extends GroupCounts {
  readonly time: number;
}

/** How many copies of one group served over time. Thinning it never hides how low it went. */
export class CopySeries {
  points: Point[];
  /** The first moment at which it had the fewest healthy copies. */
  lowest: Point;
  /** Nomad had called none of its running copies healthy, as with `update.max_parallel = 0`. So running has to do. */
  readonly unjudged: boolean;
  readonly first: Point;
  last: Point;
  private downMs = 0;
  private bucketMs = 1;

  constructor(
    readonly job: string,
    readonly group: string,
    first: Point,
  ) {
    this.unjudged = first.healthy === 0 && first.running > 0;
    this.first = this.lowest = this.last = this.counted(first);
    this.points = [this.first];
  }

  add(seen: Point): void {
    const point = this.counted(seen);
    this.downMs = this.downFor(point.time);
    this.last = point;
    if (point.count > 0 && point.healthy < this.lowest.healthy) this.lowest = point;
    this.points.push(point);
    if (this.points.length > MOST_POINTS) this.thin();
  }

  /** How long it has had no healthy copy. */
  downFor(now: number): number {
    const { healthy, count, time } = this.last;
    return this.downMs + (healthy === 0 && count > 0 ? Math.max(0, now - time) : 0);
  }

  private counted(point: Point): Point {
    return this.unjudged ? { ...point, healthy: point.running } : point;
  }

  /** Keeps the lowest and the last point of each stretch of time. */
  private thin(): void {
    for (;;) {
      const buckets = groupBy(this.points, ({ time }) => Math.floor((time - this.first.time) / this.bucketMs));
      this.points = [...buckets.values()].flatMap((same) => {
        const lowest = same.reduce((a, b) => (b.healthy < a.healthy ? b : a));
        return same.filter((point) => point === lowest || point === same.at(-1) || point === this.first);
      });
      if (this.points.length <= MOST_POINTS * 0.75) return;
      this.bucketMs *= 2;
    }
  }
}
