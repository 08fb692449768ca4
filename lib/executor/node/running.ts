// Takes an empty node through the job, the reboot and verify.
import { isReady, type NodeRef } from '../../model/cluster';
import { attemptOf, type Stage } from '../../model/node-record';
import { mustLeave } from '../../planner/work-left';
import type { Cordons } from '../cordons/cordons';
import type { Servers } from '../health/servers';
import type { RunKit } from '../kit';
import { MOST_TRIES } from '../node-job/endings';
import type { NodeJob } from '../node-job/node-job';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { Runner } from '../node-job/runner';
import { taskAtWork } from '../node-job/tasks-at-work';
import type { Waits } from '../waits';
import { outwaitPurged } from '../workloads/last-work';
import type { EmptiedHandler } from './emptied';
import { adopt, disturb, noteBoot, passStage, startStage, withdrawGate } from './life';
import type { Outcomes } from './outcomes';
import { keepOutputs } from './outputs';
import { relayTo, type Turn } from './turn';

interface Uses extends RunKit {
  readonly cordons: Cordons;
  readonly job: NodeJob;
  readonly runner: Runner;
  readonly parkedJobs: ParkedJobs;
  readonly servers: Servers;
  readonly emptied: EmptiedHandler;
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
    const { terms, nomad, records, waits, cordons, job, runner, servers, outcomes } = this.use;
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
    if (
      going === haltableWaits &&
      ((await this.use.emptied.outwaitTasks(node)) || (await this.outwaitOpener(node, going)))
    )
      return;
    going.signal.throwIfAborted();
    // What a script on the deploying machine does is not known, nor how a reboot goes until it has ended.
    const known = stage !== 'verify' && { rebooted: stage === 'job' && job.runsOnNode ? false : undefined };
    this.use.notes.mark(node, stage === 'reboot' && job.manifest.job.reboot?.when ? 'ask-reboot' : stage);
    await records.update(node, (record) => ({ ...startStage(stage, terms.digests, nodeIndex)(record), ...known }));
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
    await keepOutputs(this.use, node, stage, result.outputs);
    const [, next = 'return'] = job.stagesLeft(records.of(node));
    if (result.is === 'reborn') return this.moveToNewId(node, result.twin, next);
    if (result.is !== 'passed') {
      if (result.again && ++turn.tries.start < MOST_TRIES) return this.parkAfresh(turn, stage, result.message);
      const { message, exitCode, atWork } = result;
      // Or the script's last lines would be taken for the reason.
      if (stage === 'verify' && earlier && turn.log === earlier) turn.log = [...earlier, '[verify printed nothing]'];
      return outcomes.fail(node, { message, exitCode, atWork, unknown: result.is === 'unknown', log: turn.log });
    }
    turn.rebooted ||= result.rebooted ?? (stage === 'reboot' && !result.skipped);
    if (result.skipped) reporter.say(`${node.name} needs no reboot`);
    const known = (stage === 'reboot' || turn.rebooted) && { rebooted: turn.rebooted };
    await records.update(node, (record) => ({ ...passStage(next)(record), ...known }));
  }

  /** For a node that has no stage left, since its job has lost the later ones. */
  pass({ node }: Turn): Promise<void> {
    return this.use.records.update(node, passStage('return', this.use.terms.digests));
  }

  /** Another run that is ending its hold may be about to open the node, before it sees ours. Gives whether one was. */
  private async outwaitOpener(node: NodeRef, waits: Waits): Promise<boolean> {
    const { terms, clock, journal, cordons } = this.use;
    if (!terms.policy.drains || !cordons.isSteeredByOthers(node, 'releasing')) return false;
    const wait = { subject: node.name, everyMs: 250, deadline: clock.now() + terms.patienceForTasksMs, quiet: true };
    const late = await waits.until(wait, async () => {
      await journal.refresh();
      return cordons.isSteeredByOthers(node, 'releasing') ? 'another run is ending its hold on it' : undefined;
    });
    if (late) throw taskAtWork(node, late);
    return true;
  }

  private async parkAfresh(turn: Turn, stage: Stage, why: string): Promise<void> {
    const { terms, clock, records, reporter } = this.use;
    const { node } = turn;
    reporter.say(`${node.name} gets a fresh job: ${why}`);
    await records.update(node, stage === 'job' && !attemptOf(records.of(node))?.tried ? withdrawGate : disturb);
    turn.startedStage = undefined;
    turn.emptyAgain();
    turn.deadline = clock.now() + terms.policy.deadline;
  }

  private async emptyAgain(turn: Turn): Promise<void> {
    const { terms, clock, records, outcomes } = this.use;
    const { node } = turn;
    if (records.of(node)?.state === 'running') await records.update(node, disturb);
    if (++turn.tries.disturbed >= MOST_DISTURBANCES) {
      return outcomes.fail(node, { message: 'it does not stay closed and empty; something reopens it', log: turn.log });
    }
    turn.emptyAgain();
    turn.deadline = clock.now() + terms.policy.deadline;
  }

  /** The first promise, on Nomad's word as of now: cordoned, and nothing left on it. */
  private async isClosedAndEmpty(ref: NodeRef): Promise<boolean> {
    const { terms, view, journal } = this.use;
    // In this order, since nothing can be placed after the cordon has been seen.
    const [node] = await Promise.all([view.confirmNode(ref), journal.refresh()]);
    const allocations = await view.readAllocationsOn(ref);
    if (!terms.policy.drains) return isReady(node);
    if (await outwaitPurged(this.use, ref)) return this.isClosedAndEmpty(ref);
    return isReady(node) && !node.eligible && !allocations.some((each) => mustLeave(terms.policy, each));
  }

  private async moveToNewId(old: NodeRef, twin: NodeRef, resumeAt: Stage | 'return'): Promise<void> {
    const { records, reporter, cordons, parkedJobs, outcomes } = this.use;
    reporter.say(`${old.name} is back with the new ID ${twin.id}`);
    const record = records.of(old);
    if (record && !attemptOf(records.of(twin))) {
      const hold = { kind: 'wave', consulSet: record.hold?.consulSet } as const;
      await cordons.take([twin], hold, { also: adopt(record, resumeAt) });
      await records.setOutputs(twin, records.outputsOf(record));
    }
    outcomes.finished.add(old.id);
    await parkedJobs.unpark(old);
    await records.forget(old);
  }
}
