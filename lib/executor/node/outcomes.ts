import type { NodeUpdate, RunRecords } from '../../journal/run-records';
import type { Clock } from '../../model/clock';
import type { NodeRef } from '../../model/cluster';
import type { NodeResult } from '../../model/events';
import { attemptOf, hasFailed } from '../../model/node-record';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';
import type { Evictions } from '../workloads/evictions';
import { fail } from './life';
import type { PutBack } from './put-back';

interface Uses {
  readonly spec: RunSpec;
  readonly clock: Clock;
  readonly records: RunRecords;
  readonly reporter: Reporter;
  readonly evictions: Evictions;
  readonly putBack: PutBack;
}

type Result = Omit<NodeResult, keyof NodeRef>;
type Failure = Pick<Result, 'exitCode' | 'log'> & {
  readonly message: string;
  readonly unknown?: boolean;
  readonly atWork?: boolean;
};

/** Records how each node's turn ended, and reports it. */
export class Outcomes {
  /** The nodes whose turn has ended in this process. None gets another. */
  readonly finished = new Set<string>();
  tooManyFailed = false;

  constructor(private readonly use: Uses) {}

  async finish(node: NodeRef, transition: NodeUpdate, result: Result): Promise<void> {
    const { clock, records, reporter, evictions } = this.use;
    const record = records.of(node);
    const moves = (record?.moves ?? 0) + evictions.takeMoves(node);
    const times = { startedAt: record?.startedAt, endedAt: clock.date(), moves };
    const stored = records.update(node, (each) => ({ ...transition(each), ...times }));
    this.finished.add(node.id);
    await stored;
    reporter.result(node, { ...times, ...result });
  }

  async fail(node: NodeRef, { unknown, log, atWork, ...failure }: Failure): Promise<void> {
    const { spec, records } = this.use;
    const state = unknown ? 'unknown' : 'failed';
    await this.finish(node, fail(state, { ...failure, atWork }, spec.work), { result: state, log, ...failure });
    const failed = [...records.nodes.values()].filter(
      (each) => hasFailed(each) && (!spec.adhoc || this.finished.has(each.id)),
    );
    this.tooManyFailed = failed.length > spec.policy.maxFailedNodes;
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
