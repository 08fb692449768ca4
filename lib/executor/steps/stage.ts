// Opens one stage's gates, and follows its tasks to their end.
import { isReady, jobKey, type JobRef, type Node, type NodeRef } from '../../model/cluster';
import { warning } from '../../model/finding';
import type { Stage } from '../../model/progress';
import { formatDuration } from '../../model/words';
import { closeGates, openGates, type Gate } from '../gates';
import { setDrain } from '../holds';
import { isWrapped, stageOf } from '../parked-job';
import { maintenanceOf } from '../parking';
import type { Run } from '../run';
import { allocationOf, hasStarted, isGated, STAGE_NAMES, stateOf, wasCutOff, type StageState } from '../stage-state';
import { TaskLogs } from '../task-logs';
import { drainMeta } from './empty';

interface Staging {
  readonly stage: Stage;
  readonly parked: JobRef;
  readonly gates: readonly Gate[];
  readonly waveSize: number;
}

export type StageResult =
  Exclude<StageState, { is: 'gated' | 'running' | 'unreachable' }> | { readonly is: 'reborn'; readonly twin: NodeRef };

const LOGS_EVERY_MS = 500;
const REOPENED_FOR_MS = 5000;

export async function runStage(run: Run, node: NodeRef, staging: Staging): Promise<StageResult> {
  const { stage, parked, gates, waveSize } = staging;
  const { view, clock } = run;
  const { job } = maintenanceOf(run);
  const limit = stage === 'reboot' ? (job.reboot?.timeout ?? job.timeout) : job.timeout;
  const since = clock.now();
  const keeper = new Gatekeeper(run, staging);
  const logs = new TaskLogs(run, node);
  const readLogs = (last: boolean): Promise<void> =>
    logs.read(
      view.keptOf(jobKey(parked)).filter((each) => stageOf(each.group) === stage),
      last,
    );
  let logsAt = since;
  let result: StageResult | undefined;
  let state: StageState = { is: 'gated' };

  await keeper.open();
  // A result shows in the log and in no event, so it is looked for: often at first, and less in a large wave.
  const everyMs = (): number => Math.min(2000, Math.max(100, (clock.now() - since) / 30, waveSize * 2));
  const wait = { subject: node.name, keys: [node.id, jobKey(parked)], everyMs, deadline: since + limit, quiet: true };
  await run.until(wait, async () => {
    await Promise.all([keeper.tend(), guard(run, node)]);
    state = await stateOf(run, parked, gates);
    const ready = isReady(view.nodes.get(node.id));
    result =
      stage === 'reboot' && !ready
        ? rebirth(run, node, staging)
        : 'message' in state || state.is === 'passed'
          ? state
          : undefined;
    if (result) return undefined;
    if (ready && clock.now() - logsAt >= LOGS_EVERY_MS) {
      logsAt = clock.now();
      await readLogs(false);
    }
    if (stage === 'reboot') return ready ? 'it has no new boot ID yet' : 'it is rebooting';
    return (
      { gated: `${STAGE_NAMES[stage]} is starting`, running: `${STAGE_NAMES[stage]} is running` }[state.is as string] ??
      'it does not answer'
    );
  });
  if (isReady(view.nodes.get(node.id))) await readLogs(true);
  return result ?? timedOut(stage, state, limit);
}

function timedOut(stage: Stage, state: StageState, ms: number): StageResult {
  const [what, limit] = [STAGE_NAMES[stage], formatDuration(ms)];
  if (stage === 'reboot') return { is: 'failed', message: `it did not come back with a new boot ID in ${limit}` };
  if (state.is === 'gated') return { is: 'unknown', message: `${what} did not start in ${limit}` };
  if (state.is === 'running') return { is: 'failed', message: `${what} did not end in ${limit}; it was not killed` };
  return { is: 'unknown', message: `the node stopped answering, and ${what} had no result after ${limit}` };
}

/** Looks for a node of the same name that has joined since the job was parked. */
function rebirth(run: Run, node: NodeRef, { parked, gates }: Staging): StageResult | undefined {
  const since =
    allocationOf(run, parked, gates[0]?.group ?? '')?.createIndex ?? run.view.nodes.get(node.id)?.createIndex ?? 0;
  const isTwin = (other: Node): boolean => other.id !== node.id && isReady(other) && other.createIndex > since;
  const [twin, another] = run.view.nodesNamed(node.name).filter(isTwin);
  if (another) return { is: 'unknown', message: 'it is down, and several new nodes have its name' };
  return twin && { is: 'reborn', twin: { id: twin.id, name: twin.name } };
}

/** A drain with a deadline, such as `drain_on_shutdown` sets, would kill the task. An open node would take work. */
async function guard(run: Run, ref: NodeRef): Promise<void> {
  const exposed = (node: Node | undefined): boolean => node !== undefined && (node.eligible || node.drainHasDeadline);
  if (!exposed(run.view.nodes.get(ref.id))) return;
  const node = await run.view.refreshNode(ref.id);
  if (!exposed(node)) return;
  if (node?.eligible) {
    const message = `somebody reopened ${ref.name} while a task was at work on it; it is closed again`;
    run.addFinding(warning({ code: 'reopened', subject: ref.name, message }));
  }
  await setDrain(run, ref, drainMeta(run));
}

/** Keeps each gate open no longer than it must be, since a task whose gate is open starts again after a reboot. */
class Gatekeeper {
  /** When to close each open gate, given that its task has started. */
  private readonly closeAt = new Map<Gate, number>();
  private readonly restarts = new Set<string>();

  constructor(
    private readonly run: Run,
    private readonly staging: Staging,
  ) {}

  async open(): Promise<void> {
    const { stage, gates, parked } = this.staging;
    // The reboot's own gate stays open: its task must start again, to read the new boot ID.
    if (stage === 'reboot') return openGates(this.run, gates);
    for (const gate of gates) this.closeAt.set(gate, 0);
    const waiting = (gate: Gate): boolean => isGated(this.run, parked, [gate]);
    await openGates(this.run, gates.filter(waiting));
  }

  async tend(): Promise<void> {
    const { run } = this;
    for (const gate of this.staging.stage === 'reboot' ? [] : this.staging.gates) {
      const task = allocationOf(run, this.staging.parked, gate.group)?.tasks?.[gate.task];
      if (!task || !hasStarted(task)) continue;
      const history = `${gate.place.path} ${JSON.stringify(task.events)}`;
      // After its agent has restarted, a task runs on, but Nomad collects its exit only once it is past the gate again.
      const stalled = !isWrapped(gate.group) && task.events.at(-1)?.type === 'Template' && !wasCutOff(task);
      if (stalled && !this.restarts.has(history)) {
        this.restarts.add(history);
        this.closeAt.set(gate, run.clock.now() + REOPENED_FOR_MS);
        await openGates(run, [gate]);
      } else if (run.clock.now() >= (this.closeAt.get(gate) ?? Infinity)) {
        await closeGates(run, [gate]);
        this.closeAt.delete(gate);
      }
    }
  }
}
