// What the end of a task means for its stage. Pure.
import type { Allocation, TaskState } from '../../model/cluster';
import { SIGKILL_CODE, withCause } from '../../model/exit-causes';
import type { Script } from '../../model/node-record';
import { isWrapped } from './parked-job';
import { MEMORY_PROPS } from './stage-sizes';
import type { WrapperResult } from './wrappers';

export type Ending =
  | { readonly is: 'passed'; readonly skipped?: boolean; readonly rebooted?: boolean; readonly masked?: boolean }
  | {
      readonly is: 'failed' | 'unknown';
      readonly message: string;
      readonly exitCode?: number;
      readonly atWork?: boolean;
      readonly harmed?: boolean;
      /** A fresh job can take the stage up, and would repeat nothing. */
      readonly again?: boolean;
    };

/** For placing a job, and for starting a task that Nomad fails before it has run. */
export const MOST_TRIES = 3;

export const mayTryAgain = (result: object): boolean => 'again' in result && result.again === true;

export const SCRIPT_NAMES: Readonly<Record<Script, string>> = {
  job: 'the job',
  reboot: 'the reboot',
  verify: 'verify',
  unless: 'unless',
  prepare: 'prepare',
  command: 'the command',
};

export const hasStarted = (task: TaskState | undefined): boolean =>
  task !== undefined && (task.started || task.events.some((event) => event.type === 'Started'));

/** After a reboot, Nomad finds no process to take up again. */
export const wasCutOff = (task: TaskState): boolean =>
  hasStarted(task) && task.state !== 'dead' && task.events.some((event) => event.type === 'Failed Restoring Task');

export const cutOff = (stage: Script): Ending => ({
  is: 'unknown',
  message: `${SCRIPT_NAMES[stage]} was cut off, as by a reboot, before it had a result`,
});

/** `memoryProp` is where its memory is set, if it has a limit. */
export function exited(what: string, exitCode: number, memoryProp?: string): Ending {
  return { is: 'failed', message: `${what} exited with code ${withCause(exitCode, memoryProp)}`, exitCode };
}

export function endingOfResult(result: WrapperResult, stage: Script): Ending {
  const memoryProp = MEMORY_PROPS[stage];
  if (result === 0 || result === 'skipped') return { is: 'passed', skipped: result === 'skipped' };
  if (result === 'masked') return { is: 'passed', masked: true };
  if (result === 'unknown') return cutOff(stage);
  if (result === 'shutdown')
    return { is: 'failed', message: 'it still has its work, and prepare has scheduled a shutdown of it', harmed: true };
  return typeof result === 'number'
    ? exited(SCRIPT_NAMES[stage], result, memoryProp)
    : exited('reboot.when', result.when, memoryProp);
}

/** Nomad's own words, if it has failed a task that never started. */
function whyNotStarted({ tasks = {} }: Allocation): string | undefined {
  const [name, task] = Object.entries(tasks).find(([, each]) => each.failed) ?? [];
  if (!task || hasStarted(task)) return undefined;
  const said = (type: RegExp): string | undefined =>
    task.events.findLast((event) => type.test(event.type) && event.message)?.message;
  return `the task ${name} could not start: ${said(/fail/i) ?? said(/kill/i) ?? 'Nomad gave no reason'}`;
}

/** Why Nomad has failed a job that was waiting at its gates, if it has. */
export function setUpFailure(allocations: readonly Allocation[]): string | undefined {
  const failed = allocations.find((each) => each.clientStatus === 'failed');
  if (!failed || Object.values(failed.tasks ?? {}).some(hasStarted)) return undefined;
  return whyNotStarted(failed) ?? `Nomad failed the allocation of ${failed.group}, and gave no reason`;
}

/** For an allocation that has ended, and for which no wrapper has spoken. */
export function endingOfAllocation(allocation: Allocation, stage: Script, mainTasks: readonly string[]): Ending {
  const tasks = Object.entries(allocation.tasks ?? {});
  const wrapped = isWrapped(allocation.group);
  const [name, failed] = tasks.find(([, task]) => task.failed) ?? [];
  const exit = failed?.events.findLast((event) => event.type === 'Terminated');
  if (exit && !wrapped) return exited(`the task ${name}`, exit.exitCode, "the task's memory");
  // The kernel may kill the wrapper together with its script.
  if (exit && /OOM/.test(exit.message)) return endingOfResult(SIGKILL_CODE, stage);
  const message = whyNotStarted(allocation);
  if (message)
    return { is: 'failed', message, again: allocation.wanted && !tasks.some(([, task]) => hasStarted(task)) };
  // Nomad also calls an allocation complete that somebody has stopped, or that it has killed itself.
  if (!wrapped && allocation.clientStatus === 'complete' && allocation.wanted && mainTasks.length > 0) {
    return mainTasks.flatMap((each) => faultOf(each, allocation.tasks?.[each]) ?? [])[0] ?? { is: 'passed' };
  }
  const status = allocation.wanted ? allocation.clientStatus : 'stopped';
  return { is: 'unknown', message: `${SCRIPT_NAMES[stage]} ended with no result: its allocation is ${status}` };
}

/** A main task passes only if it came to its own end, with exit code 0. One that follows a leader is a helper. */
function faultOf(name: string, task: TaskState | undefined): Ending | undefined {
  const events = task?.events ?? [];
  if (events.some(({ type }) => type === 'Leader Task Dead')) return undefined;
  const end = events.findLastIndex(({ type }) => type === 'Terminated');
  const kill = (end < 0 ? events : events.slice(0, end)).findLast(({ type }) => type === 'Killing');
  const exitCode = events[end]?.exitCode;
  if (exitCode === undefined || kill) {
    const what = hasStarted(task) ? 'was stopped before it had ended' : 'never started';
    return { is: 'failed', message: `the task ${name} ${what}${kill?.message ? `: ${kill.message}` : ''}` };
  }
  return exitCode === 0 ? undefined : exited(`the task ${name}`, exitCode, "the task's memory");
}
