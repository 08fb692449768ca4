// From the cordon to the first eviction.
import type { NodeUpdate } from '../../journal/run-records';
import { eachAtOnce } from '../../model/async';
import type { NodeRef } from '../../model/cluster';
import { isEmptying } from '../../model/node-record';
import { latestApproval, whyPaused } from '../../planner/pauses';
import { graceLeft } from '../../planner/work-left';
import type { Bystanders } from '../health/bystanders';
import type { Machines } from '../health/machines';
import type { RunKit } from '../kit';
import type { HookRunner } from '../node-job/hooks';
import { passHook, startGrace, takeOut } from './life';
import type { Outcomes } from './outcomes';

interface Uses extends RunKit {
  readonly hooks: HookRunner;
  readonly machines: Machines;
  readonly bystanders: Bystanders;
  readonly checks: { readonly awaitPassing: () => Promise<void> };
  readonly outcomes: Outcomes;
}

/** JSON has no infinity. */
const NEVER = Number.MAX_SAFE_INTEGER;

export class BegunHandler {
  /** It outlasts a turn, since a node gets a second one after its grace. */
  private readonly hooked = new Set<string>();

  constructor(private readonly use: Uses) {}

  /**
   * Takes a cohort out together, so that a hook that fails on one node stops all before anything is evicted, and a
   * group's copies on all of them are surged at once. `mayGo` leaves out those that are lost, or somebody else's.
   */
  async takeOut(cohort: readonly NodeRef[], mayGo: (node: NodeRef) => boolean): Promise<void> {
    const { terms, policy, view, clock, records, reporter, waits, machines, checks, outcomes } = this.use;
    const left = (): NodeRef[] =>
      cohort.filter((node) => isEmptying(records.of(node)) && !outcomes.finished.has(node.id) && mayGo(node));
    const isBegun = (node: NodeRef): boolean => records.of(node)?.state === 'begun';
    const inGrace = (node: NodeRef): boolean => graceLeft(view, policy, records.of(node), clock.date()) !== undefined;
    if (left().length === 0) return;
    waits.signal.throwIfAborted();
    await eachAtOnce(left(), (node) => this.runHook(node));
    const graceUntil = Math.min(NEVER, clock.date() + policy.grace);
    if (policy.grace > 0) await eachAtOnce(left(), (node) => this.update(node, startGrace(graceUntil)));
    reporter.step('grace', left().filter(inGrace));
    if (left().some(isBegun)) await checks.awaitPassing();
    waits.signal.throwIfAborted();

    // A hook or a deployment may have taken so long that the window has closed, or somebody has paused the run.
    const run = { manifest: terms.manifest, progress: records, outOfTurn: Boolean(terms.outOfTurn) };
    const mayBegin = !outcomes.tooManyFailed && !whyPaused(run, clock.date());
    const going = left().filter((node) => !inGrace(node) && (mayBegin || !isBegun(node)));
    const approval = policy.approval === 'wave' && latestApproval({ progress: records, digests: terms.digests });
    if (approval && approval.given && !approval.spentOn && going.some(isBegun))
      await records.setApproval({ ...approval, spentOn: cohort.length });
    await eachAtOnce(going, async (node) => {
      const expectations = await machines.expectations(node);
      if (policy.drains && isBegun(node)) this.use.notes.mark(node, 'move');
      await this.update(node, (record) => ({ ...takeOut(record), ...expectations }));
    });
  }

  private async runHook(node: NodeRef): Promise<void> {
    const { terms, records, hooks, bystanders, outcomes } = this.use;
    const record = records.of(node);
    // A grace starts only after it, whichever process ran it.
    const isDue = record?.state === 'begun' && !this.hooked.has(node.id) && record.graceUntil === undefined;
    if (!isDue && !(record?.state === 'out' && record.beforeDrainOwed)) return;
    // Without a drain its work stays. What the hook takes out of service, only `afterReturn` would put back.
    const { beforeDrain, afterReturn } = terms.manifest.hooks;
    const isBeside = !terms.policy.drains && beforeDrain;
    if (isBeside && !afterReturn) await bystanders.note(node);
    const run = (): Promise<string | undefined> => hooks.beforeDrain(node);
    const failure = await (isBeside && afterReturn ? bystanders.around(node, run) : run());
    this.hooked.add(node.id);
    if (failure) await outcomes.fail(node, { message: failure });
    else if (records.of(node)?.state === 'out') await this.update(node, passHook);
  }

  /** If another process has changed the record, the node's own turn looks at that. */
  private update(node: NodeRef, update: NodeUpdate): Promise<void> {
    return this.use.records.update(node, (record) => (isEmptying(record) ? update(record) : record));
  }
}
