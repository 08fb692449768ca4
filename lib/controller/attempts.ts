// Keeps a pass that got nowhere from being made again and again.
import type { RunReport } from '../model/events';
import { isInterruption, isRefusal, type Finding } from '../model/finding';
import { command } from '../model/words';
import { stateOf, type Move } from './next-move';

/** The passes of one run since it last came to rest. */
export class Attempts {
  /** Why the last one was refused, if it was. */
  refusal?: Finding;
  private count = 0;
  private last = { at: 0, why: '' };

  constructor(private readonly pace: { readonly rest: number; readonly slow: number }) {}

  /** A refusal is reported once, and a pass that was only interrupted goes on by itself. */
  readonly isNews = ({ outcome, findings }: RunReport): boolean => {
    const stops = findings.filter(isRefusal);
    if (stops.length > 0 && stops.every(isInterruption)) return false;
    return outcome !== 'refused' || stops[0]?.code !== this.refusal?.code;
  };

  record({ name, outcome, findings }: Pick<RunReport, 'name' | 'outcome' | 'findings'>, at: number): void {
    const [stop] = findings.filter(isRefusal);
    this.count++;
    this.last = { at, why: stop?.message ?? `the last pass ended as ${outcome}` };
    this.refusal = outcome === 'refused' && stop && !isInterruption(stop) ? forController(name, stop) : undefined;
  }

  reset(): void {
    this.count = 0;
    this.refusal = undefined;
  }

  /** What to wait for before the next one, if anything. */
  delay(date: number): Move | undefined {
    const { rest, slow } = this.pace;
    const until = this.last.at + (this.count === 0 ? -Infinity : Math.min(slow, rest * 4 ** (this.count - 1)));
    if (date >= until) return undefined;
    if (this.refusal) return { ...stateOf('refused', this.refusal), until };
    return { state: 'waiting', why: `it is about to go on: ${this.last.why}`, until };
  }
}

/** A deploy with no change stores nothing, so it would not renew the review. */
function forController(name: string, finding: Finding): Finding {
  if (finding.code !== 'new-risk') return finding;
  const again = `${command('apply')} SOURCE --name ${name}`;
  return { ...finding, remedy: `mend that, or accept the risk by handing the run over again with \`${again}\`` };
}
