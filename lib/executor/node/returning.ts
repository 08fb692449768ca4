// Puts a node that has passed back into service.
import type { View } from '../../cluster/view';
import type { RunRecords } from '../../journal/run-records';
import type { MaintenanceManifest } from '../../manifest/manifest';
import type { Clock } from '../../model/clock';
import { isReady, type NodeRef } from '../../model/cluster';
import type { NodeRecord } from '../../model/node-record';
import { formatDuration, some } from '../../model/words';
import { changeHold, type Cordons } from '../cordons/cordons';
import type { HookRunner } from '../node-job/hooks';
import { withoutParked, type ParkedJobs } from '../node-job/parked-jobs';
import type { Reporter } from '../reporter';
import type { Waits } from '../waits';
import type { SystemJobs } from '../workloads/system-jobs';
import { finish, reopen } from './life';
import type { Outcomes } from './outcomes';
import type { Turn } from './turn';

interface Uses {
  readonly manifest: MaintenanceManifest;
  readonly view: View;
  readonly clock: Clock;
  readonly records: RunRecords;
  readonly reporter: Reporter;
  readonly waits: Waits;
  readonly cordons: Cordons;
  readonly parkedJobs: ParkedJobs;
  readonly systemJobs: SystemJobs;
  readonly hooks: HookRunner;
  readonly outcomes: Outcomes;
}

/** Nomad looks at a driver every 30 s, and one that takes minutes after a boot is not coming. */
const DRIVERS_MS = { least: 60_000, most: 5 * 60_000 };

export class Returning {
  constructor(private readonly use: Uses) {}

  async reopen(turn: Turn): Promise<void> {
    const { manifest, records, reporter, cordons, parkedJobs, outcomes } = this.use;
    const { node, log } = turn;
    reporter.step('return', [node]);
    const missing = await this.awaitDrivers(node);
    if (missing) return outcomes.fail(node, { message: missing, log });
    await parkedJobs.purge(node);
    if (manifest.keepIneligible && records.of(node)?.hold?.kind === 'wave') {
      const message = 'kept out until it is released';
      const keep = (record: NodeRecord): NodeRecord =>
        changeHold({ kind: 'kept' })(finish(message)(withoutParked(record)));
      return outcomes.finish(node, keep, { result: 'done', message, log });
    }
    turn.reopened = await cordons.end(node, { also: (record) => reopen(withoutParked(record)) });
    if (turn.reopened) return;
    await records.update(node, withoutParked);
    await this.finish(turn);
  }

  async prove(turn: Turn): Promise<void> {
    const { manifest, view, records, reporter, parkedJobs, systemJobs } = this.use;
    const { node } = turn;
    await parkedJobs.unpark(node);
    if (turn.reopened || view.nodes.get(node.id)?.eligible) {
      const expected = await systemJobs.callBack(node);
      if (expected.length > 0) reporter.step('prove', [node]);
      // Until `afterReturn` has run, the node may be missing from a load balancer.
      const early = manifest.policy.overlap && !records.of(node)?.afterReturnOwed;
      await systemJobs.prove(node, expected, early ? turn.freeSlot : undefined);
    }
    await this.finish(turn);
  }

  private async finish({ node, log }: Turn): Promise<void> {
    const { hooks, outcomes } = this.use;
    const failure = await hooks.afterReturn(node);
    if (failure) await outcomes.fail(node, { message: failure, log });
    else await outcomes.finish(node, finish(), { result: 'done', log });
  }

  /** Gives what the node still lacks of what it had, once it has had time enough. */
  private async awaitDrivers(ref: NodeRef): Promise<string | undefined> {
    const { manifest, view, clock, records, waits } = this.use;
    if (manifest.policy.force) return undefined;
    const limit = Math.min(DRIVERS_MS.most, Math.max(DRIVERS_MS.least, manifest.policy.deadline));
    const wait = { subject: ref.name, keys: [ref.id], deadline: clock.now() + limit, quiet: true };
    const late = await waits.until(wait, () => {
      const node = view.nodes.get(ref.id);
      if (!isReady(node)) return view.nodes.has(ref.id) ? `it is ${view.nodes.get(ref.id)?.status}` : undefined;
      const lacking = (records.of(ref)?.drivers ?? []).filter((driver) => !node.drivers.includes(driver));
      return lacking.length > 0 ? `its driver ${some(lacking)} was healthy before, and is not now` : undefined;
    });
    return late && `it passed, but after ${formatDuration(limit)} ${late}`;
  }
}
