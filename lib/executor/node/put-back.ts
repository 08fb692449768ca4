import type { NodeUpdate } from '../../journal/run-records';
import type { NodeRef } from '../../model/cluster';
import { Problem } from '../../model/finding';
import type { WorkDigests } from '../../model/node-record';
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
    const { records, reporter, cordons, parkedJobs, hooks } = this.use;
    await parkedJobs.unpark(node);
    const wasHeld = records.of(node)?.hold !== undefined;
    const open = (await cordons.end(node)) || !wasHeld;
    const failure = await hooks.afterReturn(node);
    if (failure) {
      const remedy = 'mend it, then run the same command again';
      throw Problem.of({ code: 'hook-failed', subject: node.name, message: `${node.name}: ${failure}`, remedy });
    }
    await records.update(node, release(mended));
    const held = records.of(node)?.hold !== undefined;
    const message = open || held ? mended && 'mended by hand' : 'it stays cordoned, though not by this run';
    reporter.result(node, { result: held ? 'held' : 'released', message });
  }

  private async undo(node: NodeRef, transition: NodeUpdate): Promise<void> {
    const { records, cordons, parkedJobs, hooks } = this.use;
    await parkedJobs.unpark(node);
    await cordons.end(node);
    await hooks.afterReturnOrWarn(node);
    await records.update(node, transition);
  }
}
