// Opens one stage's gates, and follows its tasks to their end.
import type { View } from '../../cluster/view';
import { type Allocation, hasEnded, isReady, jobKey, type JobRef, type Node, type NodeRef } from '../../model/cluster';
import type { Script } from '../../model/node-record';
import { formatDuration } from '../../model/words';
import type { Kit } from '../kit';
import { type Ending, hasStarted, SCRIPT_NAMES, wasCutOff } from './endings';
import { type Gate, type Gates, heldForBootId } from './gates';
import { isWrapped, scriptOf } from './parked-job';
import type { Shutdown } from './shutdowns';
import { TaskLogs } from './task-logs';
import type { ResultReader, StageState, TaskStates } from './task-states';

const REOPENED_FOR_MS = 5000;

/** Keeps each gate open no longer than it must be, since a task whose gate is open starts again after a reboot. */
class Gatekeeper {
  /** When to close each open gate, given that its task has started. */
  private readonly closeAt = new Map<Gate, number>();
  private readonly restarts = new Set<string>();
  /** The reboot's own gate stays open: its task must start again, to read the new boot ID. */
  private readonly tended: readonly Gate[];

  constructor(
    private readonly use: Uses,
    private readonly parked: JobRef,
    private readonly gates: readonly Gate[],
  ) {
    this.tended = gates.filter((gate) => gate.stage !== 'reboot');
  }

  open(bootId?: string): Promise<void> {
    for (const gate of this.tended) this.closeAt.set(gate, 0);
    const due = (gate: Gate): boolean => gate.stage === 'reboot' || this.use.taskStates.isGated(this.parked, [gate]);
    return this.use.gates.open(this.gates.filter(due), bootId);
  }

  async tend(): Promise<void> {
    const { clock, gates, taskStates } = this.use;
    for (const gate of this.tended) {
      const task = taskStates.taskOf(this.parked, gate);
      if (!task || !hasStarted(task)) continue;
      // After its agent has restarted, a task runs on, but Nomad collects its exit only once it is past the gate again.
      const stalled = !isWrapped(gate.group) && task.events.at(-1)?.type === 'Template' && !wasCutOff(task);
      const history = stalled && `${gate.place.path} ${JSON.stringify(task.events)}`;
      if (history && !this.restarts.has(history)) {
        this.restarts.add(history);
        this.closeAt.set(gate, clock.now() + REOPENED_FOR_MS);
        await gates.open([gate]);
      } else if (clock.now() >= (this.closeAt.get(gate) ?? Infinity)) {
        await gates.closeBehind(gate);
        this.closeAt.delete(gate);
      }
    }
  }
}

interface Uses extends Kit {
  readonly gates: Gates;
  readonly taskStates: TaskStates;
}

export interface Staging {
  readonly node: NodeRef;
  readonly stage: Script;
  readonly parked: JobRef;
  /** Of this stage. */
  readonly gates: readonly Gate[];
  readonly timeoutMs: number;
  readonly onLine: (task: string, line: string) => void;
  /** Called at each look, to keep the node closed. */
  readonly guard?: () => Promise<void>;
  /** For a reboot: the boot ID that is on record, and how to put one there. */
  readonly bootId?: string;
  readonly recordBoot?: (bootId: string) => Promise<void>;
}

export type StageResult = (Ending | { readonly is: 'reborn'; readonly twin: NodeRef }) & {
  /** What its script has written to MAINTENANCE_OUTPUT. */
  readonly outputs?: Buffer;
};

const LOGS_EVERY_MS = 500;
/** A result is on stderr. Its copy on stdout only saves a read, and may be missing, as on a full disk. */
const STDERR_EVERY_MS = 5000;
/** The least that a node gets for a reboot that is not the run's. */
const OWN_BOOT_MS = 15 * 60_000;

export class Stages {
  constructor(private readonly use: Uses) {}

  async run(staging: Staging): Promise<StageResult> {
    const { nomad, view, clock, batching, waits, taskStates } = this.use;
    const { node, stage, parked, gates, timeoutMs } = staging;
    const since = clock.now();
    const keeper = new Gatekeeper(this.use, parked, gates);
    const logs = new TaskLogs(nomad, staging.onLine);
    const readResult = this.resultReader(logs, since + timeoutMs);
    const ofStage = (): ReturnType<View['allocationsWithEndedOf']> =>
      view.allocationsWithEndedOf(jobKey(parked)).filter((each) => scriptOf(each.group) === stage);
    let logsAt = since;
    let deadline = since + timeoutMs;
    let shutdown: Shutdown | undefined;
    let result: StageResult | undefined;
    let state: StageState = { is: 'gated' };

    let { bootId } = staging;
    await keeper.open(bootId);
    // A result shows in the log and in no event, so it is looked for: often at first, and less in a large wave.
    const everyMs = (): number => Math.min(2000, Math.max(50, (clock.now() - since) / 60, batching.nodesInFlight * 2));
    const wait = {
      subject: node.name,
      keys: [node.id, jobKey(parked)],
      everyMs,
      deadline: () => deadline,
      quiet: true,
    };
    await waits.until(wait, async () => {
      await Promise.all([keeper.tend(), staging.guard?.()]);
      const asking = heldForBootId(gates, bootId);
      if (asking && (bootId = await taskStates.askedBoot(parked, asking))) {
        await staging.recordBoot?.(bootId);
        await keeper.open(bootId);
      }
      state = await taskStates.stateOf(parked, gates, readResult);
      const ready = isReady(view.nodes.get(node.id));
      if (!shutdown && (shutdown = shutdownIn(state))) deadline = Math.max(deadline, clock.now() + OWN_BOOT_MS);
      if ((stage === 'reboot' || shutdownIn(state)?.passed) && !ready) result = this.rebirth(staging);
      else if (stage === 'reboot' && bootId && hasFailed(ofStage(), state)) result = { ...state, again: true };
      else if ('message' in state || state.is === 'passed') result = state;
      if (result) return undefined;
      if (ready && clock.now() - logsAt >= LOGS_EVERY_MS) {
        logsAt = clock.now();
        await logs.read(
          ofStage().filter((each) => !isWrapped(each.group)),
          false,
        );
      }
      return describe(stage, state, ready);
    });
    if (isReady(view.nodes.get(node.id))) await logs.read(ofStage(), true);
    result ??= timedOut(stage, state, deadline - since, heldForBootId(gates, bootId) !== undefined);
    return { ...result, outputs: taskStates.takeOutputs(parked, gates) };
  }

  /** Reads stdout, which is relayed anyway, and stderr whenever the lack of a result would decide something. */
  private resultReader(logs: TaskLogs, deadline: number): ResultReader {
    const { clock, taskStates } = this.use;
    let stderrAt = clock.now();
    return async (allocation) => {
      const result = await logs.readWrapped(allocation);
      const over = hasEnded(allocation) || Object.values(allocation.tasks ?? {}).some(wasCutOff);
      const due = over || clock.now() >= Math.min(stderrAt + STDERR_EVERY_MS, deadline);
      if (result === 'none' ? !due : result !== undefined && !logs.hasOutputs(allocation)) return result;
      stderrAt = clock.now();
      const onStderr = await taskStates.readResult(allocation);
      return onStderr === 'none' ? (result ?? onStderr) : onStderr;
    };
  }

  /** Looks for a node of the same name that has joined since the job was parked. */
  private rebirth({ node, parked, gates }: Staging): StageResult | undefined {
    const { view, taskStates } = this.use;
    const since =
      taskStates.allocationOf(parked, gates[0]?.group ?? '')?.createIndex ?? view.nodes.get(node.id)?.createIndex ?? 0;
    const isTwin = (other: Node): boolean => other.id !== node.id && isReady(other) && other.createIndex > since;
    const [twin, another] = view.nodesNamed(node.name).filter(isTwin);
    if (another) return { is: 'unknown', message: 'it is down, and several new nodes have its name' };
    return twin && { is: 'reborn', twin: { id: twin.id, name: twin.name } };
  }
}

const shutdownIn = (state: StageState): Shutdown | undefined => ('shutdown' in state ? state.shutdown : undefined);

/** From 2.0.3, Nomad fails an allocation whose folder a boot has taken, and its wrapper cannot say how the reboot went. */
const hasFailed = (
  allocations: readonly Allocation[],
  state: StageState,
): state is Extract<Ending, { message: string }> =>
  'message' in state &&
  state.exitCode === undefined &&
  allocations.some(({ wanted, clientStatus }) => wanted && clientStatus === 'failed');

function describe(stage: Script, state: StageState, ready: boolean): string {
  const { is } = state;
  if (shutdownIn(state)) return ready ? 'it has a shutdown pending or under way' : 'it is rebooting';
  if (stage === 'reboot') return ready ? 'it has no new boot ID yet' : 'it is rebooting';
  if (is === 'unreachable') return 'it does not answer';
  return `${SCRIPT_NAMES[stage]} is ${is === 'gated' ? 'starting' : 'running'}`;
}

function timedOut(stage: Script, state: StageState, ms: number, stillAsking: boolean): StageResult {
  const [what, limit] = [SCRIPT_NAMES[stage], formatDuration(ms)];
  if (shutdownIn(state))
    return {
      is: 'failed',
      message: `it has a shutdown pending or under way, and did not boot in ${limit}`,
      atWork: true,
    };
  if (stage === 'reboot' && !stillAsking)
    return { is: 'failed', message: `it did not come back with a new boot ID in ${limit}` };
  if (state.is === 'gated') return { is: 'unknown', message: `${what} did not start in ${limit}` };
  if (state.is === 'running')
    return { is: 'failed', message: `${what} did not end in ${limit}; it was not killed`, atWork: true };
  return {
    is: 'unknown',
    message: `the node stopped answering, and ${what} had no result after ${limit}`,
    atWork: true,
  };
}
