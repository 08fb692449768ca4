// For a job that destroys its machine: a new node takes the old one's place.
import type { NodeUpdate } from '../../journal/run-records';
import { coalesce } from '../../model/async';
import { isReady, type Node, type NodeRef } from '../../model/cluster';
import { attemptOf, hasFailed, type NodeRecord, NOTHING_EXPECTED } from '../../model/node-record';
import { formatDuration } from '../../model/words';
import type { Proof } from '../health/proof';
import type { SystemCopies } from '../health/system-copies';
import type { Kit } from '../kit';
import type { HookRunner } from '../node-job/hooks';
import type { NodeJob } from '../node-job/node-job';
import { select } from '../preflight/selection';
import type { SystemJobs } from '../workloads/system-jobs';
import { finish, survive, takeOver } from './life';
import type { Outcomes } from './outcomes';
import type { Turn } from './turn';

interface Uses extends Kit {
  readonly job: NodeJob;
  readonly systemJobs: SystemJobs;
  readonly proof: Proof;
  readonly copies: SystemCopies;
  readonly hooks: HookRunner;
  readonly outcomes: Outcomes;
}

const POLL_MS = 2000;

export class Replacing {
  private readonly readMatching: () => Promise<Node[]>;

  constructor(private readonly use: Uses) {
    const { replacedBy } = use.job.manifest.job;
    this.readMatching = coalesce(async () => (replacedBy ? select(use, replacedBy) : []));
  }

  async seemsReplaced(old: NodeRef): Promise<boolean> {
    return !isReady(await this.use.view.confirmNode(old)) || (await this.candidatesFor(old)).length > 0;
  }

  async replace({ node: old, log }: Turn): Promise<void> {
    const { nomad, view, clock, reporter, waits, job, records, outcomes } = this.use;
    const timeoutMs = job.timeoutOf('job');
    const fail = (message: string, first?: NodeUpdate): Promise<void> => outcomes.fail(old, { message, log, first });
    reporter.step('replace', [old]);
    const late = await waits.until(
      { subject: old.name, everyMs: POLL_MS, deadline: clock.now() + timeoutMs },
      async () => {
        if (!(await this.claim(old))) return 'no new node that matches replacedBy is ready and eligible';
        return isReady(view.nodes.get(old.id)) ? 'its successor is ready, but it is not down' : undefined;
      },
    );
    const successor = this.successorOf(old);
    const survived = isReady(view.nodes.get(old.id)) ? survive : undefined;
    if (late || !successor) return fail(`the job passed, but after ${formatDuration(timeoutMs)} ${late}`, survived);

    await nomad.purgeNode(old.id);
    const failure = successor.state === 'done' ? await this.prove(successor, old) : undefined;
    if (failure) return fail(failure);
    const message = `replaced by ${successor.name}${hasFailed(records.of(successor)) ? ', which has failed' : ''}`;
    const gone: NodeUpdate = (record) => ({
      ...finish(message)(record),
      ...NOTHING_EXPECTED,
      hold: undefined,
      afterReturnOwed: undefined,
    });
    await outcomes.finish(old, gone, { result: 'done', message, log });
  }

  /** A successor that is worse than the old node fails itself, as there is nothing left of that. Gives a hook's failure. */
  private async prove(successor: NodeRecord, old: NodeRef): Promise<string | undefined> {
    const { clock, records, waits, systemJobs, proof, copies, hooks, outcomes } = this.use;
    await systemJobs.evaluateFor(successor);
    let lack = await proof.prove(successor, { waits });
    if (!lack && successor.afterReturnOwed) {
      const failure = await hooks.afterReturn(successor);
      if (failure) return failure;
      copies.doubtChecks(successor);
      lack = await proof.prove(successor, { waits });
    }
    const endedAt = clock.date();
    if (lack) await outcomes.failAndClose(successor, `it replaces ${old.name}, but ${lack}`);
    // Only now does the history hear of it.
    else await records.update(successor, (record) => ({ ...record, endedAt }));
    return undefined;
  }

  private successorOf({ id }: NodeRef): NodeRecord | undefined {
    return [...this.use.records.nodes.values()].find((record) => record.replaces === id);
  }

  /** Gives whether it has a successor now. */
  private async claim(old: NodeRef): Promise<boolean> {
    const { records } = this.use;
    if (this.successorOf(old)) return true;
    // Another node may have claimed one while the list was read.
    const successor = (await this.candidatesFor(old)).find((node) => this.isFree(node));
    const record = records.of(old);
    if (successor && record) await records.update(successor, takeOver(record));
    return successor !== undefined;
  }

  private isFree(node: Node): boolean {
    return isReady(node) && node.eligible && (this.use.records.of(node)?.state ?? 'pending') === 'pending';
  }

  /** The oldest first, since a script that began later has no use for those. */
  private async candidatesFor(old: NodeRef): Promise<Node[]> {
    const { view, records } = this.use;
    const after = attemptOf(records.of(old))?.joinedAfter ?? Infinity;
    const isCandidate = (node: Node): boolean => node.createIndex > after && this.isFree(node);
    if (![...view.nodes.values()].some(isCandidate)) return [];
    return (await this.readMatching()).filter(isCandidate).sort((a, b) => a.createIndex - b.createIndex);
  }
}
