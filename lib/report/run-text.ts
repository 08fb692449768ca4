import type { NodeResult, RunReport } from '../model/events';
import { count, formatTime } from '../model/words';
import { findingList } from './findings';
import { columns, sections, toned, type Line } from './lines';
import {
  allNodesOf,
  byResult,
  describeOutcome,
  MOST_IN_SUMMARY,
  originOf,
  OUTCOMES,
  periodOf,
  resultOf,
  stopWord,
  summaryOf,
  toneOf,
  tookOf,
  wentWrong,
} from './run-summary';

const logLines = (node: NodeResult): string[] => (node.log ?? []).map((line) => `    | ${line}`);

const outcomeLine = (report: RunReport): Line =>
  toned(summaryOf(report) ? 'strong' : OUTCOMES[report.outcome].tone, `${report.name}: ${describeOutcome(report)}`);

/** Every node, with the end of its log. */
export function reportLines(report: RunReport): Line[] {
  return sections(
    [outcomeLine(report), ...[originOf(report), periodOf(report)].flatMap((line) => (line ? `  ${line}` : []))],
    findingList(report.findings, stopWord(report), Infinity),
    nodeLines(allNodesOf(report), () => true, true),
  );
}

/** Closes a run's output. The outcome comes last, where the reader of a log looks first. */
export function summaryLines(report: RunReport): Line[] {
  const touched = byResult(report.nodes).filter((node) => node.result !== 'not-reached');
  const shown = touched.slice(0, MOST_IN_SUMMARY.nodes);
  const withLog = shown.filter(wentWrong).slice(0, MOST_IN_SUMMARY.logs);
  const left = touched.length - shown.length;
  return [
    ...nodeLines(shown, (node) => withLog.includes(node), false),
    ...(left > 0 ? [`  and ${count(left, 'more node')}`] : []),
    ...findingList(report.findings, stopWord(report)),
    outcomeLine(report),
  ];
}

function nodeLines(nodes: readonly NodeResult[], showsLog: (node: NodeResult) => boolean, timed: boolean): Line[] {
  const rows = columns(
    nodes.map((node) => [
      node.name,
      resultOf(node),
      timed && node.startedAt !== undefined ? formatTime(node.startedAt) : '',
      tookOf(node),
      node.moves === undefined ? '' : count(node.moves, 'move'),
      node.rebooted ? 'rebooted' : '',
      node.message ?? '',
    ]),
  );
  return nodes.flatMap((node, i) => [toned(toneOf(node), `  ${rows[i]}`), ...(showsLog(node) ? logLines(node) : [])]);
}
