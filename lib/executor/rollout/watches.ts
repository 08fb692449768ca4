// What looks after a run in the background, from its start until its conclusion.
import type { RunRecords } from '../../journal/run-records';
import type { NodeRef } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { isHeldForItsTurn, sameDigests } from '../../model/node-record';
import { type Cordons, releasedMidway } from '../cordons/cordons';
import type { RunKit } from '../kit';
import { begin } from '../node/life';
import type { Outcomes } from '../node/outcomes';
import type { Terms } from '../terms';
import type { Waits } from '../waits';
import type { CopyCounts } from '../workloads/copy-counts';
import type { GapLimits } from '../workloads/gap-limits';
import type { Stays } from '../workloads/stays';
import type { Recovery } from './recovery';

interface Uses extends RunKit {
  readonly haltableWaits: Waits;
  readonly cordons: Cordons;
  readonly outcomes: Outcomes;
  readonly recovery: Recovery;
  readonly copyCounts: CopyCounts;
  readonly gapLimits: GapLimits;
  readonly stays: Stays;
  readonly findReleased: () => NodeRef | undefined;
  /** Only where jobs are parked. It ends with the run's waits. */
  readonly unparkSilentNodes?: () => Promise<void>;
}

export const JOURNAL_POLL_MS = 2000;

export const abortedProblem = (subject: string): Problem =>
  Problem.of({ code: 'aborted', subject, message: `${subject} was aborted` });

/** While a run's lease is on offer, as in a grace, a newer revision may take its name over. */
export const isSuperseded = ({ run }: RunRecords, { digests, keepsRecord }: Terms): boolean =>
  keepsRecord && run !== undefined && !sameDigests(run.work, digests);

export function supersededProblem(subject: string): Problem {
  const message = `another revision or job of ${subject} was applied meanwhile, and goes on in its place`;
  return Problem.of({ code: 'superseded', subject, message });
}

export class Watches {
  private readonly underWay = new Set<Promise<void>>();
  private readonly loops: (Promise<void> | undefined)[] = [];

  constructor(private readonly use: Uses) {}

  start(): void {
    const { view, haltableWaits, unparkSilentNodes } = this.use;
    view.onOpened = (node): void => this.onOpened(node);
    this.loops.push(this.watchOthers(), unparkSilentNodes?.().catch(haltableWaits.stop));
  }

  /** Resolves when no node is being closed again. */
  async settled(): Promise<void> {
    while (this.underWay.size > 0) await Promise.all(this.underWay);
  }

  /** Resolves when nothing changes the cluster in the background any more. The run's waits must have been stopped. */
  async end(): Promise<void> {
    this.use.view.onOpened = undefined;
    await Promise.all([this.use.copyCounts.end(), this.settled(), ...this.loops]);
  }

  /** Stops the run on an `abort`, a newer revision, or a `release` of a node that is being emptied. */
  private async watchOthers(): Promise<void> {
    const { terms, clock, records, claims, waits, recovery, findReleased } = this.use;
    const { signal } = waits;
    try {
      while (!signal.aborted) {
        this.use.gapLimits.noteOthersMoves();
        const released = findReleased();
        if (records.abort) throw abortedProblem(terms.name);
        if (isSuperseded(records, terms)) throw supersededProblem(terms.name);
        if (released) throw releasedMidway(terms.name, released);
        if (claims.held && records.stays.size > 0) await this.use.stays.look().catch(this.use.haltableWaits.stop);
        await clock.sleep(JOURNAL_POLL_MS, signal);
        if (!signal.aborted) await (claims.held ? recovery.afterOthers() : this.use.journal.refresh());
      }
    } catch (error) {
      if (waits.signal === signal) waits.stop(error);
    }
  }

  /** Somebody may open a node that the run has taken out, at any step. */
  private onOpened(node: NodeRef): void {
    const { scope, records, haltableWaits, cordons } = this.use;
    const record = records.of(node);
    if (!isHeldForItsTurn(record) || record?.hold?.scope !== scope || cordons.isChanging(node)) return;
    const task = this.closeAgain(node)
      .catch(haltableWaits.stop)
      .finally(() => this.underWay.delete(task));
    this.underWay.add(task);
  }

  private async closeAgain(node: NodeRef): Promise<void> {
    const { clock, records, claims, cordons, outcomes } = this.use;
    // During a grace, another process of this run may be opening it to park.
    if (!(await claims.isStillOurs())) return;
    if ((await cordons.closeIfReopened(node)) !== 'closed' || records.of(node)?.state !== 'drained') return;
    // Work may have landed on it, so it gets another turn.
    await records.update(node, (record) => (record.state === 'drained' ? begin(clock.date())(record) : record));
    outcomes.reconsider(node);
  }
}
