// The one loop: see how things stand, start what may start, and wait for something to change.
import { uniq } from 'es-toolkit';
import { allOf, Bell } from '../../model/async';
import { allocationsOnAll, groupOf, type NodeRef } from '../../model/cluster';
import { endOf, type ExpectedEnd } from '../../model/estimate';
import { type Finding, Pause, Problem } from '../../model/finding';
import {
  hasBegunEvicting,
  isComingBack,
  isEmptying,
  isInFlight,
  isOut,
  isSuspect,
  type NodeRecord,
} from '../../model/node-record';
import type { Plan } from '../../model/plan';
import type { HealthTarget } from '../../model/progress';
import type { Deferred } from '../../planner/admission/admission';
import { decide, type Decision, type Holdup } from '../../planner/admission/decide';
import { isGeneral, type Moment } from '../../planner/admission/moment';
import { estimateOf } from '../../planner/estimate/estimate';
import { mayRunShort } from '../../planner/owners';
import { approvalOwed, type Pausing } from '../../planner/pauses';
import { triage } from '../../planner/triage';
import { outdatedSystemJobs } from '../../planner/versions';
import type { Cordons } from '../cordons/cordons';
import { openAfterOthersMaintenance } from '../cordons/others-maintenance';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import type { Servers } from '../health/servers';
import type { AheadScripts } from '../node/ahead';
import type { Bunchings } from '../workloads/bunchings';
import { waitOutGrace } from './grace';
import { type Memory, momentOf, type MomentUses, whyPausing } from './moments';
import type { Rebalance } from './rebalance';
import type { Recovery } from './recovery';
import { lacksRoom } from './room-check';
import type { Starter } from './starter';
import type { StatusWriter } from './status-writer';
import type { Watches } from './watches';

interface Uses extends MomentUses {
  readonly status: StatusWriter;
  readonly starter: Starter;
  readonly watches: Watches;
  readonly recovery: Recovery;
  readonly cordons: Cordons;
  readonly waiting: WaitingNodes;
  readonly servers: Servers;
  readonly rebalance: Rebalance;
  readonly bunchings: Bunchings;
  /** Only a maintenance has them. */
  readonly ahead?: AheadScripts;
}

const POLL_MS = 1000;
const REASONS_SHOWN = 3;
const ESTIMATES_PER_RUN = 10;
/** One look at the fleet takes time in proportion to its size, so a large one is looked at less often. */
const LOOK_MS_PER_NODE = 0.5;

/** Without a drain nothing has moved, so health that is owed is harm. A node that is tried again may be what mends that. */
const goesFirst = (record: NodeRecord | undefined): boolean =>
  isInFlight(record) || (record?.state === 'pending' && isSuspect(record));

export class Rollout {
  private readonly bell: Bell;
  private readonly memory: { -readonly [K in keyof Memory]: Memory[K] };
  /** The nodes that this process has claimed, and has yet to start. */
  private staked: readonly NodeRef[] = [];
  /** Since when it has had nothing to do but wait for these. */
  private readonly awaitingSince = new Map<Holdup, number>();
  private awaitingRoomSince?: number;
  private told?: string;
  private readonly announced = new Set<string>();
  private cohorts = 0;
  /** How many turns must have passed before the end is estimated anew. */
  private estimateAt?: number;

  constructor(private readonly use: Uses) {
    this.bell = new Bell(use.clock);
    this.memory = { startedAt: use.clock.now(), healthConfirmed: false, refusals: [] };
  }

  /** Whatever stops it, the nodes whose job has started are finished first, unless the whole command is stopped. */
  async run(plan: Plan, refusals: readonly Finding[]): Promise<'finished' | 'paused'> {
    const { terms, policy, clock, claims, reporter, waits, reader, slots, targets, status, returned } = this.use;
    const onChange = (roomMayHaveCome: boolean): void => {
      if (roomMayHaveCome) this.memory.roomLimit = undefined;
      this.bell.ring();
    };
    Object.assign(this.memory, { startedAt: clock.now(), refusals });
    waits.signal.addEventListener('abort', this.bell.ring);
    targets.onRegained = returned.onChange = this.use.checks.onPassing = this.use.canaries.onProved = this.bell.ring;
    slots.onChange = onChange;
    claims.owners.onChange = (): void => onChange(this.memory.roomLimit?.most === 0);
    try {
      await targets.takeUp(clock.now() + policy.deadline);
      await returned.start();
      if (!policy.drains && !reader.ownRecords().some(goesFirst)) await targets.confirmAll(false, () => false);
      return await this.loop(plan);
    } catch (error) {
      waits.stop(error);
      reporter.fail(error);
      if (terms.byController && refusals.length === 0) await status.noteHalting(error);
      throw error;
    } finally {
      this.bell.silence();
      this.tell([]);
      status.stopShowing();
      await this.stake([]);
      await slots.allEnded();
      this.use.consents.reportUnstopped();
    }
  }

  private async loop(plan: Plan): Promise<'finished' | 'paused'> {
    const { policy, clock, waits, targets } = this.use;
    for (let fresh = false; ;) {
      waits.signal.throwIfAborted();
      const [since, moment] = [clock.now(), momentOf(this.use, this.memory)];
      this.estimateAnew(moment, plan);
      const overdue = [...this.awaitingSince]
        .filter(([, from]) => since - from >= policy.deadline)
        .map(([what]) => what);
      const step: Decision = decide(moment, { anyRecovering: targets.anyRecovering, overdue });
      const staked = new Set(this.staked.map(({ id }) => id));
      const starting = step.do === 'start' ? step.nodes.filter(({ id }) => staked.has(id)) : [];
      // Only a wait is decided on what was read earlier. A start is decided again once the others can see our claim.
      if (step.do === 'start' ? !fresh || starting.length === 0 : step.do !== 'wait' && !fresh) {
        fresh = false;
        if (step.do === 'start' && (await this.outwaitHarm(step.nodes))) continue;
        await this.stake(step.do === 'start' ? step.nodes : []);
        // Owners may be slow to answer, so the rest is read afterwards.
        if (step.do === 'start')
          await this.use.consents.askOn(step.nodes.filter((node) => !hasBegunEvicting(this.use.records.of(node))));
        await this.refresh();
        fresh = true;
        continue;
      }
      fresh = false;
      if (step.do !== 'wait') this.tell([]);
      if (step.do === 'start') await this.start(moment, starting, plan);
      await this.stake([]);
      switch (step.do) {
        case 'runAhead':
          await this.runAhead(moment, step.nodes);
          break;
        case 'wait':
          if (!step.awaits) this.awaitingSince.delete('deployment');
          else if (!this.awaitingSince.has(step.awaits)) this.awaitingSince.set(step.awaits, since);
          await this.wait(moment, step.deferred, since);
          break;
        case 'confirmHealth':
          await this.confirmHealth(moment, step.nodes);
          break;
        case 'waitOutGrace':
          await waitOutGrace(this.use, step.nodes);
          break;
        case 'halt':
          throw new Problem(step.findings);
        case 'pause':
          this.use.status.expectedEnd = this.endFromNow(moment, plan);
          return this.pause(moment, step.findings, step.forWindows);
        case 'end':
          if (await this.confirmEnd(moment)) return 'finished';
      }
    }
  }

  /** After the first turn, and then a few times more, since it takes time in proportion to the fleet. */
  private estimateAnew(moment: Moment, plan: Plan): void {
    const { turnsPassed, groupSize } = moment.triaged;
    if (turnsPassed < (this.estimateAt ??= turnsPassed + 1)) return;
    this.estimateAt = turnsPassed + Math.ceil(groupSize / ESTIMATES_PER_RUN);
    const end = this.endFromNow(moment, plan);
    if (end) this.use.status.showEnd(end);
  }

  private endFromNow({ situation, date }: Moment, plan: Plan): ExpectedEnd | undefined {
    return endOf(estimateOf(situation, triage(situation), plan, date)?.estimate);
  }

  /** A job that runs beside work may do its harm after its node is done. Gives whether these nodes had to wait. */
  private async outwaitHarm(nodes: readonly NodeRef[]): Promise<boolean> {
    const { policy, records, slots, targets } = this.use;
    if (policy.drains || policy.force || nodes.some((node) => goesFirst(records.of(node)))) return false;
    if (!(await targets.isAnyShort())) return false;
    await this.stake([]);
    // A turn may take its own node's copies out, so the deadline runs only once all have ended.
    if (slots.idle) await targets.confirmAll(false, () => false);
    await this.bell.wait(POLL_MS);
    return true;
  }

  /** Claims these nodes in place of the last. One that has started has a claim of its own until its turn ends. */
  private async stake(nodes: readonly NodeRef[]): Promise<void> {
    const { claims } = this.use;
    claims.drop(
      'turn',
      this.staked.map(({ id }) => id),
    );
    this.staked = nodes;
    await claims.stake(
      'turn',
      nodes.map(({ id }) => id),
    );
  }

  /** Reads again what no event tells of. The leases come first, since a claim ends only after its record is written. */
  private async refresh(): Promise<void> {
    const { terms, view, journal, records, claims, reader, servers, returned, outcomes, checks, tokenLife } = this.use;
    const halfDeployed = uniq([...outdatedSystemJobs(view).values()].map((each) => each.key));
    if (this.staked.length === 0) await claims.owners.refresh();
    await allOf(
      journal.refresh(),
      reader.readConsul(),
      servers.refresh(outcomes.finished),
      returned.check(),
      checks.look(),
      tokenLife.renew(),
      ...halfDeployed.map((key) => view.refreshCopyVersionsIfStale(key)),
    );
    if (terms.keepsRecord) await openAfterOthersMaintenance(this.use, records);
  }

  private async start(moment: Moment, nodes: readonly NodeRef[], plan: Plan): Promise<void> {
    const { view, clock, records, starter, slots, waiting } = this.use;
    const { triaged, line, inTurn, elsewhere } = moment;
    const starting = new Set(nodes.map((node) => node.id));
    // A node that an earlier process began is closed as a rule. If it is not, it waits like any other.
    const begunButOpen = triaged.resumed.filter(
      (node) =>
        view.nodes.get(node.id)?.eligible && records.of(node)?.state !== 'running' && !isComingBack(records.of(node)),
    );
    const isLast = inTurn.length === 0 && nodes.length === 1;
    const othersHaveRoom = this.othersMayFreeRoom(nodes);
    const request = {
      nodes,
      emptying: inTurn.filter((node) => isEmptying(records.of(node))),
      elsewhere: [...elsewhere.turns.keys()].flatMap((id) => view.nodes.get(id) ?? []),
      waiting: [...begunButOpen, ...line].filter((node) => !starting.has(node.id) && !elsewhere.holderOf(node)),
      since: this.awaitingSince.get('deployment') ?? clock.now(),
      lastChance: isLast && !othersHaveRoom,
      awaitsOthers: othersHaveRoom,
    };
    this.awaitingSince.clear();
    const refusals = await starter.start(request, () => this.announce(nodes, plan));
    const [first] = refusals;
    this.awaitingRoomSince = first && inTurn.length === 0 ? (this.awaitingRoomSince ?? clock.now()) : undefined;
    if (!first) return void (this.memory.healthConfirmed = false);
    const awaitsOthers = refusals.every(lacksRoom) && this.othersMayFreeRoom(nodes);
    if (isLast && !awaitsOthers && (request.lastChance || !refusals.every(lacksRoom))) throw new Problem(refusals);
    const triesAgain = nodes.length === 1 && slots.idle && !awaitsOthers;
    this.memory.roomLimit = triesAgain ? undefined : { most: Math.floor(nodes.length / 2), reason: first.message };
    // Two runs that each kept their waiting nodes closed could wait for each other.
    if (awaitsOthers) await waiting.openAll();
  }

  /** Whether another process has closed a node of the same pool, which it will open again or is still emptying. */
  private othersMayFreeRoom(nodes: readonly NodeRef[]): boolean {
    const { terms, policy, view, clock, claims, cordons } = this.use;
    const isOverdue = clock.now() - (this.awaitingRoomSince ?? Infinity) >= policy.deadline;
    if (!terms.waitsForOthers || isOverdue || claims.owners.alive.length === 0) return false;
    const pools = new Set(nodes.map(({ id }) => view.nodes.get(id)?.pool));
    return [...view.nodes.values()].some(
      (node) =>
        pools.has(node.pool) && (claims.turnOn(node) ?? cordons.isSteeredByOthers(node, 'waiting', 'releasing')),
    );
  }

  private announce(nodes: readonly NodeRef[], { strategy, waves }: Plan): void {
    if (nodes.every(({ id }) => this.announced.has(id))) return;
    for (const { id } of nodes) this.announced.add(id);
    const wave = ++this.cohorts;
    this.use.reporter.emit(
      strategy ? { type: 'start', nodes } : { type: 'wave', wave, waves: Math.max(wave, waves.length), nodes },
    );
  }

  private async runAhead(moment: Moment, nodes: readonly NodeRef[]): Promise<void> {
    const { waits, waiting, ahead } = this.use;
    // The scripts of an earlier process may have done harm, which must not reach more nodes.
    if (!this.memory.healthConfirmed) await this.confirmHealth(moment, []);
    await waiting.openAll();
    await ahead?.runEarly(nodes, waits, () => this.whyStop() === undefined);
    if (!this.use.outcomes.tooManyFailed) await this.confirmHealth(moment, []);
  }

  private whyStop(): Pausing | undefined {
    const { pausing, overtime } = whyPausing(this.use, this.memory);
    return pausing ?? overtime;
  }

  private async pause(moment: Moment, findings: readonly Finding[], forWindows?: boolean): Promise<'paused'> {
    const { records, reporter, returned, bunchings, status } = this.use;
    status.forWindows = forWindows;
    if (this.announced.size > 0) await this.confirmHealth(moment, []);
    await returned.confirm(false);
    // Whatever the reason for the pause, so that the approval can be given meanwhile.
    const owed = approvalOwed(moment.situation, moment.triaged);
    if (owed) await records.setApproval(owed);
    await bunchings.report();
    for (const finding of findings) reporter.addFinding(finding);
    return 'paused';
  }

  private async beforeRebalancing(): Promise<void> {
    await this.use.checks.awaitPassing();
    await this.refresh();
    const why = this.whyStop();
    if (why) throw new Pause(this.use.terms.name, `${why.reason}; only rebalancing is left`, why.remedy);
  }

  /** Gives `false` if a node needs a turn after all, since somebody has reopened it or let go of it meanwhile. */
  private async confirmEnd(moment: Moment): Promise<boolean> {
    const { waits, returned, watches, rebalance, checks } = this.use;
    await this.confirmHealth(moment, []);
    if (await rebalance.run(() => this.beforeRebalancing())) await this.confirmHealth(moment, []);
    await checks.awaitPassing();
    await returned.confirm(true);
    // Another run may have let go of a node during these waits.
    await this.use.journal.refresh();
    await watches.settled();
    // A node that could not be closed again has only stopped the waits.
    waits.signal.throwIfAborted();
    const { resumed, queue } = momentOf(this.use, this.memory).triaged;
    return resumed.length + queue.length === 0;
  }

  /** While a failed or kept node is out, a job may stay short. That matters only to nodes with another copy of it. */
  private async confirmHealth({ situation: { snapshot } }: Moment, next: readonly NodeRef[]): Promise<void> {
    const { terms, policy, reader, targets, returned } = this.use;
    const anyOut = reader.ownRecords().some(isOut);
    const onNext = new Set(allocationsOnAll(snapshot, next).map((each) => each.job));
    const mayStayShort = (target: HealthTarget): boolean => {
      const job = snapshot.job(target.job);
      return (
        anyOut && job !== undefined && mayRunShort(policy, job, groupOf(job, target.group)) && !onNext.has(job.key)
      );
    };
    await targets.confirmAll(terms.returnsNodes, mayStayShort);
    await returned.confirm(false);
    this.memory.healthConfirmed = true;
  }

  private async wait({ situation }: Moment, deferred: readonly Deferred[], since: number): Promise<void> {
    const { clock, waits, slots, waiting } = this.use;
    this.tell(deferred);
    const untils = new Set(deferred.map(({ objection }) => objection.until));
    // While it only waits for another run, its cordons would be in the way of that.
    if (slots.idle && (untils.has('others') || untils.has('alone'))) await waiting.openAll();
    const lookMs = situation.matched.length * LOOK_MS_PER_NODE;
    const needsPolling = [...untils].some((until) => until !== 'slot' && until !== 'rested');
    await this.bell.wait(needsPolling ? Math.max(POLL_MS, lookMs * 2) * (0.75 + clock.random() / 2) : 60_000);
    this.use.consents.forgetOldRefusals();
    // With no turn of ours to end, only another try can tell whether room has come.
    if (slots.idle) this.memory.roomLimit = undefined;
    if (clock.now() - since < lookMs - 1) await clock.sleep(since + lookMs - clock.now(), waits.signal);
  }

  /** Says why no further node starts, to the live view and to `status`. */
  private tell(deferred: readonly Deferred[]): void {
    const { reporter, status } = this.use;
    const shown = deferred
      .slice(0, REASONS_SHOWN)
      .map(({ node, objection }) => (isGeneral(objection) ? objection.reason : `${node.name}: ${objection.reason}`));
    const reasons = uniq(shown);
    const [reason] = reasons;
    status.showWaiting(reasons);
    if (reason === this.told) return;
    const routine = (deferred[0]?.objection.until === 'slot' && !this.memory.roomLimit) || undefined;
    reporter.emit({ type: 'waiting', subject: 'the next node', reason: (this.told = reason), routine });
  }
}
