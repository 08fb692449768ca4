// The replay with a clock: the run's own admission says who starts, and the model says when each turn ends.
import { max, min } from 'd3-array';
import type { NodeRef } from '../../model/cluster';
import { hasBegunEvicting, isEmptying, isInFlight } from '../../model/node-record';
import type { Plan } from '../../model/plan';
import { admit, admitAnyway, type Admission } from '../admission/admission';
import type { Moment } from '../admission/moment';
import { calmMoment } from '../admission/replay';
import { canariesOwed, inLine, type Service, servicesOn } from '../order';
import type { Situation } from '../situation';
import type { Triage } from '../triage';
import type { Calendar } from './calendar';
import { ModelledGroups } from './modelled-groups';
import type { TurnTimes } from './turn-times';

interface Turn {
  readonly node: NodeRef;
  readonly moved: readonly Service[];
  /** When it gives up its slot, when it is done, and when its slot has rested. */
  readonly freeAt: number;
  readonly endAt: number;
  readonly restedAt: number;
}

export interface Replayed {
  readonly startsAt: number;
  /** `Infinity` if some node's windows never open. */
  readonly endsAt: number;
  /** The time in which it only waited for a window, once it had begun. */
  readonly pausedMs: number;
  readonly windows: number;
  /** By node, from its first eviction until it is done. */
  readonly turnsMs: ReadonlyMap<NodeRef, number>;
}

export interface Course {
  readonly situation: Situation;
  readonly triaged: Triage;
  readonly plan: Plan;
  readonly calendar: Calendar;
  readonly timesOf: (node: NodeRef) => TurnTimes;
  /** For `unless` and `prepare`, before any node starts. */
  readonly aheadMs: number;
}

/** Of many turns, a few are let end before the next look, so that a plan takes time in proportion to the fleet. */
const LOOKS_PER_ROUND = 32;
const lookahead = (freeSlots: number): number => freeSlots * 8 + 24;
const CLOSED = { reason: 'no window is open' };

export class TimedReplay {
  private readonly calm: Moment;
  private readonly services: Map<string, Service[]>;
  private readonly groups: ModelledGroups;
  /** The nodes from `at` on have not begun. */
  private readonly line: NodeRef[];
  private at = 0;
  private resumed: NodeRef[];
  /** Out of the line until their owners' windows open, the earliest first. */
  private aside: { readonly node: NodeRef; readonly until: number }[] = [];
  private turns: Turn[] = [];
  private turnsPassed: number;
  private readonly canaries: Turn[] = [];
  private readonly canariesOwed: number;
  private proved = false;
  private readonly turnsMs = new Map<NodeRef, number>();
  private pausedMs = 0;
  private windows = 0;
  private inWindow = false;

  constructor(
    private readonly course: Course,
    private now: number,
  ) {
    const { situation, triaged, plan } = course;
    this.line = inLine(situation, triaged);
    ({ resumed: this.resumed, turnsPassed: this.turnsPassed } = triaged);
    this.services = servicesOn(
      situation.snapshot,
      situation.manifest.policy.drains ? [...this.resumed, ...this.line] : [],
    );
    this.groups = new ModelledGroups(situation, plan, this.services);
    this.canariesOwed = canariesOwed(situation, triaged.turnsPassed);
    const calm = calmMoment(situation, triaged, this.services);
    const lacksRoom = plan.findings.some(({ code }) => code === 'fewer-at-once');
    const fitting = (lacksRoom && max(plan.waves, ({ nodes }) => nodes.length)) || Infinity;
    this.calm = { ...calm, triaged: { ...calm.triaged, budget: Math.min(calm.triaged.budget, fitting) } };
  }

  run(): Replayed {
    const { calendar, aheadMs } = this.course;
    let startsAt: number | undefined;
    if (aheadMs > 0) this.now = (startsAt = calendar.opensAt(this.now)) + aheadMs;
    while (this.now < Infinity && this.resumed.length + this.aside.length + this.line.length > this.at) {
      this.passTime();
      const { start, deferred } = this.look();
      if (start.length === 0 && this.setAside(deferred)) continue;
      const next = start.length > 0 ? undefined : this.nextChange(deferred);
      if (next !== undefined) {
        const idleSince = Math.max(this.now, this.groups.allWellAt);
        if (this.turns.length === 0 && next > idleSince) {
          this.inWindow = false;
          if (startsAt !== undefined) this.pausedMs += next - idleSince;
        }
        this.now = next;
        continue;
      }
      startsAt ??= this.now;
      this.start(
        start.length > 0 ? start : [admitAnyway(deferred) ?? this.resumed[0] ?? this.line[this.at] ?? []].flat(),
      );
    }
    const endsAt = Math.max(this.now, this.groups.allWellAt, max(this.turns, ({ endAt }) => endAt) ?? 0);
    return {
      startsAt: startsAt ?? endsAt,
      endsAt,
      pausedMs: this.pausedMs,
      windows: this.windows,
      turnsMs: this.turnsMs,
    };
  }

  private passTime(): void {
    const { now, course } = this;
    const { manifest } = course.situation;
    this.turns = this.turns.filter(({ endAt, restedAt }) => Math.max(endAt, restedAt) > now);
    const stillOut = this.turns.filter(({ freeAt }) => freeAt > now).length;
    this.groups.returned =
      manifest.kind === 'maintenance' && !manifest.keepIneligible ? this.turnsMs.size - stillOut : 0;
    this.turnsPassed =
      course.triaged.turnsPassed + this.turnsMs.size - this.turns.filter(({ endAt }) => endAt > now).length;
    this.proved ||= this.provedAt() <= now;
    if (course.calendar.opensAt(now) > now) this.inWindow = false;
    if (!((this.aside[0]?.until ?? Infinity) <= now)) return;
    this.line.splice(this.at, 0, ...this.aside.flatMap(({ node, until }) => (until <= now ? node : [])));
    this.aside = this.aside.filter(({ until }) => until > now);
  }

  private provedAt(): number {
    if (this.canaries.length < this.canariesOwed) return Infinity;
    return max(this.canaries, ({ endAt, moved }) => Math.max(endAt, this.wellAt(moved))) ?? 0;
  }

  private wellAt(services: readonly Service[]): number {
    return max(services, (service) => this.groups.wellAt(service)) ?? 0;
  }

  private look(): Admission {
    const { now, calm, groups, resumed, turnsPassed } = this;
    const { calendar, situation } = this.course;
    const nodesUntil = (end: 'freeAt' | 'endAt'): NodeRef[] =>
      this.turns.filter((turn) => turn[end] > now).map(({ node }) => node);
    const inSlot = nodesUntil('freeAt');
    const slotsResting = this.turns.filter(({ freeAt, restedAt }) => freeAt <= now && restedAt > now).length;
    const free = calm.triaged.budget - inSlot.length - slotsResting;
    if (free <= 0 && resumed.length === 0) return { start: [], deferred: [] };
    const healthConfirmed = groups.allWellAt <= now;
    return admit({
      ...calm,
      ...{ inSlot, slotsResting, healthConfirmed, inTurn: nodesUntil('endAt'), canariesProved: this.proved },
      triaged: { ...calm.triaged, resumed, turnsPassed },
      line: this.line.slice(this.at, this.at + lookahead(Math.max(0, free))),
      // A run that pauses for an approval first sees the moved services healthy.
      pausing:
        calendar.opensAt(now) > now || (situation.manifest.policy.approval === 'wave' && !healthConfirmed)
          ? CLOSED
          : undefined,
      ownersObjection: (node) => (calendar.opensAt(now, node) > now ? { until: 'opened', ...CLOSED } : undefined),
      isRecovering: (service) => groups.recovering(service, now).length > 0,
      healthyCopies: (service) => service.group.count - groups.recovering(service, now).length,
    });
  }

  /** So that the nodes behind them are looked at. With a topology, those wait anyway. Gives whether there were any. */
  private setAside(deferred: Admission['deferred']): boolean {
    const { calendar, situation } = this.course;
    const closed = deferred.flatMap(({ node, objection }) =>
      objection.until === 'opened' && !this.resumed.includes(node) ? node : [],
    );
    if (closed.length === 0 || situation.manifest.policy.topology) return false;
    this.takeFromLine(closed);
    for (const node of closed) this.aside.push({ node, until: calendar.opensAt(this.now, node) });
    this.aside.sort((a, b) => a.until - b.until);
    return true;
  }

  /** When a look may next give another answer. */
  private nextChange(deferred: Admission['deferred']): number | undefined {
    const { now, groups, turns } = this;
    const { calendar } = this.course;
    const times = [groups.allWellAt, calendar.opensAt(now), this.aside[0]?.until ?? 0];
    if (!this.proved && this.provedAt() < Infinity) times.push(this.provedAt());
    for (const { freeAt, endAt, restedAt } of turns) times.push(...new Set([freeAt, endAt, restedAt]));
    for (const { node, objection } of deferred) {
      if (objection.until === 'opened') times.push(calendar.opensAt(now, node));
      for (const service of this.services.get(node.id) ?? []) times.push(groups.recovering(service, now)[0]?.at ?? 0);
    }
    const coming = times.filter((time) => time > now);
    const skipped = Math.floor(turns.length / LOOKS_PER_ROUND);
    return skipped === 0 ? min(coming) : Float64Array.from(coming).sort()[skipped];
  }

  private takeFromLine(nodes: readonly NodeRef[]): void {
    const taken = new Set(nodes);
    const before = this.resumed.length;
    this.resumed = this.resumed.filter((node) => !taken.has(node));
    const passed: NodeRef[] = [];
    for (let left = taken.size - (before - this.resumed.length); left > 0; this.at++) {
      const node = this.line[this.at];
      if (node && !taken.has(node)) passed.push(node);
      else left--;
    }
    this.at -= passed.length;
    passed.forEach((node, i) => (this.line[this.at + i] = node));
  }

  private start(nodes: readonly NodeRef[]): void {
    if (!this.inWindow) this.windows++;
    this.inWindow = true;
    this.takeFromLine(nodes);
    const planned = nodes.map((node) => ({ node, times: this.course.timesOf(node) }));
    // The loop does nothing else while it checks, parks and cordons.
    this.now += max(planned, ({ times }) => times.beginMs) ?? 0;
    for (const { node, times } of planned) this.turns.push(this.turnOf(node, times));
  }

  private turnOf(node: NodeRef, times: TurnTimes): Turn {
    const { situation, calendar } = this.course;
    const { overlap, waveInterval } = situation.manifest.policy;
    const record = situation.progress.nodes.get(node.id);
    const moved = this.services.get(node.id) ?? [];
    const graceOver = Math.min(
      this.now + times.hookMs + times.graceMs,
      (isEmptying(record) && record.graceUntil) || Infinity,
    );
    const waits = times.graceMs > 0 && !hasBegunEvicting(record);
    const outAt = waits ? calendar.opensAt(Math.max(this.now, graceOver), node) : this.now + times.hookMs;
    const { placedAt, stoppedAt, returnAt } = this.groups.empty(node, outAt, this.line, this.at);
    const settledAt = overlap ? placedAt : Math.max(placedAt, this.wellAt(moved));
    const emptyAt = Math.max(settledAt + times.emptyMs, Math.max(settledAt, stoppedAt) + times.systemStopMs);
    const isCanary = this.canaries.length < this.canariesOwed;
    const jobAt = isCanary || this.proved || isInFlight(record) ? emptyAt : Math.max(emptyAt, this.provedAt());
    const backAt = jobAt + times.workMs + times.returnMs;
    const stayersAt = situation.manifest.kind === 'maintenance' ? returnAt(backAt) : 0;
    const endAt = Math.max(backAt + times.proveMs, stayersAt);
    const freeAt = times.freesEarly && stayersAt === 0 ? backAt : endAt;
    const restedAt = waveInterval > 0 ? Math.max(freeAt + waveInterval, this.wellAt(moved)) : freeAt;
    const turn = { node, moved, freeAt, endAt, restedAt };
    if (isCanary) this.canaries.push(turn);
    this.turnsMs.set(node, endAt - outAt - (jobAt - emptyAt));
    return turn;
  }
}
