import type { NodeCounts } from '../model/controller';
import type { NodeResult } from '../model/events';
import type { Triage } from '../planner/triage';

const COUNTED_AS: Partial<Record<NodeResult['result'], keyof NodeCounts>> = {
  done: 'done',
  drained: 'done',
  failed: 'failed',
  unknown: 'failed',
};

export function countsOf({ done, resumed, queue, joined, failed, skipped }: Triage): NodeCounts {
  const left = resumed.length + queue.length + joined.length;
  return { done: done.length, left, failed: failed.length, skipped: skipped.length };
}

/** During a pass the counts follow its events, which saves reading the journal again. */
export function countedIn(counts: NodeCounts, { result }: NodeResult): NodeCounts {
  const kind = COUNTED_AS[result];
  return kind ? { ...counts, [kind]: counts[kind] + 1, left: Math.max(0, counts.left - 1) } : counts;
}
