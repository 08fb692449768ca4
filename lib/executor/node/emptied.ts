// What an empty node still needs before its job may start, or its drain is complete.
import type { View } from '../../cluster/view';
import type { RunRecords } from '../../journal/run-records';
import type { Policy } from '../../manifest/policy';
import type { Clock } from '../../model/clock';
import { isReady } from '../../model/cluster';
import { mustLeave } from '../../planner/work-left';
import type { ConsulMaintenance } from '../cordons/consul-maintenance';
import type { Waits } from '../waits';
import { drain } from './life';
import type { Outcomes } from './outcomes';
import type { Park } from './park-or-skip';
import type { Turn } from './turn';

interface Uses {
  readonly policy: Policy;
  readonly view: View;
  readonly clock: Clock;
  readonly waits: Waits;
  readonly records: RunRecords;
  readonly consulMaintenance: ConsulMaintenance;
  readonly outcomes: Outcomes;
  readonly park: Park;
}

const PARKING_TRIES = 3;
const PURGE_HEARD_MS = 2000;

export class EmptiedHandler {
  constructor(private readonly use: Uses) {}

  /** For a node that was too full before. Opening it may let work in, which must then go as well. */
  async parkLate(turn: Turn): Promise<void> {
    const { policy, view, clock, waits, outcomes } = this.use;
    const { node } = turn;
    if (turn.tries.park++ >= PARKING_TRIES) {
      const beside = policy.drains ? '' : ", beside its work; lower the job's resources, or let it drain";
      return outcomes.fail(node, { message: `it had no room for the job in ${PARKING_TRIES} tries${beside}` });
    }
    // What the last try did place takes up room until the node has heard of its purge.
    if (turn.tries.park > 1) await clock.sleep(PURGE_HEARD_MS * (turn.tries.park - 1), waits.signal);
    await this.use.park([node]);
    await Promise.all([view.confirmNode(node), view.confirmAllocationsOn(node)]);
    turn.emptyAgain();
  }

  async startConsulMaintenance({ node }: Turn): Promise<void> {
    const { policy, records, consulMaintenance } = this.use;
    if (policy.consulMaintenance && records.of(node)?.state === 'out') await consulMaintenance.start(node, records);
  }

  async finishDrain(turn: Turn): Promise<void> {
    const { policy, view, outcomes } = this.use;
    await this.startConsulMaintenance(turn);
    // In this order, since nothing can be placed after the cordon has been seen.
    const node = await view.confirmNode(turn.node);
    const busy = (await view.confirmAllocationsOn(turn.node)).some((each) => mustLeave(policy, each));
    if (!isReady(node) || node.eligible || busy) turn.emptyAgain();
    else await outcomes.finish(node, drain, { result: 'drained' });
  }
}
