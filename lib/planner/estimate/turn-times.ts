// How long the parts of a node's turn take, other than its moves: as in earlier turns, and else by the jobs' own timings.
import { max, mean, median, min, sum } from 'd3-array';
import { memoize, once } from 'es-toolkit';
import { JOB_DEFAULTS } from '../../manifest/job';
import {
  allocationsOnAll,
  type Group,
  groupOf,
  isBatch,
  isSystem,
  minHealthyMsOf,
  type NodeRef,
} from '../../model/cluster';
import type { Unknown } from '../../model/estimate';
import { hasBegunEvicting, isComingBack, isUndo, sameDigests } from '../../model/node-record';
import { type Step, timesOf, unpackSteps } from '../../model/steps';
import { aheadLeft, hasAheadScripts } from '../ahead';
import { DRIVERS_SEEN_AFTER_MS, unseenDrivers } from '../drivers';
import { type MoveTimes, moveTimesOf, REPORT_MS } from '../move-times';
import type { Situation } from '../situation';
import { mustLeave, workOn } from '../work-left';

/** A turn that ended well. */
interface TimedTurn {
  readonly nodeId: string;
  /** In milliseconds. */
  readonly steps: Readonly<Partial<Record<Step, number>>>;
  /** It is of the revision that is being estimated. */
  readonly current: boolean;
}

export interface TurnTimes {
  /** To check, park and cordon. */
  readonly beginMs: number;
  readonly hookMs: number;
  readonly graceMs: number;
  /** The least from the last eviction until the node is empty. */
  readonly emptyMs: number;
  readonly systemStopMs: number;
  /** The script, the reboot and `verify`. */
  readonly workMs: number;
  /** Until its system jobs run again, and from then until it is done. */
  readonly returnMs: number;
  readonly proveMs: number;
  /** The next node may start while it proves itself. */
  readonly freesEarly: boolean;
}

/** Fewer turns of this revision say less of the other nodes than those nodes' own last turns. */
const TELLING_TURNS = 3;
/** For a step of the run's own that no turn has timed: something is written, and a client acts on it. */
const UNTIMED_MS = 2 * REPORT_MS;

/** Each node's record holds its latest turn, whatever the revision. */
function timedTurnsOf({ progress, digests, manifest }: Situation): TimedTurn[] {
  const turns: TimedTurn[] = [];
  for (const record of manifest.kind === 'maintenance' ? progress.nodes.values() : []) {
    const times = record.state === 'done' ? timesOf(unpackSteps(record.steps), record.endedAt) : undefined;
    if (!times || record.state !== 'done') continue;
    const steps: Partial<Record<Step, number>> = {};
    for (const { step, startedAt, endedAt = startedAt } of times)
      steps[step] = (steps[step] ?? 0) + endedAt - startedAt;
    // A job's time says nothing of its undo's.
    if (isUndo(record.passed) !== isUndo(digests)) delete steps.job;
    turns.push({ nodeId: record.id, steps, current: sameDigests(record.passed, digests) });
  }
  return turns;
}

export class TurnModel {
  readonly turns: readonly TimedTurn[];
  /** It grows as `timesOf` meets them. */
  readonly leftOut = new Set<Unknown>();
  /** Without those in which `unless` found nothing to do. */
  private readonly whole: readonly TimedTurn[];
  private readonly byNode: ReadonlyMap<string, TimedTurn['steps']>;
  private readonly systemTimes = new Map<Group, MoveTimes>();

  constructor(
    private readonly situation: Situation,
    private readonly date: number,
  ) {
    const turns = timedTurnsOf(situation);
    const current = turns.filter((turn) => turn.current);
    const isWhole = ({ steps }: TimedTurn): boolean => steps.check !== undefined;
    this.turns = current.filter(isWhole).length >= TELLING_TURNS ? current : turns;
    this.whole = this.turns.filter(isWhole);
    this.byNode = new Map(this.turns.map(({ nodeId, steps }) => [nodeId, steps]));
  }

  /** They run on many nodes at once, but `prepare` first on one alone, and then once beside each group that this one lacks. */
  aheadMs(nodes: readonly NodeRef[]): number {
    const { manifest, progress, snapshot } = this.situation;
    if (manifest.kind === 'drain' || !hasAheadScripts(manifest)) return 0;
    const each = nodes.map((node) =>
      sum(aheadLeft(this.situation, progress.nodes.get(node.id)), (script) => this.scriptMs(node, script, 'script')),
    );
    const onFirst = new Set(allocationsOnAll(snapshot, nodes.slice(0, 1)).map(({ job }) => job));
    const hasOthers = allocationsOnAll(snapshot, nodes).some((copy) => !isBatch(copy) && !onFirst.has(copy.job));
    const trials = manifest.job.prepare && manifest.policy.canaryNodes > 0 ? (hasOthers ? 2 : 1) : 0;
    const alone = Math.min(trials, Math.max(0, nodes.length - 1)) * (max(each) ?? 0);
    return alone + Math.max(max(each) ?? 0, sum(each) / (manifest.job.aheadAtOnce ?? JOB_DEFAULTS.aheadAtOnce));
  }

  timesOf(node: NodeRef): TurnTimes {
    const { manifest, snapshot, progress } = this.situation;
    const { policy, hooks } = manifest;
    const record = progress.nodes.get(node.id);
    const work = workOn(snapshot, policy, node);
    const hasBegun = hasBegunEvicting(record);
    const waits = !hasBegun && work.some((each) => !isSystem(each));
    if (waits && policy.grace === Infinity) this.leftOut.add('grace');
    if (!policy.force && work.some(isBatch)) this.leftOut.add('batch');
    const system = this.systemOn(node);
    const emptying = {
      beginMs: hasBegun ? 0 : this.usualBeginMs() || (manifest.kind === 'drain' ? REPORT_MS : UNTIMED_MS),
      hookMs: hooks.beforeDrain && !hasBegun ? this.scriptMs(node, 'hook', 'hooks') : 0,
      graceMs: waits && policy.grace < Infinity ? policy.grace : 0,
      emptyMs: policy.drains ? Math.min(this.leastEmptyMs(), work.every(isSystem) ? UNTIMED_MS : Infinity) : 0,
      systemStopMs: max(system, ({ stopMs }) => stopMs) ?? 0,
    };
    if (manifest.kind === 'drain') return { ...emptying, workMs: 0, returnMs: 0, proveMs: 0, freesEarly: false };

    const returnMs = this.usualReturnMs();
    return {
      ...emptying,
      workMs: isComingBack(record) ? 0 : this.workMs(node),
      returnMs: returnMs ?? (system.length > 0 ? UNTIMED_MS : 0),
      proveMs: this.proveMs(node) + (hooks.afterReturn ? this.scriptMs(node, 'after-return', 'hooks') : 0),
      freesEarly: policy.overlap && policy.drains && !hooks.afterReturn && !manifest.keepIneligible,
    };
  }

  private systemOn({ id }: Pick<NodeRef, 'id'>): { readonly group: Group; readonly stopMs: number }[] {
    const { snapshot, manifest } = this.situation;
    return snapshot
      .allocationsOn(id)
      .filter((copy) => isSystem(copy) && copy.wanted)
      .flatMap((copy) => {
        const job = snapshot.job(copy.job);
        const group = groupOf(job, copy.group);
        if (!job || !group) return [];
        const times = this.systemTimes.get(group) ?? moveTimesOf(snapshot, { job, group });
        this.systemTimes.set(group, times);
        return { group, stopMs: mustLeave(manifest.policy, copy) ? times.stopMs : 0 };
      });
  }

  private proveMs(node: Pick<NodeRef, 'id'>, rebooted?: boolean): number {
    const { snapshot, manifest } = this.situation;
    if (manifest.policy.force) return 0;
    const groups = this.systemOn(node).map(({ group }) => group);
    rebooted ??= manifest.kind === 'maintenance' && Boolean(manifest.job.reboot) && this.scriptMs(node, 'reboot') > 0;
    const unseen = !rebooted && unseenDrivers(snapshot.nodes.get(node.id)?.drivers ?? [], groups).length > 0;
    return Math.max(unseen ? DRIVERS_SEEN_AFTER_MS : 0, ...groups.map(minHealthyMsOf));
  }

  private workMs(node: NodeRef): number {
    const { manifest, progress } = this.situation;
    if (manifest.kind === 'drain') return 0;
    const record = progress.nodes.get(node.id);
    const begun = record?.state === 'running' ? timesOf(unpackSteps(record.steps)) : undefined;
    const { script, jobspec, reboot, verify, replacedBy } = manifest.job;
    const due: [unknown, Step, Unknown?][] = [
      [manifest.policy.consulMaintenance, 'consul'],
      [script ?? jobspec, 'job', 'script'],
      [reboot?.when, 'ask-reboot', 'reboot'],
      [reboot, 'reboot', 'reboot'],
      [replacedBy, 'replace', 'reboot'],
      [verify, 'verify', 'script'],
    ];
    return sum(due, ([runs, step, unknown]) => {
      const { startedAt = this.date, endedAt } = begun?.findLast((each) => each.step === step) ?? {};
      return runs && !endedAt ? Math.max(0, this.scriptMs(node, step, unknown) - (this.date - startedAt)) : 0;
    });
  }

  /** A node's own last time, since machines differ, or else the mean of the others. */
  private scriptMs({ id }: Pick<NodeRef, 'id'>, step: Step, unknown?: Unknown): number {
    const ms = this.timeIn(this.byNode.get(id) ?? {}, step) ?? this.meanOf(step);
    if (ms === undefined && unknown) this.leftOut.add(unknown);
    return ms ?? UNTIMED_MS;
  }

  /** A node that was asked whether to reboot, and did not, took no time for it. */
  private timeIn(steps: TimedTurn['steps'], step: Step): number | undefined {
    const { manifest } = this.situation;
    const isAsked = step === 'reboot' && manifest.kind === 'maintenance' && manifest.job.reboot?.when;
    return steps[step] ?? (isAsked && steps['ask-reboot'] !== undefined ? 0 : undefined);
  }

  private readonly meanOf = memoize((step: Step) => mean(this.turns, ({ steps }) => this.timeIn(steps, step)));

  /** Medians, since one node's long wait in these steps says nothing of the next. */
  private readonly usualBeginMs = once(() =>
    median(this.whole, ({ steps }) => (steps.check ?? 0) + (steps.park ?? 0) + (steps.cordon ?? 0)),
  );

  private readonly usualReturnMs = once(() =>
    median(this.whole, ({ nodeId: id, steps }) =>
      Math.max(0, (steps.return ?? 0) + (steps.prove ?? 0) - this.proveMs({ id }, steps.reboot !== undefined)),
    ),
  );

  /** The rest of that step was a wait for slow copies, for batch work or for the canary, and is not the node's own. */
  private readonly leastEmptyMs = once(() => min(this.turns, ({ steps }) => steps.empty) ?? 0);
}
