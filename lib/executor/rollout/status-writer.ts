import { revisionOf } from '../../manifest/kinds';
import { childController } from '../../model/async';
import type { ExpectedEnd } from '../../model/estimate';
import { findingsOf, isFault } from '../../model/finding';
import type { Plan } from '../../model/plan';
import { sameDigests } from '../../model/node-record';
import type { RunRecord } from '../../model/progress';
import { clip } from '../../model/words';
import { labelsOf } from '../../planner/pace';
import type { RunKit } from '../kit';

/** Most reasons to wait are over sooner, and are not worth a write. */
const SHOWN_AFTER_MS = 1500;
const LEAST_SLACK_MS = 10_000;

/** The run's own entry in the journal, which `status` shows. A drain out of turn keeps none. */
export class StatusWriter {
  groupSize = 0;
  cordon?: Plan['cordon']['mode'];
  /** For a pause that lasts until an owner's window. */
  forWindows?: boolean;
  expectedEnd?: ExpectedEnd;
  private reasons?: readonly string[];
  private timer?: AbortController;

  constructor(private readonly use: RunKit) {}

  async set(
    status: RunRecord['status'],
    message?: string,
    halt: Pick<RunRecord, 'mayGoOn' | 'onlySkipped'> = {},
  ): Promise<void> {
    const { terms, clock, records } = this.use;
    const { manifest, policy, name, digests, ticket, scope } = terms;
    this.stopShowing();
    if (!terms.keepsRecord) return;
    const { run } = records;
    const goesOn = run && sameDigests(run.work, digests) && run.scope === scope && run.status !== 'released';
    await records.setRun({
      beganAt: goesOn ? run.beganAt : clock.date(),
      ...{ name, kind: manifest.kind, status, work: digests },
      revision: revisionOf(manifest),
      ...{ groupSize: this.groupSize, ticket, scope, message, ...halt, updatedAt: clock.date() },
      halting: status === 'running' || halt.mayGoOn ? terms.halting : undefined,
      forWindows: status === 'paused' ? this.forWindows : undefined,
      expectedEnd: ['running', 'grace', 'paused'].includes(status) ? this.expectedEnd : undefined,
      ...labelsOf(policy),
      cordon: this.cordon === 'brief' ? this.cordon : undefined,
    });
  }

  /** Scripts that have started may take long to end, and a controller must not go on if this process dies meanwhile. */
  async noteHalting(error: unknown): Promise<void> {
    const { records, claims } = this.use;
    const fault = findingsOf(error).find(isFault);
    if (!fault || !claims.held) return;
    // The run's own writes report a lasting failure.
    await records.updateRun((run) => ({ ...run, halting: clip(fault.message, 300) })).catch(() => undefined);
  }

  /** Records a new estimate, if it differs enough to be worth a write. */
  showEnd(expectedEnd: ExpectedEnd): void {
    const { terms, clock, records, claims } = this.use;
    const { endsAt = 0, leftOut } = this.expectedEnd ?? {};
    const slack = Math.max(LEAST_SLACK_MS, (expectedEnd.endsAt - clock.date()) / 20);
    if (Math.abs(expectedEnd.endsAt - endsAt) < slack && String(leftOut) === String(expectedEnd.leftOut)) return;
    this.expectedEnd = expectedEnd;
    if (!terms.keepsRecord || !claims.held) return;
    // The run's own writes report a lasting failure.
    records.updateRun((run) => (run.status === 'running' ? { ...run, expectedEnd } : run)).catch(() => undefined);
  }

  /** Records, a little later, why no further node starts. */
  showWaiting(reasons: readonly string[]): void {
    const { terms, clock, records, claims } = this.use;
    this.reasons = reasons.length > 0 ? reasons.map((reason) => clip(reason, 160)) : undefined;
    const isShown = (): boolean => String(this.reasons) === String(records.run?.waitingFor);
    if (this.timer || isShown()) return;
    const timer = (this.timer = childController());
    void clock.sleep(SHOWN_AFTER_MS, timer.signal).then(async () => {
      if (timer.signal.aborted) return;
      this.timer = undefined;
      if (!terms.keepsRecord || !claims.held || isShown()) return;
      const waitingFor = this.reasons;
      // It is only for people to read, and the run's own writes report a lasting failure.
      await records
        .updateRun((run) => (run.status === 'running' ? { ...run, waitingFor } : run))
        .catch(() => undefined);
    });
  }

  stopShowing(): void {
    this.timer?.abort();
    this.timer = this.reasons = undefined;
  }
}
