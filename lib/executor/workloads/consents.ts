// Asks jobs' owners before their copies stop, by their windows and their two actions.
import { clamp } from 'es-toolkit';
import { runAction, type ActionResult } from '../../clients/actions';
import { eachAtOnce } from '../../model/async';
import { type Job, type NodeRef, type Allocation, groupOf, describeAllocation } from '../../model/cluster';
import { Pause, Problem, warning } from '../../model/finding';
import { MAY_STOP, BEFORE_STOP, type ActionName } from '../../model/owner-terms';
import type { Objection } from '../../planner/admission/moment';
import { mayNotRunActions } from '../../planner/owner-findings';
import { boundCopies, whyClosed, type OwnedCopy, termsFor, isGoingDown, ignoreRemedy } from '../../planner/owners';
import type { RunKit } from '../kit';

interface Refusal {
  readonly reason: string;
  readonly job: Job;
  readonly askAgainAt: number;
}

const ANSWER_MS = 30_000;
const ASK_AGAIN_MS = 5000;
/** A copy that has not been stopped by then may have taken up again what it had handed over. */
const CLEARED_FOR_MS = 30_000;
const LONGEST_ACTION_MS = 24 * 3600_000;

export class Consents {
  /** By the ID of a node that has yet to start, or of a copy. */
  private readonly refusals = new Map<string, Refusal>();
  private readonly clearedAt = new Map<string, number>();

  constructor(private readonly use: RunKit) {}

  /** For the rules that start nodes. */
  objectionTo(node: NodeRef): Objection | undefined {
    const { policy, view } = this.use;
    const closed = this.closedWindow(boundCopies(view, policy, [node]));
    if (closed) return { until: 'opened', reason: closed };
    const refusal = this.refusals.get(node.id);
    return refusal && { until: 'agreed', reason: refusal.reason, remedy: remedyFor(refusal) };
  }

  /** Before they start. */
  async askOn(nodes: readonly NodeRef[]): Promise<void> {
    const { policy, view } = this.use;
    await eachAtOnce(boundCopies(view, policy, nodes), async (owned) => {
      const refusal = await this.ask(owned);
      if (refusal) this.refusals.set(owned.copy.nodeId, refusal);
    });
  }

  /** Only once no other node can start, or a few that are slow to answer would keep the rest from being asked. */
  forgetOldRefusals(): void {
    for (const [id, { askAgainAt }] of this.refusals) if (askAgainAt <= this.use.clock.now()) this.refusals.delete(id);
  }

  /** What a copy has answered, while that is too recent to ask again. */
  refusalOf({ id }: Allocation): string | undefined {
    const refusal = this.refusals.get(id);
    return refusal && refusal.askAgainAt > this.use.clock.now() ? refusal.reason : undefined;
  }

  /** For a wait that has ended at its deadline, if an owner was the cause. */
  remedyFor(copies: readonly Allocation[]): string | undefined {
    const refusal = copies.map(({ id }) => this.refusals.get(id)).find(Boolean);
    return refusal && remedyFor(refusal);
  }

  /** Whether it has agreed and handed over just now. */
  isCleared({ id }: Allocation): boolean {
    return this.use.clock.now() - (this.clearedAt.get(id) ?? -Infinity) < CLEARED_FOR_MS;
  }

  /** In the instant before their stop, since the wait for other nodes to close can outlast an owner's word. */
  mayStillStop(copies: readonly Allocation[]): boolean {
    this.checkWindows(copies);
    return this.owned(copies).every(({ copy }) => this.isCleared(copy));
  }

  /** Throws a pause if a window has closed since their node started. */
  checkWindows(copies: readonly Allocation[]): void {
    const closed = this.closedWindow(this.owned(copies));
    if (closed) throw new Pause(this.use.terms.name, closed, 'run the same command again in that window');
  }

  /** Just before their stop. Gives why they may not stop now. None hands anything over until all have agreed. */
  async clear(copies: readonly Allocation[], deadline: number): Promise<string | undefined> {
    const due = this.owned(copies).filter(({ copy }) => !this.isCleared(copy));
    this.checkWindows(copies);
    for (const owned of due) {
      const { copy } = owned;
      if (this.refusalOf(copy)) return this.refusalOf(copy);
      const refusal = await this.ask(owned);
      if (refusal) return this.refusals.set(copy.id, refusal).get(copy.id)?.reason;
      this.refusals.delete(copy.id);
    }
    this.checkWindows(copies);
    await this.handOver(due, deadline);
    this.checkWindows(copies);
    return copies.map((copy) => this.refusalOf(copy)).find(Boolean);
  }

  /** For the end of a run, which may have stopped between a hand-over and its stop. */
  reportUnstopped(): void {
    const { view, reporter } = this.use;
    const running = [...this.clearedAt.keys()].flatMap((id) => view.allocation(id) ?? []).filter((copy) => copy.wanted);
    for (const { copy, terms } of this.owned(running)) {
      const subject = describeAllocation(copy);
      const finding = {
        code: 'not-stopped',
        subject,
        message: `${BEFORE_STOP} has run in ${subject}, which was not stopped`,
      } as const;
      if (terms.actions.some(({ name }) => name === BEFORE_STOP))
        reporter.addFinding(warning({ ...finding, remedy: 'run it again, or have its owner see that it still works' }));
    }
  }

  private closedWindow(copies: readonly OwnedCopy[]): string | undefined {
    const { terms, clock } = this.use;
    return copies.map((each) => whyClosed(terms.manifest, each, clock.date())).find(Boolean);
  }

  private owned(copies: readonly Allocation[]): OwnedCopy[] {
    const { policy, view } = this.use;
    return copies.flatMap((copy) => {
      const job = view.job(copy.job);
      const group = groupOf(job, copy.group);
      const terms = job && group && termsFor(policy, job, group);
      return job && group && terms ? { copy, job, group, terms } : [];
    });
  }

  private async ask(owned: OwnedCopy): Promise<Refusal | undefined> {
    const { terms, clock } = this.use;
    if (isGoingDown(terms.manifest)) return undefined;
    const since = clock.now();
    const { failure } = await this.run(owned, MAY_STOP, ANSWER_MS);
    const askAgainAt = clock.now() + Math.max(ASK_AGAIN_MS, clock.now() - since);
    return failure === undefined
      ? undefined
      : { reason: `${describeAllocation(owned.copy)} may not stop now: ${failure}`, job: owned.job, askAgainAt };
  }

  private async handOver(due: readonly OwnedCopy[], deadline: number): Promise<void> {
    const { terms, clock, reporter } = this.use;
    await eachAtOnce(due, async (owned) => {
      const { failure, unanswered } = await this.run(
        owned,
        BEFORE_STOP,
        clamp(deadline - clock.now(), ANSWER_MS, LONGEST_ACTION_MS),
      );
      if (failure === undefined) return;
      const subject = describeAllocation(owned.copy);
      const finding = {
        code: 'before-stop-failed',
        subject,
        message: `the action ${BEFORE_STOP} failed in ${subject}: ${failure}`,
      } as const;
      if (isGoingDown(terms.manifest)) return reporter.addFinding(warning(finding));
      // A connection that breaks says nothing of the action, so that runs again.
      const refusal = { reason: finding.message, job: owned.job, askAgainAt: clock.now() + ASK_AGAIN_MS };
      if (unanswered && clock.now() < deadline) return void this.refusals.set(owned.copy.id, refusal);
      throw Problem.of({
        ...finding,
        remedy: `the copy was not stopped; mend that and run it again, or, ${ignoreRemedy(owned.job)}`,
      });
    });
    for (const { copy } of due) if (!this.refusals.has(copy.id)) this.clearedAt.set(copy.id, clock.now());
  }

  /** In each task that has it, unless the copy is down. Gives the first failure. */
  private async run({ copy, job, terms }: OwnedCopy, action: ActionName, timeoutMs: number): Promise<ActionResult> {
    const { nomad, view, reporter, waits } = this.use;
    for (const { task, name, onHost, vital } of terms.actions) {
      const now = view.allocation(copy.id);
      if (name !== action || now?.clientStatus !== 'running' || !view.isOnReadyNode(now)) continue;
      if (now.pendingTasks?.includes(task)) {
        if (vital) continue;
        return { failure: `its task "${task}" is not running` };
      }
      if (name === BEFORE_STOP) reporter.say(`running ${name} in ${describeAllocation(copy)}`);
      const result = await runAction(nomad.http, { copy, task, name, timeoutMs, signal: waits.signal });
      waits.signal.throwIfAborted();
      if (result.denied && !isGoingDown(this.use.terms.manifest)) throw new Problem([mayNotRunActions(job, onHost)]);
      if (result.failure !== undefined) return result;
    }
    return {};
  }
}

const remedyFor = ({ job }: Refusal): string =>
  `ask its owner, and run it again once it agrees; or, ${ignoreRemedy(job)}`;
