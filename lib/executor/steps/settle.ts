import { CHECKS_FRESH_FOR_MS, type Condition } from '../../cluster/health';
import { groupKey, groupOf } from '../../model/cluster';
import { warning } from '../../model/finding';
import type { Debt } from '../../model/progress';
import { count, some } from '../../model/words';
import { isListed } from '../../planner/rules';
import { atDeadline } from '../eviction';
import type { Run, Wave } from '../run';

export const HEALTH_REMEDY = 'see `nomad job status`; mend the job and run it again, or list it in ignoreUnhealthy';

/** Waits until every moved group is as healthy as it was, short of what the policy allows. */
export async function settle(run: Run, wave: Wave): Promise<void> {
  const debts = await debtsTo(run, 'service');
  if (debts.length > 0) run.step('settle', run.emptying(wave));
  await run.together(debts, (debt) => repay(run, debt, wave.deadline, false));
}

/** Between waves. With `whole`, a job that ran short while its node was out must have all its copies back. */
export async function clearDebts(run: Run, whole: boolean, canWait: (debt: Debt) => boolean): Promise<void> {
  const deadline = run.clock.now() + run.policy.deadline;
  await run.together(await debtsTo(run, 'service'), async (debt) => {
    await repay(run, debt, deadline, whole && !canWait(debt));
    if (!canWait(debt)) await run.ledger.clearDebt(debt);
  });
}

/** A job that is gone counts as a service, and is owed nothing. */
export async function debtsTo(run: Run, type: 'service' | 'system'): Promise<Debt[]> {
  const debts = run.ownDebts();
  await run.view.loadJobs(debts.map((debt) => debt.job));
  return debts.filter((debt) => (run.view.job(debt.job)?.type === 'system') === (type === 'system'));
}

async function repay(run: Run, debt: Debt, deadline: number, whole: boolean): Promise<void> {
  if (run.policy.force) return;
  const subject = groupKey(debt.job, debt.group);
  const wait = { subject, keys: [debt.job], everyMs: CHECKS_FRESH_FOR_MS, deadline };
  const late = await run.until(wait, () => shortfall(run, debt, whole));
  if (!late) return;
  atDeadline(run, subject, late, HEALTH_REMEDY);
  run.addFinding(
    warning({ code: 'not-settled', subject, message: `went on at the deadline without ${subject}: ${late}` }),
  );
  await run.ledger.clearDebt(debt);
}

async function shortfall(run: Run, debt: Debt, whole: boolean): Promise<string | undefined> {
  const { view, policy } = run;
  const job = view.job(debt.job);
  const group = groupOf(job, debt.group);
  if (!job || !group || job.stopped) return undefined;
  const members = view.allocationsOf(job.key).filter((allocation) => allocation.group === group.name);
  if (members.some((allocation) => allocation.leaving)) return 'the scheduler has yet to replace a copy';
  const receiving =
    group.disk === 'migrating' && members.find((each) => each.wanted && each.clientStatus === 'pending');
  if (receiving) return `its disk is being copied to ${view.nodes.get(receiving.nodeId)?.name}`;
  if (isListed(policy.ignoreUnhealthy, job)) return undefined;

  const conditions = await run.health.ofGroup(job.key, group);
  const mayRunShort = !whole && isListed(policy.allowUnplaced, job);
  const wanted = Math.min(debt.healthy, group.count, mayRunShort ? conditions.length : Infinity);
  return conditions.filter(({ state }) => state === 'healthy').length >= wanted
    ? undefined
    : describeHealth(run, conditions, wanted);
}

/** `2 of 3 copies healthy; allocation 1a2b3c4d on node-2 is pending`. */
export function describeHealth({ view }: Run, conditions: readonly Condition[], wanted: number, noun = 'copy'): string {
  const ailing = conditions.filter(({ state }) => state !== 'healthy');
  const missing = wanted - conditions.length;
  const reasons = [
    ...ailing.map(
      ({ allocation: { id, nodeId }, why }) => `allocation ${id.slice(0, 8)} on ${view.nodes.get(nodeId)?.name} ${why}`,
    ),
    ...(missing > 0 ? [`${missing} not placed yet, or failed`] : []),
  ];
  const healthy = `${conditions.length - ailing.length} of ${count(wanted, noun, noun === 'copy' ? 'copies' : undefined)} healthy`;
  return reasons.length > 0 ? `${healthy}; ${some(reasons, 3)}` : healthy;
}
