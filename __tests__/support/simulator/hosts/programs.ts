// What runs inside tasks: workloads, the executor's wrappers, and a few commands of the shell.
import { variableKey } from '../nomad/variables';
import { millis } from '../spec';
import { isMaintenance, type Alloc, type Process, type SideRun, type Task } from '../state';
import type { World } from '../world';
import { write } from './data';
import { crash, needsDocker } from './harms';
import { advance } from './runner';
import { asWritten, runShell } from './shell';

interface Running {
  readonly world: World;
  readonly alloc: Alloc;
  readonly task: Task;
  readonly process: Process;
}

/** Workloads take their timing from the same variables as those of `dev/workloads`. */
const seconds = (task: Task, name: string, otherwise = 0): number => Number(task.spec.Env?.[name] ?? otherwise) * 1000;

function fileOf(task: Task, name: string): string | undefined {
  const template = task.spec.Templates?.find((each) => each.DestPath === `local/${name}`);
  const encoded = /"([^"]*)" \| base64Decode/.exec(template?.EmbeddedTmpl ?? '')?.[1];
  return encoded && asWritten(Buffer.from(encoded, 'base64').toString());
}

/** Nothing happens in a process that has died meanwhile. */
function later({ world, task, process }: Running, ms: number, action: () => void): void {
  world.time.after(ms, () => task.process === process && action());
}

export function launch(world: World, alloc: Alloc, task: Task): void {
  const running = { world, alloc, task, process: (task.process = {}) };
  if (fileOf(task, 'wrapper')) return later(running, world.delay('client'), () => wrapper(running));
  if (isMaintenance(alloc.spec)) beginAct(running, task.spec.Name);
  else {
    alloc.local.sick ||= world.startsSick(alloc);
    world.tell({ type: 'workload-start', alloc });
    const { docker, systemJobsLastMs } = alloc.node.host;
    const lasts = needsDocker(alloc) && !docker ? 1 : alloc.spec.Type === 'system' ? systemJobsLastMs : undefined;
    if (lasts !== undefined) later(running, lasts, () => crash(world, alloc));
    later(running, seconds(task, 'START_SECONDS'), () => {
      alloc.local.ready = true;
      write(alloc);
      world.tell({ type: 'serving', alloc });
      advance(world, alloc);
    });
  }
  if (alloc.spec.Type.endsWith('batch') && !task.spec.Lifecycle?.Sidecar) {
    later(running, seconds(task, 'RUN_SECONDS', 1), () => {
      const code = Number(task.spec.Env?.EXIT_CODE ?? 0);
      endAct(running, code);
      exit(world, alloc, task, code);
    });
  }
}

/** The agent's signal, and after `kill_timeout` its SIGKILL. */
export function terminate(world: World, alloc: Alloc, task: Task): void {
  const { ShutdownDelay, KillTimeout = 5e9 } = task.spec;
  const lingers = millis(ShutdownDelay) + Math.min(seconds(task, 'STOP_SECONDS'), millis(KillTimeout));
  later({ world, alloc, task, process: task.process! }, lingers, () => signal(world, alloc, task));
}

/** A wrapper that has given its result ends cleanly. */
export function signal(world: World, alloc: Alloc, task: Task): void {
  exit(world, alloc, task, /result:/.test(task.stderr) ? 0 : 143);
}

/** With no code, it vanishes with its machine. */
export function exit(world: World, alloc: Alloc, task: Task, code?: number): void {
  const { process } = task;
  if (!process) return;
  endAct({ world, alloc, task, process }, 'cut off');
  Object.assign(task, { process: undefined, exit: code });
  if (!isMaintenance(alloc.spec)) {
    if (!task.killing && alloc.local.ready) alloc.local.brokeAt = world.time.now;
    alloc.local.ready = false;
    world.tell({ type: 'workload-end', alloc });
  }
  advance(world, alloc);
}

function beginAct({ world, alloc, task, process }: Running, stage: string): void {
  const revision = task.spec.Env?.MAINTENANCE_REVISION ?? '';
  process.act = { node: alloc.node, alloc, stage, revision, startedAt: world.time.now };
  world.acts.push(process.act);
  world.tell({ type: 'act-start', act: process.act });
}

function endAct({ world, process }: Running, outcome: number | 'cut off'): void {
  const { act } = process;
  if (!act) return;
  process.act = undefined;
  world.tell({ type: 'act-end', act: Object.assign(act, { outcome, endedAt: world.time.now }) });
}

/** The two programs of `lib/executor/node-job/wrappers.ts`. The contract tests hold this to what the real ones do. */
function wrapper(running: Running): void {
  const { world, alloc, task } = running;
  const { disk } = task;
  const { host } = alloc.node;
  const say = (result: string): void => {
    task.stderr += `\nnomad-maintenance result: ${result}\n`;
    // The first release's wrappers do not.
    if (fileOf(task, 'wrapper')?.includes('NOMAD_ALLOC_ID'))
      task.stdout += `[${alloc.id}] nomad-maintenance result: ${result}\n`;
  };
  const finish = (result: number | string): void => say((disk.result = String(result)));
  const fail = (result: number | string): void => {
    if (fileOf(task, 'wrapper')?.includes('|| fail ') && host.shutdown)
      awaitOff(running, 'failed', () => Boolean(host.shutdown));
    finish(result);
  };
  const act = (stage: string, then: (code: number) => void): void => {
    const script = world.scriptOn(alloc.node, stage) ?? fileOf(task, 'script') ?? '';
    if (['unless', 'prepare', 'command'].includes(stage)) {
      const run: SideRun = { node: alloc.node, alloc, stage, at: world.time.now };
      world.sideRuns.push(run);
      world.tell({ type: 'side-start', run });
      return shell(running, script.replace(/^exec |'/g, ''), (code) => then((run.outcome = code)));
    }
    beginAct(running, stage);
    shell(running, script, (code) => {
      endAct(running, code);
      then(code);
    });
  };

  // That of `exec` ends by itself.
  const lifetime = /sleep (\d+); kill \$\$/.exec(fileOf(task, 'wrapper') ?? '')?.[1];
  if (lifetime) later(running, Number(lifetime) * 1000, () => signal(world, alloc, task));
  if (disk.result !== undefined) return say(disk.result);
  if (!fileOf(task, 'boot-id')) {
    if (disk.started) return say('unknown');
    disk.started = true;
    const stage = task.spec.Name.replace('maintenance-', '');
    const [minds, foreign] = [fileOf(task, 'wrapper')?.includes('finish shutdown'), host.shutdown];
    const end = (code: number): void => {
      if (minds && host.shutdown) finish(foreign ? code || 'masked' : 'shutdown');
      else if (code === 0) awaitBoot(running, 'after', () => finish(0));
      else fail(code);
    };
    if (!fileOf(task, 'script')) return end(0);
    return awaitBoot(running, 'before', () => act(stage === 'script' ? 'job' : stage, end));
  }
  const rebootNow = (): void => act('reboot', (code) => code > 0 && code <= 128 && fail(code));
  const ifNeeded = (then: () => void, mayBreak: boolean): void =>
    shell(running, world.scriptOn(alloc.node, 'when') ?? fileOf(task, 'when') ?? 'true', (code) =>
      code === 0 || (code === 1 && host.shutdown && fileOf(task, 'wrapper')?.includes('going_down'))
        ? then()
        : code > 1 && mayBreak
          ? fail(`when ${code}`)
          : finish('skipped'),
    );
  if (!task.spec.Templates?.some(({ DestPath }) => DestPath === 'local/boot-before')) {
    // The first release's wrapper keeps the boot ID on the node.
    if (disk.bootBefore !== undefined) return void (disk.bootBefore !== host.boots && finish(0));
    return ifNeeded(() => ((disk.bootBefore = host.boots), rebootNow()), false);
  }

  const gate = variableKey(alloc.spec.Namespace, `nomad/jobs/${alloc.spec.ID}/${alloc.group.Name}/${task.spec.Name}`);
  const given = (): string | undefined => world.store.variables.get(gate)?.items.boot;
  const goOn = (): void => {
    if (!given()) return later(running, 200, goOn);
    if (given() !== String(host.bootId ?? host.boots)) return finish(0);
    if (disk.started || !fileOf(task, 'script')) return;
    disk.started = true;
    rebootNow();
  };
  if (given()) return goOn();
  ifNeeded(() => ((task.stderr += `\nnomad-maintenance boot: ${host.bootId ?? host.boots}\n`), goOn()), true);
}

/** `await_boot` of `lib/executor/node-job/shutdowns.ts`, in the wrappers that call it. */
function awaitBoot(running: Running, when: 'before' | 'after', then: () => void): void {
  const { alloc, task } = running;
  const { host } = alloc.node;
  const question = new RegExp(`await_boot ${when} (\\w+)`).exec(fileOf(task, 'wrapper') ?? '')?.[1];
  const isSo = (): boolean =>
    question === 'under_way' ? host.shutdown === 'under way' : Boolean(question && host.shutdown);
  if (isSo()) awaitOff(running, when, isSo, then);
  else then();
}

function awaitOff(running: Running, when: string, isSo: () => boolean, then?: () => void): void {
  const { world, task } = running;
  task.stderr += `\nnomad-maintenance shutdown: ${when} ${Math.floor(world.time.now / 1000)}\n`;
  const look = (): void => {
    if (isSo()) return later(running, 2000, look);
    task.stderr += '\nnomad-maintenance shutdown: off\n';
    then?.();
  };
  look();
}

function shell(running: Running, script: string, done: (code: number) => void): void {
  const { world, alloc, task } = running;
  const print = (line: string): void => void (task.stdout += `${line}\n`);
  runShell({ world, node: alloc.node, print, later: (ms, action) => later(running, ms, action) }, script, done);
}
