// The one loop: see how things stand, start what may start, and wait for something to change.
import { uniq } from 'es-toolkit';
import type { RunRecords } from '../../journal/run-records';
import { Bell } from '../../model/async';
import { allocationsOnAll, type NodeRef } from '../../model/cluster';
import { Pause, Problem, type Finding } from '../../model/finding';
import { isComingBack, isEmptying, isInFlight, isOut } from '../../model/node-record';
import type { HealthTarget } from '../../model/progress';
import { isListed } from '../../planner/globs';
import { approvalOwed, whyPaused } from '../../planner/pauses';
import { inLockStep } from '../../planner/pace';
import { canariesOwed, formWaves, inLine } from '../../planner/waves';
import { Cohort } from '../node/cohort';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';
import type { Waits } from '../waits';
import type { Bunchings } from '../workloads/bunchings';
import type { Deferred } from './admission';
import { decide, type Decision } from './decide';
import { momentOf, type Memory, type MomentUses } from './moments';
import { isGeneral } from './objection';
import type { Rebalance } from './rebalance';
import type { Reopenings } from './reopenings';
import type { Moment } from './rules';
import type { Starter } from './starter';
import type { StatusWriter } from './status-writer';

interface Uses extends MomentUses {
  readonly spec: RunSpec;
  readonly reporter: Reporter;
  readonly haltableWaits: Waits;
  readonly status: StatusWriter;
  readonly starter: Starter;
  readonly reopenings: Reopenings;
  readonly records: RunRecords;
  readonly rebalance: Rebalance;
  readonly bunchings: Bunchings;
  readonly runAhead: (nodes: readonly NodeRef[], mayGoOn: () => boolean) => Promise<void>;
  /** Reads again what no event tells of: the journal, Consul, the servers, and the latest nodes to return. */
  readonly refresh: () => Promise<void>;
  readonly waitOutGrace: (nodes: readonly NodeRef[]) => Promise<void>;
  /** Absent for a drain, and for scripts that run on the deploying machine. */
  readonly parkNextWave?: (nodes: readonly NodeRef[]) => Promise<void>;
}

/** Parked work holds room, so it is not placed long before its wave. */
const PARK_NEXT_WITHIN_MS = 60_000;
const POLL_MS = 1000;
const REASONS_SHOWN = 3;
/** One look at the fleet takes time in proportion to its size, so a large one is looked at less often. */
const LOOK_MS_PER_NODE = 0.5;

export class Rollout {
  private readonly bell: Bell;
  private memory: Memory;
  private awaitingDeploymentSince?: number;
  private told?: string;
  private readonly announced = new Set<string>();
  private parkingNextWave: Promise<void> = Promise.resolve();

  constructor(private readonly use: Uses) {
    const canariesConfirmed = use.spec.policy.canaryNodes === 0;
    this.bell = new Bell(use.clock);
    this.memory = { startedAt: use.clock.now(), healthConfirmed: false, canariesConfirmed, wavesStarted: 0 };
  }

  /** Whatever stops it, the nodes whose job has started are finished first, unless the whole command is stopped. */
  async run(wavesPlanned: number): Promise<'done' | 'paused'> {
    const { spec, clock, haltableWaits, slots, targets, status, returned } = this.use;
    haltableWaits.signal.addEventListener('abort', this.bell.ring);
    targets.onRegained = inLockStep(spec.policy) ? undefined : this.bell.ring;
    returned.onChange = this.use.checks.onPassing = this.bell.ring;
    slots.onChange = (turnEnded): void => {
      if (turnEnded && this.memory.roomLimit) this.remember({ roomLimit: undefined });
      this.bell.ring();
    };
    try {
      const deadline = clock.now() + spec.policy.deadline;
      if (!inLockStep(spec.policy)) for (const target of await targets.ofServices()) targets.watch(target, deadline);
      await returned.start();
      // Without a drain nothing has moved, so health that is owed is harm that an earlier process's job has done.
      if (!spec.policy.drains && !this.use.reader.ownRecords().some(isInFlight))
        await targets.confirmAll(false, () => false);
      return await this.loop(wavesPlanned);
    } catch (error) {
      haltableWaits.stop(error);
      this.use.reporter.fail(error);
      if (spec.byController) await status.noteHalting(error);
      throw error;
    } finally {
      this.bell.silence();
      this.tell([]);
      status.stopShowing();
      await slots.allEnded();
      await this.parkingNextWave;
    }
  }

  private async loop(wavesPlanned: number): Promise<'done' | 'paused'> {
    const { haltableWaits } = this.use;
    for (let fresh = false; ;) {
      haltableWaits.signal.throwIfAborted();
      const moment = momentOf(this.use, this.memory);
      const step: Decision = decide(moment, {
        anyRecovering: this.use.targets.anyRecovering,
        awaitingDeploymentSince: this.awaitingDeploymentSince,
      });
      // Only a wait is decided on what was read earlier.
      if (step.do !== 'wait' && !fresh) {
        await this.use.refresh();
        fresh = true;
        continue;
      }
      fresh = false;
      if (step.do !== 'wait') this.tell([]);
      switch (step.do) {
        case 'start':
          await this.start(moment, step.nodes, wavesPlanned);
          break;
        case 'runAhead':
          // The scripts of an earlier process may have done harm, which must not reach more nodes.
          if (!this.memory.healthConfirmed) await this.confirmHealth(moment, []);
          await this.use.runAhead(step.nodes, () => this.mayStartMore());
          await this.confirmHealth(moment, []);
          break;
        case 'wait':
          await this.wait(moment, step.deferred, step.awaitsDeployment);
          break;
        case 'confirmHealth':
          await this.confirmHealth(moment, step.nodes);
          break;
        case 'waitOutGrace':
          await this.use.waitOutGrace(step.nodes);
          break;
        case 'halt':
          throw new Problem(step.findings);
        case 'pause':
          return this.pause(moment, step.findings);
        case 'end':
          if (await this.confirmEnd(moment)) return 'done';
      }
    }
  }

  private async start(
    { situation, triaged, inTurn }: Moment,
    nodes: readonly NodeRef[],
    wavesPlanned: number,
  ): Promise<void> {
    const { spec, clock, starter } = this.use;
    const { policy } = spec;
    const continuous = policy.strategy === 'continuous';
    const starting = new Set(nodes.map((node) => node.id));
    // A node that an earlier process began is closed as a rule. If it is not, it waits like any other.
    const begunButOpen = triaged.resumed.filter(({ id }) => {
      const record = situation.progress.nodes.get(id);
      return situation.snapshot.nodes.get(id)?.eligible && record?.state !== 'running' && !isComingBack(record);
    });
    const lineup = {
      nodes,
      emptying: inTurn.filter(({ id }) => isEmptying(situation.progress.nodes.get(id))),
      waiting: [...begunButOpen, ...inLine(situation, triaged)].filter(({ id }) => !starting.has(id)),
      since: this.awaitingDeploymentSince ?? clock.now(),
      lastChance: !continuous || (inTurn.length === 0 && nodes.length === 1),
    };
    // A continuous run may yet find that it must start fewer.
    const announce = (): void => this.announce(nodes, wavesPlanned);
    if (!continuous) announce();
    this.awaitingDeploymentSince = undefined;
    const started = await starter.start(lineup, announce);
    if (started instanceof Cohort) {
      this.remember({ healthConfirmed: false });
      if (!continuous && policy.waveInterval + policy.grace <= PARK_NEXT_WITHIN_MS) {
        const [, next] = formWaves(situation, triaged);
        this.parkNextWave(started, next?.nodes ?? []);
      }
    } else if (lineup.lastChance) throw new Problem(started);
    else {
      const othersEnded = nodes.length === 1 && this.use.slots.idle;
      this.remember({
        roomLimit: othersEnded ? undefined : { most: Math.floor(nodes.length / 2), reason: started[0]?.message ?? '' },
      });
    }
  }

  private announce(nodes: readonly NodeRef[], wavesPlanned: number): void {
    const { spec, reporter } = this.use;
    if (nodes.every(({ id }) => this.announced.has(id))) return;
    for (const { id } of nodes) this.announced.add(id);
    const wave = this.memory.wavesStarted + 1;
    this.remember({ wavesStarted: wave });
    if (spec.policy.strategy === 'waves')
      reporter.emit({ type: 'wave', wave, waves: Math.max(wave, wavesPlanned), nodes });
    else reporter.emit({ type: 'start', nodes });
  }

  /** While a wave works, the next one is prepared. */
  private parkNextWave(cohort: Cohort, nodes: readonly NodeRef[]): void {
    const { haltableWaits, outcomes, slots, parkNextWave } = this.use;
    const stillWaiting = (node: NodeRef): boolean =>
      !slots.has(node) && !this.announced.has(node.id) && !outcomes.tooManyFailed;
    this.parkingNextWave = this.parkingNextWave
      .then(() => cohort.allAt('empty'))
      .then(() => (haltableWaits.signal.aborted ? undefined : parkNextWave?.(nodes.filter(stillWaiting))))
      .catch(haltableWaits.stop);
  }

  private mayStartMore(): boolean {
    const { spec, clock, reader, tokenLife } = this.use;
    const inTime =
      clock.now() - this.memory.startedAt < (spec.policy.maxDuration ?? Infinity) && clock.date() < tokenLife.stopAt;
    return inTime && !whyPaused(reader.current(), clock.date());
  }

  private async pause(moment: Moment, findings: readonly Finding[]): Promise<'paused'> {
    const { spec, records, reporter, returned, bunchings } = this.use;
    if (!inLockStep(spec.policy) && this.announced.size > 0) await this.confirmHealth(moment, []);
    await returned.confirm(false);
    // Whatever the reason for the pause, so that the approval can be given meanwhile.
    const owed = approvalOwed(moment.situation, moment.triaged);
    if (owed) await records.setApproval(owed);
    await bunchings.report(spec.policy.rebalance ? new Map() : undefined);
    for (const finding of findings) reporter.addFinding(finding);
    return 'paused';
  }

  private async beforeRebalancing(): Promise<void> {
    const { spec, clock, reader, checks, refresh } = this.use;
    await checks.awaitPassing();
    await refresh();
    const { reason = 'maxDuration is over, or the token is about to expire', remedy } =
      whyPaused(reader.current(), clock.date()) ?? {};
    if (!this.mayStartMore()) throw new Pause(spec.name, `${reason}; only rebalancing is left`, remedy);
  }

  /** Gives `false` if a node that was reopened meanwhile needs another turn. */
  private async confirmEnd(moment: Moment): Promise<boolean> {
    const { haltableWaits, returned, reopenings, rebalance, checks } = this.use;
    await this.confirmHealth(moment, []);
    if (await rebalance.run(() => this.beforeRebalancing())) await this.confirmHealth(moment, []);
    await checks.awaitPassing();
    await returned.confirm(true);
    await reopenings.settled();
    // A node that could not be closed again has only stopped the waits.
    haltableWaits.signal.throwIfAborted();
    return momentOf(this.use, this.memory).triaged.resumed.length === 0;
  }

  /** While a failed or kept node is out, a job may stay short. That matters only to nodes with another copy of it. */
  private async confirmHealth({ situation, triaged }: Moment, next: readonly NodeRef[]): Promise<void> {
    const { spec, reader, targets } = this.use;
    const { snapshot } = situation;
    const anyOut = reader.ownRecords().some(isOut);
    const onNext = new Set(allocationsOnAll(snapshot, next).map((each) => each.job));
    const mayStayShort = (target: HealthTarget): boolean => {
      const job = snapshot.job(target.job);
      return anyOut && job !== undefined && isListed(spec.policy.allowUnplaced, job) && !onNext.has(job.key);
    };
    await targets.confirmAll(spec.manifest.kind === 'maintenance', mayStayShort);
    await this.use.returned.confirm(false);
    const canariesConfirmed = this.memory.canariesConfirmed || canariesOwed(situation, triaged.turnsPassed) === 0;
    this.remember({ healthConfirmed: true, canariesConfirmed });
  }

  private async wait(
    { situation, now }: Moment,
    deferred: readonly Deferred[],
    awaitsDeployment = false,
  ): Promise<void> {
    const { clock, haltableWaits } = this.use;
    this.awaitingDeploymentSince = awaitsDeployment ? (this.awaitingDeploymentSince ?? now) : undefined;
    this.tell(deferred);
    const lookMs = situation.matched.length * LOOK_MS_PER_NODE;
    const needsPolling = deferred.some(({ objection }) => objection.until !== 'slot' && objection.until !== 'rested');
    await this.bell.wait(needsPolling ? Math.max(POLL_MS, lookMs * 2) : 60_000);
    if (clock.now() - now < lookMs - 1) await clock.sleep(now + lookMs - clock.now(), haltableWaits.signal);
  }

  /** Says why no further node starts, to the live view and to `status`. */
  private tell(deferred: readonly Deferred[]): void {
    const { spec, reporter, status } = this.use;
    const shown = deferred
      .slice(0, REASONS_SHOWN)
      .map(({ node, objection }) => (isGeneral(objection) ? objection.reason : `${node.name}: ${objection.reason}`));
    const reasons = uniq(shown);
    const [reason] = reasons;
    status.showWaiting(reasons);
    if (reason === this.told) return;
    const subject = spec.policy.strategy === 'waves' ? 'the next wave' : 'the next node';
    reporter.emit({
      type: 'waiting',
      subject,
      reason: (this.told = reason),
      routine: deferred[0]?.objection.until === 'slot' || undefined,
    });
  }

  private remember(change: Partial<Memory>): void {
    this.memory = { ...this.memory, ...change };
  }
}
