import { group as groupBy, sum } from 'd3-array';
import { naturalOrder } from '../model/collections';
import type { NodeResult, RunReport } from '../model/events';
import { describeWho } from '../model/who';
import { count, formatDuration, formatTime, some, yesOrNo } from '../model/words';
import { findingList } from './findings';
import { columns, sections, toned, type Line, type Tone } from './lines';
import {
  blocks,
  capitalized,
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

/** In the order in which a reader needs them. */
const RESULTS: readonly NodeResult['result'][] = [
  'failed',
  'unknown',
  'held',
  'skipped',
  'done',
  'drained',
  'released',
  'not-reached',
];

const OUTCOMES = {
  done: { tone: 'good', icon: '✅' },
  paused: { tone: 'caution', icon: '⏸️' },
  halted: { tone: 'bad', icon: '⛔' },
  refused: { tone: 'bad', icon: '⛔' },
} as const;

const MOST_IN_SUMMARY = { nodes: 20, logs: 3 };

export const wentWrong = (node: NodeResult): boolean => node.result === 'failed' || node.result === 'unknown';
export const resultOf = (node: Pick<NodeResult, 'result'>): string => node.result.replace('-', ' ');
const stopWord = (report: RunReport): string => (report.outcome === 'done' ? 'error' : report.outcome);

export function toneOf(node: NodeResult): Tone | undefined {
  if (wentWrong(node)) return 'bad';
  return node.result === 'skipped' || node.result === 'held' ? 'caution' : undefined;
}

export function tookOf({ startedAt, endedAt }: NodeResult): string {
  return startedAt === undefined || endedAt === undefined ? '' : formatDuration(endedAt - startedAt);
}

/** The message, with the exit code unless it names that itself. */
export function remarkOf({ message = '', exitCode }: NodeResult): string {
  if (!exitCode || new RegExp(`\\b(code|exit) ${exitCode}\\b`).test(message)) return message;
  return `${message}${message && ', '}exit code ${exitCode}`;
}

const logLines = (node: NodeResult): string[] => (node.log ?? []).map((line) => `    | ${line}`);

const byResult = (nodes: readonly NodeResult[]): NodeResult[] =>
  nodes.toSorted((a, b) => RESULTS.indexOf(a.result) - RESULTS.indexOf(b.result) || naturalOrder(a.name, b.name));

/** What stands in place of "done" if the command has succeeded, but has not carried a run out. */
function summaryOf({ outcome, summary, nodes }: RunReport): string | undefined {
  if (outcome !== 'done') return undefined;
  const released = nodes.length > 0 && nodes.every(({ result }) => result === 'released');
  return summary ?? (released ? `released ${count(nodes.length, 'node')}` : undefined);
}

function outcomeOf(report: RunReport): string {
  if (report.outcome === 'refused') {
    const restored = report.findings.filter(({ code }) => code === 'restored').map(({ message }) => message);
    return restored.length > 0 ? `refused, after it ${some(restored, 3)}` : 'refused, nothing was changed';
  }
  const took = formatDuration(report.endedAt - report.startedAt);
  return `${report.outcome} ${report.outcome === 'done' ? 'in' : 'after'} ${took}`;
}

function tallyOf(report: RunReport): string {
  const results = [...groupBy(byResult(report.nodes), resultOf)].map(
    ([result, nodes], index) => `${index === 0 ? count(nodes.length, 'node') : nodes.length} ${result}`,
  );
  const moves = sum(report.nodes, (node) => node.moves ?? 0);
  const reboots = report.nodes.filter((node) => node.rebooted).length;
  const earlier = report.earlier?.length;
  return [
    results.join(', '),
    reboots && count(reboots, 'reboot'),
    moves && count(moves, 'move'),
    earlier && `${count(earlier, 'node')} done earlier`,
  ]
    .filter(Boolean)
    .join('; ');
}

export function describeOutcome(report: RunReport): string {
  const tally = report.outcome === 'refused' ? '' : tallyOf(report);
  return summaryOf(report) ?? `${outcomeOf(report)}${tally && ` (${tally})`}`;
}

const outcomeLine = (report: RunReport): Line =>
  toned(summaryOf(report) ? 'strong' : OUTCOMES[report.outcome].tone, `${report.name}: ${describeOutcome(report)}`);

const periodOf = (report: RunReport): string => `from ${formatTime(report.startedAt)} to ${formatTime(report.endedAt)}`;

/** Which revision ran, and for whom. */
export const originOf = ({ revision, by }: RunReport): string =>
  [revision !== undefined && `revision ${revision}`, by && `by ${describeWho(by)}`].filter(Boolean).join(', ');

/** Those that an earlier process finished come last. */
export const allNodesOf = (report: RunReport): NodeResult[] => [
  ...byResult(report.nodes),
  ...byResult(report.earlier ?? []).map((node) => ({
    ...node,
    message: node.message ?? 'before this run was resumed',
  })),
];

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
      remarkOf(node),
    ]),
  );
  return nodes.flatMap((node, i) => [toned(toneOf(node), `  ${rows[i]}`), ...(showsLog(node) ? logLines(node) : [])]);
}

export function reportMarkdown(report: RunReport): string {
  const summary = summaryOf(report);
  const heading = summary
    ? `### ${code(report.name)}: ${sentence(summary)}`
    : `### ${OUTCOMES[report.outcome].icon} ${code(report.name)}: ${outcomeOf(report)}`;
  const nodes = allNodesOf(report);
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
      logs(failed, Math.min(most, 10)),
      folded(`Logs of ${count(passed.length, 'node')} that passed`, logs(passed, Math.min(most, 20))),
    );
  });
}
