import type { Nomad } from '../clients/nomad';
import type { Clock } from '../model/clock';
import { groupOf, isService, minHealthyMsOf, proofMsOf, type Allocation, type Group } from '../model/cluster';
import type { ConsulView } from './consul-view';
import { CHECKS_FRESH_FOR_MS, LiveChecks, type Doubt } from './live-checks';
import type { View } from './view';

export interface Condition {
  readonly allocation: Allocation;
  /**
   * `unproven` may be serving, so it neither counts as healthy nor may go for free. `hidden` is on a node in Consul
   * maintenance, where nobody finds it. `down` is not serving.
   */
  readonly state: 'healthy' | 'unproven' | 'hidden' | 'down';
  readonly why?: string;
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

/** Whether a deployment calls a copy healthy sooner than Nomad's drain would. */
const deploysHastily = (group: Group): boolean =>
  Boolean(group.deploysUnchecked) || proofMsOf(group) > minHealthyMsOf(group);

/** Health as it is now. Nomad's own verdict is given once, at the start, so live checks have the last word. */
export class Health {
  private readonly checks: LiveChecks;
  /** Since when each copy without a good verdict has been seen to run well. */
  private readonly steady = new Map<string, { readonly since: number; readonly restarts: number }>();
  /** The copies that were seen to start, until their first good verdict. An update in place brings later ones. */
  private readonly starting = new Set<string>();
  /** Those whose verdict came from a hasty deployment, until they have also met the terms of `migrate`. */
  private readonly onProbation = new Set<string>();

  constructor(
    nomad: Nomad,
    private readonly view: View,
    private readonly clock: Clock,
    consul?: ConsulView,
  ) {
    this.checks = new LiveChecks(nomad, view, clock, consul);
    view.allocationListeners.add((before, now) => {
      if (now) this.hear(now, before);
      else if (before) for (const each of [this.steady, this.starting, this.onProbation]) each.delete(before.id);
    });
  }

  /** How often to look at a group again, besides on its events. No event tells of a check's result. */
  pollMs(group: Group | undefined): number {
    return group && !this.checks.exist(group) && !deploysHastily(group) ? QUIET_POLL_MS : CHECKS_FRESH_FOR_MS;
  }

  /** Like `ofGroup`, but copies that are plainly well are only counted. `alsoJudge` must be fresh from the mirror. */
  async census(job: string, group: Group, alsoJudge: readonly Allocation[] = []): Promise<Census> {
    if (this.checks.exist(group) || (this.onProbation.size > 0 && deploysHastily(group)))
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
    return this.judge(allocation, group, (asks ? await this.checks.doubt(allocation, group) : undefined) ?? byTasks);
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
    const copies = deploysHastily(group) ? this.view.allocationsOf(job) : [];
    for (const copy of copies) if (copy.group === group.name && copy.startedHealthy) this.onProbation.add(copy.id);
  }

  private hear(copy: Allocation, before: Allocation | undefined): void {
    const { id, job, startedHealthy, inDeployment, restarts = 0 } = copy;
    if (!before && !startedHealthy && (inDeployment || copy.clientStatus === 'pending')) this.starting.add(id);
    if (!startedHealthy || before?.startedHealthy || this.onProbation.has(id)) return;
    // A census does not judge a copy that has its good verdict.
    const seen = this.steady.get(id);
    this.steady.delete(id);
    if (!this.starting.delete(id) || !inDeployment || !isService(copy)) return;
    const group = groupOf(this.view.job(job), copy.group);
    if (!group || !deploysHastily(group)) return;
    this.onProbation.add(id);
    const since = group.deploysUnchecked ? seen?.since : this.clock.now() - minHealthyMsOf(group);
    this.steady.set(id, { since: since ?? this.clock.now(), restarts });
  }

  /** A verdict may be missing, as with `update.max_parallel = 0`, or out of date. Such a copy proves itself to us. */
  private judge(allocation: Allocation, group: Group, doubt: Doubt | undefined): Condition {
    const { id, startedHealthy, restarts = 0 } = allocation;
    const needsProof =
      isService(allocation) || (allocation.inDeployment && this.checks.unseen(group) && !group.manualHealth);
    if (doubt || (startedHealthy && !this.onProbation.has(id)) || !needsProof) {
      if (this.steady.size > 0) this.steady.delete(id);
      return { allocation, state: doubt?.state ?? 'healthy', why: doubt?.why };
    }
    const why = startedHealthy === false ? 'was found unhealthy' : 'is not yet healthy';
    if (this.checks.unseen(group) && !startedHealthy) {
      return { allocation, state: 'unproven', why: `${why}, and its Consul checks need CONSUL_HTTP_ADDR to be read` };
    }
    const known = this.steady.get(id);
    const since = known && known.restarts >= restarts ? known.since : this.clock.now();
    this.steady.set(id, { since, restarts: Math.max(restarts, known?.restarts ?? 0) });
    const needed = proofMsOf(group) + (startedHealthy === undefined ? VERDICT_MARGIN_MS : 0);
    if (this.clock.now() - since < needed) return { allocation, state: 'unproven', why };
    this.onProbation.delete(id);
    return { allocation, state: 'healthy' };
  }
}
