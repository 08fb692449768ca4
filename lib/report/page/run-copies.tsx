import type { VNode } from 'preact';
import { lowestOf, type ServiceStory } from '../../model/story';
import { count } from '../../model/words';
import { describeGaps } from '../whole-revision';
import type { Axis } from './axis';
import { CopiesChart } from './charts';
import { Fold } from './parts';
import { groupLabels, Legend, Rows, type Row } from './rows';

const MOST = { open: 10, drawn: 100 };

interface Props {
  readonly all: readonly ServiceStory[];
  readonly axis: Axis;
  readonly now: number;
  /** The groups that are folded get no chart. */
  readonly brief?: boolean;
}

/** The groups that came off worst are first. */
export function RunCopies({ all, axis, now, brief }: Props): VNode {
  const labelOf = groupLabels(all);
  const rows = all.map((series, index): Row => ({
    label: labelOf(series),
    chart:
      index < (brief ? MOST.open : MOST.drawn) ? <CopiesChart series={series} axis={axis} until={now} /> : undefined,
    ...verdictOn(series, now),
  }));
  return (
    <>
      <Legend
        entries={[
          ['return', 'healthy'],
          ['settle', 'running'],
          ['bad', 'none healthy'],
        ]}
        remark="dashed: how many it should have; blank: not watched"
      />
      <Rows rows={rows.slice(0, MOST.open)} axis={axis} />
      {rows.length > MOST.open && (
        <Fold
          name="copies"
          title={`${count(rows.length - MOST.open, 'more task group')}, none of which came off worse`}
        >
          <Rows rows={rows.slice(MOST.open)} axis={axis} />
        </Fold>
      )}
    </>
  );
}

function verdictOn(series: ServiceStory, now: number): Pick<Row, 'note' | 'tone'> {
  const { points, unjudged } = series;
  const lowest = lowestOf(points);
  const [first = lowest, last = lowest] = [points[0], points.at(-1)];
  const state = unjudged ? 'running' : 'healthy';
  const short = last.healthy < Math.min(first.healthy, last.count);
  const ending = short ? `; last seen with ${last.healthy}` : '';
  if (series.gaps.length > 0) {
    return { note: `none ${state} ${describeGaps(series, now)}${ending}`, tone: 'bad' };
  }
  return {
    note: `at least ${lowest.healthy} of ${lowest.count} ${state}${ending}`,
    tone: short ? 'caution' : undefined,
  };
}
