// What a parked job's tasks have done so far.
import { ApiError } from '../clients/http';
import { eachAtOnce } from '../model/async';
import { hasEnded, isReady, jobKey, type Allocation, type JobRef, type TaskState } from '../model/cluster';
import { unique } from '../model/collections';
import type { Stage } from '../model/progress';
import type { Gate } from './gates';
import { isWrapped } from './parked-job';
import type { Session } from './session';
import { parseResult } from './wrappers';

export type StageState =
  | { readonly is: 'gated' | 'running' | 'unreachable' }
  | { readonly is: 'passed'; readonly skipped?: boolean }
  | { readonly is: 'failed' | 'unknown'; readonly message: string; readonly exitCode?: number };

const RESULT_BYTES = 256;
/** For a client to report a task that started just as its gate closed. */
const GATE_SETTLES_MS = 2000;

export const STAGE_NAMES: Readonly<Record<Stage, string>> = { job: 'the job', reboot: 'the reboot', verify: 'verify' };

/** The first allocation of a group. Nomad may place another once that is gone, but its gate is never opened. */
export function allocationOf({ view }: Session, job: JobRef, group: string): Allocation | undefined {
  const all = view.keptOf(jobKey(job)).filter((allocation) => allocation.group === group);
  return all.sort((a, b) => a.createIndex - b.createIndex)[0];
}

export const hasStarted = (task: TaskState | undefined): boolean =>
  task !== undefined && (task.started || task.events.some((event) => event.type === 'Started'));

/** After a reboot, Nomad finds no process to take up again. */
export const wasCutOff = (task: TaskState): boolean =>
  hasStarted(task) && task.state !== 'dead' && task.events.some((event) => event.type === 'Failed Restoring Task');

/** Whether every task of these gates is still waiting for its own. */
export function isGated(session: Session, job: JobRef, gates: readonly Gate[]): boolean {
  return gates.every(({ group, task }) => {
    const allocation = allocationOf(session, job, group);
    const state = allocation?.tasks?.[task];
    return allocation?.wanted && !hasEnded(allocation) && !hasStarted(state) && state?.state !== 'dead';
  });
}

/** Whether a stage of several tasks can get no further: none is at work, and the gates of the rest are closed. */
export async function isStranded(session: Session, job: JobRef, gates: readonly Gate[]): Promise<boolean> {
  const isIdle = (group: string): boolean =>
    Object.entries(allocationOf(session, job, group)?.tasks ?? {}).every(
      ([name, task]) =>
        task.state !== 'running' || gates.some((gate) => gate.group === group && gate.task === name && gate.sidecar),
    );
  const waiting = (): Gate[] => gates.filter((gate) => isGated(session, job, [gate]));
  const seemsStranded = (): boolean => waiting().length > 0 && gates.every((gate) => isIdle(gate.group));
  if (!seemsStranded()) return false;
  if ((await Promise.all(waiting().map(({ place }) => session.nomad.variables.read(place)))).some(Boolean))
    return false;
  await session.clock.sleep(GATE_SETTLES_MS);
  await session.view.refreshAllocationsOf(jobKey(job));
  return seemsStranded() && (await askClient(session, job, waiting())).is === 'gated';
}

/** For a stage that reads as gated, though its gates may have been open a moment ago. */
export async function settledStateOf(session: Session, job: JobRef, gates: readonly Gate[]): Promise<StageState> {
  await session.clock.sleep(GATE_SETTLES_MS);
  await session.view.refreshAllocationsOf(jobKey(job));
  const state = await stateOf(session, job, gates);
  return state.is === 'gated' ? askClient(session, job, gates) : state;
}

/** The servers never hear of a task that took its agent down at once, so only the client can say that none began. */
async function askClient(session: Session, job: JobRef, gates: readonly Gate[]): Promise<StageState> {
  const answers = await eachAtOnce(gates, async ({ group, task }) => {
    const allocation = allocationOf(session, job, group);
    if (!allocation) return 'unreachable';
    try {
      await session.nomad.log(allocation, task, 'stderr', -1);
      return 'running';
    } catch (error) {
      if (!(error instanceof ApiError) || error.denied) throw error;
      return error.text.includes('not started yet') ? 'gated' : 'unreachable';
    }
  });
  return { is: answers.find((answer) => answer !== 'gated') ?? 'gated' };
}

/** `gates` are those of one stage. The worst of its groups counts, once none of them runs. */
export async function stateOf(session: Session, job: JobRef, gates: readonly Gate[]): Promise<StageState> {
  const states = await Promise.all(
    unique(gates.map((gate) => gate.group)).map((group) =>
      groupState(session, allocationOf(session, job, group), gates[0]?.stage ?? 'job'),
    ),
  );
  const first = (is: StageState['is']): StageState | undefined => states.find((state) => state.is === is);
  if (states.length > 0 && states.every((state) => state.is === 'gated')) return { is: 'gated' };
  const going = first('unreachable') ?? first('running') ?? (first('gated') && { is: 'running' as const });
  return (
    going ?? first('unknown') ?? first('failed') ?? states[0] ?? { is: 'unknown', message: 'its parked job is gone' }
  );
}

async function groupState(session: Session, allocation: Allocation | undefined, stage: Stage): Promise<StageState> {
  const what = STAGE_NAMES[stage];
  if (!allocation) return { is: 'unknown', message: `the allocation of ${what} is gone` };
  const tasks = Object.entries(allocation.tasks ?? {});
  const started = tasks.some(([, task]) => hasStarted(task));
  const ready = isReady(session.view.nodes.get(allocation.nodeId));
  const wrapped = isWrapped(allocation.group);
  if (wrapped && started && ready) {
    const stderr = await readLog(session, allocation, allocation.group, 'stderr', -RESULT_BYTES);
    const result = stderr && parseResult(stderr.toString());
    if (result === 0 || result === 'skipped') return { is: 'passed', skipped: result === 'skipped' };
    if (typeof result === 'number')
      return { is: 'failed', message: `${what} exited with code ${result}`, exitCode: result };
    if (result === 'unknown') return cutOff(what);
    if (!stderr && !hasEnded(allocation)) return { is: 'unreachable' };
  }
  if (stage !== 'reboot' && ready && tasks.some(([, task]) => wasCutOff(task))) return cutOff(what);
  if (!hasEnded(allocation)) return { is: !ready ? 'unreachable' : started ? 'running' : 'gated' };

  const [name, failed] = tasks.find(([, task]) => task.failed) ?? [];
  const exit = failed?.events.findLast((event) => event.type === 'Terminated');
  if (failed && !wrapped && exit) {
    return { is: 'failed', message: `the task ${name} exited with code ${exit.exitCode}`, exitCode: exit.exitCode };
  }
  if (failed && !hasStarted(failed)) {
    const why = failed.events.findLast((event) => /fail|kill/i.test(event.type) && event.message)?.message;
    return { is: 'failed', message: `the task ${name} could not start: ${why ?? 'Nomad gave no reason'}` };
  }
  // Nomad also calls an allocation complete that somebody has stopped.
  if (!wrapped && allocation.clientStatus === 'complete' && allocation.wanted && started) return { is: 'passed' };
  return {
    is: 'unknown',
    message: `${what} ended with no result: its allocation is ${allocation.wanted ? allocation.clientStatus : 'stopped'}`,
  };
}

const cutOff = (what: string): StageState => ({
  is: 'unknown',
  message: `${what} was cut off, as by a reboot, before it had a result`,
});

/** Nothing if the node does not answer just now. */
export async function readLog(
  { nomad }: Session,
  allocation: Allocation,
  task: string,
  type: 'stdout' | 'stderr',
  offset: number,
): Promise<Buffer | undefined> {
  try {
    return await nomad.log(allocation, task, type, offset);
  } catch (error) {
    if (error instanceof ApiError && !error.denied) return undefined;
    throw error;
  }
}
