import type { NodeUpdate } from '../../journal/run-records';
import type { NodeRef } from '../../model/cluster';
import type { NodeResult } from '../../model/events';
import { attemptOf, exceedsFailures, hasFailed, isWatched, type NodeRecord } from '../../model/node-record';
import type { Cordons } from '../cordons/cordons';
import type { RunKit } from '../kit';
import { fail, failAfterPassing } from './life';
import type { PutBack } from './put-back';

interface Uses extends RunKit {
  readonly cordons: Cordons;
  readonly putBack: PutBack;
}

type Result = Omit<NodeResult, keyof NodeRef>;
type Failure = Pick<Result, 'exitCode' | 'log'> & {
  readonly message: string;
  readonly unknown?: boolean;
  readonly atWork?: boolean;
  readonly harmed?: boolean;
  /** Stored in the same write, so that no crash comes between the two. */
  readonly first?: NodeUpdate;
};

/** Records how each node's turn ended, and reports it. */
export class Outcomes {
  /** The nodes whose turn has ended in this process. None gets another. */
  readonly finished = new Set<string>();
  private mayBeTooMany = false;

  constructor(private readonly use: Uses) {}

  /** A person may have cleared a failure since. */
  get tooManyFailed(): boolean {
    const { terms, records } = this.use;
    const counts = (record: NodeRecord): boolean => hasFailed(record) && (!terms.adhoc || this.finished.has(record.id));
    this.mayBeTooMany &&= exceedsFailures([...records.nodes.values()].filter(counts), terms.policy.maxFailedNodes);
    return this.mayBeTooMany;
  }

  /** `since` is for a node that ends ahead of its turn, and whose record still tells of an earlier one. */
  async finish(node: NodeRef, transition: NodeUpdate, result: Result, since?: number): Promise<void> {
    const { clock, records, reporter, notes } = this.use;
    const record = since === undefined ? records.of(node) : { startedAt: since, rebooted: undefined };
    const moves = notes.movesOf(node);
    const times = { startedAt: record?.startedAt, endedAt: clock.date(), moves, rebooted: record?.rebooted };
    const stored = records.update(node, (each) => ({ ...transition(each), ...times }));
    this.finished.add(node.id);
    await stored;
    reporter.result(node, { ...times, ...result });
  }

  async fail(
    node: NodeRef,
    { unknown, log, atWork, harmed, first, ...failure }: Failure,
    since?: number,
  ): Promise<void> {
    const { terms } = this.use;
    const state = unknown ? 'unknown' : 'failed';
    this.mayBeTooMany = true;
    await this.finish(
      node,
      (record) => fail(state, { ...failure, atWork, harmed }, terms.digests)(first?.(record) ?? record),
      { result: state, log, ...failure },
      since,
    );
  }

  /** For a node that has passed, and is worse than before. It takes no more work. */
  async failAndClose(node: NodeRef, message: string, log?: Result['log']): Promise<void> {
    const { terms, clock, records, reporter, cordons, notes } = this.use;
    const { startedAt, rebooted, hold } = records.of(node) ?? {};
    const times = { startedAt, endedAt: clock.date(), moves: notes.movesOf(node), rebooted };
    const also: NodeUpdate = (record) => {
      // Only with the record: a look at `tooManyFailed` while the cordon is prepared would find nothing, and forget.
      this.mayBeTooMany = true;
      this.finished.add(node.id);
      return { ...failAfterPassing({ message })(record), ...times };
    };
    await (terms.policy.drains && !hold
      ? cordons.take([node], { kind: 'wave' }, { also })
      : records.update(node, also));
    reporter.result(node, { ...times, result: 'failed', message, log });
  }

  /** For a node that was done. It stays open, since work has moved back to it. A person may have released it meanwhile. */
  async failHarmed({ id, name }: NodeRef, message: string): Promise<void> {
    const { clock, records, reporter } = this.use;
    const harm = failAfterPassing({ message, harmed: true });
    const endedAt = clock.date();
    this.mayBeTooMany = true;
    await records.update({ id, name }, (record) => (isWatched(record) ? { ...harm(record), endedAt } : record));
    const record = records.nodes.get(id);
    if (!hasFailed(record)) return;
    const { startedAt, moves, rebooted } = record;
    this.finished.add(id);
    reporter.result(
      { id, name },
      { ...reporter.results.get(id), result: 'failed', message, startedAt, endedAt, moves, rebooted },
    );
  }

  /** Its turn was over, and it needs another. */
  reconsider({ id }: NodeRef): void {
    this.finished.delete(id);
    this.use.reporter.results.delete(id);
  }

  /** A node that a task has touched cannot go back, so it fails. */
  async skip(node: NodeRef, reason: string): Promise<void> {
    const { records, reporter, putBack } = this.use;
    if (attemptOf(records.of(node))) return this.fail(node, { message: reason });
    this.finished.add(node.id);
    await putBack.withdraw(node);
    reporter.result(node, { result: 'skipped', message: reason });
  }
}
