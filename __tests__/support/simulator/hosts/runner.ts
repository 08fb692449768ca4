// A Nomad client's part: it moves each allocation's tasks on, and reports to the servers a little later.
import { noteHealth } from '../nomad/deployments';
import { wakeDrainer } from '../nomad/drainer';
import { taskState } from '../nomad/render';
import { evaluate, noteEnd, unblock } from '../nomad/scheduler';
import { variableKey } from '../nomad/variables';
import { type GroupSpec, isPlugin, millis } from '../spec';
import { type Alloc, type ClientStatus, hasEnded, type Local, type Node, type Task } from '../state';
import { Delay, type World } from '../world';
import { watchHealth } from './health';
import { launch, terminate } from './programs';
import { isCleared, releaseVolumes } from './storage';

/** Nomad keeps no more of a task's events than this. */
const KEPT_EVENTS = 10;

export function newLocal(group: GroupSpec): Local {
  const tasks = group.Tasks.map((spec): Task => {
    const idle = { failed: false, restarts: 0, rendered: false, stdout: '', stderr: '' };
    return { spec, state: 'pending', events: [], disk: {}, ...idle };
  });
  return { tasks, phase: 'waiting', files: new Map(), ready: false, sick: false };
}

export function addEvent(world: World, task: Task, Type: string, DisplayMessage = '', ExitCode = 0): void {
  if (task.events.push({ Type, DisplayMessage, ExitCode, Time: world.time.now * 1e6 }) > KEPT_EVENTS)
    task.events.shift();
}

/** The client learns of a change after a moment. */
export function deliver(world: World, alloc: Alloc, delay: Delay = 'client'): void {
  world.time.after(world.delay(delay), () => advance(world, alloc));
}

const hookOf = (task: Task): string => task.spec.Lifecycle?.Hook ?? 'main';
const isDead = (task: Task): boolean => task.state === 'dead';

/** Does whatever is due. It is safe to call at any time. */
export function advance(world: World, alloc: Alloc): void {
  const { local, node } = alloc;
  if (node.host.agent !== 'up' || local.phase === 'ended') return;
  const stopping = alloc.desired === 'stop' || Boolean(alloc.collected);
  const { tasks } = local;
  for (const task of tasks) if (task.events.length === 0) addEvent(world, task, 'Received', 'Task received by client');

  const cleared = local.phase === 'started' || (!stopping && isCleared(world, alloc));
  for (const task of tasks) if (task.exit !== undefined && (task.rendered || stopping)) collect(world, alloc, task);
  const main = tasks.filter((task) => hookOf(task) === 'main');
  const over = stopping || tasks.some((task) => task.failed) || main.every(isDead);
  const before = tasks.filter((task) => hookOf(task) !== 'poststop');
  for (const task of before) {
    if (isDead(task)) continue;
    if (over) kill(world, alloc, task);
    else if (cleared && isDue(task, tasks)) start(world, alloc, task);
  }
  if (before.every(isDead)) {
    for (const task of tasks.filter((each) => !isDead(each))) {
      if (cleared) start(world, alloc, task);
      else task.state = 'dead';
    }
  }

  if (tasks.every(isDead)) {
    local.phase = 'ended';
    node.host.runs.delete(alloc);
    releaseVolumes(world, alloc);
  } else if (!stopping) watchHealth(world, alloc);
  report(world, alloc);
}

function isDue(task: Task, tasks: Task[]): boolean {
  if (hookOf(task) === 'prestart') return true;
  const awaited = tasks.filter((other) => hookOf(other) === (hookOf(task) === 'main' ? 'prestart' : 'main'));
  const runsOn = (other: Task): boolean => hookOf(other) === 'main' || Boolean(other.spec.Lifecycle?.Sidecar);
  return awaited.every((other) => isDead(other) || (runsOn(other) && other.state === 'running'));
}

function start(world: World, alloc: Alloc, task: Task): void {
  if (task.busy || (!task.rendered && !task.blockedOn && failsSetUp(world, alloc, task, 'arrival'))) return;
  if (!task.rendered && !render(world, alloc, task)) return;
  if (task.exit !== undefined) return void deliver(world, alloc);
  if (task.process || failsSetUp(world, alloc, task, 'start')) return;
  Object.assign(task, { state: 'running', startedAt: world.time.now });
  addEvent(world, task, 'Started', 'Task started by client');
  launch(world, alloc, task);
  if (isPlugin(alloc.group)) releaseVolumes(world, alloc);
  if (alloc.local.tasks.length > 1) deliver(world, alloc);
}

function failsSetUp(world: World, alloc: Alloc, task: Task, at: 'arrival' | 'start'): boolean {
  const why = alloc.node.host.failsSetUp?.(task, at);
  if (!why) return false;
  addEvent(world, task, at === 'arrival' ? 'Setup Failure' : 'Driver Failure', why);
  addEvent(world, task, 'Not Restarting', 'Error was unrecoverable');
  Object.assign(task, { state: 'dead', failed: true });
  deliver(world, alloc);
  return true;
}

/** A template that reads a missing variable blocks. One whose source file is missing fails the task. */
function render(world: World, alloc: Alloc, task: Task): boolean {
  const templates = task.spec.Templates ?? [];
  if (templates.some((template) => template.SourcePath) && !alloc.local.opened) {
    addEvent(world, task, 'Killing', 'Template failed: failed to read template');
    Object.assign(task, { state: 'dead', failed: true });
    return false;
  }
  for (const template of templates) {
    const path = /nomadVar "([^"]+)"/.exec(template.EmbeddedTmpl ?? '')?.[1];
    if (!path) continue;
    const key = variableKey(alloc.spec.Namespace, path);
    const waiting = world.atGate.get(key) ?? new Set();
    if (!world.store.variables.has(key)) {
      world.atGate.set(key, waiting.add(alloc));
      if (task.blockedOn !== key) noteBlocked(world, alloc, task, key, path);
      return false;
    }
    waiting.delete(alloc);
    alloc.local.opened = true;
  }
  Object.assign(task, { rendered: true, blockedOn: undefined });
  return true;
}

/** Nomad says what a template waits for only after three seconds. */
function noteBlocked(world: World, alloc: Alloc, task: Task, key: string, path: string): void {
  task.blockedOn = key;
  world.time.after(3000, () => {
    if (task.blockedOn !== key || isDead(task) || alloc.node.host.agent !== 'up') return;
    addEvent(world, task, 'Template', `Missing: nomad.var.block(${path}@${alloc.spec.Namespace}.global)`);
    report(world, alloc);
  });
}

function collect(world: World, alloc: Alloc, task: Task): void {
  const code = task.exit!;
  task.exit = undefined;
  addEvent(world, task, 'Terminated', `Exit Code: ${code}`, code);
  const finite = alloc.spec.Type === 'batch' || alloc.spec.Type === 'sysbatch' || hookOf(task) !== 'main';
  const { Attempts = 3, Delay = 15e9 } = task.spec.RestartPolicy ?? {};
  if (task.killing) {
    addEvent(world, task, 'Killed', 'Task successfully killed');
    task.state = 'dead';
  } else if (code === 0 && finite) task.state = 'dead';
  else if (task.restarts < Attempts && (task.spec.RestartPolicy || finite)) {
    addEvent(world, task, 'Restarting');
    Object.assign(task, { state: 'pending', restarts: task.restarts + 1, busy: true });
    world.time.after(millis(Delay), () => {
      task.busy = false;
      advance(world, alloc);
    });
  } else {
    addEvent(world, task, 'Not Restarting', 'Policy allows no restarts');
    Object.assign(task, { state: 'dead', failed: true });
  }
}

function kill(world: World, alloc: Alloc, task: Task): void {
  if (task.killing && task.process) return;
  addEvent(world, task, 'Killing', 'Sent interrupt');
  task.killing = true;
  if (task.process) terminate(world, alloc, task);
  else task.state = 'dead';
}

function statusOf({ tasks, unrestored }: Local): ClientStatus {
  if (unrestored) return 'failed';
  if (tasks.some((task) => task.state === 'running')) return 'running';
  if (tasks.some((task) => task.failed)) return 'failed';
  return tasks.some((task) => task.state === 'pending') ? 'pending' : 'complete';
}

/** A client sends its changes in batches. */
export function report(world: World, alloc: Alloc): void {
  const { node } = alloc;
  const batch = world.unreported.get(node);
  if (batch) return void batch.add(alloc);
  world.unreported.set(node, new Set([alloc]));
  world.time.after(world.delay('report'), () => flush(world, node));
}

export function flush(world: World, node: Node): void {
  const batch = world.unreported.get(node);
  if (!batch || node.host.agent !== 'up') return;
  world.unreported.delete(node);
  const changed: Alloc[] = [];
  const effects: (() => void)[] = [];
  for (const alloc of batch) {
    if (alloc.collected) continue;
    const { local } = alloc;
    const status = statusOf(local);
    const healthy =
      local.watch?.deployment === alloc.deployment ? (local.watch?.verdict ?? alloc.healthy) : alloc.healthy;
    const taskStates = Object.fromEntries(local.tasks.map((task) => [task.spec.Name, taskState(task)]));
    const same = status === alloc.status && healthy === alloc.healthy;
    if (same && JSON.stringify(taskStates) === JSON.stringify(alloc.taskStates)) continue;
    if (healthy !== alloc.healthy) effects.push(() => noteHealth(world, alloc));
    if (healthy !== alloc.healthy) alloc.judgedAt = world.time.now;
    Object.assign(alloc, { status, healthy, taskStates });
    changed.push(alloc);
    if (hasEnded(alloc)) effects.push(() => noteEnd(world, alloc));
    if (hasEnded(alloc) || isPlugin(alloc.group)) effects.push(() => unblock(world));
    if (isPlugin(alloc.group)) effects.push(() => world.store.commit('NodeRegistration', [node]));
    if (status === 'failed' && alloc.spec.Type === 'service') {
      const delay = millis(alloc.group.ReschedulePolicy?.Delay);
      if (delay > 0) alloc.followUp = { id: world.random.uuid(), at: world.time.now + delay };
      effects.push(() => evaluate(world, alloc.job));
      if (delay > 0) world.time.after(delay, () => evaluate(world, alloc.job));
    }
  }
  if (changed.length === 0) return;
  world.store.commit('AllocationUpdated', changed);
  for (const effect of effects) effect();
  wakeDrainer(world);
}
