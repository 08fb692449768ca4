// The services that keep serving on a node while a script runs there. After any such script, they prove themselves anew.
import type { Condition, Health } from '../../cluster/health';
import { CHECKS_FRESH_FOR_MS } from '../../cluster/live-checks';
import { allOf, eachAtOnce } from '../../model/async';
import { type Allocation, type Demand, isSystem, type NodeRef, proofMsOf, runsSteadily } from '../../model/cluster';
import { usualLifeMs } from '../../model/crashes';
import { attemptOf } from '../../model/node-record';
import { formatDuration } from '../../model/words';
import { demandsOn } from '../../planner/demands';
import { isListed } from '../../planner/globs';
import type { RunKit } from '../kit';
import type { GroupRef, HealthTargets } from '../workloads/health-targets';
import { healthyIn } from '../workloads/pacing';
import type { SystemJobs } from '../workloads/system-jobs';
import type { Machines } from './machines';

interface Uses extends RunKit {
  readonly health: Health;
  readonly targets: HealthTargets;
  readonly machines: Machines;
  readonly systemJobs: SystemJobs;
}

/** A node before its script. A copy that the script kills is no longer on the node afterwards. */
interface Noted {
  readonly groups: GroupRef[];
  /** By ID. One that was `down` is not the script's fault, and neither are the restarts of one that was `restless`. */
  readonly copies: Map<string, Condition['state'] | 'restless'>;
  /** Those that served before `beforeDrain`, which may have taken them out until `afterReturn`. */
  readonly owed: Set<string>;
}

interface Lack {
  readonly why: string;
  /** Otherwise it only needs more time. */
  readonly ailing?: boolean;
}

/** `checks` waits for a fresh result of each. `whole` also wants the `min_healthy_time`, as for a new copy. */
export type Depth = 'checks' | 'whole';

type Streaks = Map<string, { readonly since: number; readonly restarts: number }>;

export class Bystanders {
  private readonly noted = new Map<string, Noted>();

  constructor(private readonly use: Uses) {}

  /** Before the script: what is healthy now must be so afterwards. */
  async note(node: NodeRef): Promise<void> {
    const { policy, view, records, machines, systemJobs } = this.use;
    await view.confirmAllocationsOn(node);
    await view.loadJobsOn([node]);
    const expectations = await machines.expectations(node);
    const beside = !policy.drains && !policy.force && this.servicesOn(node).length > 0 ? 'unproved' : undefined;
    await allOf(
      records.update(node, (record) => ({ ...record, ...expectations, beside: record.beside ?? beside })),
      systemJobs.remember(
        node,
        view.allocationsOn(node.id).filter((each) => each.wanted && isSystem(each)),
      ),
      this.noteServices(node),
    );
  }

  async noteServices(node: NodeRef): Promise<void> {
    const { view, clock, records, health, targets } = this.use;
    await view.loadJobsOn([node]);
    const services = this.servicesOn(node);
    await eachAtOnce(services, (demand) => targets.record(demand, []));
    // An earlier script may have killed a copy already.
    if (attemptOf(records.of(node))) return;
    const noted = this.notedOn(node);
    await eachAtOnce(services, async ({ job, group, allocations }) => {
      noted.groups.push({ job: job.key, group: group.name });
      for (const copy of allocations.filter(({ id }) => !noted.copies.has(id))) {
        const { state } = await health.of(copy, group);
        noted.copies.set(copy.id, usualLifeMs(copy, clock.date()) === undefined ? state : 'restless');
      }
    });
  }

  /** Runs `beforeDrain`, and lets the checks show what it has taken out, so that the job is not blamed for that. */
  async around<T>(node: NodeRef, hook: () => Promise<T>): Promise<T> {
    const { view, clock, records, health, waits } = this.use;
    await view.loadJobsOn([node]);
    const services = this.servicesOn(node);
    // As in `noteServices`, a copy says nothing once an earlier script has run beside it.
    await eachAtOnce(attemptOf(records.of(node)) ? [] : services, async ({ group, allocations }) => {
      for (const copy of allocations)
        if ((await health.of(copy, group)).state === 'healthy') this.notedOn(node).owed.add(copy.id);
    });
    const result = await hook();
    await clock.sleep(Math.max(0, ...services.map((each) => spanOf(each, 'checks'))), waits.signal);
    return result;
  }

  /** After `afterReturn`. */
  expectBack({ id }: NodeRef): void {
    const noted = this.noted.get(id);
    for (const copy of noted?.owed ?? [])
      if (noted?.copies.get(copy) !== 'restless') noted?.copies.set(copy, 'healthy');
  }

  wasDown({ id, nodeId }: Allocation): boolean {
    return this.noted.get(nodeId)?.copies.get(id) === 'down';
  }

  forget({ id }: NodeRef): void {
    this.noted.delete(id);
  }

  /** After it. Gives what a copy on the node still lacks at the deadline. A group that is short elsewhere halts the run. */
  async confirm(node: NodeRef, depth: Depth): Promise<string | undefined> {
    const { policy, clock, view, records, waits, targets } = this.use;
    if (policy.force) return undefined;
    const [from, streaks] = [clock.now(), new Map() as Streaks];
    const look = async (): Promise<string | undefined> => {
      await view.loadJobsOn([node]);
      const found = await eachAtOnce(this.servicesOn(node), (each) => this.lacksOf(node, each, depth, from, streaks));
      const lacks = found.flat();
      const worst = lacks.find(({ ailing }) => ailing) ?? lacks[0];
      // At once, so that an abort does not take the node for done.
      const known = records.of(node)?.beside;
      const beside = worst?.ailing ? 'ailing' : worst && known && 'unproved';
      if (beside !== known) await records.update(node, (record) => ({ ...record, beside }));
      return worst?.why;
    };
    // The deadline is for becoming healthy, and the time to stay so comes on top.
    const limitMs = policy.deadline + Math.max(0, ...this.servicesOn(node).map((each) => spanOf(each, depth)));
    const wait = { subject: node.name, keys: [node.id], everyMs: CHECKS_FRESH_FOR_MS, quiet: true };
    const late = await waits.until({ ...wait, deadline: from + limitMs }, look);
    if (late && policy.onDeadline !== 'force') return `after ${formatDuration(limitMs)} ${late}`;
    // A resumed turn cannot tell its own groups, so it waits for all.
    const groups = this.noted.get(node.id)?.groups ?? (await targets.ofServices());
    await eachAtOnce(groups, (group) => targets.regained(group, 'healthy', from + limitMs));
    return undefined;
  }

  private notedOn({ id }: NodeRef): Noted {
    const noted = this.noted.get(id) ?? { groups: [], copies: new Map(), owed: new Set() };
    this.noted.set(id, noted);
    return noted;
  }

  private async lacksOf(node: NodeRef, service: Demand, depth: Depth, from: number, streaks: Streaks): Promise<Lack[]> {
    const { policy, clock, health } = this.use;
    const { job, group, key } = service;
    if (job.stopped || isListed(policy.ignoreUnhealthy, job)) return [];
    const lacks = await eachAtOnce(service.allocations, async (copy): Promise<Lack[]> => {
      const was = this.noted.get(node.id)?.copies.get(copy.id);
      if (was === 'down') return [];
      const { state, why } = await health.of(copy, group);
      const serves = state === 'unproven' ? was === state && runsSteadily(copy) : state !== 'down';
      if (!serves) {
        streaks.delete(copy.id);
        const isWorse = was === 'healthy' || was === 'hidden' || (was === 'unproven' && state === 'down');
        const counts = isWorse || (await this.isShort(service));
        return counts ? [{ why: `its copy of ${key} ${why}`, ailing: true }] : [];
      }
      const [known, restarts] = [streaks.get(copy.id), copy.restarts ?? 0];
      const since = known && known.restarts >= restarts ? known.since : clock.now();
      streaks.set(copy.id, { since, restarts: Math.max(restarts, known?.restarts ?? 0) });
      const stayedAt = depth === 'whole' && was !== 'restless' ? since + proofMsOf(group) : from;
      const provedAt = Math.max(stayedAt, from + spanOf(service, 'checks'));
      return clock.now() < provedAt ? [{ why: `its copy of ${key} has yet to prove itself anew` }] : [];
    });
    return lacks.flat();
  }

  /** For a copy of which this process does not know how it was. */
  private async isShort({ job, group }: Demand): Promise<boolean> {
    const { health, targets } = this.use;
    const owed = Math.min(targets.targetOf({ job: job.key, group: group.name })?.healthy ?? 0, group.count);
    return healthyIn(await health.census(job.key, group)) < owed;
  }

  private servicesOn(node: NodeRef): Demand[] {
    const { view, policy } = this.use;
    return demandsOn(view, { ...policy, drains: true }, [node]);
  }
}

/** A result that we read may be a little old itself. */
const spanOf = ({ group }: Demand, depth: Depth): number =>
  Math.max(group.checkLagMs ? group.checkLagMs + CHECKS_FRESH_FOR_MS : 0, depth === 'whole' ? proofMsOf(group) : 0);
