// Somebody may open a node that the run has taken out, at any step.
import type { Variables } from '../../clients/variables';
import { type Lease, readLease } from '../../journal/lease';
import type { RunRecords } from '../../journal/run-records';
import type { Clock } from '../../model/clock';
import type { NodeRef } from '../../model/cluster';
import { isHeldForItsTurn } from '../../model/node-record';
import type { Cordons } from '../cordons/cordons';
import { begin } from '../node/life';
import type { Outcomes } from '../node/outcomes';
import type { RunSpec } from '../run-spec';

interface Uses {
  readonly spec: RunSpec;
  readonly clock: Clock;
  readonly variables: Variables;
  readonly records: RunRecords;
  readonly lease: Lease;
  readonly cordons: Cordons;
  readonly outcomes: Outcomes;
}

export class Reopenings {
  private readonly underWay = new Set<Promise<void>>();

  constructor(
    private readonly use: Uses,
    private readonly onError: (error: unknown) => void,
  ) {}

  readonly closeAgain = (node: NodeRef): void => {
    const { spec, records, cordons } = this.use;
    const record = records.of(node);
    if (!isHeldForItsTurn(record) || record?.hold?.scope !== spec.scope || cordons.isChanging(node)) return;
    const task = this.close(node)
      .catch(this.onError)
      .finally(() => this.underWay.delete(task));
    this.underWay.add(task);
  };

  async settled(): Promise<void> {
    while (this.underWay.size > 0) await Promise.all(this.underWay);
  }

  private async close(node: NodeRef): Promise<void> {
    const { spec, clock, variables, records, lease, cordons, outcomes } = this.use;
    // During a grace, another process of this run may be opening it to park.
    if (spec.leased && !lease.held && (await readLease(variables))?.run === spec.name) return;
    if ((await cordons.closeIfReopened(node)) !== 'closed' || records.of(node)?.state !== 'drained') return;
    // Work may have landed on it, so it gets another turn.
    await records.update(node, (record) => (record.state === 'drained' ? begin(clock.date())(record) : record));
    outcomes.reconsider(node);
  }
}
