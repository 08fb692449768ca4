import { millis, outlastsDisconnects } from '../spec';
import { Refusal, type Actor, type Node } from '../state';
import type { World } from '../world';
import { finishDrain, wakeDrainer } from './drainer';
import { evaluateNode } from './scheduler';

export interface DrainRequest {
  readonly DrainSpec?: { readonly Deadline?: number; readonly IgnoreSystemJobs?: boolean } | null;
  readonly MarkEligible?: boolean;
  readonly Meta?: Record<string, string>;
}

/** Any change to a draining node makes the drainer look at it again. */
export function commitNode(world: World, type: string, node: Node): void {
  world.store.commit(type, [node]);
  if (node.drain) node.drain.recheck = true;
  wakeDrainer(world);
}

/** Asking for what already holds records nothing. */
export function setEligible(world: World, node: Node, eligible: boolean, by: Actor): void {
  if (eligible && node.drain) {
    throw new Refusal(500, "can not set node's scheduling eligibility to eligible while it is draining");
  }
  const changed = node.eligible !== eligible;
  node.eligible = eligible;
  world.tell({ type: 'eligibility', node, eligible, by, changed });
  if (!changed) return;
  commitNode(world, 'NodeDrain', node);
  if (eligible) evaluateNode(world, node);
}

export function setDrain(world: World, node: Node, { DrainSpec, MarkEligible, Meta }: DrainRequest, by: Actor): void {
  const wasEligible = node.eligible;
  if (DrainSpec && !node.drain) node.lastDrain = { startedAt: world.time.now, status: 'draining' };
  if (node.lastDrain && (DrainSpec || node.drain)) {
    node.lastDrain.status = DrainSpec ? 'draining' : 'canceled';
    if (Object.keys(Meta ?? {}).length > 0) node.lastDrain.meta = Meta;
  }
  const drain = DrainSpec
    ? { deadline: DrainSpec.Deadline ?? 0, ignoreSystem: Boolean(DrainSpec.IgnoreSystemJobs), by, recheck: true }
    : undefined;
  node.drain = drain;
  if (drain || MarkEligible) node.eligible = !drain;
  world.tell({ type: 'drain', node, on: Boolean(drain), by });
  if (node.eligible !== wasEligible)
    world.tell({ type: 'eligibility', node, eligible: node.eligible, by, changed: true });
  commitNode(world, 'NodeDrain', node);
  if (drain?.deadline) world.time.after(millis(drain.deadline), () => node.drain === drain && finishDrain(world, node));
  if (node.eligible && !wasEligible) evaluateNode(world, node);
}

/** A node is disconnected for as long as work that outlasts that is meant to run on it, which is looked at anew. */
export function missHeartbeat(world: World, node: Node): void {
  if (node.purged || node.status === 'down') return;
  const before = node.status;
  const waits = [...node.live].some((alloc) => outlastsDisconnects(alloc.group) && alloc.desired === 'run');
  node.status = waits ? 'disconnected' : 'down';
  if (waits) node.host.cancelHeartbeat = world.time.after(world.heartbeatMs, () => missHeartbeat(world, node));
  if (node.status === before) return;
  world.note(`${node.name} is ${node.status}`);
  commitNode(world, 'NodeEvent', node);
  evaluateNode(world, node);
}

export function heartbeat(world: World, node: Node): void {
  const wasReady = node.status === 'ready' && !node.purged;
  Object.assign(node, { status: 'ready', purged: false, docker: node.host.docker });
  commitNode(world, 'NodeRegistration', node);
  if (!wasReady) evaluateNode(world, node);
}

export function purgeNode(world: World, node: Node): void {
  node.purged = true;
  world.note(`${node.name} is purged`);
  world.store.commit('NodeDeregistration', [node]);
  evaluateNode(world, node);
}
