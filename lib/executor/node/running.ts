// Takes an empty node through the job, the reboot and verify.
import type { Patience } from '../../clients/patience';
import type { View } from '../../cluster/view';
import type { Journal } from '../../journal/journal';
import type { RunRecords } from '../../journal/run-records';
import type { Clock } from '../../model/clock';
import { isReady, jobKey, type JobRef, type NodeRef } from '../../model/cluster';
import { attemptOf, type Stage } from '../../model/node-record';
import { mustLeave } from '../../planner/rules';
import { type Cordons, drainMeta } from '../cordons/cordons';
import type { Servers } from '../health/servers';
import { hasStarted, STAGE_NAMES } from '../node-job/endings';
import type { Gate, Gates } from '../node-job/gates';
import type { NodeJob } from '../node-job/node-job';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { Stages } from '../node-job/stages';
import type { TaskStates } from '../node-job/task-states';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';
import type { Waits } from '../waits';
import { outwaitPurged } from '../workloads/last-work';
import { adopt, disturb, noteBoot, passStage, startStage } from './life';
import type { Outcomes } from './outcomes';
import type { Turn } from './turn';

interface Uses {
  readonly spec: RunSpec;
  readonly view: View;
  readonly clock: Clock;
  readonly journal: Journal;
  readonly records: RunRecords;
  readonly reporter: Reporter;
  readonly waits: Waits;
  readonly cordons: Cordons;
  readonly job: NodeJob;
  readonly gates: Gates;
  readonly parkedJobs: ParkedJobs;
  readonly taskStates: TaskStates;
  readonly stages: Stages;
  readonly servers: Servers;
  readonly patience: Patience;
  readonly outcomes: Outcomes;
}

const MOST_DISTURBANCES = 5;
const LINES_KEPT = 20;

export class Running {
  constructor(private readonly use: Uses) {}

  /** Records the stage as started, unless the node turns out not to be closed and empty. */
  async startStage(turn: Turn, stage: Stage, moving: Waits): Promise<void> {
    const { spec, view, records, waits, cordons, taskStates, servers, outcomes } = this.use;
    const { node } = turn;
    const { parked, state } = records.of(node) ?? {};
    // A halt lets a node finish what it has begun.
    const going = state === 'running' ? waits : moving;
    if (stage !== 'verify') await servers.awaitSpared(node, going);
    if (parked && state === 'running') await view.refreshAllocationsOf(jobKey(parked));
    const gates = await this.gatesOf(parked, stage);
    const secure = await this.isSecure(node);
    const [holder] = attemptOf(records.of(node)) ? [] : cordons.otherHolders(node);
    if (holder) return outcomes.skip(node, `the run ${holder.run} has taken it`);
    if (!secure || !parked || gates.length === 0 || !taskStates.isGated(parked, gates)) return this.emptyAgain(turn);
    going.signal.throwIfAborted();
    await records.update(node, startStage(stage, spec.work));
    turn.secured = stage;
  }

  async followStage(turn: Turn, stage: Stage): Promise<void> {
    const { view, records, reporter, cordons, job, gates, stages, servers, patience, outcomes } = this.use;
    const { node } = turn;
    const { parked } = records.of(node) ?? {};
    const own = await this.gatesOf(parked, stage);
    const resumed = turn.secured !== stage;
    if (parked && resumed) await view.refreshAllocationsOf(jobKey(parked));
    if (!parked || (resumed && this.hasUnstarted(parked, own) && !(await this.isSecure(node)))) {
      await gates.close(own);
      const message = `it was reopened or lost while ${STAGE_NAMES[stage]} was starting`;
      return outcomes.fail(node, { unknown: true, message, log: turn.log });
    }

    reporter.step(stage, [node]);
    const onLine = (task: string, line: string): void => {
      turn.log = [...(turn.log ?? []), line].slice(-LINES_KEPT);
      reporter.emit({ type: 'log', node, task, line });
    };
    const guard = (): Promise<void> => cordons.keepDrained(node, drainMeta(job.manifest));
    const timeoutMs = job.timeoutOf(stage);
    const { bootId } = attemptOf(records.of(node)) ?? {};
    const recordBoot = (id: string): Promise<void> => records.update(node, noteBoot(id));
    const staging = { node, stage, parked, gates: own, timeoutMs, onLine, guard, bootId, recordBoot };
    // The agent that we talk to may be on this very machine.
    const absenceMs = stage === 'reboot' || servers.isHost(node) ? timeoutMs : 0;
    const result = await patience.expectingAbsence(absenceMs, () => stages.run(staging));
    const [, next = 'return'] = job.stagesLeft(records.of(node));
    if (result.is === 'reborn') return this.handOver(node, result.twin, next);
    if (result.is !== 'passed') {
      await gates.close(await this.gatesOf(parked));
      const { message, exitCode, atWork } = result;
      return outcomes.fail(node, { message, exitCode, atWork, unknown: result.is === 'unknown', log: turn.log });
    }
    turn.rebooted ||= stage === 'reboot' && !result.skipped;
    if (result.skipped) reporter.say(`${node.name} needs no reboot`);
    await records.update(node, passStage(next));
  }

  /** For a node that has no stage left, since its job has lost the later ones. */
  pass({ node }: Turn): Promise<void> {
    return this.use.records.update(node, passStage('return', this.use.spec.work));
  }

  private async gatesOf(parked: JobRef | undefined, stage?: Stage): Promise<Gate[]> {
    const all = parked ? await this.use.parkedJobs.gatesOf(parked) : [];
    return all.filter((gate) => gate.stage === (stage ?? gate.stage));
  }

  private async emptyAgain(turn: Turn): Promise<void> {
    const { spec, clock, records, outcomes } = this.use;
    const { node } = turn;
    if (records.of(node)?.state === 'running') await records.update(node, disturb);
    if (++turn.tries.gate >= MOST_DISTURBANCES) {
      return outcomes.fail(node, { message: 'it does not stay closed and empty; something reopens it', log: turn.log });
    }
    Object.assign(turn, {
      emptied: false,
      drainSet: false,
      mayEvict: true,
      deadline: clock.now() + spec.policy.deadline,
    });
  }

  private hasUnstarted(parked: JobRef, gates: readonly Gate[]): boolean {
    const untouched = gates.filter((gate) => !hasStarted(this.use.taskStates.taskOf(parked, gate)));
    return untouched.some((gate) => gate.stage !== 'reboot' || untouched.length === gates.length);
  }

  /** The first promise, on Nomad's word as of now: cordoned, and nothing left on it. */
  private async isSecure(ref: NodeRef): Promise<boolean> {
    const { spec, view, journal } = this.use;
    // In this order, since nothing can be placed after the cordon has been seen.
    const [node] = await Promise.all([view.confirmNode(ref), journal.refresh()]);
    const allocations = await view.confirmAllocationsOn(ref);
    if (await outwaitPurged(this.use, ref)) return this.isSecure(ref);
    return isReady(node) && !node.eligible && !allocations.some((each) => mustLeave(spec.policy, each));
  }

  private async handOver(old: NodeRef, twin: NodeRef, resumeAt: Stage | 'return'): Promise<void> {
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
