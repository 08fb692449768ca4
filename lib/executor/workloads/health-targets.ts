// The health that a run has taken from groups, and must see restored.
import type { Health } from '../../cluster/health';
import { CHECKS_FRESH_FOR_MS } from '../../cluster/live-checks';
import { eachAtOnce } from '../../model/async';
import { type Allocation, type Demand, groupKey, groupOf, type JobGroup, type NodeRef } from '../../model/cluster';
import { warning } from '../../model/finding';
import { isHeldForItsTurn } from '../../model/node-record';
import type { HealthTarget } from '../../model/progress';
import { isListed } from '../../planner/globs';
import { mayRunShort } from '../../planner/owners';
import type { RunKit } from '../kit';
import { haltUnlessForcing } from '../waits';
import type { CopyCounts } from './copy-counts';
import { describeHealth, describeMissing, HEALTH_REMEDY, healthyIn, owedHealth } from './pacing';
import { Readers } from './readers';
import { revive } from './revive';

interface Uses extends RunKit {
  readonly health: Health;
  readonly copyCounts: CopyCounts;
}

export type GroupRef = Pick<HealthTarget, 'job' | 'group'>;

/**
 * `placed`: the scheduler has dealt with each stop, and disks have arrived. `healthy`: as many copies are healthy as
 * were, short of what may run short, and so are those that the move restarts. `whole`: even those are back.
 */
export type Level = 'placed' | 'healthy' | 'whole';

interface Watch {
  deadline: number;
  ended?: Promise<void>;
}

export class HealthTargets {
  /** Told when a group has recovered. */
  onRegained?: () => void;
  /** All who wait for one group at one level share the wait. */
  private readonly watches: Record<Level, Map<string, Watch>> = {
    placed: new Map(),
    healthy: new Map(),
    whole: new Map(),
  };

  private readonly readers: Readers;

  constructor(private readonly use: Uses) {
    this.readers = new Readers(use);
  }

  get anyRecovering(): boolean {
    return this.watches.healthy.size > 0;
  }

  isRecovering({ job, group }: GroupRef): boolean {
    return this.watches.healthy.has(groupKey(job, group));
  }

  targetOf(group: GroupRef): HealthTarget | undefined {
    return this.use.records.target({ job: group.job, group: group.group, scope: this.use.scope });
  }

  hasServed(copy: Allocation): Promise<boolean> {
    return this.readers.hasServed(copy);
  }

  /** Those of services. A job that is gone counts as one, and is owed nothing. */
  async ofServices(): Promise<HealthTarget[]> {
    const { records, view, scope } = this.use;
    const own = [...records.targets.values()].filter((target) => target.scope === scope);
    await view.loadJobs(own.map((target) => target.job));
    return own.filter((target) => view.job(target.job)?.type !== 'system');
  }

  /** Before a stop. What is healthy must be so again, and so must the replacement of anything that may be serving. */
  async record(demand: Demand, leaving: readonly Allocation[]): Promise<void> {
    const { policy, health } = this.use;
    if (policy.force) return;
    const { job, group } = demand;
    const census = isListed(policy.ignoreUnhealthy, job)
      ? { conditions: [], alsoHealthy: 0 }
      : await health.census(job.key, group);
    const { conditions, alsoHealthy } = census;
    if (
      alsoHealthy === 0 &&
      conditions.length > 0 &&
      conditions.every(({ state }) => state === 'down') &&
      !this.targetOf({ job: job.key, group: group.name })?.healthy
    ) {
      const message = `no copy of ${demand.key} was healthy before the run touched it, so the run does not wait for it`;
      this.use.reporter.addFinding(warning({ code: 'unhealthy-before', subject: demand.key, message }));
    }
    await this.raise(demand, owedHealth(census, leaving));
    const readers = leaving.length > 0 ? this.readers.of(demand) : [];
    if (readers.length === 0) return;
    await eachAtOnce(readers, async (reader) => {
      const healthy = await this.readers.note(reader);
      if (healthy > 0 && reader.job.type === 'service') await this.raise(reader, healthy);
    });
  }

  /** What is owed for a node is owed by whoever takes it next, under any name and with any list of nodes. */
  async adopt(nodes: readonly NodeRef[]): Promise<void> {
    const { journal, records, scope } = this.use;
    await eachAtOnce(journal.runs(), async (run) => {
      const scopes = new Set(
        nodes.map((node) => run.of(node)).flatMap((record) => (isHeldForItsTurn(record) ? [record?.hold?.scope] : [])),
      );
      if (run === records) scopes.delete(scope);
      const owed =
        scopes.size > 0
          ? [...run.targets.values()].filter((each) => (each.healthy > 0 || each.served) && scopes.has(each.scope))
          : [];
      await eachAtOnce(owed, (target) =>
        target.served
          ? records.setServed({ ...target, scope }, target.served)
          : records.raiseTarget({ ...target, scope }),
      );
    });
  }

  /** A copy that was unproven at first may have proved itself by the time of a stop. */
  async raise({ job, group }: JobGroup, healthy: number): Promise<void> {
    const { records, scope } = this.use;
    const target = { job: job.key, group: group.name, scope, healthy, version: job.version };
    if (job.type === 'service') this.use.copyCounts.follow({ job, group });
    if (healthy > (this.targetOf(target)?.healthy ?? -1)) await records.raiseTarget(target);
  }

  /** For what an earlier process has moved. A verdict that came meanwhile may have been a hasty one. */
  async takeUp(deadline: number): Promise<void> {
    const { view, health } = this.use;
    for (const target of await this.ofServices()) {
      const job = view.job(target.job);
      const group = groupOf(job, target.group);
      if (job && group) this.use.copyCounts.follow({ job, group });
      if (group) health.putOnProbation(target.job, group);
      this.watch(target, deadline);
    }
  }

  /** In the background, so that a group that never recovers halts the run though no node waits for it. */
  watch(group: GroupRef, deadline: number): void {
    this.regained(group, 'healthy', deadline).catch(this.use.waits.stop);
  }

  regained(group: GroupRef, level: Level, deadline: number): Promise<void> {
    const key = groupKey(group.job, group.group);
    const watch = this.watches[level].get(key) ?? { deadline };
    watch.deadline = Math.max(watch.deadline, deadline);
    this.watches[level].set(key, watch);
    return (watch.ended ??= this.awaitLevel(group, level, watch).finally(() => {
      this.watches[level].delete(key);
      if (level === 'healthy') this.onRegained?.();
    }));
  }

  async isAnyShort(): Promise<boolean> {
    return (await eachAtOnce(await this.ofServices(), (target) => this.shortfall(target, 'healthy'))).some(Boolean);
  }

  /**
   * Looks at every moved group again, and forgets it once it is as it was. One that serves beside the run's job is kept
   * until the run ends, since that may do its harm late.
   */
  async confirmAll(whole: boolean, mayStayShort: (target: HealthTarget) => boolean): Promise<void> {
    const { clock, policy, view, records, waits } = this.use;
    const deadline = clock.now() + policy.deadline;
    const isSettled = (target: HealthTarget): boolean => policy.drains && !mayStayShort(target);
    const confirm = async (target: HealthTarget, forget: boolean): Promise<void> => {
      await this.watches.healthy.get(groupKey(target.job, target.group))?.ended;
      await this.regained(target, whole && !mayStayShort(target) ? 'whole' : 'healthy', deadline);
      if (forget && isSettled(target)) await records.clearTarget(target);
    };
    const all = await this.ofServices();
    // A reader may yet be restarted for as long as another group is on its way.
    const readers = all.filter(({ job, group }) => groupOf(view.job(job), group)?.reading);
    await waits.together(all, (target) => confirm(target, readers.length === 0));
    await waits.together(readers, (target) => confirm(target, true));
    await eachAtOnce(
      all.filter((target) => readers.length > 0 && isSettled(target)),
      (target) => records.clearTarget(target),
    );
    if (all.some(mayStayShort)) return;
    const served = [...records.targets.values()].filter((target) => target.served && target.scope === this.use.scope);
    await eachAtOnce(served, (target) => records.setServed(target, undefined));
  }

  private async awaitLevel(group: GroupRef, level: Level, watch: Watch): Promise<void> {
    const { policy, view, health, records, reporter, waits, scope } = this.use;
    if (policy.force) return;
    const subject = groupKey(group.job, group.group);
    const deadline = (): number => watch.deadline;
    const job = view.job(group.job);
    const own = groupOf(job, group.group);
    const everyMs =
      job && own && this.readers.of({ job, group: own }).length > 0 ? CHECKS_FRESH_FOR_MS : health.pollMs(own);
    const wait = { subject, keys: [group.job], everyMs, deadline, quiet: true };
    const late = await waits.until(wait, () => this.shortfall(group, level));
    if (!late) return;
    haltUnlessForcing(policy, subject, late, HEALTH_REMEDY);
    const message = `went on at the deadline without ${subject}: ${late}`;
    reporter.addFinding(warning({ code: 'not-settled', subject, message }));
    await records.clearTarget({ job: group.job, group: group.group, scope });
  }

  private async shortfall(ref: GroupRef, level: Level): Promise<string | undefined> {
    const { view, policy, health } = this.use;
    const job = view.job(ref.job);
    const group = groupOf(job, ref.group);
    if (!job || !group || job.stopped) return undefined;
    const { plainlyWell, others } = view.copiesOf(job.key, group.name);
    if (others.some((allocation) => allocation.leaving)) return 'the scheduler has yet to replace a copy';
    const receiving =
      group.disk === 'migrating' && others.find((each) => each.wanted && each.clientStatus === 'pending');
    if (receiving) return `its disk is being copied to ${view.nodes.get(receiving.nodeId)?.name}`;
    if (isListed(policy.ignoreUnhealthy, job)) return undefined;

    const placed = plainlyWell + others.filter((allocation) => allocation.wanted).length;
    const mayWait = mayRunShort(policy, job, group);
    const wanted = Math.min(
      this.targetOf(ref)?.healthy ?? 0,
      group.count,
      mayWait && level !== 'whole' ? placed : Infinity,
    );
    if (level === 'whole' && placed < wanted && mayWait)
      await revive(this.use, job, group, this.targetOf(ref)?.version);
    if (level === 'placed')
      return placed >= wanted ? undefined : describeMissing(view, { job, group }, wanted - placed);
    if (placed >= wanted && this.readers.lacksSource({ job, group })) return undefined;
    const census = await health.census(job.key, group);
    if (healthyIn(census) < wanted) return describeHealth(view, { job, group }, census, wanted);
    // Its readers may not recover before a copy that waits for its node is back.
    const isBack = placed >= Math.min(this.targetOf(ref)?.healthy ?? Infinity, group.count);
    return isBack ? this.readers.shortfall({ job, group }) : undefined;
  }
}
