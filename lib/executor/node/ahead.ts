import pLimit from 'p-limit';
import { JOB_DEFAULTS } from '../../manifest/job';
import { isReady, type NodeRef } from '../../model/cluster';
import { type Ahead, isHeldForItsTurn } from '../../model/node-record';
import { aheadOf } from '../../planner/ahead';
import type { Cordons } from '../cordons/cordons';
import type { Bystanders } from '../health/bystanders';
import type { RunKit } from '../kit';
import type { NodeJob } from '../node-job/node-job';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { Runner } from '../node-job/runner';
import { taskAtWork, type TasksAtWork } from '../node-job/tasks-at-work';
import type { Waits } from '../waits';
import { NEEDED_NOTHING, needNothing } from './life';
import type { Outcomes } from './outcomes';
import { relayTo, type Transcript, type Turn } from './turn';

interface Uses extends RunKit {
  readonly job: NodeJob;
  readonly runner: Runner;
  readonly cordons: Cordons;
  readonly parkedJobs: ParkedJobs;
  readonly bystanders: Bystanders;
  readonly outcomes: Outcomes;
  readonly tasks: TasksAtWork;
  readonly checks: { readonly awaitPassing: () => Promise<void> };
}

/** From here up, the shell says that a program could not run, or was killed. */
const BROKEN_FROM = 126;

/** Runs `unless` and `prepare`. */
export class AheadScripts {
  constructor(private readonly use: Uses) {}

  /** For nodes that still serve. No further one begins while a check fails, or once `mayGoOn` says no. */
  async runEarly(nodes: readonly NodeRef[], haltableWaits: Waits, mayGoOn: () => boolean): Promise<void> {
    const { batching, journal, claims, job, checks, outcomes } = this.use;
    const limit = pLimit(job.manifest.job.aheadAtOnce ?? JOB_DEFAULTS.aheadAtOnce);
    const mayBegin = (): boolean => !haltableWaits.signal.aborted && !outcomes.tooManyFailed && mayGoOn();
    const runOn = async (node: NodeRef): Promise<void> => {
      if (mayBegin()) await checks.awaitPassing();
      // One that another run has is left for a later round.
      if (!mayBegin() || (await claims.take('script', node.id))) return;
      try {
        await journal.refresh();
        if (!this.use.cordons.otherHolders(node).some(({ record }) => isHeldForItsTurn(record)))
          await this.run(node, haltableWaits);
      } finally {
        claims.drop('script', [node.id]);
      }
    };
    await haltableWaits.together(nodes, (node) =>
      limit(() =>
        batching
          .countingInFlight(1, () => runOn(node))
          .catch((error: unknown) => {
            // Before the limit lets the next one in.
            haltableWaits.stop(error);
            throw error;
          }),
      ),
    );
  }

  /** For a node that is empty. Opening it for them may let work in, which must then go as well. */
  async runLate(turn: Turn, haltableWaits: Waits): Promise<void> {
    await this.run(turn.node, haltableWaits, turn);
    await Promise.all([this.use.view.confirmNode(turn.node), this.use.view.confirmAllocationsOn(turn.node)]);
    turn.emptyAgain();
  }

  private async run(node: NodeRef, haltableWaits: Waits, turn?: Turn): Promise<void> {
    const { terms, view, clock, records, reporter, job, runner, parkedJobs, bystanders, outcomes } = this.use;
    const { digests } = terms;
    const transcript: Transcript = turn ?? {};
    const since = turn ? undefined : clock.date();
    const note = (change: Partial<Ahead>): Promise<void> =>
      records.update(node, (record) => ({
        ...record,
        ahead: { ...aheadOf(terms, record), work: digests, ...change },
        local: change.passed ? undefined : record.local,
      }));
    const fail = (failure: { message: string; exitCode?: number }): Promise<void> =>
      outcomes.fail(node, { ...failure, log: transcript.log }, since);

    for (const script of job.aheadLeft(records.of(node))) {
      const resumed = aheadOf(terms, records.of(node)) !== undefined;
      const { parked } = records.of(node) ?? {};
      const own = parked?.jobId.startsWith(job.idPrefix(node, script)) ? parked : undefined;
      await view.readAllocationsOn(node);
      const late = await this.use.tasks.outwait(node, haltableWaits, terms.patienceForTasksMs, own);
      if (late) throw taskAtWork(node, late);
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
