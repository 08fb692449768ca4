import { satisfies } from '../../manifest/identity';
import { eachAtOnce } from '../../model/async';
import { isReady, jobKey, type NodeRef } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { shellWord } from '../../model/words';
import { checkLogAccess } from '../access';
import { isAtWork, isParked, maintenanceOf, parkOn } from '../parking';
import type { Run, Wave } from '../run';
import { giveUp } from './cordon';

/** Parks the job on each node that lacks it. A full node is left for when it has been emptied. */
export async function park(run: Run, wave: Wave): Promise<void> {
  if (run.manifest.kind === 'drain') return;
  await eachAtOnce(wave.nodes, (node) => awaitEarlierWork(run, node));
  const nodes = run.emptying(wave).filter((node) => !isParked(run, node));
  run.step('park', nodes);
  await run.waiting.exclusively(() =>
    eachAtOnce(nodes, async (node) => {
      if ((await parkOn(run, node)) !== 'closed') return checkLogAccess(run, node);
      const ready = isReady(run.view.nodes.get(node.id));
      await giveUp(
        run,
        node,
        ready ? 'it is closed by somebody else, so the job cannot be placed on it' : 'it is not ready',
      );
    }),
  );
}

/** While a wave works, the next one is prepared. Whatever goes wrong with that shows again in its own turn. */
export async function parkAhead(run: Run, nodes: readonly NodeRef[]): Promise<void> {
  const untouched = nodes.filter((node) => !run.record(node)?.stage && !isParked(run, node));
  await run.waiting
    .exclusively(() => eachAtOnce(untouched, (node) => parkOn(run, node)))
    .catch((error: unknown) => {
      if (!(error instanceof Problem)) throw error;
    });
}

/** A task of another revision, or one that timed out, may still be at work. It is never killed. */
async function awaitEarlierWork(run: Run, node: NodeRef): Promise<void> {
  const record = run.record(node);
  const running = record?.state === 'running';
  if (!record?.parked || !record.stage || run.finishedNodes?.has(node.id) || record.state === 'returning') return;
  if (running && satisfies(record.work, run.manifest, run.work)) return;
  const { parked } = record;
  const deadline = run.clock.now() + maintenanceOf(run).job.timeout;
  const wait = { subject: node.name, keys: [node.id], everyMs: 2000, deadline };
  const late = await run.until(wait, async () =>
    (await isAtWork(run, record)) ? 'a task of an earlier attempt is still at work' : undefined,
  );
  if (late) {
    const stop = `nomad job stop -namespace ${parked.namespace} ${shellWord(parked.jobId)}`;
    await run.failNode(node, {
      message: `a task of ${jobKey(parked)} is still at work; wait, or end it with \`${stop}\``,
    });
  } else if (running)
    await run.ledger.update(node, { state: 'out', work: undefined, resumeAt: undefined, tried: true });
}
