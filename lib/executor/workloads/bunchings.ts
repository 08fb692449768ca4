import type { Nomad } from '../../clients/nomad';
import { valuesOf } from '../../cluster/node-values';
import type { View } from '../../cluster/view';
import type { RunRecords } from '../../journal/run-records';
import { eachAtOnce } from '../../model/async';
import { groupKey, groupOf, type Allocation, type Demand, type Group, type Job } from '../../model/cluster';
import { note } from '../../model/finding';
import type { Bunching } from '../../model/progress';
import { BY_NODE, mostTogether, worseThan, type Dimensions } from '../../planner/bunching';
import type { Reporter } from '../reporter';
import type { GroupRef } from './health-targets';

interface Uses {
  readonly scope?: string;
  readonly nomad: Nomad;
  readonly view: View;
  readonly records: RunRecords;
  readonly reporter: Reporter;
}

/** A group as it is now, beside how it was. */
export interface Layout {
  readonly before: Bunching;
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

  constructor(private readonly use: Uses) {}

  /** Before the first stop of a group. */
  async note({ key, job, group }: Demand): Promise<void> {
    const { records, scope } = this.use;
    const ref = { job: job.key, group: group.name, scope };
    if (group.count < 2 || this.noted.has(key)) return;
    this.noted.add(key);
    if (records.bunchingOf(ref)) return;
    await records.setBunching({ ...ref, most: mostTogether(this.copiesOf(ref), await this.dimensionsOf(group)) });
  }

  /** The groups that are more bunched than before. */
  async worse(): Promise<Layout[]> {
    const { view, records, scope } = this.use;
    const own = [...records.bunchings.values()].filter((each) => each.scope === scope);
    // Nodes may have joined since they were read.
    this.values.clear();
    await view.loadJobs(own.map(({ job }) => job));
    return (await eachAtOnce(own, (before) => this.layoutOf(before))).flatMap((each) =>
      each?.worse.length ? each : [],
    );
  }

  async layoutOf(before: Bunching): Promise<Layout | undefined> {
    const job = this.use.view.job(before.job);
    const group = groupOf(job, before.group);
    if (!job || !group || job.stopped) return undefined;
    const dimensions = await this.dimensionsOf(group);
    const copies = this.copiesOf(before);
    return { before, job, group, copies, dimensions, worse: worseThan(before, copies, dimensions) };
  }

  /** `whyLeft` has the reason for each group that rebalancing has left as it is, if the run rebalances. */
  async report(whyLeft?: ReadonlyMap<string, string>): Promise<void> {
    for (const { before, worse } of await this.worse()) {
      const subject = groupKey(before.job, before.group);
      const why = whyLeft?.get(subject);
      const message = `${subject} is more bunched than before the run: ${worse.join('; ')}`;
      const remedy = whyLeft ? undefined : 'rebalance: true has a run undo this at its end';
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
