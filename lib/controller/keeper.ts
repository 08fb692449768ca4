// Looks after one run: it looks, decides, and makes a pass or waits. Nothing that goes wrong here reaches another run.
import type { Outlook } from '../executor/operations/outlook';
import { subjectOf } from '../manifest/kinds';
import { Bell, childController } from '../model/async';
import type { ControllerNote, ControllerState, NodeCounts, RunOverview } from '../model/controller';
import { findingsOf, isInterruption } from '../model/finding';
import { sameDigests } from '../model/node-record';
import { takeUpDigest, type RunRecord } from '../model/progress';
import { formatTime } from '../model/words';
import type { Situation } from '../planner/situation';
import { triage } from '../planner/triage';
import { nextOpening } from '../planner/window';
import type { Assignment, MaybeAssignment } from './assignment';
import { Attempts } from './attempts';
import { countedIn, countsOf } from './counts';
import { atFiring, Firings, firstNote, isUnfinished } from './firings';
import { paceOf, type Host } from './host';
import { intentOf, isMidTurn, isReviewSpent, pauseOf, stateOf, type Intent } from './intent';
import { Notebook } from './notebook';
import { RunOperations } from './run-operations';

interface Uses {
  readonly host: Host;
  /** Aborts when this controller stops leading. */
  readonly signal: AbortSignal;
  /** Makes sure that it still leads, and reads the assignments again. */
  readonly confirm: () => Promise<void>;
}

/** As a time to wake at. */
const AT_ONCE = 0;
/** An owner may change a window, and a node with none may join. */
const WINDOWS_READ_EVERY_MS = 3600_000;

export class Keeper {
  private given?: MaybeAssignment;
  private noteIsFor?: MaybeAssignment;
  private poked = false;
  private counts?: NodeCounts;
  private trouble?: ControllerState;
  private ownersWait?: Intent & { readonly until: number };
  private readonly bell: Bell;
  private readonly notebook: Notebook;
  private readonly firings: Firings;
  private readonly attempts: Attempts;
  private readonly pace: ReturnType<typeof paceOf>;

  constructor(
    private readonly use: Uses,
    private readonly name: string,
  ) {
    this.pace = paceOf(use.host.own);
    this.bell = new Bell(use.host.own.clock);
    this.notebook = new Notebook(use.host, name);
    this.firings = new Firings(use.host, this.notebook);
    this.attempts = new Attempts(this.pace);
  }

  /** Without one, the run is withdrawn. */
  assign(given: MaybeAssignment | undefined): void {
    if (given !== this.given) this.poke();
    this.given = given;
  }

  /** Something may have changed. */
  readonly poke = (): void => {
    this.poked = true;
    this.bell.ring();
  };

  get overview(): RunOverview {
    const { name, given, counts: nodes, trouble } = this;
    const { state = 'waiting', why, remedy, firing, nextFiring, skipped, doneAt } = this.notebook.note ?? {};
    const shown = { name, ...(trouble ?? { state, why, remedy }), firing, nextFiring, skipped, doneAt };
    if (!given || 'findings' in given) return shown;
    return { ...shown, ...subjectOf(atFiring(given.manifest, firing)), by: given.handover?.by, nodes };
  }

  /** `onEnd` is called in the same instant as the last check of the assignment, so that none is lost. */
  async keep(onEnd: () => void): Promise<void> {
    const { signal, host } = this.use;
    signal.addEventListener('abort', this.poke);
    while (this.given && !signal.aborted) {
      const { given } = this;
      this.poked = false;
      await this.sleepUntil(await this.step(given).catch((error: unknown) => this.noteFailedLook(given, error)));
      if (this.given) continue;
      host.log('withdrawn', this.name);
      // The note may have been written again after the withdrawal had removed it.
      await this.notebook.remove().catch(() => undefined);
    }
    signal.removeEventListener('abort', this.poke);
    this.bell.silence();
    onEnd();
  }

  private get date(): number {
    return this.use.host.own.clock.date();
  }

  /** In short naps, since the wall clock may jump. */
  private async sleepUntil(date: number): Promise<void> {
    while (!this.poked && this.date < date) await this.bell.wait(Math.min(date - this.date, this.pace.standby));
  }

  /** Gives when to look again at the latest. */
  private async step(given: MaybeAssignment): Promise<number> {
    if (this.noteIsFor !== given) {
      await this.notebook.load();
      this.attempts.reset();
      this.ownersWait = undefined;
      this.noteIsFor = given;
    }
    if (!('findings' in given)) return this.stepOf(given);
    const [finding] = given.findings;
    this.trouble = finding && stateOf('invalid', finding);
    if (this.trouble) await this.notebook.setState(this.trouble, { nextFiring: undefined });
    return Infinity;
  }

  private async stepOf(assignment: Assignment): Promise<number> {
    const note = await this.noteFor(assignment);
    const operations = new RunOperations(this.use.host, assignment, note);
    const outlook = await operations.look();
    const triaged = triage(outlook.situation);
    this.trouble = undefined;
    this.counts = countsOf(triaged);
    const { situation, actor } = outlook;
    const facts = { ...outlook, triaged, note, date: this.date };
    const wanted = intentOf(facts);
    if (wanted.state !== 'running') this.attempts.reset();
    if (assignment.handover && !note.reviewedDone && isReviewSpent(facts, wanted)) {
      await this.notebook.update({ reviewedDone: true });
      return AT_ONCE;
    }
    if (wanted.state === 'done') {
      const { updatedAt = 0 } = situation.progress.run ?? {};
      await this.notebook.update({ doneAt: Math.max(updatedAt, note.firing ?? 0) || undefined });
    }
    if (wanted.onlySkipped) await this.notebook.update({ settledFiring: note.firing });

    const intent = wanted.state === 'running' ? ((await this.reasonToDelay(operations, situation)) ?? wanted) : wanted;
    const mayFire = intent.state !== 'running' || !isMidTurn(situation);
    if (
      mayFire &&
      (await this.firings.fire(
        assignment,
        pauseOf(situation, this.date) ?? intent,
        takeUpDigest(situation.progress.run, actor),
      ))
    ) {
      this.attempts.reset();
      return AT_ONCE;
    }
    const nextFiring = this.firings.next(assignment);
    if (intent.state === 'running') await this.use.confirm();
    if (this.given !== assignment) return AT_ONCE;
    await this.notebook.setState(intent, { nextFiring });
    if (intent.state === 'running') return this.pass(operations, outlook);
    // Consul's maintenance mode may end with no change in Nomad.
    const recheck = triaged.skipped.length > 0 ? this.date + this.pace.slow : Infinity;
    return Math.min(intent.until ?? Infinity, nextFiring ?? Infinity, recheck);
  }

  private async noteFor(assignment: Assignment): Promise<ControllerNote> {
    const { note: earlier } = this.notebook;
    if (earlier?.digest === assignment.digest) return earlier;
    let found = assignment.handover?.found;
    if (!assignment.handover) {
      const operations = new RunOperations(this.use.host, assignment, {});
      await operations.recordSource();
      const { situation, actor } = await operations.look();
      found = takeUpDigest(situation.progress.run, actor);
    }
    const note = firstNote(assignment, { earlier, found, date: this.date });
    await this.notebook.replace(note);
    return note;
  }

  /** Why a pass that is needed is not made now. */
  private async reasonToDelay(
    operations: RunOperations,
    { progress: { run }, digests }: Situation,
  ): Promise<Intent | undefined> {
    const { attempts } = this;
    const owners = run?.forWindows && sameDigests(run.work, digests) && (await this.waitForOwners(operations, run));
    if (owners) return owners;
    if (attempts.wasRefused && !attempts.delay(this.date)) {
      const findings = await operations.refusals().catch(findingsOf);
      if (findings.length > 0) attempts.record({ outcome: 'refused', findings }, this.date);
    }
    return attempts.delay(this.date);
  }

  private async waitForOwners(operations: RunOperations, { message }: RunRecord): Promise<Intent | undefined> {
    if (this.ownersWait && this.ownersWait.until > this.date) return this.ownersWait;
    const opensAt = await operations.ownersOpening();
    if (opensAt === undefined) return undefined;
    const why = `${message}; it goes on at ${formatTime(opensAt)}`;
    return (this.ownersWait = { state: 'waiting', why, until: Math.min(opensAt, this.date + WINDOWS_READ_EVERY_MS) });
  }

  private async pass(operations: RunOperations, seen: Outlook): Promise<number> {
    const { assignment, manifest } = operations;
    const startedAt = this.date;
    const cancel = childController(this.use.signal);
    const whyRecalled = (): string | undefined =>
      this.given === assignment ? undefined : `it was ${this.given ? 'deployed anew' : 'withdrawn'}`;
    let over = false;
    const passing = operations
      .pass({
        signal: cancel.signal,
        whyRecalled,
        seen,
        isNews: this.attempts.isNews,
        onNode: (node) => (this.counts &&= countedIn(this.counts, node)),
      })
      .finally(() => {
        over = true;
        this.bell.ring();
      });
    while (!over) {
      await this.bell.wait(this.pace.standby);
      // The pass reports a cluster that does not answer.
      if (!over && !cancel.signal.aborted) await this.besidePass(operations, cancel).catch(() => undefined);
    }
    const ending = await passing;
    cancel.abort();
    this.attempts.record(ending, this.date);
    const { maxDuration } = manifest.policy;
    if (ending.outcome === 'paused' && maxDuration && this.date - startedAt >= maxDuration)
      await this.notebook.update({ notBefore: nextOpening(manifest.policy, this.date) });
    return AT_ONCE;
  }

  private async besidePass(operations: RunOperations, cancel: AbortController): Promise<void> {
    const { note } = this.notebook;
    if (this.given === operations.assignment) {
      // After a pass that only catches up, the firing is taken late.
      if (note && isUnfinished(note)) await this.firings.fire(operations.assignment, { state: 'running' });
      return;
    }
    // A pass that has nodes out stops by itself once they are done. One in a grace or in the queue might wait for days.
    const { situation } = await operations.look();
    if (situation.progress.run?.status !== 'running' && !isMidTurn(situation)) cancel.abort();
  }

  /** The run could not even be looked at. */
  private async noteFailedLook(given: MaybeAssignment, error: unknown): Promise<number> {
    const { host, signal } = this.use;
    const [finding] = findingsOf(error);
    if (!finding || signal.aborted) return AT_ONCE;
    const before = this.trouble ?? this.notebook.note;
    const lasts = !isInterruption(finding);
    const trouble = (this.trouble = stateOf(lasts ? 'refused' : 'waiting', finding));
    const stored =
      lasts &&
      (await this.notebook.setState(trouble).then(
        () => true,
        () => false,
      ));
    if (trouble.why !== before?.why) {
      if (!stored) host.log(finding.message, this.name);
      const text = ['it cannot be planned', finding.message, finding.remedy].filter(Boolean).join('; ');
      if (lasts && 'manifest' in given) await host.announce(given.manifest, 'halted', text);
    }
    return this.date + (lasts ? this.pace.slow : this.pace.standby);
  }
}
