import type { VNode } from 'preact';
import { naturalOrder } from '../../model/collections';
import { count, formatDuration } from '../../model/words';
import type { Axis } from './axis';
import { CopiesChart } from './charts';
import type { CopySeries } from './copy-series';
import { Fold } from './parts';
import { Legend, Rows, type Row } from './rows';

const MOST = { open: 10, drawn: 100 };

/** The groups that came off worst are first. */
export function RunCopies({ all, axis, now }: { all: readonly CopySeries[]; axis: Axis; now: number }): VNode {
  const share = ({ lowest }: CopySeries): number => lowest.healthy / Math.max(1, lowest.count);
  const rows = all
    .toSorted((a, b) => b.downFor(now) - a.downFor(now) || share(a) - share(b) || naturalOrder(a.job, b.job))
    .map((series, index): Row => ({
      label: series.job.endsWith(`/${series.group}`) ? series.job : `${series.job} ${series.group}`,
      chart: index < MOST.drawn ? <CopiesChart points={series.points} axis={axis} /> : undefined,
      ...verdictOn(series, now),
    }));
  return (
    <>
      <Legend
        entries={[
          ['return', 'healthy'],
          ['settle', 'running, not yet healthy'],
          ['down', 'none healthy'],
        ]}
      />
      <Rows rows={rows.slice(0, MOST.open)} axis={axis} />
      {rows.length > MOST.open && (
        <Fold title={`${count(rows.length - MOST.open, 'more task group')}, none of which came off worse`}>
          <Rows rows={rows.slice(MOST.open)} axis={axis} />
        </Fold>
      )}
    </>
  );
}

function verdictOn(series: CopySeries, now: number): Pick<Row, 'note' | 'tone'> {
  const { lowest, first, points } = series;
  const last = points.at(-1) ?? first;
  const still = last.healthy < Math.min(first.healthy, last.count);
  const ending = still ? `; last seen with ${last.healthy}` : '';
  if (lowest.healthy === 0 && lowest.count > 0) {
    return { note: `none healthy for ${formatDuration(series.downFor(now))}${ending}`, tone: 'bad' };
  }
  return { note: `never below ${lowest.healthy} of ${lowest.count}${ending}`, tone: still ? 'caution' : undefined };
}
