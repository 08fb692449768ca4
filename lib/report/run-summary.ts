// What a run's report says, in the words that its text, its Markdown and its HTML page share.
import { group as groupBy } from 'd3-array';
import { naturalOrder } from '../model/collections';
import type { NodeResult, RunReport } from '../model/events';
import { describeOutputs } from '../model/outputs';
import { describeWho } from '../model/who';
import { count, formatDuration, formatTime, some } from '../model/words';
import type { Tone } from './lines';
import { otherResultsOf, ownResultsOf, totalsOf } from './whole-revision';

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

export const OUTCOMES = {
  done: { tone: 'good', icon: '✅' },
  paused: { tone: 'caution', icon: '⏸️' },
  halted: { tone: 'bad', icon: '⛔' },
  refused: { tone: 'bad', icon: '⛔' },
} as const;

export const MOST_IN_SUMMARY = { nodes: 20, logs: 3, gaps: 5 };

export const wentWrong = (node: Pick<NodeResult, 'result'>): boolean =>
  node.result === 'failed' || node.result === 'unknown';

/** Nobody may read "done" of a revision that was taken back. */
export const doneOrUndone = (word: string, undo: boolean | undefined): string =>
  undo && word === 'done' ? 'undone' : word;

export function resultOf(node: Pick<NodeResult, 'result' | 'undo' | 'byHand'>): string {
  if (node.undo && wentWrong(node)) return `undo ${node.result}`;
  return doneOrUndone(node.result, node.undo).replace('-', ' ') + (node.byHand ? ' by hand' : '');
}

export function revisionIn({ revision, undo }: Pick<RunReport, 'revision' | 'undo'>): string | undefined {
  if (revision === undefined) return undo ? 'undo' : undefined;
  return `${undo ? 'undo of ' : ''}revision ${revision}`;
}

/** What a run's refusals are labelled. One that is still going on has no report. */
export const stopWord = (report: RunReport | undefined): string =>
  !report || report.outcome === 'done' ? 'error' : report.outcome;

export function toneOf(node: NodeResult): Tone | undefined {
  if (wentWrong(node)) return 'bad';
  return node.result === 'skipped' || node.result === 'held' ? 'caution' : undefined;
}

export function tookOf({ startedAt, endedAt }: NodeResult): string {
  return startedAt === undefined || endedAt === undefined ? '' : formatDuration(endedAt - startedAt);
}

export const byResult = (nodes: readonly NodeResult[]): NodeResult[] =>
  nodes.toSorted((a, b) => RESULTS.indexOf(a.result) - RESULTS.indexOf(b.result) || naturalOrder(a.name, b.name));

/** What stands in place of "done" if the command has succeeded, but has not carried a run out. */
export function summaryOf({ outcome, summary, nodes }: RunReport): string | undefined {
  if (outcome !== 'done') return undefined;
  const released = nodes.length > 0 && nodes.every(({ result }) => result === 'released');
  return summary ?? (released ? `released ${count(nodes.length, 'node')}` : undefined);
}

export function outcomeOf(report: RunReport): string {
  if (report.outcome === 'refused') {
    const restored = report.findings.filter(({ code }) => code === 'restored').map(({ message }) => message);
    return restored.length > 0 ? `refused, after it ${some(restored, 3)}` : 'refused, nothing was changed';
  }
  const took = formatDuration(report.endedAt - report.startedAt);
  return `${doneOrUndone(report.outcome, report.undo)} ${report.outcome === 'done' ? 'in' : 'after'} ${took}`;
}

export function tallyOf(report: RunReport): string {
  const results = [...groupBy(byResult(report.nodes), resultOf)].map(
    ([result, nodes], index) => `${index === 0 ? count(nodes.length, 'node') : nodes.length} ${result}`,
  );
  const { story, earlier = [] } = report;
  const own = totalsOf(report.nodes);
  const { moves, reboots, failures } = story ? totalsOf([...story.turns, ...story.inFlight]) : own;
  const allMoves = moves + (story?.otherMoves ?? 0);
  const counts = [reboots && count(reboots, 'reboot'), allMoves && count(allMoves, 'move')];
  const isMore = moves > own.moves || reboots > own.reboots || failures > own.failures;
  const byHand = earlier.filter((node) => node.byHand).length;
  const passed = earlier.length - byHand;
  return [
    results.join(', '),
    ...(isMore ? [] : counts),
    passed && `${count(passed, 'node')} ${doneOrUndone('done', report.undo)} earlier`,
    byHand && `${count(byHand, 'node')} mended by hand`,
    isMore && `${[...counts, failures && count(failures, 'failure')].filter(Boolean).join(', ')} in all`,
  ]
    .filter(Boolean)
    .join('; ');
}

export function describeOutcome(report: RunReport): string {
  const tally = report.outcome === 'refused' ? '' : tallyOf(report);
  return summaryOf(report) ?? `${outcomeOf(report)}${tally && ` (${tally})`}`;
}

export const periodOf = ({ startedAt, endedAt, story }: RunReport): string =>
  `from ${formatTime(Math.min(startedAt, story?.startedAt ?? Infinity))} to ${formatTime(endedAt)}`;

/** Which revision ran, and for whom. */
export const originOf = ({ revision, undo, by }: RunReport): string =>
  [revisionIn({ revision, undo }), by && `by ${describeWho(by)}`].filter(Boolean).join(', ');

/** One for each turn, and for each node that has had none. What other processes did comes last. */
export const allNodesOf = (report: RunReport): NodeResult[] => [
  ...byResult(ownResultsOf(report)),
  ...otherResultsOf(report).map((node) => ({
    ...node,
    message: wentWrong(node) ? `an earlier try: ${node.message}` : (node.message ?? 'before this run was resumed'),
  })),
];

export const remarkOf = ({ message, outputs }: NodeResult): string =>
  [message, outputs && describeOutputs(outputs)].filter(Boolean).join('; ');
