import pLimit from 'p-limit';
import type { Disturbance } from '../cluster/view';
import { eachAtOnce } from '../model/async';
import type { NodeRef } from '../model/cluster';
import { count } from '../model/words';
import { reopen, takeHolds } from './holds';
import type { Run } from './run';

/** Time for a blocked placement to use the nodes that were opened for it. */
const OPEN_FOR_MS = 30_000;

/** The cordons on nodes whose turn is still to come, which keep work from landing where it must leave again. */
export class WaitingNodes {
  /** Whatever opens or closes one of these nodes does so in here. */
  readonly exclusively = pLimit(1);
  private closeFrom = Infinity;

  constructor(private readonly run: Run) {}

  get active(): boolean {
    return this.run.clock.now() >= this.closeFrom;
  }

  /** `expected` are the jobs that are known to have no room, here or anywhere. */
  activate(expected: ReadonlySet<string>): void {
    this.closeFrom = 0;
    this.run.view.onDisturbance = (disturbance) => {
      if (disturbance.kind !== 'blocked' || !expected.has(disturbance.job)) this.giveWay(disturbance);
    };
  }

  /** Resolves when nothing here is being changed, or will be. */
  deactivate(): Promise<void> {
    this.closeFrom = Infinity;
    this.run.view.onDisturbance = undefined;
    return this.exclusively(() => undefined);
  }

  /** Cordons `closed`, and opens every other waiting node that is not in `wave`. */
  arrange(closed: readonly NodeRef[], wave: readonly NodeRef[] = []): Promise<void> {
    return this.exclusively(async () => {
      const { run } = this;
      const wanted = this.active ? closed : [];
      const staying = new Set([...wanted, ...wave].map((node) => node.id));
      const opening = this.held().filter((node) => !staying.has(node.id));
      await eachAtOnce(opening, (node) => reopen(run, node));
      if (opening.length > 0) run.say(`opened ${count(opening.length, 'waiting node')}`);

      const closing = wanted.filter((node) => !run.record(node)?.hold && run.view.nodes.get(node.id)?.eligible);
      await takeHolds(run, closing, 'waiting', () => ({ scope: run.scope }));
      await eachAtOnce(closing, ({ id }) => run.nomad.setEligible(id, false));
      if (closing.length > 0) run.say(`cordoned ${count(closing.length, 'waiting node')}, so that work moves once`);
    });
  }

  private held(): NodeRef[] {
    return this.run.ownRecords().filter((record) => record.hold === 'waiting');
  }

  private giveWay({ kind, job }: Disturbance): void {
    const { run } = this;
    // An update may roll for long, and stops the job on any node that is cordoned meanwhile.
    this.closeFrom = Math.max(this.closeFrom, kind === 'blocked' ? run.clock.now() + OPEN_FOR_MS : Infinity);
    if (this.held().length > 0)
      run.say(kind === 'blocked' ? `${job} cannot be placed` : `the system job ${job} was updated`);
    this.arrange([]).catch((error: unknown) => run.stop(error));
  }
}
