import type { RunEvent } from '../model/events';
import type { InFlight, LiveView, Wait } from '../model/live';
import { nodesIn } from './plan-summary';
import { wentWrong } from './run-summary';

/** Where a run stands, from its events. */
export class RunState {
  wave?: { readonly number: number; readonly of: number };
  undo?: boolean;
  readonly inFlight = new Map<string, InFlight>();
  readonly waits = new Map<string, Wait>();
  readonly ended = new Set<string>();
  readonly failed = new Set<string>();
  private planned = 0;

  constructor(public startedAt: number) {}

  get total(): number {
    return Math.max(this.planned, this.ended.size + this.inFlight.size);
  }

  take(event: RunEvent): void {
    switch (event.type) {
      case 'planned':
        this.planned = nodesIn(event.plan);
        this.undo = event.plan.undo;
        this.ended.clear();
        this.failed.clear();
        break;
      case 'wave':
        this.wave = { number: event.wave, of: event.waves };
        break;
      case 'step':
        for (const node of event.nodes) {
          if (this.ended.has(node.id) || this.inFlight.get(node.id)?.step === event.step) continue;
          this.inFlight.set(node.id, { node, step: event.step, since: event.time });
        }
        break;
      case 'rest':
        this.inFlight.delete(event.node.id);
        break;
      case 'rebalance':
        this.wave = undefined;
        break;
      case 'waiting': {
        const { subject, reason, routine, usual } = event;
        if (reason === undefined) this.waits.delete(subject);
        else
          this.waits.set(subject, {
            subject,
            reason,
            routine,
            usual,
            since: this.waits.get(subject)?.since ?? event.time,
          });
        break;
      }
      case 'log': {
        const known = this.inFlight.get(event.node.id);
        if (known && event.line.trim()) this.inFlight.set(event.node.id, { ...known, lastLog: event.line });
        break;
      }
      case 'node': {
        const begun = this.inFlight.delete(event.node.id);
        // A node that was skipped from the start is in no wave.
        if (begun || event.node.result !== 'skipped') this.ended.add(event.node.id);
        if (wentWrong(event.node)) this.failed.add(event.node.id);
        break;
      }
      case 'finished':
        this.inFlight.clear();
        this.waits.clear();
        this.wave = undefined;
    }
  }

  view(): LiveView {
    const { startedAt, total, wave, undo } = this;
    const [inFlight, waits] = [[...this.inFlight.values()], [...this.waits.values()]];
    return { startedAt, total, ended: this.ended.size, failed: this.failed.size, wave, undo, inFlight, waits };
  }
}
