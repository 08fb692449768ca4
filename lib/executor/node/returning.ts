// Puts a node that has passed back into service.
import type { MaintenanceManifest } from '../../manifest/manifest';
import { blankRecord, NEEDED_NOTHING, type NodeRecord, NOTHING_EXPECTED } from '../../model/node-record';
import { aheadOf } from '../../planner/ahead';
import type { ConsulMaintenance } from '../cordons/consul-maintenance';
import { changeHold, type Cordons } from '../cordons/cordons';
import type { Bystanders, Depth } from '../health/bystanders';
import type { Proof, Trial } from '../health/proof';
import type { SystemCopies } from '../health/system-copies';
import type { RunKit } from '../kit';
import type { HookRunner } from '../node-job/hooks';
import { type ParkedJobs, withoutParked } from '../node-job/parked-jobs';
import type { Stays } from '../workloads/stays';
import type { SystemJobs } from '../workloads/system-jobs';
import { finish, reopen } from './life';
import type { Outcomes } from './outcomes';
import type { Turn } from './turn';

interface Uses extends RunKit {
  readonly manifest: MaintenanceManifest;
  readonly cordons: Cordons;
  readonly consulMaintenance: ConsulMaintenance;
  readonly parkedJobs: ParkedJobs;
  readonly systemJobs: SystemJobs;
  readonly proof: Proof;
  readonly copies: SystemCopies;
  readonly hooks: HookRunner;
  readonly bystanders: Bystanders;
  readonly outcomes: Outcomes;
  readonly stays: Stays;
}

export class ReturningHandler {
  constructor(private readonly use: Uses) {}

  async reopen(turn: Turn): Promise<void> {
    const { manifest, records, reporter, waits, cordons, parkedJobs, proof, outcomes } = this.use;
    const { node, log } = turn;
    reporter.step('return', [node]);
    const lack = await proof.awaitMachine(node, waits);
    if (lack) return this.fail(turn, lack);
    await parkedJobs.purge(node);
    if (manifest.keepIneligible && records.of(node)?.hold?.kind === 'wave') {
      const lack = await proof.prove(node, { waits, staleDrivers: !turn.rebooted });
      if (lack) return this.fail(turn, lack);
      const message = 'kept out until it is released';
      const keep = (record: NodeRecord): NodeRecord => ({
        ...changeHold({ kind: 'kept' })(finish(message)(withoutParked(record))),
        ...NOTHING_EXPECTED,
      });
      return outcomes.finish(node, keep, { result: 'done', message, log });
    }
    turn.reopened = await cordons.end(node, { also: (record) => reopen(withoutParked(record)) });
    if (records.of(node)?.state !== 'returning') return;
    // It stays held while it is in somebody else's Consul maintenance.
    await records.update(node, withoutParked);
    await this.prove(turn);
  }

  async prove(turn: Turn): Promise<void> {
    const { manifest, view, records, reporter, waits, parkedJobs, systemJobs, hooks, outcomes, stays } = this.use;
    const { node, log } = turn;
    this.use.copies.startOver(node);
    await parkedJobs.unpark(node);
    if (view.nodes.get(node.id)?.eligible) await stays.letOn(node);
    if (turn.reopened || view.nodes.get(node.id)?.eligible) await systemJobs.evaluateFor(node);
    const record = records.of(node) ?? blankRecord(node);
    const { needless } = aheadOf(this.use.terms, record) ?? {};
    if (systemJobs.expectedOn(record).length > 0 || record.servers) reporter.step('prove', [node]);
    // Until `afterReturn` has run, the node may be missing from a load balancer. After a crash, a start shows nothing.
    const onRunning =
      manifest.policy.overlap &&
      manifest.policy.drains &&
      !record.afterReturnOwed &&
      !record.stayMs &&
      stays.on(node).length === 0
        ? turn.freeSlot
        : undefined;
    const early =
      onRunning && !record.servers ? systemJobs.haveStarted(record).then((all) => all && onRunning()) : undefined;
    const trial = { waits, staleDrivers: !turn.rebooted && !needless, onRunning };
    const [holdsUp] = await Promise.all([this.holdsUp(turn, trial, 'whole'), early]);
    if (!holdsUp) return;
    if (manifest.policy.consulMaintenance) await this.use.consulMaintenance.endIfLeft(node, records);
    if (view.nodes.get(node.id)?.eligible) await stays.awaitReturn(node);

    const failure = await hooks.afterReturn(node);
    if (failure) return outcomes.fail(node, { message: failure, log });
    if (record.afterReturnOwed) {
      // The hook is the last thing that we do there, so the evidence must come after it.
      this.use.copies.doubtChecks(node);
      this.use.bystanders.expectBack(node);
      if (!(await this.holdsUp(turn, { waits }, 'checks'))) return;
    }
    // It has outlived its crashes, so no later process need wait for that again.
    await outcomes.finish(node, (each) => ({ ...finish()(each), stayMs: undefined }), {
      result: 'done',
      log,
      ...(needless && { needless, message: NEEDED_NOTHING }),
    });
  }

  /** Waits for the node, and for the services that ran beside its job. It fails the node if either is worse than before. */
  private async holdsUp(turn: Turn, trial: Trial, depth: Depth): Promise<boolean> {
    const { manifest, proof, bystanders, outcomes } = this.use;
    const { node, log } = turn;
    const [lack, harm] = await Promise.all([
      proof.prove(node, trial),
      manifest.policy.drains ? undefined : bystanders.confirm(node, depth),
    ]);
    if (harm) await outcomes.fail(node, { message: `it passed, but ${harm}`, harmed: true, log });
    else if (lack) await this.fail(turn, lack);
    return !harm && !lack;
  }

  private fail({ node, log }: Turn, lack: string): Promise<void> {
    return this.use.outcomes.failAndClose(node, `it passed, but ${lack}`, log);
  }
}
