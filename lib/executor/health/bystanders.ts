// The work that keeps serving on a node while a script runs there, as under `prepare` or `drain: false`.
import { allOf, eachAtOnce } from '../../model/async';
import { type Demand, isSystem, type NodeRef } from '../../model/cluster';
import { attemptOf } from '../../model/node-record';
import { demandsOn } from '../../planner/demands';
import type { RunKit } from '../kit';
import type { GroupRef, HealthTargets } from '../workloads/health-targets';
import type { SystemJobs } from '../workloads/system-jobs';
import type { Machines } from './machines';

interface Uses extends RunKit {
  readonly targets: HealthTargets;
  readonly machines: Machines;
  readonly systemJobs: SystemJobs;
}

export class Bystanders {
  /** The groups on each node before its script. A copy that the script kills is no longer on the node afterwards. */
  private readonly noted = new Map<string, readonly GroupRef[]>();

  constructor(private readonly use: Uses) {}

  /** Before the script: what is healthy now must be so afterwards. */
  async note(node: NodeRef): Promise<void> {
    const { view, records, targets, machines, systemJobs } = this.use;
    await view.loadJobsOn([node]);
    const expectations = await machines.expectations(node);
    const services = this.servicesOn(node);
    const groups = services.map(({ job, group }) => ({ job: job.key, group: group.name }));
    // An earlier script may have killed a copy already.
    if (!attemptOf(records.of(node))) this.noted.set(node.id, [...(this.noted.get(node.id) ?? []), ...groups]);
    await allOf(
      records.update(node, (record) => ({ ...record, ...expectations })),
      systemJobs.remember(
        node,
        view.allocationsOn(node.id).filter((each) => each.wanted && isSystem(each)),
      ),
      eachAtOnce(services, (demand) => targets.record(demand, [])),
    );
  }

  /** After it. Halts the run at the deadline. A resumed turn cannot tell its own groups, so it waits for all. */
  async confirm(node: NodeRef): Promise<void> {
    const { policy, clock, targets } = this.use;
    const deadline = clock.now() + policy.deadline;
    const groups = this.noted.get(node.id) ?? (await targets.ofServices());
    this.noted.delete(node.id);
    await eachAtOnce(groups, (group) => targets.regained(group, 'healthy', deadline));
  }

  private servicesOn(node: NodeRef): Demand[] {
    const { view, policy } = this.use;
    return demandsOn(view, { ...policy, drains: true }, [node]);
  }
}
