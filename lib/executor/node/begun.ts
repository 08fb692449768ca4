// From the cordon to the first eviction.
import type { View } from '../../cluster/view';
import type { RunRecords } from '../../journal/run-records';
import type { Clock } from '../../model/clock';
import type { NodeRecord } from '../../model/node-record';
import { latestApproval, whyPaused } from '../../planner/pauses';
import { graceLeft } from '../../planner/work-left';
import type { Machines } from '../health/machines';
import type { HookRunner } from '../node-job/hooks';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';
import type { Waits } from '../waits';
import { passHook, startGrace, takeOut } from './life';
import type { Outcomes } from './outcomes';
import type { Turn } from './turn';

interface Uses {
  readonly spec: RunSpec;
  readonly view: View;
  readonly clock: Clock;
  readonly records: RunRecords;
  readonly reporter: Reporter;
  readonly waits: Waits;
  readonly hooks: HookRunner;
  readonly machines: Machines;
  readonly checks: { readonly awaitPassing: () => Promise<void> };
  readonly outcomes: Outcomes;
}

/** JSON has no infinity. */
const NEVER = Number.MAX_SAFE_INTEGER;

export class BegunHandler {
  /** It outlasts a turn, since a node gets a second one after its grace. */
  private readonly hooked = new Set<string>();

  constructor(private readonly use: Uses) {}

  /** A grace starts only after it, whichever process ran it. */
  hookRan(record: NodeRecord): boolean {
    return this.hooked.has(record.id) || (record.state === 'begun' && record.graceUntil !== undefined);
  }

  async beforeDrain({ node }: Turn): Promise<void> {
    const { records, hooks, outcomes } = this.use;
    const failure = await hooks.beforeDrain(node);
    this.hooked.add(node.id);
    if (failure) await outcomes.fail(node, { message: failure });
    else if (records.of(node)?.state === 'out') await records.update(node, passHook);
  }

  /** Postpones the turn while work may leave by itself, since all that was checked before is stale afterwards. */
  async takeOut(turn: Turn): Promise<void> {
    const { spec, view, clock, records, reporter, waits, machines, outcomes } = this.use;
    const { manifest, policy, outOfTurn = false } = spec;
    const { node, cohort } = turn;
    if (policy.grace > 0) await records.update(node, startGrace(Math.min(NEVER, clock.date() + policy.grace)));
    if (graceLeft(view, policy, records.of(node), clock.date())) {
      cohort.inGrace.add(node.id);
      reporter.step('grace', [node]);
    }
    await cohort.meet('hooked', node);
    if (records.of(node)?.state === 'begun') await this.use.checks.awaitPassing();
    waits.signal.throwIfAborted();
    const inGrace = policy.strategy === 'waves' ? cohort.inGrace.size > 0 : cohort.inGrace.has(node.id);
    // A hook or a deployment may have taken so long that the window has closed, or somebody has paused the run.
    const mayBegin = !outcomes.tooManyFailed && !whyPaused({ manifest, progress: records, outOfTurn }, clock.date());
    turn.postponed = inGrace || (!mayBegin && records.of(node)?.state === 'begun');
    if (turn.postponed) return;
    const approval =
      policy.approval === 'wave' ? latestApproval({ progress: records, digests: spec.digests }) : undefined;
    if (approval?.given && !approval.spentOn && records.of(node)?.state === 'begun') {
      await records.setApproval({ ...approval, spentOn: cohort.nodes.length });
    }
    const expectations = await machines.expectations(node);
    await records.update(node, (record) => ({ ...takeOut(record), ...expectations }));
    await cohort.meet('out', node);
    turn.mayEvict = true;
    turn.deadline = clock.now() + policy.deadline;
  }
}
