import type { Policy } from '../../manifest/policy';
import type { Batching } from '../../model/batching';
import type { Clock } from '../../model/clock';
import type { NodeRef } from '../../model/cluster';
import { inLockStep } from '../../planner/pace';
import type { Cohort } from '../node/cohort';
import { Turn } from '../node/turn';
import type { Turns } from '../node/turns';
import type { Reporter } from '../reporter';
import type { Waits } from '../waits';
import type { HealthTargets } from '../workloads/health-targets';

interface Uses {
  readonly policy: Policy;
  readonly clock: Clock;
  readonly batching: Batching;
  readonly reporter: Reporter;
  readonly haltableWaits: Waits;
  readonly targets: HealthTargets;
  readonly turns: Turns;
}

/** The turns that are going on. Each takes one slot of `maxUnavailable`, which rests afterwards for `waveInterval`. */
export class Slots {
  /** Told when a slot comes free or a turn ends. */
  onChange?: (turnEnded: boolean) => void;
  resting = 0;
  longestTurnMs = 0;
  readonly taken = new Map<string, NodeRef>();
  private readonly going = new Map<string, { readonly node: NodeRef; readonly ended: Promise<void> }>();

  constructor(private readonly use: Uses) {}

  get inTurn(): NodeRef[] {
    return [...this.going.values()].map(({ node }) => node);
  }

  get idle(): boolean {
    return this.going.size === 0;
  }

  has({ id }: NodeRef): boolean {
    return this.going.has(id);
  }

  /** A turn that throws halts the run. */
  start(node: NodeRef, cohort: Cohort, resumed: boolean): void {
    const { clock, batching, reporter, haltableWaits, turns } = this.use;
    const since = clock.now();
    const turn: Turn = new Turn(node, cohort, resumed, () => this.free(turn));
    const ended = turns
      .take(turn)
      .catch((error: unknown) => {
        haltableWaits.stop(error);
        reporter.fail(error);
      })
      .finally(() => {
        this.longestTurnMs = Math.max(this.longestTurnMs, clock.now() - since);
        cohort.leave(node);
        this.going.delete(node.id);
        batching.nodesInFlight--;
        this.free(turn);
        this.onChange?.(true);
      });
    batching.nodesInFlight++;
    this.taken.set(node.id, node);
    this.going.set(node.id, { node, ended });
  }

  async allEnded(): Promise<void> {
    await Promise.all([...this.going.values()].map(({ ended }) => ended));
  }

  private free(turn: Turn): void {
    const { policy, haltableWaits } = this.use;
    if (!this.taken.delete(turn.node.id)) return;
    if (policy.waveInterval > 0 && !turn.postponed) this.rest(turn).catch(haltableWaits.stop);
    this.onChange?.(false);
  }

  /** Afterwards the services that left the node must still be healthy. A wave in lock step sees to that itself. */
  private async rest({ moved }: Turn): Promise<void> {
    const { policy, clock, haltableWaits, targets } = this.use;
    this.resting++;
    await clock.sleep(policy.waveInterval, haltableWaits.signal);
    const deadline = clock.now() + policy.deadline;
    if (!inLockStep(policy))
      await haltableWaits.together(moved, (group) => targets.regained(group, 'healthy', deadline));
    this.resting--;
    this.onChange?.(false);
  }
}
