import type { Clock } from '../model/clock';
import type { NodeRef } from '../model/cluster';
import type { EventBody, NodeResult, RunEvent, RunReport, Step } from '../model/events';
import { findingsOf, note, type Finding } from '../model/finding';

/** Emits what one command does, and gathers what its closing report will say. */
export class Reporter {
  readonly findings: Finding[] = [];
  readonly results = new Map<string, NodeResult>();
  about: Pick<RunReport, 'revision' | 'undo' | 'by' | 'earlier' | 'story' | 'summary'> = {};
  /** Set before the first change. Until then, an error is a refusal. */
  started = false;
  private readonly found = new Set<string>();

  constructor(
    private readonly send: (event: RunEvent) => void,
    private readonly clock: Clock,
  ) {}

  emit(event: EventBody): void {
    // Each event is made for this call, and a spread of so many shapes is slow.
    this.send(Object.assign(event, { time: this.clock.date() }));
  }

  step(step: Step, nodes: readonly NodeRef[], copies?: number): void {
    if (nodes.length > 0) this.emit({ type: 'step', step, nodes: nodes.map(({ id, name }) => ({ id, name })), copies });
  }

  say(message: string): void {
    this.emit({ type: 'action', message });
  }

  /** For what every run does. Only a verbose log has it. */
  mention(message: string): void {
    this.emit({ type: 'action', message, routine: true });
  }

  /** The last line of a command that does not carry a run out, in place of "done". It follows the run's name. */
  sumUp(summary: string): void {
    this.about = { ...this.about, summary };
  }

  /** For what a dead run had left. It is kept for the report, which may otherwise say that nothing was changed. */
  restored(message: string): void {
    this.say(message);
    this.findings.push(note({ code: 'restored', subject: 'recovery', message }));
  }

  /** A refusal is shown only by the closing report. */
  addFinding(finding: Finding): void {
    if (this.found.has(finding.message)) return;
    this.found.add(finding.message);
    this.findings.push(finding);
    if (finding.severity !== 'refusal') this.emit({ type: 'finding', finding });
  }

  fail(error: unknown): void {
    for (const finding of findingsOf(error)) this.addFinding(finding);
  }

  result({ id, name }: NodeRef, result: Omit<NodeResult, keyof NodeRef>): void {
    const isOfUndo = this.about.undo && ['done', 'failed', 'unknown'].includes(result.result);
    const node = { id, name, ...(isOfUndo && { undo: true }), ...result };
    this.results.set(id, node);
    this.emit({ type: 'node', node });
  }
}
