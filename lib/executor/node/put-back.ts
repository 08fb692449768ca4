import type { NodeUpdate } from '../../journal/run-records';
import type { NodeRef, Snapshot } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { hasFailed, type NodeRecord, type WorkDigests } from '../../model/node-record';
import type { Cordons } from '../cordons/cordons';
import type { Kit } from '../kit';
import type { HookRunner } from '../node-job/hooks';
import type { ParkedJobs } from '../node-job/parked-jobs';
import { finish, release, withdraw } from './life';

interface Uses extends Kit {
  readonly cordons: Cordons;
  readonly parkedJobs: ParkedJobs;
  readonly hooks: HookRunner;
}

const EXCUSED = 'its scripts had passed, so it counts as done, and no run looks at its failure again';

/** It is back in service, but its `afterReturn` has failed, or was not known to the command that returned it. */
export const owesOnlyHook = ({ afterReturnOwed, hold, state }: NodeRecord): boolean =>
  Boolean(afterReturnOwed) && !hold && (state === 'done' || state === 'pending');

/** For a node that is back in service, and is still there. A successor that has yet to prove itself has no `endedAt`. */
export const isHookDue = ({ nodes }: Snapshot, record: NodeRecord): boolean =>
  owesOnlyHook(record) && nodes.get(record.id)?.eligible === true && !(record.replaces && record.endedAt === undefined);

/** The ways to return a node without waiting for anything on it. */
export class PutBack {
  constructor(private readonly use: Uses) {}

  /** For a node on which no task has started. */
  withdraw(node: NodeRef): Promise<void> {
    return this.undo(node, withdraw);
  }

  /** For a node that has passed. */
  finish(node: NodeRef): Promise<void> {
    return this.undo(node, (record) => ({ ...finish()(record), endedAt: record.endedAt ?? this.use.clock.date() }));
  }

  /** On a person's word. `mended` is the work that they say it is done with. */
  async release(node: NodeRef, mended?: WorkDigests): Promise<void> {
    const { records, reporter, cordons, parkedJobs } = this.use;
    await parkedJobs.unpark(node);
    const wasHeld = records.of(node)?.hold !== undefined;
    const open = (await cordons.end(node)) || !wasHeld;
    await this.payHook(node);
    const hadFailed = hasFailed(records.of(node));
    await records.update(node, release(mended));
    const held = records.of(node)?.hold !== undefined;
    const excused = hadFailed && records.of(node)?.state === 'done' ? EXCUSED : undefined;
    const remark = mended ? 'mended by hand' : excused;
    const message = open || held ? remark : 'it stays cordoned, though not by this run';
    reporter.result(node, { result: held ? 'held' : 'released', message });
  }

  /** Runs `afterReturn` if it is owed, and throws if it fails. */
  async payHook(node: NodeRef): Promise<void> {
    const failure = await this.use.hooks.afterReturn(node);
    if (!failure) return;
    const remedy = 'mend it, then run the same command again';
    throw Problem.of({ code: 'hook-failed', subject: node.name, message: `${node.name}: ${failure}`, remedy });
  }

  private async undo(node: NodeRef, transition: NodeUpdate): Promise<void> {
    const { records, cordons, parkedJobs, hooks } = this.use;
    await parkedJobs.unpark(node);
    await cordons.end(node);
    await hooks.afterReturnOrWarn(node);
    await records.update(node, transition);
  }
}
