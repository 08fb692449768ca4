import type { NodeResult, RunReport } from '../model/events';
import { capitalized, count, formatTime, yesOrNo } from '../model/words';
import {
  blocks,
  code,
  COMMENT_BYTES,
  fenced,
  findingBlocks,
  folded,
  more,
  prose,
  sentence,
  table,
  within,
} from './markdown';
import {
  allNodesOf,
  MOST_IN_SUMMARY,
  originOf,
  outcomeOf,
  OUTCOMES,
  periodOf,
  remarkOf,
  resultOf,
  stopWord,
  summaryOf,
  tallyOf,
  tookOf,
  wentWrong,
} from './run-summary';
import { gapsOf } from './whole-revision';

export function reportMarkdown(report: RunReport): string {
  const summary = summaryOf(report);
  const heading = summary
    ? `### ${code(report.name)}: ${sentence(summary)}`
    : `### ${OUTCOMES[report.outcome].icon} ${code(report.name)}: ${outcomeOf(report)}`;
  const nodes = allNodesOf(report);
  const gaps = gapsOf(report);
  const logged = nodes.filter((node) => node.log?.length);
  const [failed, passed] = [logged.filter(wentWrong), logged.filter((node) => !wentWrong(node))];
  const logs = (some: readonly NodeResult[], most: number): string =>
    blocks(
      ...some.slice(0, most).map((node) => `End of the log of ${code(node.name)}:\n\n${fenced(node.log ?? [])}`),
      more(some.length - most),
    );

  return within(COMMENT_BYTES, (most) => {
    const rows = nodes
      .slice(0, most)
      .map((node) => [
        code(node.name),
        wentWrong(node) ? `**${resultOf(node)}**` : resultOf(node),
        node.startedAt === undefined ? '' : formatTime(node.startedAt).slice(11, 19),
        tookOf(node),
        String(node.moves ?? ''),
        yesOrNo(node.rebooted),
        sentence(remarkOf(node)),
      ]);
    const nodeTable = table(['Node', 'Result', 'Started', 'Took', 'Moves', 'Rebooted', 'Remark'], rows, nodes.length);
    return blocks(
      heading,
      nodes.length > 0 ? `${tallyOf(report)}, ${periodOf(report)}.` : '',
      originOf(report) && `${capitalized(prose(originOf(report), 1000))}.`,
      findingBlocks(report.findings, stopWord(report), Math.min(most, 20)),
      nodes.length > MOST_IN_SUMMARY.nodes ? folded(count(nodes.length, 'node'), nodeTable) : nodeTable,
      gaps
        .slice(0, most)
        .map((gap) => `- ${prose(gap, 1000)}`)
        .join('\n'),
      more(gaps.length - most),
      logs(failed, Math.min(most, 10)),
      folded(`Logs of ${count(passed.length, 'node')} that passed`, logs(passed, Math.min(most, 20))),
    );
  });
}
