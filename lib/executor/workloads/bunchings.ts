import { valuesOf } from '../../cluster/node-values';
import { eachAtOnce } from '../../model/async';
import { type Allocation, type Demand, type Group, groupKey, groupOf, type Job } from '../../model/cluster';
import { note } from '../../model/finding';
import type { Bunching } from '../../model/progress';
import { BY_NODE, type Dimensions, mostTogether, spreadOwed, worseThan } from '../../planner/bunching';
import type { RunKit } from '../kit';
import type { GroupRef } from './health-targets';

/** A group as it is now, beside how it was. */
export interface Layout {
  readonly before: Bunching;
  /** As much of that as the run is to restore. */
  readonly owed: Bunching;
  readonly job: Job;
  readonly group: Group;
  readonly copies: readonly Allocation[];
  readonly dimensions: Dimensions;
  readonly worse: readonly string[];
}

const NODE_FIELDS = new Map<string, 'datacenter' | 'nodeClass' | 'pool'>([
  ['node.datacenter', 'datacenter'],
  ['node.class', 'nodeClass'],
  ['node.pool', 'pool'],
]);

/** Remembers how bunched each moved group was, and tells which are more so now. */
export class Bunchings {
  private readonly values = new Map<string, Promise<ReadonlyMap<string, string>>>();
  private readonly noted = new Set<string>();

  constructor(private readonly use: RunKit) {}

  /** Before the first stop of a group. */
  async note({ key, job, group }: Demand): Promise<void> {
    const { records, scope } = this.use;
    const ref = { job: job.key, group: group.name, scope };
    if (group.count < 2 || this.noted.has(key)) return;
    this.noted.add(key);
    if (records.bunchingOf(ref)) return;
    await records.setBunching({ ...ref, most: mostTogether(this.copiesOf(ref), await this.dimensionsOf(group)) });
  }

  /** The groups that the last pass is to spread out or, with `all`, any that are more bunched than before. */
  async worse(all = false): Promise<Layout[]> {
    const { view, records, scope } = this.use;
    const own = [...records.bunchings.values()].filter((each) => each.scope === scope);
    // Nodes may have joined since they were read.
    this.values.clear();
    await view.loadJobs(own.map(({ job }) => job));
    return (await eachAtOnce(own, (before) => this.layoutOf(before, all))).flatMap((each) =>
      each?.worse.length ? each : [],
    );
  }

  async layoutOf(before: Bunching, all = false): Promise<Layout | undefined> {
    const job = this.use.view.job(before.job);
    const group = groupOf(job, before.group);
    if (!job || !group || job.stopped) return undefined;
    const dimensions = await this.dimensionsOf(group);
    const copies = this.copiesOf(before);
    const owed = all ? before : spreadOwed(this.use.policy, before, copies.length);
    return { before, owed, job, group, copies, dimensions, worse: worseThan(owed, copies, dimensions) };
  }

  /** `whyLeft` has the reason for each group that rebalancing has left as it is, if the run rebalances. */
  async report(whyLeft?: ReadonlyMap<string, string>): Promise<void> {
    for (const { before, worse } of await this.worse(true)) {
      const subject = groupKey(before.job, before.group);
      const why = whyLeft?.get(subject);
      const message = `${subject} is more bunched than before the run: ${worse.join('; ')}`;
      const remedy = this.use.policy.rebalance === true ? undefined : 'rebalance: true has a run undo this at its end';
      this.use.reporter.addFinding(
        note({ code: 'bunched', subject, message, details: why ? [`it was left so: ${why}`] : undefined, remedy }),
      );
    }
  }

  private copiesOf({ job, group }: GroupRef): Allocation[] {
    return this.use.view.allocationsOf(job).filter((each) => each.group === group && each.wanted);
  }

  private async dimensionsOf({ spreads = [] }: Group): Promise<Dimensions> {
    const { view } = this.use;
    const dimensions = new Map<string, (id: string) => string | undefined>([[BY_NODE, (id) => id]]);
    // What is unique tells nodes apart, as the first does.
    for (const name of spreads
      .map((each) => each.replace(/^\$\{|\}$/g, ''))
      .filter((each) => !/\bunique\./.test(each))) {
      const field = NODE_FIELDS.get(name);
      const values = field ? undefined : await this.valuesUnder(name);
      dimensions.set(name, (id) => (field ? view.nodes.get(id)?.[field] : values?.get(id)));
    }
    return dimensions;
  }

  private valuesUnder(name: string): Promise<ReadonlyMap<string, string>> {
    const map = name.startsWith('meta.') ? 'Meta' : 'Attributes';
    const values =
      this.values.get(name) ??
      valuesOf(this.use, [...this.use.view.nodes.values()], map, name.slice(name.indexOf('.') + 1));
    this.values.set(name, values);
    return values;
  }
}
