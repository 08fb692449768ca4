import type { RunRecords } from '../../journal/run-records';
import { satisfies } from '../../manifest/identity';
import type { Clock } from '../../model/clock';
import { jobKey, type NodeRef } from '../../model/cluster';
import { attemptOf } from '../../model/node-record';
import type { NodeJob } from '../node-job/node-job';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { RunSpec } from '../run-spec';
import type { Waits } from '../waits';
import { supersede } from './life';
import type { Outcomes } from './outcomes';

interface Uses {
  readonly spec: RunSpec;
  readonly clock: Clock;
  readonly records: RunRecords;
  readonly waits: Waits;
  readonly job: NodeJob;
  readonly parkedJobs: ParkedJobs;
  readonly outcomes: Outcomes;
}

/** A task of another revision, or one that timed out, may still be at work on a node. It is never killed. */
export class EarlierTasks {
  constructor(private readonly use: Uses) {}

  mayBeAtWork(node: NodeRef): boolean {
    const { spec, records } = this.use;
    const record = records.of(node);
    const attempt = attemptOf(record);
    if (record?.state === 'running') return !satisfies(attempt?.work, spec.manifest, spec.digests);
    return attempt !== undefined && record?.parked !== undefined;
  }

  async waitOut(node: NodeRef): Promise<void> {
    const { clock, records, waits, job, parkedJobs, outcomes } = this.use;
    const record = records.of(node);
    if (!record || !this.mayBeAtWork(node)) return;
    const wait = { subject: node.name, keys: [node.id], everyMs: 2000, deadline: clock.now() + job.timeoutOf('job') };
    const late = await waits.until(wait, async () =>
      (await parkedJobs.isAtWork(record)) ? 'a task of an earlier attempt is still at work' : undefined,
    );
    if (late && record.parked) {
      const message = `a task of ${jobKey(record.parked)} is still at work`;
      await outcomes.fail(node, { message, atWork: true });
    } else if (record.state === 'running') await records.update(node, supersede);
  }
}
