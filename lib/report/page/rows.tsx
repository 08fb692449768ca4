// Rows that share an axis. Each has a label, a drawing and a note, and may open to show more.
import type { ComponentChildren, VNode } from 'preact';
import { chunks } from '../../model/collections';
import { rounded, type Axis } from './axis';
import { shown, type Tone } from './parts';
import type { Phase } from './phases';

export const BLOCK = 100;
/** In percent. Nothing that happened is too short to see. */
const THINNEST = 0.2;

export type Colour = Phase | Tone | 'down';

export interface Bar {
  readonly from: number;
  readonly to: number;
  readonly colour: Colour;
}

export interface Row {
  readonly label: string;
  readonly note: string;
  readonly tone?: Tone;
  readonly bars?: readonly Bar[];
  /** In place of bars. */
  readonly chart?: VNode;
  readonly detail?: () => ComponentChildren;
  readonly open?: boolean;
}

export function Bars({ bars, axis }: { bars: readonly Bar[]; axis: Axis }): VNode {
  const rect = ({ from, to, colour }: Bar): VNode => {
    const width = rounded(Math.max(THINNEST, axis.x(to) - axis.x(from)));
    return <rect class={colour} x={`${axis.x(from)}%`} width={`${width}%`} height="100%" />;
  };
  return <>{bars.map(rect)}</>;
}

function RowView({ row, axis }: { row: Row; axis: Axis }): VNode {
  const label = shown(row.label);
  const cells = (
    <>
      <span title={label.length > 12 ? label : undefined}>{label}</span>
      {row.chart ?? (
        <svg aria-hidden="true">
          <Bars bars={row.bars ?? []} axis={axis} />
        </svg>
      )}
      <span class={row.tone}>{shown(row.note)}</span>
    </>
  );
  if (!row.detail) return <div class="row">{cells}</div>;
  return (
    <details open={row.open}>
      <summary class="row">{cells}</summary>
      {row.detail()}
    </details>
  );
}

export function Rows({ rows, axis }: { rows: readonly Row[]; axis: Axis }): VNode {
  const drawn = rows.some((row) => row.chart ?? row.bars?.length);
  const ticks = axis.ticks.map(({ at, label }) => ({ x: `${axis.x(at)}%`, label }));
  return (
    <div class="rows">
      {drawn && (
        <>
          <svg class="grid" aria-hidden="true">
            {ticks.map(({ x }) => (
              <line x1={x} x2={x} y2="100%" />
            ))}
          </svg>
          <div class="row axis" aria-hidden="true">
            <span>{axis.title}</span>
            <svg>
              {ticks.map(({ x, label }) => (
                <text x={x} y="85%">
                  {label}
                </text>
              ))}
            </svg>
            <span />
          </div>
        </>
      )}
      {rows.map((row) => (
        <RowView row={row} axis={axis} />
      ))}
    </div>
  );
}

export function extentOf(rows: readonly Row[]): { from: number; to: number } | undefined {
  const bars = rows.flatMap((row) => row.bars ?? []);
  if (bars.length === 0) return undefined;
  return bars.reduce((all, { from, to }) => ({ from: Math.min(all.from, from), to: Math.max(all.to, to) }), {
    from: Infinity,
    to: -Infinity,
  });
}

/** One row for each hundred, which opens to show them on an axis of their own. */
export function blocksOf<R extends Row>(
  rows: readonly R[],
  axis: Axis,
  describe: (block: readonly R[], range: string) => Pick<Row, 'label' | 'note' | 'tone'> & { colour: Colour },
): Row[] {
  return chunks(rows, BLOCK).map((block, index) => {
    const extent = extentOf(block);
    const range = rows.length > BLOCK ? ` ${index * BLOCK + 1} to ${index * BLOCK + block.length}` : '';
    const { colour, ...words } = describe(block, range);
    return {
      ...words,
      bars: extent && [{ ...extent, colour }],
      detail: () => <Rows rows={block} axis={extent ? axis.zoom(extent.from, extent.to) : axis} />,
    };
  });
}

export function Legend({ entries }: { entries: readonly (readonly [Colour, string])[] }): VNode {
  return (
    <p class="legend">
      {entries.map(([colour, meaning]) => (
        <span>
          <svg aria-hidden="true">
            <rect class={colour} width="100%" height="100%" />
          </svg>
          {meaning}
        </span>
      ))}
    </p>
  );
}
