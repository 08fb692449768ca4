// Rows that share an axis. Each has a label, a drawing and a note, and may open to show more.
import { group as groupBy } from 'd3-array';
import type { ComponentChildren, VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { rounded, type Axis } from './axis';
import { shown, type Tone } from './parts';
import type { Phase } from './phases';
import { LiveScope, useIds } from './scope';

/** In percent. Nothing that happened is too short to see. */
const THINNEST = 0.3;
/** A label of more characters widens the column of all. That of a block has two names. */
const LONG = 26;

export type Colour = Phase | Tone | 'perhaps' | 'undo' | 'hand' | 'cut';

export interface Bar {
  readonly from: number;
  readonly to: number;
  readonly colour: Colour;
}

interface GroupRef {
  readonly job: string;
  readonly group: string;
}

export interface Row {
  /** Unique in its run, and the same each time that the page is drawn. */
  readonly name?: string;
  readonly label: string;
  readonly note: string;
  readonly tone?: Tone;
  readonly bars?: readonly Bar[];
  /** In place of bars. */
  readonly chart?: VNode;
  readonly detail?: () => ComponentChildren;
  readonly open?: boolean;
  /** The names of all the rows in its detail. A page that stays current has those only while the reader wants them. */
  readonly holds?: readonly string[];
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
  const [idOf, scope] = [useIds(), useContext(LiveScope)];
  const id = idOf(row.name);
  const cells = (
    <>
      <span class={label.length > LONG * (row.holds ? 2 : 1) ? 'long' : undefined}>{label}</span>
      {row.chart ?? (
        <svg aria-hidden="true">
          <Bars bars={row.bars ?? []} axis={axis} />
        </svg>
      )}
      <span class={row.tone}>{shown(row.note)}</span>
    </>
  );
  if (!row.detail) return <div class="row">{cells}</div>;
  const isOpened = (name: string | undefined): boolean => Boolean(scope?.opened.has(idOf(name) ?? ''));
  const isLeftOut = scope && row.holds && !row.open && !isOpened(row.name) && !row.holds.some(isOpened);
  return (
    <details id={id} open={row.open || (row.holds && scope && !isLeftOut)}>
      <summary class="row">{cells}</summary>
      {isLeftOut ? (
        <a class="absent" href={`?open=${id}#${id}`}>
          Load these nodes
        </a>
      ) : (
        row.detail()
      )}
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
            <Bars bars={axis.cuts.map((cut) => ({ ...cut, colour: 'cut' }))} axis={axis} />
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

export function Legend(props: { entries: readonly (readonly [Colour, string])[]; remark?: string }): VNode {
  return (
    <p class="legend">
      {props.entries.map(([colour, meaning]) => (
        <span>
          <svg aria-hidden="true">
            <rect class={colour} width="100%" height="100%" />
          </svg>
          {meaning}
        </span>
      ))}
      {props.remark && <span>{props.remark}</span>}
    </p>
  );
}

/** Names a task group by its job alone, unless that has another group among `all`. */
export function groupLabels(all: readonly GroupRef[]): (group: GroupRef) => string {
  const jobs = groupBy(all, ({ job }) => job);
  return ({ job, group }) => (jobs.get(job)?.some((each) => each.group !== group) ? `${job} ${group}` : job);
}
