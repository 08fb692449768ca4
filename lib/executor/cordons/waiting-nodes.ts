import pLimit from 'p-limit';
import type { Mirror } from '../../cluster/mirror';
import type { Disturbance } from '../../cluster/view';
import { childController } from '../../model/async';
import type { Clock } from '../../model/clock';
import type { NodeRef } from '../../model/cluster';
import { isHeldForItsTurn } from '../../model/node-record';
import type { Plan } from '../../model/plan';
import { count } from '../../model/words';
import { halfDeployedOn } from '../../planner/cordon';
import type { RunKit } from '../kit';
import type { Cordons } from './cordons';

/** A scheduler that takes longer than this only costs a second move. */
const SCHEDULER_PATIENCE_MS = 10_000;
const POLL_MS = 10;

/** Knows when the scheduler is placing replacements of ours, since they would land on any node that opened just then. */
export class Placements {
  private underWay = 0;
  private pause?: Promise<unknown>;
  private readonly pauses = pLimit(1);

  constructor(
    private readonly view: Pick<Mirror, 'schedulerIsBehind'>,
    private readonly clock: Clock,
  ) {}

  get busy(): boolean {
    return this.underWay > 0;
  }

  /** For a task that makes the scheduler place work. */
  async during<T>(task: () => Promise<T>): Promise<T> {
    while (this.pause) await this.pause;
    this.underWay++;
    try {
      return await task();
    } finally {
      this.underWay--;
    }
  }

  /** For a task that opens nodes for a moment. */
  paused<T>(task: () => Promise<T>): Promise<T> {
    return this.pauses(() => {
      const result = this.over().then(task);
      const pause = result.catch(() => undefined).then(() => void (this.pause === pause && (this.pause = undefined)));
      this.pause = pause;
      return result;
    });
  }

  /** Resolves once all that was asked for has been placed. */
  async over(): Promise<void> {
    const { view, clock } = this;
    for (
      let since = clock.now();
      this.busy || (view.schedulerIsBehind && clock.now() - since < SCHEDULER_PATIENCE_MS);
    ) {
      if (this.busy) since = clock.now();
      await clock.sleep(Math.max(POLL_MS, (clock.now() - since) / 10));
    }
  }
}

interface Uses extends RunKit {
  readonly cordons: Cordons;
  readonly placements: Placements;
}

/** Time for a blocked placement to use the nodes that were opened for it. */
const OPEN_FOR_MS = 30_000;
/** Closing and opening costs two requests a node, so beyond this many a brief cordon is kept for the next moment. */
const FEW_NODES = 32;
const KEPT_MS_PER_NODE = 25;

/** The cordons on nodes whose turn is still to come, which keep work from landing where it must leave again. */
export class WaitingNodes {
  /** Whatever opens or closes one of these nodes does so in here. */
  readonly exclusively = pLimit(1);
  private mode: Plan['cordon']['mode'] = 'wave';
  private closeFrom = 0;
  private chosen: readonly NodeRef[] = [];
  /** Of a brief cordon that is on: its closing, its latest use, and the task that ends it. */
  private closing?: Promise<void>;
  private usedAt = 0;
  private opener?: Promise<void>;
  private keeping = childController();

  constructor(private readonly use: Uses) {}

  get active(): boolean {
    return this.mode !== 'wave' && this.use.clock.now() >= this.closeFrom;
  }

  /** `expected` are the jobs that are known to have no room, here or anywhere. */
  activate(mode: Plan['cordon']['mode'], expected: ReadonlySet<string>): void {
    this.mode = mode;
    if (mode === 'wave') return;
    this.use.view.onDisturbance = (disturbance) => {
      if (disturbance.kind !== 'blocked' || !expected.has(disturbance.job)) this.giveWay(disturbance);
    };
  }

  /** Resolves when nothing here is being changed, or will be. */
  async deactivate(): Promise<void> {
    this.mode = 'wave';
    this.use.view.onDisturbance = undefined;
    await this.endBriefCordon();
  }

  /** Does not keep a brief cordon for the next moment. Resolves when nothing here is being changed. */
  private async endBriefCordon(): Promise<void> {
    this.keeping.abort();
    await this.opener;
    this.keeping = childController();
    await this.exclusively(() => undefined);
  }

  /** Before a long wait, in which the cordons would only be in the way of others. */
  async openAll(): Promise<void> {
    await this.endBriefCordon();
    await this.arrange([]);
  }

  /**
   * Sets which nodes get no work from now on. The others are opened, except those that are `starting`. Gives the chosen
   * ones that are still open, and will be closed by the time that replacements are placed.
   */
  async choose(nodes: readonly NodeRef[], starting: readonly NodeRef[]): Promise<readonly NodeRef[]> {
    this.chosen = nodes;
    if (this.mode !== 'brief') await this.arrange(nodes, starting);
    else if (!this.opener && this.keptMs === 0) return (await this.mayClose(nodes)) ? nodes : [];
    else await this.duringBriefCordon(() => (this.closing = this.arrange(nodes, starting)));
    return this.takenButOpen();
  }

  /**
   * The chosen nodes that the journal has as taken out, though they are open: a process died before its cordon reached
   * Nomad, or somebody opened them while none ran. Their hold is not a waiting node's, so the caller cordons them.
   */
  async takenButOpen(): Promise<readonly NodeRef[]> {
    const { records, view } = this.use;
    const open = this.chosen.filter((node) => isHeldForItsTurn(records.of(node)) && view.nodes.get(node.id)?.eligible);
    return open.length > 0 && (await this.mayClose(this.chosen)) ? open : [];
  }

  /** Has the next moments close just these nodes. Gives whether they may be closed. */
  async steer(nodes: readonly NodeRef[]): Promise<boolean> {
    await this.openAll();
    this.activate('brief', new Set());
    this.chosen = nodes;
    return this.mayClose(nodes);
  }

  /** For a task that makes the scheduler place work. */
  whileClosed<T>(task: () => Promise<T>): Promise<T> {
    if (this.mode !== 'brief') return this.use.placements.during(task);
    return this.duringBriefCordon(async () => {
      await (this.closing ??= this.arrange(this.chosen));
      return task();
    });
  }

  private get keptMs(): number {
    return Math.max(0, this.chosen.length - FEW_NODES) * KEPT_MS_PER_NODE;
  }

  private async duringBriefCordon<T>(task: () => Promise<T>): Promise<T> {
    try {
      return await this.use.placements.during(task);
    } finally {
      this.usedAt = this.use.clock.now();
      this.opener ??= this.openAfterwards().catch(this.use.waits.stop);
    }
  }

  private async openAfterwards(): Promise<void> {
    const { clock, placements } = this.use;
    const { signal } = this.keeping;
    const left = (): number => (signal.aborted ? 0 : this.usedAt + this.keptMs - clock.now());
    do {
      if (left() > 0) await clock.sleep(left(), signal);
      await placements.over();
    } while (left() > 0 || placements.busy);
    this.closing = this.opener = undefined;
    await this.arrange([]);
  }

  private arrange(closed: readonly NodeRef[], starting: readonly NodeRef[] = []): Promise<void> {
    const { records, cordons, reporter, scope } = this.use;
    return this.exclusively(async () => {
      const wanted = (await this.mayClose(closed)) ? closed : [];
      const staying = new Set([...wanted, ...starting].map((node) => node.id));
      const opening = this.held().filter((node) => !staying.has(node.id));
      await cordons.endAll(opening);
      const unheld = wanted.filter((node) => !records.of(node)?.hold);
      const taken = await cordons.take(unheld, { kind: 'waiting', scope }, { onlyOpen: true });
      if (this.mode !== 'group') return;
      if (opening.length > 0) reporter.mention(`opened ${count(opening.length, 'waiting node')}`);
      if (taken.length > 0)
        reporter.mention(`cordoned ${count(taken.length, 'waiting node')}, so that work moves once`);
    });
  }

  private async mayClose(nodes: readonly NodeRef[]): Promise<boolean> {
    const { view } = this.use;
    const job = this.active ? halfDeployedOn(view, nodes) : undefined;
    if (job) await view.refreshCopyVersionsIfStale(job);
    return this.active && !(job && halfDeployedOn(view, nodes));
  }

  private held(): NodeRef[] {
    const { records, scope } = this.use;
    return [...records.nodes.values()].filter(({ hold }) => hold?.kind === 'waiting' && hold.scope === scope);
  }

  /** For work of ours that has no place. Resolves when the waiting nodes are open. */
  async makeWayFor(job: string): Promise<void> {
    if (this.mode !== 'wave') this.giveWay({ kind: 'blocked', job });
    await this.opener;
    await this.exclusively(() => undefined);
  }

  private giveWay({ kind, job }: Disturbance): void {
    const { clock, reporter, waits } = this.use;
    const brief = this.mode === 'brief';
    if (brief && kind === 'blocked' && this.keptMs === 0) return;
    // An update may roll for long. A brief cordon looks each time whether it has ended.
    const until = kind === 'blocked' ? clock.now() + OPEN_FOR_MS : brief ? 0 : Infinity;
    this.closeFrom = Math.max(this.closeFrom, until);
    if (this.held().length > 0) {
      reporter.say(kind === 'blocked' ? `${job} cannot be placed` : `the system job ${job} was updated`);
    }
    this.closing = undefined;
    this.arrange([]).catch(waits.stop);
  }
}
