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
  remarkOf,
  resultOf,
  stopWord,
  summaryOf,
  toneOf,
  tookOf,
  wentWrong,
} from './run-summary';
import { gapsOf, ownResultsOf } from './whole-revision';

const logLines = (node: NodeResult): string[] => (node.log ?? []).map((line) => `    | ${line}`);

const outcomeLine = (report: RunReport): Line =>
  toned(summaryOf(report) ? 'strong' : OUTCOMES[report.outcome].tone, `${report.name}: ${describeOutcome(report)}`);

/** Every node, with the end of its log. */
export function reportLines(report: RunReport): Line[] {
  return sections(
    [outcomeLine(report), ...[originOf(report), periodOf(report)].flatMap((line) => (line ? `  ${line}` : []))],
    findingList(report.findings, stopWord(report), Infinity),
    nodeLines(allNodesOf(report), () => true, true),
    gapLines(report, Infinity),
  );
}

/** Closes a run's output. The outcome comes last, where the reader of a log looks first. */
export function summaryLines(report: RunReport): Line[] {
  const touched = byResult(ownResultsOf(report)).filter((node) => node.result !== 'not-reached');
  const shown = touched.slice(0, MOST_IN_SUMMARY.nodes);
  const withLog = shown.filter(wentWrong).slice(0, MOST_IN_SUMMARY.logs);
  const left = touched.length - shown.length;
  return [
    ...nodeLines(shown, (node) => withLog.includes(node), false),
    ...(left > 0 ? [`  and ${count(left, 'more node')}`] : []),
    ...(shown.length > 0 ? gapLines(report, MOST_IN_SUMMARY.gaps) : []),
    ...findingList(report.findings, stopWord(report)),
    outcomeLine(report),
  ];
}

function gapLines(report: RunReport, most: number): Line[] {
  const gaps = gapsOf(report);
  const left = gaps.length > most ? [`and ${count(gaps.length - most, 'more service')}`] : [];
  return [...gaps.slice(0, most), ...left].map((gap) => toned('caution', `  ${gap}`));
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
      remarkOf(node),
    ]),
  );
  return nodes.flatMap((node, i) => [toned(toneOf(node), `  ${rows[i]}`), ...(showsLog(node) ? logLines(node) : [])]);
}
