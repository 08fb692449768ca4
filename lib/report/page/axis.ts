import { cumsum, pairs, sum } from 'd3-array';
import { scaleLinear, scaleUtc } from 'd3-scale';
import { formatTime } from '../../model/words';

const DAY_MS = 86_400_000;
const LEAST_IDLE_MS = 120_000;
const MOST_CUTS = 5;
/** In percent of the width. */
const [CUT_WIDTH, TICK_ROOM] = [4, 16];

interface Stretch {
  readonly from: number;
  readonly to: number;
}

/** What runs from left to right: time, or a plan's waves. */
export interface Axis {
  readonly title: string;
  readonly to: number;
  /** In percent of the width. */
  readonly x: (value: number) => number;
  readonly ticks: readonly { readonly at: number; readonly label: string }[];
  /** The stretches that are drawn much shorter than they were. */
  readonly cuts: readonly Stretch[];
  /** The same kind of axis over a part of this one. */
  readonly zoom: (from: number, to: number, busy: readonly Stretch[]) => Axis;
}

export const rounded = (value: number): number => Math.round(value * 100) / 100;

export const timeOfDay = (time: number): string => formatTime(time).slice(11, 19);

/** d3 gives about as many ticks as it is asked for, and up to twice that. */
const sparse = (ticks: number[]): number[] => (ticks.length > 7 ? ticks.filter((_, index) => index % 2) : ticks);

/** A revision may wait for days between two windows, which would leave no room for its turns. */
function cutsIn(from: number, to: number, busy: readonly Stretch[]): Stretch[] {
  const idle: Stretch[] = [];
  let reached = from;
  for (const each of busy.filter((each) => each.to >= from && each.from <= to).sort((a, b) => a.from - b.from)) {
    if (each.from > reached) idle.push({ from: reached, to: each.from });
    reached = Math.max(reached, each.to);
  }
  if (reached < to) idle.push({ from: reached, to });
  const worked = to - from - sum(idle, lengthOf);
  return idle
    .filter((each) => worked > 0 && lengthOf(each) > Math.max(LEAST_IDLE_MS, worked / 2))
    .sort((a, b) => lengthOf(b) - lengthOf(a))
    .slice(0, MOST_CUTS)
    .sort((a, b) => a.from - b.from);
}

const lengthOf = ({ from, to }: Stretch): number => to - from;

/** `busy` has the times at which some node was at work. */
export function timeAxis(from: number, until: number, busy: readonly Stretch[] = []): Axis {
  const to = Math.max(until, from + 5000);
  const cuts = cutsIn(from, to, busy);
  // Every other part is a cut.
  const edges = [from, ...cuts.flatMap((cut) => [cut.from, cut.to]), to];
  const perMs = (100 - CUT_WIDTH * cuts.length) / (to - from - sum(cuts, lengthOf));
  const widths = pairs(edges, (a, b) => (b - a) * perMs).map((width, index) => (index % 2 ? CUT_WIDTH : width));
  const scale = scaleUtc(edges, [0, ...cumsum(widths)]).clamp(true);
  // Each part that is drawn to scale has its own ticks.
  const wanted = pairs(edges).flatMap(([a, b], index) => {
    if (index % 2 || a === b) return [];
    const own = sparse(
      scaleUtc([a, b], [0, 1])
        .ticks(Math.max(1, (6 * (widths[index] ?? 0)) / 100))
        .map(Number),
    );
    return own.length > 0 ? own : [a];
  });
  const times: number[] = [];
  for (const time of wanted)
    if (cuts.length === 0 || times.length === 0 || scale(time) - scale(times.at(-1) ?? from) >= TICK_ROOM)
      times.push(time);
  const seconds = times.some((time) => time % 60_000 !== 0);
  const labelOf = (time: number): string =>
    to - from > DAY_MS ? formatTime(time).slice(5, 16).replace('T', ' ') : timeOfDay(time).slice(0, seconds ? 8 : 5);
  const ticks = times.map((at) => ({ at, label: labelOf(at) }));
  return { title: 'UTC', to, x: (time) => rounded(scale(time)), ticks, cuts, zoom: timeAxis };
}

/** Wave `n` reaches from `n - 0.5` to `n + 0.5`. */
export function waveAxis(title: string, from: number, to: number): Axis {
  const scale = scaleLinear([from, to], [0, 100]).clamp(true);
  const ticks = scale
    .ticks(Math.min(10, to - from))
    .filter(Number.isInteger)
    .map((at) => ({ at, label: String(at) }));
  return { title, to, x: (wave) => rounded(scale(wave)), ticks, cuts: [], zoom: (a, b) => waveAxis(title, a, b) };
}
