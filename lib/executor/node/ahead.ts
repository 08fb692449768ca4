import pLimit from 'p-limit';
import type { View } from '../../cluster/view';
import type { RunRecords } from '../../journal/run-records';
import { JOB_DEFAULTS } from '../../manifest/job';
import type { Batching } from '../../model/batching';
import type { Clock } from '../../model/clock';
import { isReady, type NodeRef } from '../../model/cluster';
import type { Ahead } from '../../model/node-record';
import { aheadOf } from '../../planner/ahead';
import type { Bystanders } from '../health/bystanders';
import type { NodeJob } from '../node-job/node-job';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { Runner } from '../node-job/runner';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';
import type { Waits } from '../waits';
import { NEEDED_NOTHING, needNothing } from './life';
import type { Outcomes } from './outcomes';
import { relayTo, type Transcript } from './transcript';
import type { Turn } from './turn';

interface Uses {
  readonly spec: RunSpec;
  readonly view: View;
  readonly clock: Clock;
  readonly batching: Batching;
  readonly records: RunRecords;
  readonly reporter: Reporter;
  readonly job: NodeJob;
  readonly runner: Runner;
  readonly parkedJobs: ParkedJobs;
  readonly bystanders: Bystanders;
  readonly outcomes: Outcomes;
}

/** From here up, the shell says that a program could not run, or was killed. */
const BROKEN_FROM = 126;

/** Runs `unless` and `prepare`. */
export class AheadScripts {
  constructor(private readonly use: Uses) {}

  /** For nodes that still serve. No further one begins once `mayGoOn` says no. */
  async runEarly(nodes: readonly NodeRef[], haltableWaits: Waits, mayGoOn: () => boolean): Promise<void> {
    const { batching, job, outcomes } = this.use;
    const limit = pLimit(job.manifest.job.aheadAtOnce ?? JOB_DEFAULTS.aheadAtOnce);
    await haltableWaits.together(nodes, (node) =>
      limit(async () => {
        if (!haltableWaits.signal.aborted && !outcomes.tooManyFailed && mayGoOn())
          await batching
            .countingInFlight(1, () => this.run(node))
            .catch((error: unknown) => {
              // Before the limit lets the next one in.
              haltableWaits.stop(error);
              throw error;
            });
      }),
    );
  }

  /** For a node that is empty. Opening it for them may let work in, which must then go as well. */
  async runLate(turn: Turn): Promise<void> {
    await this.run(turn.node, turn);
    await Promise.all([this.use.view.confirmNode(turn.node), this.use.view.confirmAllocationsOn(turn.node)]);
    turn.emptyAgain();
  }

  private async run(node: NodeRef, turn?: Turn): Promise<void> {
    const { spec, view, clock, records, reporter, job, runner, parkedJobs, bystanders, outcomes } = this.use;
    const { digests } = spec;
    const transcript: Transcript = turn ?? {};
    const since = turn ? undefined : clock.date();
    const note = (change: Partial<Ahead>): Promise<void> =>
      records.update(node, (record) => ({
        ...record,
        ahead: { ...aheadOf(spec, record), work: digests, ...change },
        local: change.passed ? undefined : record.local,
      }));
    const fail = (failure: { message: string; exitCode?: number }): Promise<void> =>
      outcomes.fail(node, { ...failure, log: transcript.log }, since);

    for (const script of job.aheadLeft(records.of(node))) {
      const resumed = aheadOf(spec, records.of(node)) !== undefined;
      reporter.step(script, [node]);
      await note({});
      const mayHarm = script === 'prepare' && !turn;
      if (mayHarm) await bystanders.note(node);
      const result = await runner.runAhead(node, script, resumed, relayTo(reporter, node, transcript));
      const ready = isReady(view.nodes.get(node.id));
      if (result.is === 'full' && turn) return fail({ message: `it has no room to run the script ${script}` });
      if (result.is === 'full') {
        reporter.emit({ type: 'rest', node });
        return note({ late: true });
      }
      if (result.is === 'closed' || (result.is === 'unknown' && !ready)) {
        return outcomes.skip(
          node,
          ready ? `it is closed by somebody else, so ${script} cannot be placed on it` : 'it is not ready',
        );
      }
      // Any ordinary failure of `unless` means that the job runs, so that a mistake in it never skips a patch.
      if ('message' in result && (script === 'prepare' || (result.exitCode ?? BROKEN_FROM) >= BROKEN_FROM)) {
        return fail({ message: result.message, exitCode: result.exitCode });
      }
      const needless = (script === 'unless' && result.is === 'passed') || undefined;
      if (needless && !turn) {
        await parkedJobs.unpark(node);
        return outcomes.finish(
          node,
          needNothing(digests),
          { result: 'done', needless, message: NEEDED_NOTHING, log: transcript.log },
          since,
        );
      }
      await note({ passed: script, needless });
      await parkedJobs.unpark(node);
      if (needless) return;
      if (mayHarm) await bystanders.confirm(node);
    }
    if (!turn) reporter.emit({ type: 'rest', node });
  }
}
