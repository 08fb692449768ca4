// How a run ends, however it ends.
import type { NodeUpdate } from '../../journal/run-records';
import { satisfies } from '../../manifest/identity';
import { allOf, eachAtOnce } from '../../model/async';
import type { NodeRef } from '../../model/cluster';
import type { NodeResult, Outcome } from '../../model/events';
import { type Finding, isInterruption, isRefusal, leavesNodes, Pause, refusal } from '../../model/finding';
import {
  hasFailed,
  holds,
  isEmptying,
  isInFlight,
  isUndo,
  isWatched,
  MENDED_BY_HAND,
  NOTHING_EXPECTED,
} from '../../model/node-record';
import { type Ending, outcomeOf, whyNotDone } from '../../planner/outcome';
import type { Situation } from '../../planner/situation';
import { triage } from '../../planner/triage';
import { graceOutlastsWindows } from '../../planner/window';
import type { Archive } from '../archive';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import type { RunKit } from '../kit';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { WindDown } from '../node/wind-down';
import type { SituationReader } from '../preflight/situation-reader';
import type { Reporter } from '../reporter';
import type { StatusWriter } from './status-writer';
import { isSuperseded, type Watches } from './watches';

interface Uses extends RunKit {
  readonly reader: SituationReader;
  readonly waiting: WaitingNodes;
  readonly parkedJobs: ParkedJobs;
  readonly windDown: WindDown;
  readonly status: StatusWriter;
  readonly archive: Archive;
  readonly watches: Watches;
  /** The nodes whose turn has ended in this process. */
  readonly finished: ReadonlySet<string>;
}

export class Conclusion {
  /** Those of the plan, if the run only finishes its nodes in flight. */
  refusals: readonly Finding[] = [];

  constructor(private readonly use: Uses) {}

  /** Does the work, if there is any, then cleans up after it and records how it went. */
  async after(work: (() => Promise<'finished' | 'paused'>) | undefined): Promise<Ending> {
    const { terms, records, claims, reporter, waits, waiting } = this.use;
    reporter.started = true;
    let ending: Ending = await (work?.() ?? Promise.resolve('finished' as const)).catch((error: unknown) => {
      reporter.fail(error);
      return error instanceof Pause ? 'paused' : 'halted';
    });
    waits.stop(undefined);
    await this.use.watches.end();
    await waiting.deactivate();
    waits.carryOn();

    const aborted = reporter.findings.some((finding) => finding.code === 'aborted') && records.abort !== undefined;
    const isOurs = !claims.lost && !(work && (await this.isTakenOver()));
    const cleansUp = isOurs && work !== undefined && !terms.detach;
    const clean = cleansUp ? await this.undo(ending, aborted) : isOurs;
    // After the last change to a node, and before any record is forgotten.
    this.judge(ending);
    if (cleansUp) await this.tidyRecords(ending === 'finished', aborted);
    if (!clean && ending === 'paused') ending = 'halted';
    // A run that could not clean up stays on record as running, so that the next one does it.
    if (clean) await this.record(aborted ? 'aborted' : outcomeOf(ending, reporter.findings));
    return ending;
  }

  private judge(ending: Ending): void {
    const { terms, reporter, reader, finished } = this.use;
    const situation = reader.current(finished);
    const work = { turns: [...reporter.results.values()], detach: terms.detach };
    for (const finding of ending === 'finished' ? whyNotDone(situation, work) : []) reporter.addFinding(finding);
    if (terms.halting)
      reporter.addFinding(refusal({ code: 'was-halting', subject: terms.name, message: terms.halting }));
    reportUnfinished(reporter, situation);
  }

  private record(outcome: Outcome | 'aborted'): Promise<void> {
    const { findings } = this.use.reporter;
    const stops = findings.filter(isRefusal);
    const why = stops[0] ?? findings.find(({ code }) => code === 'paused');
    const onlyFor = (cause: (finding: Finding) => boolean): true | undefined =>
      (stops.length > 0 && stops.every(cause)) || undefined;
    return this.use.status.set(outcome === 'refused' ? 'halted' : outcome, why?.message, {
      // A controller goes on after an interruption, catches up on nodes, and plans again after a refusal.
      mayGoOn: onlyFor((finding) => isInterruption(finding) || leavesNodes(finding) || this.refusals.includes(finding)),
      onlySkipped: onlyFor(({ code }) => code === 'skipped'),
    });
  }

  /** During a grace the lease is on offer, and another process may have taken the same run up. */
  private async isTakenOver(): Promise<boolean> {
    const { terms, journal, records, claims, reporter, waits } = this.use;
    if (reporter.findings.some(({ code }) => code === 'superseded')) return true;
    if (claims.held) return false;
    if (!(await claims.acquire(terms, waits.signal, () => false))) return true;
    await journal.refresh();
    return isSuperseded(records, terms);
  }

  private async undo(ending: Ending, aborted: boolean): Promise<boolean> {
    const { terms, journal, records, reader, windDown } = this.use;
    await allOf(journal.refresh(), this.use.claims.owners.refresh());
    const surges = [...records.surges.values()].filter(({ scope }) => scope === terms.scope);
    const returnsNodes = ending === 'paused' || (terms.returnsNodes && !this.isBeingMoved());
    const keepsGrace =
      ending === 'paused' &&
      (graceOutlastsWindows(terms.policy) || (terms.policy.grace > 0 && this.use.status.forWindows));
    const undo = aborted ? 'all' : returnsNodes && !keepsGrace ? 'untouched' : 'waiting';
    const clean = await windDown.undo({ nodes: reader.ownRecords(), surges, undo });
    await this.use.archive.keepTurns();
    return clean;
  }

  private async tidyRecords(finished: boolean, aborted: boolean): Promise<void> {
    const { terms, records, reader, windDown } = this.use;
    if (finished) await this.forgetVanished();
    await allOf(
      ...(finished && terms.returnsNodes ? [this.stopWatching()] : []),
      ...(finished ? [records.clearGapTallies(terms.scope)] : []),
      ...(finished || aborted ? [this.forgetBunchingsAndApprovals()] : []),
    );
    const stillOut = reader.ownRecords().some((record) => holds(record) && record.hold?.kind !== 'consul');
    const targets = [...records.targets.values()].filter((target) => target.scope === terms.scope);
    if (aborted || (finished && !stillOut)) await windDown.clearTargets(targets);
  }

  /** A controller that has stopped its own allocation leaves the nodes out, or its successor would begin them anew. */
  private isBeingMoved(): boolean {
    const { terms, reporter, reader } = this.use;
    const { snapshot } = reader.current();
    const isHome = ({ id }: NodeRef): boolean =>
      snapshot.allocationsOn(id).some((each) => each.id === terms.allocation);
    const interrupted = reporter.findings.filter(isRefusal).every(isInterruption);
    return terms.allocation !== undefined && interrupted && reader.ownRecords().filter(isEmptying).some(isHome);
  }

  /** A node that has passed is remembered, since one that was collected while down may register again. */
  private async forgetVanished(): Promise<void> {
    const { terms, records, reader, parkedJobs } = this.use;
    const { nodes } = reader.current().snapshot;
    const gone = reader.ownRecords().filter((record) => !nodes.has(record.id) && !hasFailed(record));
    await eachAtOnce(gone, async (record) => {
      await parkedJobs.unpark(record);
      // One that has the job must still be undone if it comes back.
      if (
        record.state !== 'done' ||
        !(isUndo(terms.digests) || satisfies(record.passed, terms.manifest, terms.digests))
      )
        await records.forget(record);
      else await records.update(record, (each) => ({ ...each, hold: undefined }));
    });
  }

  private async forgetBunchingsAndApprovals(): Promise<void> {
    const { terms, records } = this.use;
    // A drain has no revision, so its approvals would count for the next one too.
    await allOf(
      records.clearBunchings(terms.scope),
      records.clearApprovals(() => !terms.returnsNodes && terms.keepsRecord),
    );
  }

  private async stopWatching(): Promise<void> {
    const { records } = this.use;
    const forget: NodeUpdate = (record) => (isWatched(record) ? { ...record, ...NOTHING_EXPECTED } : record);
    const watched = [...records.nodes.values()].filter(isWatched);
    await eachAtOnce(watched, (record) => records.update(record, forget));
  }
}

/** Adds the nodes that this process has not finished to the report. */
export function reportUnfinished(reporter: Reporter, situation: Situation): void {
  const { results } = reporter;
  const { undo } = reporter.about;
  const { resumed, queue, done, failed, skipped } = triage(situation);
  const add: Reporter['result'] = ({ id, name }, result) => {
    if (!results.has(id)) results.set(id, { id, name, ...result });
  };
  for (const record of failed) {
    const { state: result, failure, startedAt, endedAt, moves, rebooted } = record;
    add(record, { result, undo, ...failure, startedAt, endedAt, moves, rebooted });
  }
  for (const node of resumed) {
    const record = situation.progress.nodes.get(node.id);
    add(node, { result: isInFlight(record) || holds(record) ? 'held' : 'not-reached' });
  }
  for (const node of skipped) add(node, { result: 'skipped', message: node.reason });
  for (const node of queue) add(node, { result: 'not-reached' });
  const earlier = done
    .filter(({ id }) => !results.has(id))
    .map((node): NodeResult => {
      const record = situation.progress.nodes.get(node.id);
      const { state, startedAt, endedAt, moves, rebooted } = record ?? {};
      // Its times are those of the turn that failed.
      if (record?.state === 'done' && record.message === MENDED_BY_HAND)
        return { ...node, result: 'done', byHand: true, message: record.message };
      return { ...node, result: state === 'drained' ? state : 'done', undo, startedAt, endedAt, moves, rebooted };
    });
  if (earlier.length > 0) reporter.about = { ...reporter.about, earlier };
}
