import { eachAtOnce } from '../../model/async';
import { isMaintenanceWork, isReady, isSystem, type Allocation, type NodeRef } from '../../model/cluster';
import { unique } from '../../model/collections';
import { count, formatDuration, some } from '../../model/words';
import { takeTurn } from '../recovery';
import type { Run, Wave } from '../run';

/** JSON has no infinity. */
const NEVER = Number.MAX_SAFE_INTEGER;

/**
 * Gives work time to leave by itself, and other runs the lease meanwhile. Gives `true` if it waited, since all that
 * was checked before is then stale.
 */
export async function grace(run: Run, wave: Wave): Promise<boolean> {
  const { policy, view, clock } = run;
  if (policy.grace === 0) return false;
  const awaitedOn = ({ id }: NodeRef): Allocation[] =>
    isReady(view.nodes.get(id))
      ? view.allocationsOn(id).filter((each) => !isSystem(each) && !isMaintenanceWork(each))
      : [];
  const endOf = (node: NodeRef): number => Math.min(run.record(node)?.graceUntil ?? NEVER, clock.now() + policy.grace);
  const nodes = run.emptying(wave);
  await eachAtOnce(nodes, (node) => run.ledger.update(node, { graceUntil: endOf(node) }));
  const busy = nodes.filter((node) => awaitedOn(node).length > 0 && endOf(node) > clock.now());
  if (busy.length === 0) return false;

  run.step('grace', busy);
  await run.waiting.exclusively(async () => {
    await run.setStatus('grace');
    await run.lease.release();
  });
  const limit = policy.grace === Infinity ? '' : `, for up to ${formatDuration(policy.grace)}`;
  await eachAtOnce(busy, (node) =>
    run.until({ subject: node.name, keys: [node.id], deadline: endOf(node) }, () => {
      const work = awaitedOn(node);
      const jobs = some(unique(work.map((each) => each.job)), 3);
      return work.length > 0 ? `${count(work.length, 'allocation')} (${jobs}) may leave unforced${limit}` : undefined;
    }),
  );
  await takeTurn(run);
  await run.setStatus('running');
  return true;
}
