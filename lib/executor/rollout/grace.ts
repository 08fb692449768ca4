import type { View } from '../../cluster/view';
import type { Lease } from '../../journal/lease';
import type { RunRecords } from '../../journal/run-records';
import type { Policy } from '../../manifest/policy';
import type { Clock } from '../../model/clock';
import type { NodeRef } from '../../model/cluster';
import type { WorkDigests } from '../../model/node-record';
import { describeGrace, graceLeft } from '../../planner/work-left';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import type { Waits } from '../waits';
import { isSuperseded, supersededProblem } from './journal-watch';
import type { StatusWriter } from './status-writer';

interface Uses {
  readonly policy: Policy;
  readonly digests: WorkDigests;
  readonly view: View;
  readonly clock: Clock;
  readonly records: RunRecords;
  readonly lease: Lease;
  readonly waits: Waits;
  readonly waiting: WaitingNodes;
  readonly status: StatusWriter;
  /** Waits for the lease, and mends what its last holder left. */
  readonly awaitLease: () => Promise<void>;
}

/** Gives work time to leave by itself, and other runs the lease meanwhile. A wave waits for all its nodes. */
export async function waitOutGrace(use: Uses, nodes: readonly NodeRef[]): Promise<void> {
  const { policy, view, clock, records, waiting, status } = use;
  await waiting.openAll();
  await waiting.exclusively(async () => {
    await status.set('grace');
    await use.lease.release();
  });
  const part = use.waits.part();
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
  await (policy.strategy === 'waves' ? Promise.all(graces) : Promise.race(graces)).finally(() => part.stop(undefined));
  await Promise.allSettled(graces);
  await use.awaitLease();
  if (isSuperseded(records, use.digests)) throw supersededProblem(records.name);
  await status.set('running');
}
