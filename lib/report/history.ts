import type { HistoryReport } from '../model/history';
import { describeWho } from '../model/who';
import { formatDuration, formatTime, yesOrNo } from '../model/words';
import { columns, toned, type Line } from './lines';
import { code, COMMENT_BYTES, prose, table, within } from './markdown';
import { wentWrong } from './run-summary';

type Turn = HistoryReport['turns'][number];

const HEAD = ['Ended', 'Run', 'Revision', 'Node', 'Result', 'Took', 'Rebooted', 'By', 'Remark'];
const NONE = 'the history has no entry yet';

const cellsOf = ({
  endedAt,
  run,
  revision = '',
  name,
  result,
  startedAt,
  rebooted,
  by,
  message = '',
}: Turn): string[] => [
  formatTime(endedAt),
  run,
  revision,
  name,
  result,
  startedAt === undefined ? '' : formatDuration(endedAt - startedAt),
  yesOrNo(rebooted),
  by ? describeWho(by) : '',
  message,
];

export function historyLines({ turns }: HistoryReport): Line[] {
  if (turns.length === 0) return [NONE];
  const [head = '', ...rows] = columns([HEAD, ...turns.map(cellsOf)]);
  return [toned('strong', head), ...turns.map((turn, i) => toned(wentWrong(turn) ? 'bad' : undefined, rows[i] ?? ''))];
}

/** The newest first, since those are the ones to keep if not all fit. */
export function historyMarkdown({ turns }: HistoryReport): string {
  if (turns.length === 0) return `_${NONE}_`;
  const escaped = (cell: string, i: number): string =>
    cell && ['Run', 'Node'].includes(HEAD[i] ?? '') ? code(cell) : prose(cell);
  return within(COMMENT_BYTES, (most) =>
    table(
      HEAD,
      turns
        .toReversed()
        .slice(0, most)
        .map((turn) => cellsOf(turn).map(escaped)),
      turns.length,
    ),
  );
}
