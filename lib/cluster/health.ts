import type { Nomad } from '../clients/nomad';
import type { Clock } from '../model/clock';
import {
  groupOf,
  isService,
  minHealthyMsOf,
  proofMsOf,
  runsSteadily,
  type Allocation,
  type Group,
} from '../model/cluster';
import type { ConsulView } from './consul-view';
import { CHECKS_FRESH_FOR_MS, keepsFromServing, LiveChecks, type Doubt } from './live-checks';
import type { View } from './view';

export interface Condition {
  readonly allocation: Allocation;
  /**
   * `unproven` may be serving, so it neither counts as healthy nor may go for free. `hidden` is on a node in Consul
   * maintenance, where nobody finds it. `down` is not serving.
   */
  readonly state: 'healthy' | 'unproven' | 'hidden' | 'down';
  readonly why?: string;
  /** It runs and passes its checks, and is unproven only since Nomad never judged it. */
  readonly unjudged?: boolean;
}

/** A group's copies that are meant to run. */
export interface Census {
  readonly conditions: readonly Condition[];
  /** How many healthy copies there are besides those. */
  readonly alsoHealthy: number;
}

const QUIET_POLL_MS = 5000;
/** So that Nomad's own verdict comes first, if one is coming. */
const VERDICT_MARGIN_MS = 3000;
/** Nomad's default `healthy_deadline`, by which it has given any verdict that it will. */
const VERDICT_DEADLINE_MS = 300_000;

/** Whether a deployment calls a copy healthy sooner than Nomad's drain would. */
const deploysHastily = (group: Group): boolean =>
  Boolean(group.deploysUnchecked) || proofMsOf(group) > minHealthyMsOf(group);

/** Whether any verdict may come before a check has had its say. */
const judgesHastily = (group: Group): boolean =>
  deploysHastily(group) || (group.presumedMs ?? 0) > (group.migrateHealthyMs ?? 0);

/** Health as it is now. Nomad's own verdict is given once, at the start, so live checks have the last word. */
export class Health {
  readonly checks: LiveChecks;
  /** Hears what each look at a copy's checks has found. */
  onChecked?: (copy: Allocation, fails: boolean) => void;
  /** Since when each copy without a good verdict has been seen to run well. */
  private readonly steady = new Map<string, { readonly since: number; readonly restarts: number }>();
  /** The copies that were seen to start, until their first good verdict. An update in place brings later ones. */
  private readonly starting = new Map<string, 'pending' | 'running'>();
  /** Those whose verdict was hasty, until they have also met the terms of `migrate`, and each check has run. */
  private readonly onProbation = new Set<string>();
  /** The restarts of each copy whose good verdict an update in place has wiped, for as long as it stays well. */
  private readonly served = new Map<string, number>();

  constructor(
    nomad: Nomad,
    private readonly view: View,
    private readonly clock: Clock,
    consul?: ConsulView,
  ) {
    this.checks = new LiveChecks(nomad, view, clock, consul);
    view.allocationListeners.add((before, now) => {
      if (now) this.hear(now, before);
      else if (before)
        for (const each of [this.steady, this.starting, this.onProbation, this.served]) each.delete(before.id);
    });
  }

  /** How often to look at a group again, besides on its events. No event tells of a check's result. */
  pollMs(group: Group | undefined): number {
    return group && !this.checks.exist(group) && !deploysHastily(group) ? QUIET_POLL_MS : CHECKS_FRESH_FOR_MS;
  }

  /** Like `ofGroup`, but copies that are plainly well are only counted. `alsoJudge` must be fresh from the mirror. */
  async census(job: string, group: Group, alsoJudge: readonly Allocation[] = []): Promise<Census> {
    if (this.checks.exist(group) || (this.onProbation.size > 0 && judgesHastily(group)))
      return { conditions: await this.ofGroup(job, group), alsoHealthy: 0 };
    const { plainlyWell, others } = this.view.copiesOf(job, group.name);
    const well = alsoJudge.filter((each) => !others.includes(each));
    const listed = [...others.filter((each) => each.wanted), ...well];
    const conditions = listed.map((each) => this.judge(each, group, this.byTasks(each, group)));
    return { conditions, alsoHealthy: plainlyWell - well.length };
  }

  /** The group's allocations that are meant to run. */
  async ofGroup(job: string, group: Group): Promise<Condition[]> {
    const members = (): Allocation[] =>
      this.view.allocationsOf(job).filter((each) => each.wanted && each.group === group.name);
    if (!this.checks.exist(group)) return members().map((each) => this.judge(each, group, this.byTasks(each, group)));
    const live = await Promise.all(members().map((each) => this.of(each, group)));
    const conditions = new Map(live.map((condition) => [condition.allocation.id, condition]));
    // Reading the checks took time, and the callers act on the answer at once.
    return members().map((allocation) => {
      const known = conditions.get(allocation.id);
      const now = this.byTasks(allocation, group);
      if (now?.state === 'down') return { allocation, ...now };
      if (known?.allocation.modifyIndex === allocation.modifyIndex) return known;
      return { allocation, state: 'unproven', why: 'is not yet healthy' };
    });
  }

  async of(allocation: Allocation, group: Group): Promise<Condition> {
    const byTasks = this.byTasks(allocation, group);
    const asks = byTasks?.state !== 'down' && this.checks.exist(group);
    const doubt = asks ? await this.checks.doubt(allocation, group) : undefined;
    if (asks) this.onChecked?.(allocation, keepsFromServing(doubt));
    return this.judge(allocation, group, doubt ?? byTasks);
  }

  /** By the mirror alone. */
  byTasks(allocation: Allocation, group: Group): Doubt | undefined {
    const { clientStatus, restarting, pendingTasks } = allocation;
    if (clientStatus !== 'running') return { state: 'down', why: `is ${clientStatus}` };
    // Another of its tasks runs, and may be the one that serves.
    if (restarting) return { state: 'unproven', why: 'has a task that is restarting' };
    if (pendingTasks?.some((task) => group.tasks?.includes(task))) {
      return { state: 'unproven', why: 'has a task that has not started' };
    }
    return this.view.isOnReadyNode(allocation)
      ? undefined
      : { state: 'unproven', why: 'is on a node that is not ready' };
  }

  /** For copies that may have got their verdict a moment ago, unseen. */
  putOnProbation(job: string, group: Group): void {
    const copies = judgesHastily(group) ? this.view.allocationsOf(job) : [];
    for (const copy of copies) if (copy.group === group.name && copy.startedHealthy) this.onProbation.add(copy.id);
  }

  private hear(copy: Allocation, before: Allocation | undefined): void {
    const { id, job, startedHealthy, inDeployment, restarts = 0 } = copy;
    if (!before && !startedHealthy && (inDeployment || copy.clientStatus === 'pending'))
      this.starting.set(id, copy.clientStatus === 'pending' ? 'pending' : 'running');
    if (this.onProbation.has(id)) return;
    if (before?.startedHealthy && startedHealthy === undefined && runsSteadily(before))
      this.served.set(id, before.restarts ?? 0);
    else if (startedHealthy !== undefined) this.served.delete(id);
    if (!startedHealthy || before?.startedHealthy) return;
    // A census does not judge a copy that has its good verdict.
    const seen = this.steady.get(id);
    this.steady.delete(id);
    if (!this.starting.delete(id) || !isService(copy)) return;
    const group = groupOf(this.view.job(job), copy.group);
    if (!group) return;
    const judgedForMs = inDeployment ? minHealthyMsOf(group) : (group.migrateHealthyMs ?? 0);
    if (inDeployment ? !deploysHastily(group) : (group.presumedMs ?? 0) <= judgedForMs) return;
    this.onProbation.add(id);
    const since = inDeployment && group.deploysUnchecked ? seen?.since : this.clock.now() - judgedForMs;
    this.steady.set(id, { since: since ?? this.clock.now(), restarts });
  }

  /** A verdict may be missing, as with `update.max_parallel = 0`, or out of date. Such a copy proves itself to us. */
  private judge(allocation: Allocation, group: Group, found: Doubt | undefined): Condition {
    const { id, startedHealthy, restarts = 0 } = allocation;
    const waived = found?.unseen === true && this.checks.mayHide(allocation);
    const doubt = waived ? this.byTasks(allocation, group) : found;
    const unseen = waived || this.checks.unseen(group);
    if (doubt || restarts > (this.served.get(id) ?? Infinity)) this.served.delete(id);
    // Where a deployment judges it anew, the run stays to see that end well.
    if (group.undeployed && this.served.has(id)) return { allocation, state: 'healthy' };
    const needsProof = isService(allocation) || (allocation.inDeployment && unseen && !group.manualHealth);
    if (doubt || (startedHealthy && !this.onProbation.has(id)) || !needsProof) {
      if (this.steady.size > 0) this.steady.delete(id);
      return { allocation, state: doubt?.state ?? 'healthy', why: doubt?.why };
    }
    const why = startedHealthy === false ? 'was found unhealthy' : 'is not yet healthy';
    const unjudged = startedHealthy === undefined && group.undeployed === true && this.starting.get(id) !== 'pending';
    if (unseen && !startedHealthy && !(unjudged && isService(allocation)))
      return { allocation, state: 'unproven', why: `${why}, and its Consul checks cannot be read` };
    const known = this.steady.get(id);
    const since = known && known.restarts >= restarts ? known.since : this.clock.now();
    this.steady.set(id, { since, restarts: Math.max(restarts, known?.restarts ?? 0) });
    const verdictMs = unseen ? Math.max(group.healthyDeadlineMs ?? 0, VERDICT_DEADLINE_MS) : VERDICT_MARGIN_MS;
    const needed = proofMsOf(group) + (startedHealthy === undefined ? verdictMs : 0);
    if (this.clock.now() - since < needed) return { allocation, state: 'unproven', why, unjudged };
    this.onProbation.delete(id);
    return { allocation, state: 'healthy' };
  }
}
