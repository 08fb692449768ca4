// Keeps a pass that got nowhere from being made again and again.
import type { RunReport } from '../model/events';
import { isFault, isRefusal, leavesNodes, type Finding } from '../model/finding';
import { stateOf, type Intent } from './intent';
import type { PassResult } from './run-operations';

/** What stopped a pass, unless it was only interrupted. */
const faultOf = ({ findings }: PassResult): Finding | undefined => findings.find(isFault);

/** The passes of one run since it last came to rest. */
export class Attempts {
  private count = 0;
  private last?: PassResult & { readonly at: number };

  constructor(private readonly pace: { readonly rest: number; readonly slow: number }) {}

  get wasRefused(): boolean {
    return this.last?.outcome === 'refused' && faultOf(this.last) !== undefined;
  }

  /** A fault is reported once, and a pass that was only interrupted goes on by itself. */
  readonly isNews = (report: RunReport): boolean => {
    if (!report.findings.some(isRefusal)) return true;
    const fault = faultOf(report);
    return fault !== undefined && fault.code !== (this.last && faultOf(this.last)?.code);
  };

  record({ outcome, findings }: PassResult, at: number): void {
    this.count++;
    this.last = { outcome, findings, at };
  }

  reset(): void {
    this.count = 0;
    this.last = undefined;
  }

  /** What to wait for before the next one, if anything. */
  delay(date: number): Intent | undefined {
    const { last, count, pace } = this;
    if (!last) return undefined;
    const until = last.at + Math.min(pace.slow, pace.rest * 4 ** (count - 1));
    if (date >= until) return undefined;
    const fault = faultOf(last);
    if (!fault) return { state: 'waiting', why: 'it goes on shortly', until };
    if (last.findings.filter(isFault).every(leavesNodes)) return { state: 'waiting', why: fault.message, until };
    return { ...stateOf(last.outcome === 'refused' ? 'refused' : 'halted', forController(fault)), until };
  }
}

/** A deploy with no change stores nothing, so it would not renew the review. */
function forController(finding: Finding): Finding {
  if (finding.code !== 'new-risk') return finding;
  const again = `apply its manifest again, or deploy it with any change, such as a new revision`;
  return { ...finding, remedy: `mend that, or have the risk reviewed: ${again}` };
}
