// What can happen to a machine and its agent.
import { heartbeat, missHeartbeat, setDrain } from '../nomad/nodes';
import { NOMAD, type Node } from '../state';
import type { World } from '../world';
import { exit, signal } from './programs';
import { addEvent, advance, flush } from './runner';

/** Its tasks run on. The servers notice only when its heartbeat is overdue. */
export function stopAgent(world: World, node: Node, how: 'down' | 'frozen' = 'down'): void {
  const { host } = node;
  if (host.agent === 'up') host.cancelHeartbeat = world.time.after(world.heartbeatMs, () => missHeartbeat(world, node));
  host.agent = how;
  world.note(`the agent of ${node.name} is ${how}`);
  world.tell({ type: 'loss', node, of: 'agent' });
}

export function startAgent(world: World, node: Node): void {
  const { host } = node;
  if (host.agent === 'up' || !host.powered) return;
  host.cancelHeartbeat?.();
  const restarted = host.agent === 'down';
  host.agent = 'up';
  if (restarted) host.startedAt = world.time.now;
  world.note(`the agent of ${node.name} is up`);
  for (const task of restarted ? [...host.runs].flatMap((alloc) => alloc.local.tasks) : []) {
    // Each task must pass its templates again before the agent watches it or starts it.
    Object.assign(task, { rendered: false, blockedOn: undefined });
    if (task.state !== 'running' || task.process || task.exit !== undefined) continue;
    addEvent(world, task, 'Failed Restoring Task', 'failed to restore task; will not run until server is contacted');
    task.state = 'pending';
  }
  heartbeat(world, node);
  for (const alloc of [...host.runs]) advance(world, alloc);
  flush(world, node);
}

export function powerOff(world: World, node: Node): void {
  stopAgent(world, node);
  Object.assign(node.host, { powered: false, shutdown: undefined, shutdownByScript: false });
  world.note(`${node.name} is off`);
  world.tell({ type: 'loss', node, of: 'power' });
  for (const alloc of node.host.runs) for (const task of alloc.local.tasks) exit(world, alloc, task);
}

export function powerOn(world: World, node: Node): void {
  if (node.host.powered || node.host.destroyed) return;
  node.host.powered = true;
  node.host.boots++;
  node.host.bootedAt = world.time.now;
  for (const { local } of node.host.volatile ? node.host.runs : []) {
    const fails = world.traits.has('failsAllocWithoutFolder') && local.tasks.some(({ events }) => events.length > 0);
    for (const task of local.tasks) {
      Object.assign(task, { disk: {}, stdout: '', stderr: '' });
      if (fails) Object.assign(task, { state: 'dead', exit: undefined });
    }
    local.unrestored = fails;
  }
  startAgent(world, node);
}

/** An agent with `drain_on_shutdown` first replaces any drain by its own, and waits a while for that to end. */
function shutDownAgent(world: World, node: Node, then: () => void): void {
  const deadlineMs = node.host.drainOnShutdownMs;
  if (deadlineMs === undefined) return then();
  setDrain(world, node, { DrainSpec: { Deadline: deadlineMs * 1e6 }, Meta: { message: 'shutting down' } }, NOMAD);
  const since = world.time.now;
  const poll = (): unknown => {
    if (node.drain && world.time.now < since + deadlineMs + 5000) return world.time.after(1000, poll);
    if (node.drain) world.tell({ type: 'shutdown-stalled', node, since });
    return then();
  };
  poll();
}

export function restartAgent(world: World, node: Node, downMs = 3000): void {
  shutDownAgent(world, node, () => {
    stopAgent(world, node);
    world.time.after(downMs, () => startAgent(world, node));
  });
}

/** For some seconds the node still reads as ready, and the shutdown may end tasks while the agent watches them. */
export function reboot(world: World, node: Node): void {
  const { host } = node;
  if (host.powered) host.shutdown = 'under way';
  world.time.after(world.shutdownMs, () => {
    if (world.quirks.shutdownSignalsTasks) {
      for (const alloc of [...host.runs]) for (const task of alloc.local.tasks) signal(world, alloc, task);
    }
    shutDownAgent(world, node, () =>
      world.time.after(500, () => {
        powerOff(world, node);
        world.time.after(host.rebootMs, () => powerOn(world, node));
      }),
    );
  });
}

/** As `shutdown -r` does. A boot forgets it, and so does `shutdown -c`. */
export function scheduleReboot(world: World, node: Node, ms: number): void {
  const { host } = node;
  const { boots } = host;
  Object.assign(host, { shutdown: 'pending', shutdownByScript: true });
  world.time.after(ms, () => host.boots === boots && host.shutdown === 'pending' && reboot(world, node));
}
