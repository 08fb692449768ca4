// Drawings of a number over time. They are 100 units wide and high, and stretch to their row.
import { scaleLinear } from 'd3-scale';
import { area, curveStepAfter, line } from 'd3-shape';
import type { VNode } from 'preact';
import type { GroupCounts, ServiceStory } from '../../model/story';
import type { Axis } from './axis';
import { Bars, type Colour } from './rows';

const SAMPLES = 300;

type Steps = [x: number, y: number][];

const areaOf = area()
  .y0(100)
  .y1(([, y]) => y)
  .curve(curveStepAfter)
  .digits(2);
const lineOf = line().curve(curveStepAfter).digits(2);

const Area = ({ steps, colour }: { steps: Steps; colour: Colour }): VNode => (
  <path class={colour} d={areaOf(steps) ?? ''} />
);

/** It ends at `until`, when the service was last watched. */
export function CopiesChart({ series, axis, until }: { series: ServiceStory; axis: Axis; until: number }): VNode {
  const { points, unjudged } = series;
  const y = scaleLinear([0, Math.max(1, ...points.flatMap(({ count, running }) => [count, running]))], [100, 0]);
  const whole = [...points, ...points.slice(-1).map((last) => ({ ...last, time: Math.max(until, last.time) }))];
  const stepsOf = (field: keyof GroupCounts): Steps => whole.map((point) => [axis.x(point.time), y(point[field])]);
  // Of a long run, only some points and only the latest gaps are kept. Either may have an outage that the other lacks.
  const since = series.earlierGaps ? (series.gaps[0]?.startedAt ?? Infinity) : -Infinity;
  const outages = [
    ...points.flatMap(({ time, healthy, count }) =>
      healthy === 0 && count > 0 && time < since ? [{ from: time, to: time }] : [],
    ),
    ...series.gaps.map(({ startedAt, endedAt = until }) => ({ from: startedAt, to: endedAt })),
  ].map((stretch) => ({ ...stretch, colour: 'bad' as const }));
  return (
    <svg class="copies" viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
      <Area steps={stepsOf('running')} colour="settle" />
      {!unjudged && <Area steps={stepsOf('healthy')} colour="return" />}
      {/* Shows the dips that are too short for the area to show. */}
      <path class="edge" d={lineOf(stepsOf('healthy')) ?? ''} />
      {/* Mostly no process ran then, so the last count says nothing about that time. */}
      <Bars bars={axis.cuts.map((cut) => ({ ...cut, colour: 'cut' }))} axis={axis} />
      <Bars bars={outages} axis={axis} />
      <path class="wanted" d={lineOf(stepsOf('count')) ?? ''} />
    </svg>
  );
}

/** Each layer counts the moments that have passed, and covers the layers before it. */
export function ProgressChart(props: {
  layers: readonly (readonly [Colour, moments: readonly number[]])[];
  total: number;
  axis: Axis;
}): VNode {
  const y = scaleLinear([0, props.total], [100, 0]);
  const stepsOf = (moments: readonly number[]): Steps => {
    const added = Array<number>(SAMPLES + 1).fill(0);
    for (const moment of moments) {
      const sample = Math.floor((props.axis.x(moment) * SAMPLES) / 100);
      added[sample] = (added[sample] ?? 0) + 1;
    }
    let passed = 0;
    return added.map((more, sample) => [(sample * 100) / SAMPLES, y((passed += more))]);
  };
  return (
    <svg class="progress" viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
      {props.layers.map(([colour, moments]) => (
        <Area steps={stepsOf(moments)} colour={colour} />
      ))}
      <path class="wanted" d="M0,0H100" />
    </svg>
  );
}
