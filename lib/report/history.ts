import type { HistoryReport } from '../model/history';
import { describeOutputs } from '../model/outputs';
import { describeWho } from '../model/who';
import { formatDuration, formatTime, yesOrNo } from '../model/words';
import { columns, toned, type Line } from './lines';
import { code, COMMENT_BYTES, prose, table, within } from './markdown';
import { resultOf, wentWrong } from './run-summary';

type Turn = HistoryReport['turns'][number];

const NONE = 'the history has no entry yet';

const COLUMNS: Readonly<Record<string, (turn: Turn) => string | undefined>> = {
  Ended: ({ endedAt }) => formatTime(endedAt),
  Run: ({ run }) => run,
  Revision: ({ revision }) => revision,
  Job: ({ job }) => job,
  Node: ({ name }) => name,
  Result: resultOf,
  Took: ({ startedAt, endedAt }) => (startedAt === undefined ? '' : formatDuration(endedAt - startedAt)),
  Rebooted: ({ rebooted }) => yesOrNo(rebooted),
  By: ({ by }) => by && describeWho(by),
  Outputs: ({ outputs }) => outputs && describeOutputs(outputs),
  Remark: ({ message }) => message,
};
/** These are left out where no turn has one. */
const OPTIONAL = ['Job', 'Outputs'];

const headOf = (turns: readonly Turn[]): string[] =>
  Object.keys(COLUMNS).filter((title) => !OPTIONAL.includes(title) || turns.some((turn) => COLUMNS[title]?.(turn)));

const cellsOf = (head: readonly string[], turn: Turn): string[] => head.map((title) => COLUMNS[title]?.(turn) ?? '');

export function historyLines({ turns }: HistoryReport): Line[] {
  if (turns.length === 0) return [NONE];
  const titles = headOf(turns);
  const [head = '', ...rows] = columns([titles, ...turns.map((turn) => cellsOf(titles, turn))]);
  return [toned('strong', head), ...turns.map((turn, i) => toned(wentWrong(turn) ? 'bad' : undefined, rows[i] ?? ''))];
}

/** The newest first, since those are the ones to keep if not all fit. */
export function historyMarkdown({ turns }: HistoryReport): string {
  if (turns.length === 0) return `_${NONE}_`;
  const head = headOf(turns);
  const escaped = (cell: string, i: number): string =>
    cell && ['Run', 'Node', 'Outputs'].includes(head[i] ?? '') ? code(cell) : prose(cell);
  return within(COMMENT_BYTES, (most) =>
    table(
      head,
      turns
        .toReversed()
        .slice(0, most)
        .map((turn) => cellsOf(head, turn).map(escaped)),
      turns.length,
    ),
  );
}
