import type { NodeRef } from '../../model/cluster';
import type { NodeResult, RunEvent, RunReport } from '../../model/events';
import { note, refusal } from '../../model/finding';
import { hasFailed } from '../../model/node-record';
import type { FlatRecord, RunStatus } from '../../model/status';
import { names } from '../../model/words';
import type { Services } from '../services';
import { processesOf } from './open-run';
import { partsFor } from './parts';
import { recordedRun } from './status';

const POLL_MS = 1000;

type Ending = Omit<RunReport, 'version' | 'endedAt'>;

interface Request {
  /** Without them, all the nodes of the drain. */
  readonly nodes?: readonly NodeRef[];
  readonly onEvent: (event: RunEvent) => void;
}

/** `drain --monitor`: waits for the drain that another process runs, and changes nothing. */
export async function monitor(services: Services, name: string, { nodes, onEvent }: Request): Promise<Ending> {
  const { clock } = services;
  const parts = partsFor(services, name);
  const startedAt = clock.date();
  const wanted = nodes && new Set(nodes.map((node) => node.id));
  // How the records stood when a process was first seen. If it leaves them like that, it was refused or cancelled.
  let atFirstProcess: string | undefined;
  for (let stillFor = 0, seen = false; ;) {
    const found = await recordedRun(parts);
    const owners = processesOf(parts);
    const hasProcess = owners.length > 0;
    const isMoving = (node: FlatRecord): boolean =>
      !hasFailed(node) && (owners.some(({ scope }) => scope === node.scope) || parts.claims.turnOn(node) === name);
    const held = (found?.nodes ?? []).filter((node) => node.hold && (wanted?.has(node.id) ?? true));
    const heldIds = new Set(held.map((node) => node.id));
    const unreached = (nodes ?? []).filter((node) => !heldIds.has(node.id));
    const left = held.filter((node) => node.state !== 'drained');
    const records = JSON.stringify([found?.run?.updatedAt, held.map(({ id, state, endedAt }) => [id, state, endedAt])]);
    if (hasProcess) atFirstProcess ??= records;
    const gaveUp = found?.processes === undefined && records === atFirstProcess;
    // A node has no hold until its turn, so only the drain's process tells that more may come.
    const mayReachMore = hasProcess && (!nodes || unreached.length > 0);
    stillFor = mayReachMore || left.some(isMoving) ? 0 : stillFor + 1;
    seen ||= hasProcess || held.length > 0 || isUnfinished(found);
    // A drain that has only just started shows nothing yet, or looks like a detached one, so look twice.
    if (stillFor >= 2 || (nodes && left.length + unreached.length === 0)) {
      const missed = seen ? await withoutDead(services, unreached, found) : [];
      const results = [...held.map(resultOf), ...missed.map((node) => ({ ...node, result: 'not-reached' as const }))];
      const restIsLeft = !nodes && seen && (held.length === 0 || isUnfinished(found) || gaveUp);
      const undrained =
        names([...left, ...missed]) || (restIsLeft ? `the nodes that the drain ${name} has not drained` : '');
      return { name, startedAt, nodes: results, ...outcomeOf(name, undrained, seen) };
    }
    const reason = `${names([...left, ...unreached]) || 'its nodes are'} not empty yet`;
    if (stillFor === 0 || left.length > 0)
      onEvent({ type: 'waiting', time: clock.date(), subject: `the drain ${name}`, reason });
    await clock.sleep(POLL_MS);
  }
}

function isUnfinished(found: RunStatus | undefined): boolean {
  const status = found?.run?.status ?? 'done';
  // A process that has died before it recorded anything.
  const neverBegan = found?.processes?.some(
    ({ startedAt }) =>
      startedAt > (found.run?.updatedAt ?? Infinity) &&
      startedAt > Math.max(...found.nodes.map(({ endedAt = 0 }) => endedAt)),
  );
  return Boolean(found?.aborted || neverBegan) || (status !== 'done' && status !== 'released');
}

/** A drain that is done may have skipped nodes that are down, which have no work. */
async function withoutDead({ nomad }: Services, nodes: readonly NodeRef[], found?: RunStatus): Promise<NodeRef[]> {
  const all = nodes.length > 0 && !isUnfinished(found) ? await nomad.nodes() : [];
  const dead = new Set(all.filter((node) => node.status === 'down').map((node) => node.id));
  return nodes.filter((node) => !dead.has(node.id));
}

function outcomeOf(name: string, undrained: string, seen: boolean): Pick<Ending, 'outcome' | 'findings'> {
  if (!undrained) {
    const none = note({ code: 'no-drain', subject: name, message: `the drain ${name} holds none of these nodes` });
    return { outcome: 'done', findings: seen ? [] : [none] };
  }
  const stopped = refusal({
    code: 'not-draining',
    subject: name,
    message: `nothing is emptying ${undrained}`,
    remedy: 'drain without --detach or --monitor, which returns when the nodes are empty',
  });
  return { outcome: 'halted', findings: [stopped] };
}

function resultOf({ id, name, state, message, startedAt, endedAt, moves }: FlatRecord): NodeResult {
  const result = state === 'drained' || state === 'failed' || state === 'unknown' ? state : 'held';
  return { id, name, result, message, startedAt, endedAt, moves };
}
