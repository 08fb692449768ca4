// What a parked job's tasks have done so far.
import { group as groupBy } from 'd3-array';
import { ApiError, ignoring } from '../../clients/http';
import { eachAtOnce } from '../../model/async';
import { type Allocation, hasEnded, isReady, jobKey, type JobRef, type TaskState } from '../../model/cluster';
import type { Script } from '../../model/node-record';
import { READ_OUTPUT_BYTES } from '../../model/outputs';
import type { Kit } from '../kit';
import {
  cutOff,
  type Ending,
  endingOfAllocation,
  endingOfResult,
  hasStarted,
  mayTryAgain,
  SCRIPT_NAMES,
  wasCutOff,
} from './endings';
import type { Gate, Gates } from './gates';
import { isWrapped } from './parked-job';
import { parseShutdown, type Shutdown } from './shutdowns';
import { parseBoot, parseOutputs, parseResult, type WrapperResult } from './wrappers';

export type StageState = { readonly is: 'gated' | 'running' | 'unreachable'; readonly shutdown?: Shutdown } | Ending;

/** What a wrapper has reported: `none` yet, or nothing at all if its node does not answer. */
export type ResultReader = (allocation: Allocation) => Promise<WrapperResult | 'none' | undefined>;

interface Uses extends Kit {
  readonly gates: Gates;
}

/** The outputs, in hex, and the few short lines that follow them. */
const RESULT_BYTES = 2 * READ_OUTPUT_BYTES + 1024;
/** For a client to report a task that started just as its gate closed. */
const GATE_SETTLES_MS = 2000;

/** For `catch` on a request that goes through a node's agent. */
export const ignoringSilentNode = ignoring((error) => !error.denied);

export class TaskStates {
  /** By allocation. The boot may take with it the log that tells of it. */
  private readonly shutdowns = new Map<string, Shutdown>();
  private readonly outputs = new Map<string, Buffer>();

  constructor(private readonly use: Uses) {}

  /** The first allocation of a group. Nomad may place another once that is gone, but its gate is never opened. */
  allocationOf(job: JobRef, group: string): Allocation | undefined {
    const all = this.use.view.allocationsWithEndedOf(jobKey(job)).filter((allocation) => allocation.group === group);
    return all.sort((a, b) => a.createIndex - b.createIndex)[0];
  }

  taskOf(job: JobRef, { group, task }: Gate): TaskState | undefined {
    return this.allocationOf(job, group)?.tasks?.[task];
  }

  /** Whether every task of these gates is still waiting for its own. */
  isGated(job: JobRef, gates: readonly Gate[]): boolean {
    return gates.every(({ group, task }) => {
      const allocation = this.allocationOf(job, group);
      const state = allocation?.tasks?.[task];
      return allocation?.wanted && !hasEnded(allocation) && !hasStarted(state) && state?.state !== 'dead';
    });
  }

  /** Whether a stage of several tasks can get no further: none is at work, and the gates of the rest are closed. */
  async isStranded(job: JobRef, gates: readonly Gate[]): Promise<boolean> {
    const isIdle = (group: string): boolean =>
      Object.entries(this.allocationOf(job, group)?.tasks ?? {}).every(
        ([name, task]) =>
          task.state !== 'running' || gates.some((gate) => gate.group === group && gate.task === name && gate.sidecar),
      );
    const waiting = (): Gate[] => gates.filter((gate) => this.isGated(job, [gate]));
    const seemsStranded = (): boolean => waiting().length > 0 && gates.every((gate) => isIdle(gate.group));
    if (!seemsStranded() || (await this.use.gates.anyOpen(waiting()))) return false;
    await this.letSettle(job);
    return seemsStranded() && (await this.askClient(job, waiting())).is === 'gated';
  }

  /** For a stage that reads as gated, though its gates may have been open a moment ago. */
  async settledStateOf(job: JobRef, gates: readonly Gate[]): Promise<StageState> {
    await this.letSettle(job);
    const state = await this.stateOf(job, gates);
    return state.is === 'gated' ? this.askClient(job, gates) : state;
  }

  /** `gates` are those of one stage. The worst of its groups counts, once none of them runs. */
  async stateOf(job: JobRef, gates: readonly Gate[], readResult = this.readResult): Promise<StageState> {
    const groups = [...groupBy(gates, (gate) => gate.group).values()];
    const states = await Promise.all(groups.map((own) => this.groupState(job, own, readResult)));
    const first = (is: StageState['is']): StageState | undefined => states.find((state) => state.is === is);
    if (states.length > 0 && states.every((state) => state.is === 'gated')) return { is: 'gated' };
    const going = first('unreachable') ?? first('running') ?? (first('gated') && { is: 'running' as const });
    const state = going ?? first('unknown') ?? first('failed') ?? states[0];
    if (!state) return { is: 'unknown', message: 'its parked job is gone' };
    return 'message' in state && !states.every(mayTryAgain) ? { ...state, again: false } : state;
  }

  readonly readResult: ResultReader = async (allocation) => {
    const stderr = await this.wrapperLines(allocation);
    if (stderr === undefined) return undefined;
    const outputs = parseOutputs(stderr);
    if (outputs) this.outputs.set(allocation.id, outputs);
    const shutdown = parseShutdown(stderr);
    if (shutdown === 'off') this.shutdowns.delete(allocation.id);
    else if (shutdown) this.shutdowns.set(allocation.id, shutdown);
    return parseResult(stderr) ?? 'none';
  };

  /** Those that were seen while a stage's result was looked for. */
  takeOutputs(job: JobRef, [gate]: readonly Gate[]): Buffer | undefined {
    const { id = '' } = (gate && this.allocationOf(job, gate.group)) ?? {};
    const outputs = this.outputs.get(id);
    this.outputs.delete(id);
    return outputs;
  }

  /** For a wrapped script. Its wrapper outlives it, so only the result tells. */
  async isAtWork(allocation: Allocation): Promise<boolean> {
    const [task] = Object.values(allocation.tasks ?? {});
    if (!task || !hasStarted(task) || task.state === 'dead' || wasCutOff(task)) return false;
    return ((await this.readResult(allocation)) ?? 'none') === 'none';
  }

  /** Whether the script of these gates has failed, and left a shutdown that has neither come nor been called off. */
  async hasLeftShutdown(job: JobRef, [gate]: readonly Gate[]): Promise<boolean> {
    const allocation = gate && isWrapped(gate.group) ? this.allocationOf(job, gate.group) : undefined;
    if (!gate || !allocation?.wanted || !hasStarted(this.taskOf(job, gate))) return false;
    if (!isReady(this.use.view.nodes.get(allocation.nodeId))) return false;
    await this.readResult(allocation);
    const shutdown = this.shutdowns.get(allocation.id);
    return shutdown?.failed === true && !(await this.hasBooted(allocation, shutdown));
  }

  /** The boot ID that a reboot's wrapper waits to have recorded, once it has said it. */
  async askedBoot(job: JobRef, gate: Gate): Promise<string | undefined> {
    const allocation = this.allocationOf(job, gate.group);
    if (!allocation || !hasStarted(this.taskOf(job, gate))) return undefined;
    return parseBoot((await this.wrapperLines(allocation)) ?? '');
  }

  private async wrapperLines(allocation: Allocation): Promise<string | undefined> {
    const read = this.use.nomad.log(allocation, allocation.group, 'stderr', -RESULT_BYTES);
    return (await read.catch(ignoringSilentNode))?.toString();
  }

  private async letSettle(job: JobRef): Promise<void> {
    await this.use.clock.sleep(GATE_SETTLES_MS);
    await this.use.view.refreshAllocationsOf(jobKey(job));
  }

  /** The servers never hear of a task that took its agent down at once, so only the client can say that none began. */
  private async askClient(job: JobRef, gates: readonly Gate[]): Promise<StageState> {
    const answers = await eachAtOnce(gates, async ({ group, task }) => {
      const allocation = this.allocationOf(job, group);
      if (!allocation) return 'unreachable';
      try {
        await this.use.nomad.log(allocation, task, 'stderr', -1);
        return 'running';
      } catch (error) {
        if (!(error instanceof ApiError) || error.denied) throw error;
        return error.text.includes('not started yet') ? 'gated' : 'unreachable';
      }
    });
    return { is: answers.find((answer) => answer !== 'gated') ?? 'gated' };
  }

  private async hasBooted({ nodeId }: Allocation, { seenAt }: Shutdown): Promise<boolean> {
    const bootedAt = await this.use.nomad.bootedAt(nodeId).catch(ignoringSilentNode);
    return bootedAt !== undefined && bootedAt >= seenAt;
  }

  private async stateAfter(
    shutdown: Shutdown,
    job: JobRef,
    allocation: Allocation,
    stage: Script,
  ): Promise<StageState> {
    if (shutdown.failed) return { is: 'failed', message: `${SCRIPT_NAMES[stage]} failed, and left a shutdown pending` };
    if (!(await this.hasBooted(allocation, shutdown))) return { is: 'running', shutdown };
    // For the client to report which of the other stages have outlasted the boot.
    await this.letSettle(job);
    if (shutdown.passed) return { is: 'passed', rebooted: true };
    return { is: 'failed', message: `it rebooted by itself before ${SCRIPT_NAMES[stage]} could start`, again: true };
  }

  private async groupState(job: JobRef, gates: readonly Gate[], read: ResultReader): Promise<StageState> {
    const { group = '', stage = 'job' } = gates[0] ?? {};
    const allocation = this.allocationOf(job, group);
    if (!allocation) return { is: 'unknown', message: `the allocation of ${SCRIPT_NAMES[stage]} is gone` };
    const tasks = Object.values(allocation.tasks ?? {});
    const started = tasks.some(hasStarted);
    const ready = isReady(this.use.view.nodes.get(allocation.nodeId));
    if (isWrapped(allocation.group) && started && ready) {
      const result = await read(allocation);
      // A wrapper that starts again after the boot knows only that it has no result.
      if (result === 'unknown') await this.readResult(allocation);
      const awaited = this.shutdowns.has(allocation.id);
      if (result !== undefined && result !== 'none' && !(awaited && result === 'unknown'))
        return endingOfResult(result, stage);
      if (!result && !hasEnded(allocation) && !awaited) return { is: 'unreachable' };
    }
    const shutdown = this.shutdowns.get(allocation.id);
    if (shutdown && allocation.wanted)
      return ready ? this.stateAfter(shutdown, job, allocation, stage) : { is: 'unreachable', shutdown };
    if (stage !== 'reboot' && ready && tasks.some(wasCutOff)) return cutOff(stage);
    if (!hasEnded(allocation)) return { is: !ready ? 'unreachable' : started ? 'running' : 'gated' };
    return endingOfAllocation(
      allocation,
      stage,
      gates.filter((gate) => gate.main).map((gate) => gate.task),
    );
  }
}
