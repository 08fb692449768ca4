import { readLease } from '../../journal/lease';
import type { Clock } from '../../model/clock';
import type { NodeRef } from '../../model/cluster';
import type { NodeResult } from '../../model/events';
import { note, refusal } from '../../model/finding';
import { hasFailed } from '../../model/node-record';
import type { Presence, RunRecord } from '../../model/progress';
import type { FlatRecord } from '../../model/status';
import { names } from '../../model/words';
import type { Invocation } from '../invocation';
import { findRun } from './find-run';

const POLL_MS = 1000;

/** `drain --monitor`: waits for the drain that another process runs, and changes nothing. */
export function monitor(invocation: Invocation, name: string, nodes?: readonly NodeRef[]): Promise<number> {
  const startedAt = Date.now();
  const wanted = nodes && new Set(nodes.map((node) => node.id));
  const subject = `the drain ${name}`;

  return invocation.read(async (services) => {
    const isAlive = lifeWatcher(services.clock, services.leaseMs);
    for (let stillFor = 0; ;) {
      const [found, lease] = await Promise.all([findRun(services, name), readLease(services.nomad.variables)]);
      const alive = isAlive(lease?.run === name ? lease : undefined, found?.processes ?? []);
      const held = (found?.nodes ?? []).filter((node) => node.hold && (wanted?.has(node.id) ?? true));
      const left = held.filter((node) => node.state !== 'drained');
      stillFor = alive && left.some((node) => isMoving(node, found?.run)) ? 0 : stillFor + 1;
      // A drain that has only just cordoned looks like a detached one, so look twice.
      if (left.length > 0 && stillFor < 2) {
        const reason = `${names(left)} not empty yet`;
        invocation.output.emit({ type: 'waiting', time: Date.now(), subject, reason });
        await services.clock.sleep(POLL_MS);
        continue;
      }
      const report = { name, startedAt, nodes: held.map(resultOf) };
      if (left.length === 0) {
        const none = note({ code: 'no-drain', subject: name, message: `${subject} holds none of these nodes` });
        return invocation.finish({ ...report, outcome: 'done', findings: held.length > 0 ? [] : [none] });
      }
      const stopped = refusal({
        code: 'not-draining',
        subject: name,
        message: `nothing is emptying ${names(left)}`,
        remedy: 'drain without --detach or --monitor, which returns when the nodes are empty',
      });
      return invocation.finish({ ...report, outcome: 'halted', findings: [stopped] });
    }
  });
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

/** An urgent drain keeps no record of its run, only of its nodes. */
function isMoving(node: FlatRecord, run?: RunRecord): boolean {
  if (hasFailed(node)) return false;
  if (node.urgent) return node.state === 'out' || node.graceUntil !== undefined;
  return run?.status === 'running' || run?.status === 'grace';
}

function resultOf({ id, name, state, message, startedAt, endedAt, moves }: FlatRecord): NodeResult {
  const result = state === 'drained' || state === 'failed' || state === 'unknown' ? state : 'held';
  return { id, name, result, message, startedAt, endedAt, moves };
}
