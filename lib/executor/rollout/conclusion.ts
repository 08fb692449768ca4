// How a run ends, however it ends.
import type { Variables } from '../../clients/variables';
import type { Journal } from '../../journal/journal';
import { readLease, type Lease } from '../../journal/lease';
import type { NodeUpdate, RunRecords } from '../../journal/run-records';
import { satisfies } from '../../manifest/identity';
import { allOf, eachAtOnce } from '../../model/async';
import type { NodeRef } from '../../model/cluster';
import type { Outcome } from '../../model/events';
import { isInterruption, isRefusal, Pause, refusal } from '../../model/finding';
import { hasFailed, holds, isEmptying, isWatched, NOTHING_EXPECTED } from '../../model/node-record';
import type { RunRecord } from '../../model/progress';
import { graceOutlastsWindows } from '../../planner/window';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { WindDown } from '../node/wind-down';
import type { SituationReader } from '../preflight/situation-reader';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';
import type { Waits } from '../waits';
import { isSuperseded } from './journal-watch';
import { judgeNodes } from './node-results';
import type { StatusWriter } from './status-writer';
import type { Watches } from './watches';

interface Uses {
  readonly spec: RunSpec;
  readonly variables: Variables;
  readonly journal: Journal;
  readonly records: RunRecords;
  readonly lease: Lease;
  readonly reporter: Reporter;
  readonly waits: Waits;
  readonly reader: SituationReader;
  readonly waiting: WaitingNodes;
  readonly parkedJobs: ParkedJobs;
  readonly windDown: WindDown;
  readonly status: StatusWriter;
  /** Copies the turns that have ended to the history. */
  readonly keepTurns: () => Promise<void>;
  readonly watches: Watches;
  /** The nodes whose turn has ended in this process. */
  readonly finished: ReadonlySet<string>;
}

export class Conclusion {
  constructor(private readonly use: Uses) {}

  /** Does the work, if there is any, then cleans up after it and records how it went. */
  async after(work: (() => Promise<'done' | 'paused'>) | undefined): Promise<Outcome> {
    const { spec, records, lease, reporter, waits, waiting } = this.use;
    reporter.started = true;
    let outcome = await (work?.() ?? Promise.resolve('done' as const)).catch((error: unknown) => {
      reporter.fail(error);
      return error instanceof Pause ? ('paused' as const) : ('halted' as const);
    });
    waits.stop(undefined);
    await this.use.watches.end();
    await waiting.deactivate();
    waits.carryOn();

    const aborted = reporter.findings.some((finding) => finding.code === 'aborted') && records.abort !== undefined;
    const clean = !lease.lost && (!work || (!(await this.isTakenOver()) && (await this.cleanUp(outcome, aborted))));
    judgeNodes(this.use, outcome === 'done');
    if (spec.halting) reporter.addFinding(refusal({ code: 'was-halting', subject: spec.name, message: spec.halting }));
    if (reporter.findings.some(isRefusal) || (!clean && outcome === 'paused')) outcome = 'halted';
    // A run that could not clean up stays on record as running, so that the next one does it.
    if (clean) await this.record(aborted ? 'aborted' : outcome);
    return outcome;
  }

  private record(outcome: RunRecord['status']): Promise<void> {
    const { findings } = this.use.reporter;
    const stops = findings.filter(isRefusal);
    const why = stops[0] ?? findings.find(({ code }) => code === 'paused');
    return this.use.status.set(outcome, why?.message, (stops.length > 0 && stops.every(isInterruption)) || undefined);
  }

  /** During its grace a run has no lease, and another process may have taken the same run up. */
  private async isTakenOver(): Promise<boolean> {
    const { spec, journal, records, lease, reporter, variables } = this.use;
    if (reporter.findings.some(({ code }) => code === 'superseded')) return true;
    if (!spec.leased || lease.held) return false;
    const [holder] = await Promise.all([readLease(variables), journal.refresh()]);
    return holder?.run === spec.name || isSuperseded(records, spec.digests);
  }

  private async cleanUp(outcome: Outcome, aborted: boolean): Promise<boolean> {
    const { spec, journal, records, reader, windDown } = this.use;
    if (spec.detach) return true;
    await journal.refresh();
    const surges = [...records.surges.values()].filter(({ unleased }) =>
      spec.leased ? !unleased : unleased?.scope === spec.scope,
    );
    const returnsNodes = outcome === 'paused' || (spec.manifest.kind === 'maintenance' && !this.isBeingMoved());
    const keepsGrace = outcome === 'paused' && graceOutlastsWindows(spec.policy);
    const undo = aborted ? 'all' : returnsNodes && !keepsGrace ? 'untouched' : 'waiting';
    const clean = await windDown.undo({ nodes: reader.ownRecords(), surges, undo });
    await this.use.keepTurns();
    if (outcome === 'done') await this.forgetVanished();
    await allOf(
      ...(outcome === 'done' && spec.leased ? [this.stopWatching()] : []),
      ...(outcome === 'done' || aborted ? [this.forgetBunchingsAndApprovals()] : []),
    );
    const stillOut = reader.ownRecords().some((record) => holds(record) && record.hold?.kind !== 'consul');
    const targets = [...records.targets.values()].filter((target) => target.scope === spec.scope);
    if (aborted || (outcome === 'done' && !stillOut)) await windDown.clearTargets(targets);
    return clean;
  }

  /** A controller that has stopped its own allocation leaves the nodes out, or its successor would begin them anew. */
  private isBeingMoved(): boolean {
    const { spec, reporter, reader } = this.use;
    const { snapshot } = reader.current();
    const isHome = ({ id }: NodeRef): boolean => snapshot.allocationsOn(id).some((each) => each.id === spec.allocation);
    const interrupted = reporter.findings.filter(isRefusal).every(isInterruption);
    return spec.allocation !== undefined && interrupted && reader.ownRecords().filter(isEmptying).some(isHome);
  }

  /** A node that has passed is remembered, since one that was collected while down may register again. */
  private async forgetVanished(): Promise<void> {
    const { spec, records, reader, parkedJobs } = this.use;
    const { nodes } = reader.current().snapshot;
    const gone = reader.ownRecords().filter((record) => !nodes.has(record.id) && !hasFailed(record));
    await eachAtOnce(gone, async (record) => {
      await parkedJobs.unpark(record);
      if (record.state !== 'done' || !satisfies(record.passed, spec.manifest, spec.digests))
        await records.forget(record);
      else await records.update(record, (each) => ({ ...each, hold: undefined }));
    });
  }

  private async forgetBunchingsAndApprovals(): Promise<void> {
    const { spec, records } = this.use;
    // A drain has no revision, so its approvals would count for the next one too.
    await allOf(
      records.clearBunchings(spec.scope),
      records.clearApprovals(() => spec.manifest.kind === 'drain' && spec.leased),
    );
  }

  private async stopWatching(): Promise<void> {
    const { records } = this.use;
    const forget: NodeUpdate = (record) => (isWatched(record) ? { ...record, ...NOTHING_EXPECTED } : record);
    const watched = [...records.nodes.values()].filter(isWatched);
    await allOf(
      records.clearGapTallies(),
      eachAtOnce(watched, (record) => records.update(record, forget)),
    );
  }
}
