import type { NodeRef } from '../../model/cluster';
import { describeGrace, graceLeft } from '../../planner/work-left';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import type { RunKit } from '../kit';
import type { Recovery } from './recovery';
import type { StatusWriter } from './status-writer';
import { isSuperseded, supersededProblem } from './watches';

interface Uses extends RunKit {
  readonly waiting: WaitingNodes;
  readonly status: StatusWriter;
  readonly recovery: Recovery;
}

/** Gives work time to leave by itself. Meanwhile another process of the run may take it up. */
export async function waitOutGrace(use: Uses, nodes: readonly NodeRef[]): Promise<void> {
  const { terms, policy, view, clock, records, claims, waits, waiting, status, recovery } = use;
  await waiting.openAll();
  await waiting.exclusively(async () => {
    await status.set('grace');
    await claims.offer();
  });
  const part = waits.part();
  const left = (node: NodeRef): ReturnType<typeof graceLeft> => graceLeft(view, policy, records.of(node), clock.date());
  const graces = nodes.map((node) =>
    part.until(
      { subject: node.name, keys: [node.id], deadline: clock.now() + (left(node)?.until ?? Infinity) - clock.date() },
      () => {
        const work = left(node)?.work;
        return work && describeGrace(policy, work);
      },
    ),
  );
  await Promise.race(graces).finally(() => part.stop(undefined));
  await Promise.allSettled(graces);
  await recovery.takeLease(terms);
  await recovery.afterAll();
  if (isSuperseded(records, terms)) throw supersededProblem(records.name);
  await status.set('running');
}
