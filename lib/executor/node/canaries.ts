// No other node's job starts until the canaries have proved themselves.
import { Problem, refusal } from '../../model/finding';
import { attemptOf, hasFailed, isComingBack, type NodeRecord } from '../../model/node-record';
import { failureFinding } from '../../planner/blockers';
import { countTurnsPassed } from '../../planner/triage';
import type { ReturnedNodes } from '../health/returned-nodes';
import type { RunKit } from '../kit';
import type { SituationReader } from '../preflight/situation-reader';
import type { HealthTargets } from '../workloads/health-targets';
import type { Outcomes } from './outcomes';
import type { Turn } from './turn';

interface Uses extends RunKit {
  readonly reader: SituationReader;
  readonly outcomes: Outcomes;
  readonly targets: HealthTargets;
  readonly returned: ReturnedNodes;
  readonly awaitChecks: () => Promise<void>;
}

const POLL_MS = 100;

export class Canaries {
  /** Told when they have. */
  onProved?: () => void;
  proved = false;
  private proving?: Promise<void>;
  /** The turns that were let through as canaries. */
  private readonly turns = new Map<string, Turn>();

  constructor(private readonly use: Uses) {}

  /** Once enough nodes have passed, it waits in the background for their work to be healthy. */
  look(passed: number): void {
    const { policy, waits } = this.use;
    if (this.proved || this.proving) return;
    this.proved = policy.canaryNodes === 0 || passed > policy.canaryNodes;
    if (!this.proved && passed === policy.canaryNodes) this.proving = this.prove().catch(waits.stop);
  }

  /** For a node that is empty. The first to ask are the canaries, and one that fails leaves its place to another. */
  async awaitTurn(turn: Turn): Promise<void> {
    const { terms, records, reader, batching, waits, outcomes, awaitChecks } = this.use;
    if (this.proved) return;
    const everyMs = (): number => POLL_MS * Math.ceil(batching.nodesInFlight / 5);
    await waits.until({ subject: turn.node.name, everyMs, quiet: true }, () => {
      const passed = countTurnsPassed(reader.current());
      this.look(passed);
      if (this.proved || attemptOf(records.of(turn.node))?.work) return undefined;
      if (!outcomes.tooManyFailed)
        return this.becomesCanary(turn, passed) ? undefined : 'the canary has yet to prove itself';
      const failed = [...records.nodes.values()].filter(hasFailed);
      throw new Problem(failed.map((record) => refusal(failureFinding(terms.name, record))));
    });
    // The checks that let this node start were asked before the canary's job.
    if (this.proved && !attemptOf(records.of(turn.node))?.work) await awaitChecks();
  }

  private becomesCanary(turn: Turn, passed: number): boolean {
    const { policy, records } = this.use;
    const isOnItsWay = (record: NodeRecord): boolean =>
      record.state === 'running' || isComingBack(record) || (record.state === 'out' && this.turns.has(record.id));
    const others = [...records.nodes.values()].filter((record) => record.id !== turn.node.id && isOnItsWay(record));
    if (passed + others.length >= policy.canaryNodes) return false;
    this.turns.set(turn.node.id, turn);
    return true;
  }

  private async prove(): Promise<void> {
    const { clock, policy, waits, targets, returned } = this.use;
    const turns = [...this.turns.values()];
    // The journal does not say which node an earlier process took a group from.
    const known = turns.length >= policy.canaryNodes && !turns.some(({ resumed }) => resumed);
    const groups = known ? turns.flatMap(({ moved }) => moved) : await targets.ofServices();
    const deadline = clock.now() + policy.deadline;
    await waits.together(groups, (group) => targets.regained(group, 'healthy', deadline));
    await returned.confirm(false);
    this.proved = true;
    this.onProved?.();
  }
}
