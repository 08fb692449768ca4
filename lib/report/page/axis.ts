import { scaleLinear, scaleUtc } from 'd3-scale';
import { formatTime } from '../../model/words';

const DAY_MS = 86_400_000;

/** What runs from left to right: time, or a plan's waves. */
export interface Axis {
  readonly title: string;
  readonly to: number;
  /** In percent of the width. */
  readonly x: (value: number) => number;
  readonly ticks: readonly { readonly at: number; readonly label: string }[];
  /** The same kind of axis over a part of this one. */
  readonly zoom: (from: number, to: number) => Axis;
}

export const rounded = (value: number): number => Math.round(value * 100) / 100;

export const timeOfDay = (time: number): string => formatTime(time).slice(11, 19);

/** d3 gives about as many ticks as it is asked for, and up to twice that. */
const sparse = (ticks: number[]): number[] => (ticks.length > 7 ? ticks.filter((_, index) => index % 2) : ticks);

export function timeAxis(from: number, until: number): Axis {
  const to = Math.max(until, from + 5000);
  const scale = scaleUtc([from, to], [0, 100]).clamp(true);
  const times = sparse(scale.ticks(6).map(Number));
  const seconds = times.some((time) => time % 60_000 !== 0);
  const labelOf = (time: number): string =>
    to - from > DAY_MS ? formatTime(time).slice(5, 16).replace('T', ' ') : timeOfDay(time).slice(0, seconds ? 8 : 5);
  const ticks = times.map((at) => ({ at, label: labelOf(at) }));
  return { title: 'UTC', to, x: (time) => rounded(scale(time)), ticks, zoom: timeAxis };
}

/** Wave `n` reaches from `n - 0.5` to `n + 0.5`. */
export function waveAxis(title: string, from: number, to: number): Axis {
  const scale = scaleLinear([from, to], [0, 100]).clamp(true);
  const ticks = scale
    .ticks(Math.min(10, to - from))
    .filter(Number.isInteger)
    .map((at) => ({ at, label: String(at) }));
  return { title, to, x: (wave) => rounded(scale(wave)), ticks, zoom: (a, b) => waveAxis(title, a, b) };
}
