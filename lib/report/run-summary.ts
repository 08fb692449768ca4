// What a run's report says, in the words that its text, its Markdown and its HTML page share.
import { group as groupBy, sum } from 'd3-array';
import { naturalOrder } from '../model/collections';
import type { NodeResult, RunReport } from '../model/events';
import { describeWho } from '../model/who';
import { count, formatDuration, formatTime, some } from '../model/words';
import type { Tone } from './lines';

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

export const MOST_IN_SUMMARY = { nodes: 20, logs: 3 };

export const wentWrong = (node: Pick<NodeResult, 'result'>): boolean =>
  node.result === 'failed' || node.result === 'unknown';

/** Nobody may read "done" of a revision that was taken back. */
export const doneOrUndone = (word: string, undo: boolean | undefined): string =>
  undo && word === 'done' ? 'undone' : word;

export const resultOf = (node: Pick<NodeResult, 'result' | 'undo'>): string =>
  node.undo && wentWrong(node) ? `undo ${node.result}` : doneOrUndone(node.result, node.undo).replace('-', ' ');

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
  const moves = sum(report.nodes, (node) => node.moves ?? 0);
  const reboots = report.nodes.filter((node) => node.rebooted).length;
  const earlier = report.earlier?.length;
  return [
    results.join(', '),
    reboots && count(reboots, 'reboot'),
    moves && count(moves, 'move'),
    earlier && `${count(earlier, 'node')} ${doneOrUndone('done', report.undo)} earlier`,
  ]
    .filter(Boolean)
    .join('; ');
}

export function describeOutcome(report: RunReport): string {
  const tally = report.outcome === 'refused' ? '' : tallyOf(report);
  return summaryOf(report) ?? `${outcomeOf(report)}${tally && ` (${tally})`}`;
}

export const periodOf = (report: RunReport): string =>
  `from ${formatTime(report.startedAt)} to ${formatTime(report.endedAt)}`;

/** Which revision ran, and for whom. */
export const originOf = ({ revision, undo, by }: RunReport): string =>
  [revisionIn({ revision, undo }), by && `by ${describeWho(by)}`].filter(Boolean).join(', ');

/** Those that an earlier process finished come last. */
export const allNodesOf = (report: RunReport): NodeResult[] => [
  ...byResult(report.nodes),
  ...byResult(report.earlier ?? []).map((node) => ({
    ...node,
    message: node.message ?? 'before this run was resumed',
  })),
];
