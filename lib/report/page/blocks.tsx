// Many nodes are folded into blocks of a hundred, and many of those into blocks of a thousand.
import { chunk } from 'es-toolkit';
import { naturalOrder } from '../../model/collections';
import type { Axis } from './axis';
import { Rows, type Bar, type Colour, type Row } from './rows';

export const BLOCK = 100;
const MOST_BLOCKS = 20;
/** In percent. Bars that are closer together are drawn as one. */
const GAP = 1;

export interface Member extends Row {
  /** Of its mark in the block's own row. */
  readonly colour: Colour;
}

type Describe<R> = (block: readonly R[]) => Pick<Row, 'note' | 'tone'>;

/** Blocks go by name, so that a reader can find a node. One opens to show its rows on an axis of their own. */
export function blocksOf<R extends Member>(rows: readonly R[], axis: Axis, describe: Describe<R>, name = 'all'): Row[] {
  let size = BLOCK;
  while (rows.length > size * MOST_BLOCKS) size *= 10;
  const sorted = rows.toSorted((a, b) => naturalOrder(a.label, b.label));
  return chunk(sorted, size).map((block, index) => {
    const marks = block.flatMap((row) => markOf(row) ?? []);
    const whole = marks.length > 0 ? marks.reduce(joined) : undefined;
    const own = whole
      ? axis.zoom(
          whole.from,
          whole.to,
          block.flatMap(({ bars = [] }) => bars),
        )
      : axis;
    const inner = block.length > BLOCK ? blocksOf(block, own, describe, `${name}-${index}`) : block;
    return {
      ...describe(block),
      name: `${name}-${index}`,
      label: block
        .slice(0, 1)
        .concat(block.slice(1).slice(-1))
        .map(({ label }) => label)
        .join(' to '),
      bars: merged(marks, axis),
      holds: inner.flatMap((row) => [row.name ?? '', ...(row.holds ?? [])]),
      detail: () => <Rows rows={inner} axis={own} />,
    };
  });
}

const joined = (a: Bar, b: Bar): Bar => ({ ...a, from: Math.min(a.from, b.from), to: Math.max(a.to, b.to) });

/** From the start of its first bar to the end of its last. */
export const markOf = ({ bars = [], colour }: Member): Bar | undefined =>
  bars.length > 0 ? { ...bars.reduce(joined), colour } : undefined;

/** What is bad is drawn last, so that nothing covers it. */
function merged(marks: readonly Bar[], axis: Axis): Bar[] {
  const bars: Bar[] = [];
  for (const mark of marks.toSorted((a, b) => a.from - b.from)) {
    const last = bars.at(-1);
    if (last?.colour === mark.colour && axis.x(mark.from) - axis.x(last.to) < GAP)
      bars.splice(-1, 1, joined(last, mark));
    else bars.push(mark);
  }
  return bars.sort((a, b) => Number(a.colour === 'bad') - Number(b.colour === 'bad'));
}
