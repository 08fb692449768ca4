import type { NodeRef } from '../../model/cluster';
import type { RunKit } from '../kit';
import { Turn } from '../node/turn';
import type { Turns } from '../node/turns';
import type { Waits } from '../waits';
import type { HealthTargets } from '../workloads/health-targets';
import type { MovingPlan } from '../workloads/movers';

interface Uses extends RunKit {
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

  /** The nodes are taken out together, and then each has a turn of its own. One that throws halts the run. */
  start(nodes: readonly NodeRef[], moving: MovingPlan, resumed: ReadonlySet<NodeRef>): void {
    const { clock, batching, claims, reporter, haltableWaits, turns } = this.use;
    if (nodes.length === 0) return;
    const since = clock.now();
    const cohort = { moving };
    batching.nodesInFlight += nodes.length;
    claims.share(
      'turn',
      nodes.map(({ id }) => id),
    );
    const out = turns.takeOut(nodes);
    for (const node of nodes) {
      const turn: Turn = new Turn(node, cohort, resumed.has(node), () => this.free(turn, true));
      const ended = out
        .then(() => turns.take(turn))
        .catch((error: unknown) => {
          haltableWaits.stop(error);
          reporter.fail(error);
        })
        .then((end) => {
          this.longestTurnMs = Math.max(this.longestTurnMs, clock.now() - since);
          this.going.delete(node.id);
          batching.nodesInFlight--;
          claims.drop('turn', [node.id]);
          this.free(turn, end !== 'postponed');
          this.onChange?.(true);
        });
      this.taken.set(node.id, node);
      this.going.set(node.id, { node, ended });
    }
  }

  async allEnded(): Promise<void> {
    await Promise.all([...this.going.values()].map(({ ended }) => ended));
  }

  private free(turn: Turn, rests: boolean): void {
    const { policy, haltableWaits } = this.use;
    if (!this.taken.delete(turn.node.id)) return;
    if (policy.waveInterval > 0 && rests) this.rest(turn).catch(haltableWaits.stop);
    this.onChange?.(false);
  }

  /** Afterwards the services that left the node must still be healthy.  */
  private async rest({ moved }: Turn): Promise<void> {
    const { policy, clock, haltableWaits, targets } = this.use;
    this.resting++;
    await clock.sleep(policy.waveInterval, haltableWaits.signal);
    const deadline = clock.now() + policy.deadline;
    await haltableWaits.together(moved, (group) => targets.regained(group, 'healthy', deadline));
    this.resting--;
    this.onChange?.(false);
  }
}
