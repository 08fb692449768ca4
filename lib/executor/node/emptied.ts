// What an empty node still needs before its job may start, or its drain is complete.
import { isReady, type NodeRef } from '../../model/cluster';
import { mustLeave } from '../../planner/work-left';
import type { ConsulMaintenance } from '../cordons/consul-maintenance';
import type { RunKit } from '../kit';
import { taskAtWork, type TasksAtWork } from '../node-job/tasks-at-work';
import { drain } from './life';
import type { Outcomes } from './outcomes';
import type { Park } from './park-or-skip';
import type { Turn } from './turn';

interface Uses extends RunKit {
  readonly consulMaintenance: ConsulMaintenance;
  readonly outcomes: Outcomes;
  readonly park: Park;
  readonly tasks: TasksAtWork;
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
    if (!isReady(node) || node.eligible || busy) return turn.emptyAgain();
    if (!(await this.outwaitTasks(node))) await outcomes.finish(node, drain, { result: 'drained' });
  }

  /** A node is not empty while a task of ours is at work for it. Gives whether one was, so that the node is looked at anew. */
  async outwaitTasks(node: NodeRef): Promise<boolean> {
    const { terms, records, waits, tasks } = this.use;
    const own = terms.returnsNodes ? records.of(node)?.parked : undefined;
    if (terms.patienceForTasksMs === 0 || !(await tasks.on(node, own))) return false;
    const late = await tasks.outwait(node, waits, terms.patienceForTasksMs, own);
    if (late) throw taskAtWork(node, late);
    return true;
  }
}
