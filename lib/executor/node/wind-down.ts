// What a run undoes when it stops early, and what `abort` undoes for it.
import { eachAtOnce } from '../../model/async';
import { hasEnded, isOfMaintenanceJob, isReady } from '../../model/cluster';
import { warning } from '../../model/finding';
import {
  type Attempt,
  attemptOf,
  digestsIn,
  hasFailed,
  holds,
  isComingBack,
  isEmptying,
  isHeldForItsTurn,
  isRetrying,
  isUndo,
  type NodeRecord,
} from '../../model/node-record';
import type { DiskRecord, HealthTarget, SurgeRecord } from '../../model/progress';
import { command } from '../../model/shell';
import type { Cordons } from '../cordons/cordons';
import { lackOf } from '../health/machines';
import type { Kit } from '../kit';
import type { Gates } from '../node-job/gates';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { TaskStates } from '../node-job/task-states';
import { settlePins } from '../workloads/left-pins';
import type { Pins } from '../workloads/pins';
import { restoreJob } from '../workloads/surge-edit';
import { evaluateSystemJobs } from '../workloads/system-jobs';
import { concludeStage, stopFollowingStage } from './interrupted-stage';
import { fail } from './life';
import type { PutBack } from './put-back';

interface Uses extends Kit {
  readonly cordons: Cordons;
  readonly gates: Gates;
  readonly parkedJobs: ParkedJobs;
  readonly taskStates: TaskStates;
  readonly putBack: PutBack;
  readonly pins: Pins;
}

export interface Leftovers {
  readonly nodes: readonly NodeRecord[];
  readonly surges: readonly SurgeRecord[];
  /** `waiting` leaves the wave out, as a drain must. `untouched` also returns nodes on which no task has started. */
  readonly undo: 'waiting' | 'untouched' | 'all';
}

const STOPPING_PATIENCE_MS = { untouched: 20_000, all: 15 * 60_000 };

/** A record has only digests of its system jobs, which mean nothing without the targets. */
const awaitsSystemJobs = (record: NodeRecord): boolean =>
  isHeldForItsTurn(record) ||
  (record.systemJobs !== undefined && (record.state !== 'pending' || record.attempt !== undefined));

export class WindDown {
  constructor(private readonly use: Uses) {}

  /** Does as much as it can, and reports each failure. Gives whether there was none. */
  async undo({ nodes, surges, undo }: Leftovers): Promise<boolean> {
    const { records, reporter } = this.use;
    let clean = true;
    const attempt = (work: Promise<unknown>): Promise<unknown> =>
      work.catch((error: unknown) => {
        clean = false;
        reporter.fail(error);
      });
    await Promise.all([
      ...surges.map((surge) => attempt(restoreJob(this.use, records, surge))),
      ...nodes.map((record) => attempt(this.undoNode(record, undo))),
    ]);
    if (nodes.some((record) => isHeldForItsTurn(record) && !records.of(record)?.hold))
      await attempt(evaluateSystemJobs(this.use));
    // Of a node that is back in service, only a disk whose copy was stopped has yet to be looked for.
    const isSettled = ({ node, allocation }: DiskRecord): boolean =>
      !holds(records.nodes.get(node)) && (undo === 'all' || this.use.view.allocation(allocation)?.wanted === true);
    await attempt(records.clearDisks(isSettled));
    await attempt(settlePins(this.use));
    return clean;
  }

  /** A target of no health names a system job, so it stays for as long as a node may need that job again. */
  async clearTargets(targets: readonly HealthTarget[]): Promise<void> {
    const { records } = this.use;
    const needed = [...records.nodes.values()].some(awaitsSystemJobs);
    // The next process can tell harm to a service only by its target.
    if ([...records.nodes.values()].some(({ beside }) => beside)) return;
    await eachAtOnce(
      targets.filter((target) => !needed || target.healthy > 0),
      (target) => records.clearTarget(target),
    );
    if (!needed) await eachAtOnce([...records.marks.keys()], (id) => records.setMarks(id, undefined));
  }

  private async undoNode(record: NodeRecord, undo: Leftovers['undo']): Promise<void> {
    const { records, cordons, parkedJobs } = this.use;
    const emptying = isEmptying(record) || isRetrying(record);
    const finished =
      isComingBack(record) || record.hold?.kind === 'kept' || (record.state === 'drained' && holds(record));
    if (record.state === 'running') await this.leaveStage(record, record.attempt, undo);
    else if (finished) {
      if (undo !== 'all') return this.keepClosed(record);
      if (attemptOf(record)?.joinedAfter === undefined) await this.putBack(record);
      else await this.fail(record, 'failed', 'the run was aborted before a new node had taken its place');
    } else if (isRetrying(record) && undo !== 'all') return;
    else if (emptying && attemptOf(record)) {
      if (undo === 'all') await this.fail(record, 'failed', 'the run was aborted before the node had passed');
    } else if (emptying) {
      if (undo !== 'waiting' && (await this.hasStopped(record, STOPPING_PATIENCE_MS[undo]))) await this.putBack(record);
    } else if (!hasFailed(record)) {
      await parkedJobs.unpark(record);
      await cordons.end(record);
      if (undo === 'all' && record.ahead && !record.ahead.needless)
        await records.update(record, (each) => ({ ...each, ahead: undefined }));
    } else if (undo === 'all' && !attemptOf(record)) await parkedJobs.unpark(record);
    await this.keepClosed(record);
  }

  /** It may have been open for parking just then. */
  private async keepClosed(record: NodeRecord): Promise<void> {
    const { records, cordons } = this.use;
    const now = records.of(record);
    if (now?.hold?.kind === 'wave' && now.state !== 'drained' && !hasFailed(record)) await cordons.close(record);
  }

  private async putBack(node: NodeRecord): Promise<void> {
    const { view, records, reporter, putBack } = this.use;
    const record = records.of(node);
    const lack = record?.drivers && isComingBack(record) && lackOf(record, await view.refreshNode(node.id));
    if (lack) return this.fail(record, 'failed', `it passed, but ${lack}`);
    if (record?.beside === 'ailing' && isComingBack(record))
      return this.fail(record, 'failed', 'it passed, but a service that ran beside its job no longer serves', true);
    const passed = isComingBack(record) || record?.state === 'done';
    await (passed ? putBack.finish(node) : putBack.withdraw(node));
    reporter.result(
      node,
      passed
        ? { result: 'done', undo: isUndo(digestsIn(record)) || undefined }
        : { result: 'released', message: 'put back as it was' },
    );
  }

  /** Reopening a node whose tasks are still stopping would let their successors start beside them. */
  private async hasStopped(record: NodeRecord, patience: number): Promise<boolean> {
    const { view, clock, waits } = this.use;
    const wait = { subject: record.name, everyMs: 1000, deadline: clock.now() + patience };
    const late = await waits.until(wait, async () => {
      if (record.state === 'begun' || !isReady(await view.refreshNode(record.id))) return undefined;
      const allocations = await view.refreshAllocationsOn(record.id);
      const stopping = allocations.find((each) => !each.wanted && !hasEnded(each) && !isOfMaintenanceJob(each));
      return stopping && `${stopping.job} is still stopping`;
    });
    if (late) this.stillHeld(record, late);
    return !late;
  }

  private async leaveStage(record: NodeRecord, attempt: Attempt, undo: Leftovers['undo']): Promise<void> {
    const left = await (undo === 'all' ? concludeStage : stopFollowingStage)(this.use, record, attempt);
    if (left.is === 'at work') this.stillHeld(record, left.why);
    else if (left.is === 'free') await this.putBack(record);
    else await this.fail(record, left.is, left.message);
  }

  private async fail(
    record: NodeRecord,
    state: 'failed' | 'unknown',
    message: string,
    harmed?: boolean,
  ): Promise<void> {
    const { clock, records, reporter } = this.use;
    const transition = fail(state, { message, harmed }, digestsIn(record) ?? records.run?.work);
    await records.update(record, (each) => ({ ...transition(each), endedAt: clock.date() }));
    reporter.result(record, { result: state, message });
  }

  private stillHeld({ name }: NodeRecord, why: string): void {
    const { records, reporter } = this.use;
    const remedy = `run it again to go on, or \`${command('abort', records.name)}\` once that has ended`;
    reporter.addFinding(warning({ code: 'still-held', subject: name, message: `${name} stays out: ${why}`, remedy }));
  }
}
