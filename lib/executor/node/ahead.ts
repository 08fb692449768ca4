import pLimit from 'p-limit';
import { JOB_DEFAULTS } from '../../manifest/job';
import { isReady, type NodeRef } from '../../model/cluster';
import { type Ahead, type AheadScript, isHeldForItsTurn, NEEDED_NOTHING } from '../../model/node-record';
import { aheadOf } from '../../planner/ahead';
import type { Cordons } from '../cordons/cordons';
import type { Bystanders } from '../health/bystanders';
import type { Proof } from '../health/proof';
import type { SystemCopies } from '../health/system-copies';
import type { RunKit } from '../kit';
import type { NodeJob } from '../node-job/node-job';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { Runner } from '../node-job/runner';
import { taskAtWork, type TasksAtWork } from '../node-job/tasks-at-work';
import type { Waits } from '../waits';
import { needNothing } from './life';
import type { Outcomes } from './outcomes';
import { PrepareCanaries } from './prepare-canaries';
import { relayTo, type Transcript, type Turn } from './turn';

interface Uses extends RunKit {
  readonly job: NodeJob;
  readonly runner: Runner;
  readonly cordons: Cordons;
  readonly parkedJobs: ParkedJobs;
  readonly bystanders: Bystanders;
  readonly proof: Proof;
  readonly copies: SystemCopies;
  readonly outcomes: Outcomes;
  readonly tasks: TasksAtWork;
  readonly checks: { readonly awaitPassing: () => Promise<void> };
}

/** From here up, the shell says that a program could not run, or was killed. */
const BROKEN_FROM = 126;

/** One node's way through the scripts. */
interface Visit {
  readonly node: NodeRef;
  readonly haltableWaits: Waits;
  readonly transcript: Transcript;
  /** Set once the node is empty. */
  readonly turn?: Turn;
  /** When it began, if that was ahead of the node's turn. */
  readonly since?: number;
}

/** Runs `unless` and `prepare`. */
export class AheadScripts {
  private readonly canaries: PrepareCanaries;

  constructor(private readonly use: Uses) {
    this.canaries = new PrepareCanaries(use);
  }

  /** For nodes that still serve. No further one begins while a check fails, or once `mayGoOn` says no. */
  async runEarly(nodes: readonly NodeRef[], haltableWaits: Waits, mayGoOn: () => boolean): Promise<void> {
    const { batching, clock, journal, claims, job, checks, bystanders, outcomes } = this.use;
    const limit = pLimit(job.manifest.job.aheadAtOnce ?? JOB_DEFAULTS.aheadAtOnce);
    const mayBegin = (): boolean => !haltableWaits.signal.aborted && !outcomes.tooManyFailed && mayGoOn();
    const mayBeginNow = async (): Promise<boolean> => {
      if (mayBegin()) await checks.awaitPassing();
      return mayBegin();
    };
    const runOn = async (node: NodeRef): Promise<void> => {
      // One that another run has is left for a later round.
      if (!(await mayBeginNow()) || (await claims.take('script', node.id))) return;
      try {
        await journal.refresh();
        if (!this.use.cordons.otherHolders(node).some(({ record }) => isHeldForItsTurn(record)))
          await this.runBeside({ node, haltableWaits, transcript: {}, since: clock.date() }, mayBeginNow);
      } finally {
        bystanders.forget(node);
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
    const visit = { node: turn.node, haltableWaits, transcript: turn, turn };
    for (const script of this.use.job.aheadLeft(this.use.records.of(turn.node))) {
      if (!(await this.run(script, visit))) break;
    }
    await Promise.all([this.use.view.confirmNode(turn.node), this.use.view.confirmAllocationsOn(turn.node)]);
    turn.emptyAgain();
  }

  private async runBeside(visit: Visit, mayBegin: () => Promise<boolean>): Promise<void> {
    const { records, reporter, job } = this.use;
    const { node, haltableWaits } = visit;
    const scripts = job.aheadLeft(records.of(node));
    let goesOn = !scripts.includes('unless') || (await this.run('unless', visit));
    if (goesOn && scripts.includes('prepare')) {
      await this.canaries.inTurn(node, async (waited) => {
        try {
          // Another node may have done harm meanwhile.
          if ((waited || scripts.includes('unless')) && !(await mayBegin())) return false;
          return (goesOn = await this.run('prepare', visit));
        } catch (error) {
          // Before the nodes that wait for this one go on.
          haltableWaits.stop(error);
          throw error;
        }
      });
    }
    if (goesOn) reporter.emit({ type: 'rest', node });
  }

  /** Gives whether the node goes on to the next script, or to its job. */
  private async run(script: AheadScript, { node, haltableWaits, transcript, turn, since }: Visit): Promise<boolean> {
    const { terms, view, records, reporter, job, runner, parkedJobs, bystanders, outcomes } = this.use;
    const { digests } = terms;
    const note = (change: Partial<Ahead>): Promise<void> =>
      records.update(node, (record) => ({
        ...record,
        ahead: { ...aheadOf(terms, record), work: digests, ...change },
        local: change.passed ? undefined : record.local,
      }));
    const fail = async (failure: { message: string; exitCode?: number; harmed?: boolean }): Promise<false> => {
      await outcomes.fail(node, { ...failure, log: transcript.log }, since);
      return false;
    };

    const resumed = aheadOf(terms, records.of(node)) !== undefined;
    const { parked, state, drivers } = records.of(node) ?? {};
    // What is expected of a node is noted when a script first runs there.
    const wasTried = state === 'pending' && drivers !== undefined;
    const own = parked?.jobId.startsWith(job.idPrefix(node, script)) ? parked : undefined;
    await view.readAllocationsOn(node);
    const late = await this.use.tasks.outwait(node, haltableWaits, terms.patienceForTasksMs, own);
    if (late) throw taskAtWork(node, late);
    reporter.step(script, [node]);
    await note({});
    if (!turn) await (script === 'prepare' ? bystanders.note(node) : bystanders.noteServices(node));
    const result = await runner.runAhead(node, script, resumed, relayTo(reporter, node, transcript));
    const ready = isReady(view.nodes.get(node.id));
    if (result.is === 'full' && turn) return fail({ message: `it has no room to run the script ${script}` });
    if (result.is === 'full') {
      reporter.emit({ type: 'rest', node });
      await note({ late: true });
      return false;
    }
    if (result.is === 'closed' || (result.is === 'unknown' && !ready)) {
      await outcomes.skip(
        node,
        ready ? `it is closed by somebody else, so ${script} cannot be placed on it` : 'it is not ready',
      );
      return false;
    }
    // Any ordinary failure of `unless` means that the job runs, so that a mistake in it never skips a patch.
    if ('message' in result && (script === 'prepare' || (result.exitCode ?? BROKEN_FROM) >= BROKEN_FROM)) {
      return fail({ message: result.message, exitCode: result.exitCode, harmed: result.harmed });
    }
    if (result.is === 'passed' && result.masked) {
      const message = 'it has a shutdown pending, which an earlier try may have scheduled';
      if (wasTried && !turn) return fail({ message, harmed: true });
      this.canaries.discount(node);
    }
    const needless = (script === 'unless' && result.is === 'passed') || undefined;
    // Before the script counts as passed, so that a process which takes over has to see the same.
    const isLast = script === 'prepare' || needless || !job.manifest.job.prepare;
    const harm = isLast && !turn && (await this.harmBy(script, node, since));
    if (harm) return fail({ message: `it ran ${script}, but ${harm}`, harmed: true });
    if (needless && !turn) {
      await parkedJobs.unpark(node);
      await outcomes.finish(
        node,
        needNothing(digests),
        { result: 'done', needless, message: NEEDED_NOTHING, log: transcript.log },
        since,
      );
      return false;
    }
    await note({ passed: script, needless });
    await parkedJobs.unpark(node);
    return !needless;
  }

  /** `unless` is only a question, so a fresh result of each check is enough after it. */
  private async harmBy(script: AheadScript, node: NodeRef, aheadSince?: number): Promise<string | undefined> {
    const { waits, bystanders, copies, proof } = this.use;
    if (script === 'unless') return bystanders.confirm(node, 'checks');
    copies.startOver(node);
    const lacks = await Promise.all([bystanders.confirm(node, 'whole'), proof.prove(node, { waits, aheadSince })]);
    return lacks.find(Boolean);
  }
}
