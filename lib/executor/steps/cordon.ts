import { eachAtOnce } from '../../model/async';
import { isReady, type NodeRef } from '../../model/cluster';
import { drainedByOthers, holds, isInFlight, isOut, type NodeRecord } from '../../model/progress';
import { otherHolders, takeHolds } from '../holds';
import type { Run, Wave } from '../run';
import { withdraw } from './return';

/** The whole wave or none of it. */
export function cordon(run: Run, wave: Wave): Promise<void> {
  return run.waiting.exclusively(() => cordonAll(run, run.emptying(wave)));
}

async function cordonAll(run: Run, nodes: readonly NodeRef[]): Promise<void> {
  const fresh = nodes.filter((node) => !holds(run.record(node)) || run.record(node)?.hold === 'waiting');
  run.step('cordon', nodes);
  await takeHolds(run, nodes, 'wave', (node) => beginning(run, run.record(node)));
  for (const { id } of nodes) run.cordoned.add(id);
  try {
    await eachAtOnce(nodes, ({ id }) => run.nomad.setEligible(id, false));
  } catch (error) {
    for (const { id } of fresh) run.cordoned.delete(id);
    await eachAtOnce(fresh, (node) => withdraw(run, node)).catch((another: unknown) => run.fail(another));
    throw error;
  }
}

function beginning(run: Run, record: NodeRecord | undefined): Partial<NodeRecord> {
  const by = { urgent: run.options.urgent || undefined, scope: run.scope };
  if (isInFlight(record)) return by;
  const anew = { endedAt: undefined, moves: undefined, exitCode: undefined, message: undefined };
  const beforeDrainOwed = isOut(record) || undefined;
  return { state: isOut(record) ? 'out' : 'begun', beforeDrainOwed, startedAt: run.clock.now(), ...by, ...anew };
}

/** Lets go of the nodes that are down, or that somebody else has taken meanwhile. */
export async function dropLostNodes(run: Run, wave: Wave): Promise<void> {
  await eachAtOnce(run.emptying(wave), async (ref) => {
    const node = run.view.nodes.get(ref.id);
    const record = run.record(ref);
    if (!isReady(node)) {
      const reason = `it ${run.view.nodes.has(ref.id) ? `is ${run.view.nodes.get(ref.id)?.status}` : 'has vanished'}`;
      return record?.state === 'out' ? run.failNode(ref, { message: reason }) : giveUp(run, ref, reason);
    }
    if (run.manifest.kind === 'drain' || record?.hold !== 'wave' || record.stage) return;
    const [holder] = otherHolders(run, ref);
    if (holder) await giveUp(run, ref, `the run ${holder.run} has taken it`);
    else if (record.cordonedBefore || drainedByOthers(record, node))
      await giveUp(run, ref, 'somebody else has closed it');
  });
}

/** Skips a node. One that a task has touched cannot go back, so it fails. */
export async function giveUp(run: Run, node: NodeRef, reason: string): Promise<void> {
  if (run.record(node)?.stage) return run.failNode(node, { message: reason });
  run.finishedNodes?.add(node.id);
  await withdraw(run, node);
  run.report(node, { result: 'skipped', message: reason });
}
