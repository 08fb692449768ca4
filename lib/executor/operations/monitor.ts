import { readLease } from '../../journal/lease';
import type { Clock } from '../../model/clock';
import type { NodeRef } from '../../model/cluster';
import type { NodeResult, RunEvent, RunReport } from '../../model/events';
import { note, refusal } from '../../model/finding';
import { hasFailed } from '../../model/node-record';
import type { Presence, RunRecord } from '../../model/progress';
import type { FlatRecord } from '../../model/status';
import { names } from '../../model/words';
import type { Services } from '../services';
import { findRun } from './find-run';

const POLL_MS = 1000;

type Ending = Omit<RunReport, 'version' | 'endedAt'>;

interface Request {
  /** Without them, all that the drain holds. */
  readonly nodes?: readonly NodeRef[];
  readonly onEvent: (event: RunEvent) => void;
}

/** `drain --monitor`: waits for the drain that another process runs, and changes nothing. */
export async function monitor(services: Services, name: string, { nodes, onEvent }: Request): Promise<Ending> {
  const { nomad, clock, leaseMs } = services;
  const startedAt = clock.date();
  const wanted = nodes && new Set(nodes.map((node) => node.id));
  const isAlive = lifeWatcher(clock, leaseMs);
  for (let stillFor = 0; ;) {
    const [found, lease] = await Promise.all([findRun(services, name), readLease(nomad.variables)]);
    const alive = isAlive(lease?.run === name ? lease : undefined, found?.processes ?? []);
    const held = (found?.nodes ?? []).filter((node) => node.hold && (wanted?.has(node.id) ?? true));
    const left = held.filter((node) => node.state !== 'drained');
    stillFor = alive && left.some((node) => isMoving(node, found?.run)) ? 0 : stillFor + 1;
    // A drain that has only just cordoned looks like a detached one, so look twice.
    if (left.length === 0 || stillFor >= 2)
      return { name, startedAt, nodes: held.map(resultOf), ...outcomeOf(name, held, left) };
    const reason = `${names(left)} not empty yet`;
    onEvent({ type: 'waiting', time: clock.date(), subject: `the drain ${name}`, reason });
    await clock.sleep(POLL_MS);
  }
}

function outcomeOf(
  name: string,
  held: readonly NodeRef[],
  left: readonly NodeRef[],
): Pick<Ending, 'outcome' | 'findings'> {
  if (left.length === 0) {
    const none = note({ code: 'no-drain', subject: name, message: `the drain ${name} holds none of these nodes` });
    return { outcome: 'done', findings: held.length > 0 ? [] : [none] };
  }
  const stopped = refusal({
    code: 'not-draining',
    subject: name,
    message: `nothing is emptying ${names(left)}`,
    remedy: 'drain without --detach or --monitor, which returns when the nodes are empty',
  });
  return { outcome: 'halted', findings: [stopped] };
}

/** A process renews its lease, or else its entry in the journal. No two machines' clocks are compared. */
function lifeWatcher(
  clock: Clock,
  usualMs: number,
): (lease: { index: number; ms: number } | undefined, others: readonly Presence[]) => boolean {
  let last = { sign: '', at: clock.now() };
  return (lease, others) => {
    const sign = JSON.stringify([lease?.index, others.map(({ at }) => at)]);
    if (sign !== last.sign) last = { sign, at: clock.now() };
    const lives = [...(lease ? [lease] : []), ...others].map(({ ms }) => ms);
    return clock.now() - last.at < (lives.length > 0 ? Math.max(...lives) : usualMs);
  };
}

/** A drain out of turn keeps no record of its run, only of its nodes. */
function isMoving(node: FlatRecord, run?: RunRecord): boolean {
  if (hasFailed(node)) return false;
  if (node.urgent) return node.state === 'out' || node.graceUntil !== undefined;
  return run?.status === 'running' || run?.status === 'grace';
}

function resultOf({ id, name, state, message, startedAt, endedAt, moves }: FlatRecord): NodeResult {
  const result = state === 'drained' || state === 'failed' || state === 'unknown' ? state : 'held';
  return { id, name, result, message, startedAt, endedAt, moves };
}
