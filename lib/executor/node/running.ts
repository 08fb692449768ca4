// Takes an empty node through the job, the reboot and verify.
import type { Nomad } from '../../clients/nomad';
import type { View } from '../../cluster/view';
import type { Journal } from '../../journal/journal';
import type { RunRecords } from '../../journal/run-records';
import type { Clock } from '../../model/clock';
import { isReady, type NodeRef } from '../../model/cluster';
import { attemptOf, type Stage } from '../../model/node-record';
import { mustLeave } from '../../planner/work-left';
import type { Cordons } from '../cordons/cordons';
import type { Servers } from '../health/servers';
import type { NodeJob } from '../node-job/node-job';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { Runner } from '../node-job/runner';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';
import type { Waits } from '../waits';
import { outwaitPurged } from '../workloads/last-work';
import { adopt, disturb, noteBoot, passStage, startStage } from './life';
import type { Outcomes } from './outcomes';
import { relayTo } from './transcript';
import type { Turn } from './turn';

interface Uses {
  readonly spec: RunSpec;
  readonly nomad: Nomad;
  readonly view: View;
  readonly clock: Clock;
  readonly journal: Journal;
  readonly records: RunRecords;
  readonly reporter: Reporter;
  readonly waits: Waits;
  readonly cordons: Cordons;
  readonly job: NodeJob;
  readonly runner: Runner;
  readonly parkedJobs: ParkedJobs;
  readonly servers: Servers;
  readonly outcomes: Outcomes;
}

const MOST_DISTURBANCES = 5;

/** Recording the boot ID lets the reboot go, which may be long after the stage began. */
export async function allowReboot(
  { records, reporter, waits, job, servers }: Pick<Uses, 'records' | 'reporter' | 'waits' | 'job' | 'servers'>,
  node: NodeRef,
  bootId: string,
): Promise<void> {
  await servers.awaitSpared(node, waits);
  // The task tells its boot ID only once `reboot.when` has passed.
  if (job.manifest.job.reboot?.when) reporter.step('reboot', [node]);
  await records.update(node, noteBoot(bootId));
}

export class RunningHandler {
  constructor(private readonly use: Uses) {}

  /** Records the stage as started, unless the node turns out not to be closed and empty. */
  async startStage(turn: Turn, stage: Stage, haltableWaits: Waits): Promise<void> {
    const { spec, nomad, records, waits, cordons, job, runner, servers, outcomes } = this.use;
    const { node } = turn;
    // A halt lets a node finish what it has begun.
    const going = records.of(node)?.state === 'running' ? waits : haltableWaits;
    if (stage !== 'verify') await servers.awaitSpared(node, going);
    const isReadyToRun = await runner.awaitReady(node, stage, going);
    const nodeIndex = job.manifest.job.replacedBy && (await nomad.nodesIndex());
    const closedAndEmpty = await this.isClosedAndEmpty(node);
    const [holder] = attemptOf(records.of(node)) ? [] : cordons.otherHolders(node);
    if (holder) return outcomes.skip(node, `the run ${holder.run} has taken it`);
    if (!closedAndEmpty || !isReadyToRun()) return this.emptyAgain(turn);
    going.signal.throwIfAborted();
    // What a script on the deploying machine does is not known, nor how a reboot goes until it has ended.
    const known = stage !== 'verify' && { rebooted: stage === 'job' && job.runsOnNode ? false : undefined };
    await records.update(node, (record) => ({ ...startStage(stage, spec.digests, nodeIndex)(record), ...known }));
    turn.startedStage = stage;
  }

  async followStage(turn: Turn, stage: Stage): Promise<void> {
    const { nomad, records, reporter, job, runner, servers, outcomes } = this.use;
    const { node } = turn;
    const asks = stage === 'reboot' && job.manifest.job.reboot?.when && !attemptOf(records.of(node))?.bootId;
    reporter.step(asks ? 'ask-reboot' : stage, [node]);
    const onLine = relayTo(reporter, node, turn);
    const earlier = turn.log;
    const call = {
      node,
      stage,
      onLine,
      resumed: turn.startedStage !== stage,
      isClosedAndEmpty: () => this.isClosedAndEmpty(node),
    };
    // The agent that we talk to may be on this very machine.
    const absenceMs = stage === 'reboot' || servers.isHost(node) ? job.timeoutOf(stage) : 0;
    const result = await nomad.http.patience.expectingAbsence(absenceMs, () => runner.runStage(call));
    const [, next = 'return'] = job.stagesLeft(records.of(node));
    if (result.is === 'reborn') return this.moveToNewId(node, result.twin, next);
    if (result.is !== 'passed') {
      const { message, exitCode, atWork } = result;
      // Or the script's last lines would be taken for the reason.
      if (stage === 'verify' && earlier && turn.log === earlier) turn.log = [...earlier, '[verify printed nothing]'];
      return outcomes.fail(node, { message, exitCode, atWork, unknown: result.is === 'unknown', log: turn.log });
    }
    turn.rebooted ||= stage === 'reboot' && !result.skipped;
    if (result.skipped) reporter.say(`${node.name} needs no reboot`);
    const known = stage === 'reboot' && { rebooted: !result.skipped };
    await records.update(node, (record) => ({ ...passStage(next)(record), ...known }));
  }

  /** For a node that has no stage left, since its job has lost the later ones. */
  pass({ node }: Turn): Promise<void> {
    return this.use.records.update(node, passStage('return', this.use.spec.digests));
  }

  private async emptyAgain(turn: Turn): Promise<void> {
    const { spec, clock, records, outcomes } = this.use;
    const { node } = turn;
    if (records.of(node)?.state === 'running') await records.update(node, disturb);
    if (++turn.tries.disturbed >= MOST_DISTURBANCES) {
      return outcomes.fail(node, { message: 'it does not stay closed and empty; something reopens it', log: turn.log });
    }
    turn.emptyAgain();
    turn.mayEvict = true;
    turn.deadline = clock.now() + spec.policy.deadline;
  }

  /** The first promise, on Nomad's word as of now: cordoned, and nothing left on it. */
  private async isClosedAndEmpty(ref: NodeRef): Promise<boolean> {
    const { spec, view, journal } = this.use;
    // In this order, since nothing can be placed after the cordon has been seen.
    const [node] = await Promise.all([view.confirmNode(ref), journal.refresh()]);
    if (!spec.policy.drains) return isReady(node);
    const allocations = await view.confirmAllocationsOn(ref);
    if (await outwaitPurged(this.use, ref)) return this.isClosedAndEmpty(ref);
    return isReady(node) && !node.eligible && !allocations.some((each) => mustLeave(spec.policy, each));
  }

  private async moveToNewId(old: NodeRef, twin: NodeRef, resumeAt: Stage | 'return'): Promise<void> {
    const { records, reporter, cordons, parkedJobs, outcomes } = this.use;
    reporter.say(`${old.name} is back with the new ID ${twin.id}`);
    const record = records.of(old);
    if (record && !attemptOf(records.of(twin))) {
      const hold = { kind: 'wave', consulSet: record.hold?.consulSet } as const;
      await cordons.take([twin], hold, { also: adopt(record, resumeAt) });
    }
    outcomes.finished.add(old.id);
    await parkedJobs.unpark(old);
    await records.forget(old);
  }
}
