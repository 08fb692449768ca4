// The work that keeps serving on a node while a script runs there, as under `prepare` or `drain: false`.
import type { View } from '../../cluster/view';
import type { RunRecords } from '../../journal/run-records';
import type { Policy } from '../../manifest/policy';
import { allOf, eachAtOnce } from '../../model/async';
import type { Clock } from '../../model/clock';
import { isSystem, type Demand, type NodeRef } from '../../model/cluster';
import { demandsOn } from '../../planner/demands';
import type { HealthTargets } from '../workloads/health-targets';
import type { SystemJobs } from '../workloads/system-jobs';
import type { Machines } from './machines';

interface Uses {
  readonly policy: Policy;
  readonly view: View;
  readonly clock: Clock;
  readonly records: RunRecords;
  readonly targets: HealthTargets;
  readonly machines: Machines;
  readonly systemJobs: SystemJobs;
}

export class Bystanders {
  constructor(private readonly use: Uses) {}

  /** Before the script: what is healthy now must be so afterwards. */
  async note(node: NodeRef): Promise<void> {
    const { view, records, targets, machines, systemJobs } = this.use;
    await view.loadJobsOn([node]);
    const expectations = await machines.expectations(node);
    await allOf(
      records.update(node, (record) => ({ ...record, ...expectations })),
      systemJobs.remember(
        node,
        view.allocationsOn(node.id).filter((each) => each.wanted && isSystem(each)),
      ),
      eachAtOnce(this.servicesOn(node), (demand) => targets.record(demand, [])),
    );
  }

  /** After it. Halts the run at the deadline. */
  async confirm(node: NodeRef): Promise<void> {
    const { policy, clock, targets } = this.use;
    const deadline = clock.now() + policy.deadline;
    await allOf(
      ...this.servicesOn(node).map(({ job, group }) =>
        targets.regained({ job: job.key, group: group.name }, 'healthy', deadline),
      ),
    );
  }

  private servicesOn(node: NodeRef): Demand[] {
    const { view, policy } = this.use;
    return demandsOn(view, { ...policy, drains: true }, [node]);
  }
}
