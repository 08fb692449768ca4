import pLimit from 'p-limit';
import { ApiError } from '../clients/http';
import { eachAtOnce } from '../model/async';
import { describeAllocation, isService, type Allocation } from '../model/cluster';
import { unique } from '../model/collections';
import { Problem, warning } from '../model/finding';
import { holds } from '../model/progress';
import { command, formatDuration } from '../model/words';
import type { Run } from './run';

/** Stops wait here and not in the client's queue, so that a cancellation holds back those not yet sent. */
const queues = new WeakMap<Run, ReturnType<typeof pLimit>>();

/** Gives `false` if a stop may or may not have arrived. The caller then reads the job again before it decides. */
export async function evict(run: Run, allocations: readonly Allocation[]): Promise<boolean> {
  await eachAtOnce(unique(allocations.map((allocation) => allocation.nodeId)), (id) => keepClosed(run, id));
  const queue = queues.get(run) ?? pLimit(12);
  queues.set(run, queue);
  const sent = await eachAtOnce(allocations, (allocation) =>
    queue(async () => {
      run.signal.throwIfAborted();
      try {
        await run.nomad.stopAllocation(allocation);
      } catch (error) {
        if (error instanceof ApiError && error.transient) return false;
        throw error;
      }
      run.view.markLeaving(allocation.id);
      if (isService(allocation)) countMove(run, allocation);
      return true;
    }),
  );
  if (sent.every(Boolean)) return true;
  await run.clock.sleep(500 + run.clock.random() * 1000, run.signal);
  return false;
}

/** On a node that somebody has reopened, each replacement would land and be stopped in turn. */
async function keepClosed(run: Run, id: string): Promise<void> {
  if (!run.view.nodes.get(id)?.eligible) return;
  const [node] = await Promise.all([run.view.refreshNode(id), run.journal.refresh()]);
  if (!node?.eligible) return;
  if (!holds(run.record(node))) throw releasedMidway(run, id);
  run.addFinding(
    warning({
      code: 'reopened',
      subject: node.name,
      message: `somebody reopened ${node.name} while it was being emptied; it is closed again`,
      remedy: `to stop the run, use \`${command('abort', run.name)}\``,
    }),
  );
  await run.nomad.setEligible(id, false);
}

export function releasedMidway({ view, name }: Run, id: string): Problem {
  return Problem.of({
    code: 'released',
    subject: name,
    message: `somebody released ${view.nodes.get(id)?.name} in the middle`,
  });
}

export function countMove(run: Run, { nodeId }: Allocation): void {
  run.moves.set(nodeId, (run.moves.get(nodeId) ?? 0) + 1);
}

/** Stops work with no regard for its health, and says so in the report. */
export async function forceOut(run: Run, allocations: readonly Allocation[]): Promise<boolean> {
  for (const allocation of allocations) {
    const subject = describeAllocation(allocation);
    const message = `stopped by force: ${subject} on ${run.view.nodes.get(allocation.nodeId)?.name}`;
    run.addFinding(warning({ code: 'stopped-by-force', subject, message }));
  }
  return evict(run, allocations);
}

/** Halts the run, unless the policy says to force. */
export function atDeadline(run: Run, subject: string, reason: string, remedy: string): void {
  if (run.policy.onDeadline === 'force') return;
  const message = `the deadline of ${formatDuration(run.policy.deadline)} passed while waiting for ${subject}`;
  throw Problem.of({ code: 'deadline', subject, message, details: [reason], remedy });
}
