import type { NodeRef } from '../../model/cluster';
import type { NodeResult } from '../../model/events';
import type { PastTurn } from '../../model/history';
import type { StepTime } from '../../model/steps';
import { PHASE_OF, type Phase } from './phases';

export interface Span {
  readonly phase: Phase;
  readonly from: number;
  /** Absent while it lasts. */
  to?: number;
}

/** What one node has been through. */
export interface Track extends NodeRef {
  spans: Span[];
  /** Those that have ended, the oldest first. */
  turns: PastTurn[];
  wave?: number;
  result?: NodeResult;
}

/** Steps of one turn that follow each other in one phase are one span. */
export function spansOf(steps: readonly StepTime[] = []): Span[] {
  const spans: Span[] = [];
  for (const { step, startedAt: from, endedAt: to } of steps) {
    const last = spans.at(-1);
    if (last) last.to ??= from;
    if (last?.phase === PHASE_OF[step] && last.to === from) last.to = to;
    else spans.push({ phase: PHASE_OF[step], from, to });
  }
  return spans;
}
