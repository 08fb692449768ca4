// The jobs of an `exec` that was killed. No journal knows of them, but a live `exec` claims the node for as long as it has one.
import { ignoring } from '../../clients/http';
import { eachAtOnce } from '../../model/async';
import { type Allocation, isOfMaintenanceJob } from '../../model/cluster';
import type { Kit } from '../kit';
import type { Gates } from './gates';
import { WRAPPED_GROUPS } from './parked-job';
import type { ParkedJobs } from './parked-jobs';
import type { TaskStates } from './task-states';

interface Uses extends Kit {
  readonly gates: Gates;
  readonly parkedJobs: ParkedJobs;
  readonly taskStates: TaskStates;
}

const LOOK_EVERY_MS = 15_000;

export class LeftCommands {
  private lookedAt = -Infinity;

  constructor(private readonly use: Uses) {}

  /** For a process that has a lease, and no command of its own. A command that is at work is left to end. */
  async remove(): Promise<void> {
    const { view, clock, claims } = this.use;
    if (view.nodes.size === 0 || clock.now() - this.lookedAt < LOOK_EVERY_MS) return;
    this.lookedAt = clock.now();
    const isCommand = (each: Allocation): boolean => each.group === WRAPPED_GROUPS.command && isOfMaintenanceJob(each);
    const found = [...view.nodes.keys()].flatMap((id) => view.allocationsOn(id).filter(isCommand));
    // In this order, since the claim is written before the job.
    if (found.length > 0) await claims.owners.refresh();
    await eachAtOnce(
      found.filter(({ nodeId }) => !claims.holderOf('script', nodeId)),
      // Its namespace may be closed to this token, which is no reason to stop.
      (allocation) => this.removeJobOf(allocation).catch(ignoring(() => true)),
    );
  }

  private async removeJobOf({ namespace, jobId, job }: Allocation): Promise<void> {
    const { nomad, view, gates, parkedJobs, taskStates } = this.use;
    const ref = { namespace, jobId };
    const own = await parkedJobs.gatesOf(ref);
    if (own.length === 0) return;
    await gates.close(own);
    const { is } = await taskStates.settledStateOf(ref, own);
    if (is === 'running' || is === 'unreachable') return;
    await nomad.purge(ref);
    view.markPurged(job);
  }
}
