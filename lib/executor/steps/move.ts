import { CHECKS_FRESH_FOR_MS, type Condition } from '../../cluster/health';
import { groupOf, isReady, type Allocation, type Demand, type Group, type NodeRef } from '../../model/cluster';
import { groupBy } from '../../model/collections';
import { isInFlight } from '../../model/progress';
import { demandsOn } from '../../planner/room';
import { healthyFloor, isListed, surges } from '../../planner/rules';
import { atDeadline, evict, forceOut } from '../eviction';
import type { Round, Run, Wave } from '../run';
import { deploymentWait } from './check';
import { describeHealth, HEALTH_REMEDY } from './settle';
import { cordonConsulMaintenance } from './shield';
import { surge } from './surge';

/** A stop is decided on a read of the job that is at most this old, and on the events since. */
const READ_TRUSTED_FOR_MS = 5000;

/** One group's way off a wave. */
export interface Journey extends Demand {
  /** Its allocations that are still to be stopped. */
  readonly remaining: () => Allocation[];
  readonly deadline: number;
}

/** Takes the services off the wave, and gives whether there were any. */
export async function move(run: Run, wave: Wave, round: Round): Promise<boolean> {
  const { view, policy } = run;
  const nodes = run.emptying(wave);
  await view.loadJobsOn(nodes);
  const demands = demandsOn(view, policy, nodes).filter(({ group }) => group.csiPlugin === (round === 'csi-plugins'));
  if (demands.length === 0) return false;
  run.step('move', nodes);
  const ids = new Set(nodes.map((node) => node.id));
  const journeys = demands.map((demand): Journey => {
    const here = (each: Allocation): boolean =>
      each.wanted && each.group === demand.group.name && ids.has(each.nodeId) && isReady(view.nodes.get(each.nodeId));
    return { ...demand, deadline: wave.deadline, remaining: () => view.allocationsOf(demand.job.key).filter(here) };
  });
  const contended = isContended(run, nodes);
  // What may run short goes last, so that it takes no room from what may not.
  for (const short of [false, true]) {
    const turn = journeys.filter(({ key }) => wave.short.has(key) === short);
    await run.together(
      groupBy(turn, ({ job }) => job.key),
      async ([job, groups]) => {
        await view.confirmAllocationsOf(job);
        if (!policy.force) await run.together(groups, (journey) => recordDebt(run, journey));
        for (const journey of groups)
          if (!short && surges(policy, journey.job, journey.group)) await surge(run, journey);
        await run.together(groups, (journey) => pace(run, journey, contended));
      },
    );
  }
  return true;
}

/** Whether another process may be stopping the same jobs, which the lease otherwise rules out. */
function isContended(run: Run, nodes: readonly NodeRef[]): boolean {
  const own = new Set(nodes.map((node) => node.id));
  const records = run.journal.ledgers().flatMap((ledger) => [...ledger.nodes.values()]);
  return !run.leased || records.some((record) => record.urgent && isInFlight(record) && !own.has(record.id));
}

/** What was healthy must be so again, and so must the replacement of anything that may have been serving. */
async function recordDebt(run: Run, { job, group, remaining }: Journey): Promise<void> {
  const conditions = isListed(run.policy.ignoreUnhealthy, job) ? [] : await run.health.ofGroup(job.key, group);
  const leaving = new Set(remaining().map((allocation) => allocation.id));
  const owed = conditions.filter(
    ({ state, allocation }) => state === 'healthy' || (state !== 'down' && leaving.has(allocation.id)),
  );
  const debt = { job: job.key, group: group.name, scope: run.scope, healthy: owed.length };
  if (debt.healthy > (run.ledger.debt(debt)?.healthy ?? -1)) await run.ledger.setDebt(debt);
}

async function pace(run: Run, journey: Journey, contended: boolean): Promise<void> {
  const { view, clock, policy } = run;
  const { key, remaining, deadline } = journey;
  const job = journey.job.key;
  let readAt = contended ? -Infinity : clock.now();
  const wait = { subject: key, keys: [job], everyMs: CHECKS_FRESH_FOR_MS };

  const late = await run.until({ ...wait, deadline }, async () => {
    if (remaining().length === 0) return undefined;
    await cordonConsulMaintenance(run);
    if (policy.force) return 'force';
    let choice = await choose(run, journey);
    if (choice.going.length > 0 && (contended || !view.current || clock.now() - readAt > READ_TRUSTED_FOR_MS)) {
      // Two processes that wait for the same event would otherwise both act on it.
      if (contended) await clock.sleep(clock.random() * 300, run.signal);
      const inDoubt = contended || readAt === -Infinity;
      await Promise.all([
        inDoubt ? view.refreshAllocationsOf(job) : view.confirmAllocationsOf(job),
        view.current || view.refreshDeployment(job),
      ]);
      readAt = clock.now();
      choice = await choose(run, journey);
    }
    if (!(await evict(run, choice.going))) readAt = -Infinity;
    return remaining().length > 0 && choice.why !== undefined ? choice.why : undefined;
  });
  if (!late) return;
  atDeadline(run, key, late, HEALTH_REMEDY);
  while (!(await forceOut(run, remaining()))) await view.refreshAllocationsOf(job);
}

/** The allocations that the group can spare now, and what the others wait for. With no `why`, Nomad stops the rest. */
async function choose(run: Run, journey: Journey): Promise<{ going: Allocation[]; why?: string }> {
  const job = run.view.job(journey.job.key);
  const group = groupOf(job, journey.group.name);
  if (!job || !group || job.stopped) return { going: [] };
  // A copy that is still receiving its disk would pass on only a part of it.
  const movable = (each: Allocation): boolean => group.disk !== 'migrating' || each.clientStatus !== 'pending';
  if (isListed(run.policy.ignoreUnhealthy, job))
    return { going: journey.remaining().filter(movable), why: 'its disk is being copied' };
  const conditions = deploymentWait(run, job.key) ? [] : await run.health.ofGroup(job.key, group);
  const deployment = deploymentWait(run, job.key);
  if (deployment) return { going: [], why: deployment };

  const here = new Set(
    journey
      .remaining()
      .filter(movable)
      .map((allocation) => allocation.id),
  );
  const floor = healthyFloor(group, sizeOf(run, journey, group));
  let healthy = conditions.filter(({ state }) => state === 'healthy').length;
  const spare = ({ state }: Condition): boolean => {
    if (state === 'down' || state === 'hidden') return true;
    const cost = state === 'healthy' ? 1 : 0;
    if (group.maxParallel === 0 || healthy - cost < floor) return false;
    healthy -= cost;
    return true;
  };
  // A fixed order, so that a stop whose answer was lost is repeated and not added to.
  const candidates = conditions
    .filter(({ allocation }) => here.has(allocation.id))
    .sort(
      (a, b) => a.allocation.createIndex - b.allocation.createIndex || (a.allocation.id < b.allocation.id ? -1 : 1),
    );
  const going = candidates.filter(spare);
  const staying = conditions.filter((condition) => !going.includes(condition));
  return {
    going: going.map(({ allocation }) => allocation),
    why: describeHealth(run, staying, Math.min(floor + 1, group.count)),
  };
}

/** A job that may run short is paced by the copies that have found a place. */
function sizeOf(run: Run, { job }: Journey, group: Group): number {
  if (!isListed(run.policy.allowUnplaced, job)) return group.count;
  const placed = run.view
    .allocationsOf(job.key)
    .filter((each) => each.group === group.name && (each.wanted || each.leaving));
  return Math.min(group.count, placed.length);
}
