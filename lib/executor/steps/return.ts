import { CHECKS_FRESH_FOR_MS } from '../../cluster/health';
import { coalesce, eachAtOnce } from '../../model/async';
import { groupKey, groupOf, hasEnded, isReady, jobRef, type Evaluation, type NodeRef } from '../../model/cluster';
import { unique } from '../../model/collections';
import { warning } from '../../model/finding';
import type { Debt } from '../../model/progress';
import { isListed } from '../../planner/rules';
import { atDeadline } from '../eviction';
import { endHold, tidy } from '../holds';
import { awaitEvaluation, maintenanceOf, unpark } from '../parking';
import type { Run } from '../run';
import type { Session } from '../session';
import { afterReturn } from './hooks';
import { HEALTH_REMEDY } from './settle';

export const PASSED = { state: 'done', stage: undefined, resumeAt: undefined, tried: undefined } as const;

const evaluators = new WeakMap<Run, Map<string, () => Promise<Evaluation | undefined>>>();

/** Puts a node that has passed back into service. */
export async function giveBack(run: Run, node: NodeRef, systemJobs: readonly Debt[]): Promise<void> {
  run.step('return', [node]);
  await unpark(run, node);
  if (maintenanceOf(run).keepIneligible && run.record(node)?.hold === 'wave') {
    return run.finishNode(
      node,
      { ...PASSED, hold: 'kept' },
      { result: 'done', message: 'kept out until it is released' },
    );
  }
  if (await endHold(run, node)) await awaitSystemJobs(run, node, systemJobs);
  const failure = await afterReturn(run, node);
  if (failure) await run.failNode(node, { message: failure });
  else await run.finishNode(node, PASSED, { result: 'done' });
}

/** Puts a node back on which no task has started. */
export async function withdraw(session: Session, node: NodeRef): Promise<void> {
  const { ledger } = session;
  await unpark(session, node);
  await endHold(session, node);
  const failure = await afterReturn(session, node);
  if (failure) session.find(warning({ code: 'hook-failed', subject: node.name, message: `${node.name}: ${failure}` }));
  const record = session.record(node);
  if (!record) return;
  await ledger.update(node, { state: record.work ? 'done' : 'pending', graceUntil: undefined, hooked: undefined });
  await tidy(ledger, node);
}

/** An uncordon does not always bring system jobs back, and an evaluation does. */
export async function recallSystemJobs(session: Session): Promise<void> {
  const jobs = unique([...session.ledger.debts.values()].map((debt) => debt.job));
  await session.view.loadJobs(jobs);
  const system = jobs
    .flatMap((key) => session.view.job(key) ?? [])
    .filter((job) => job.type === 'system' && !job.stopped);
  await eachAtOnce(system, (job) => session.nomad.evaluate(job));
}

async function awaitSystemJobs(run: Run, node: NodeRef, stopped: readonly Debt[]): Promise<void> {
  const { view, policy } = run;
  const debts = stopped.filter(({ job }) => view.job(job)?.stopped === false);
  if (debts.length === 0) return;
  const evaluations = await eachAtOnce(debts, ({ job }) => evaluate(run, job));
  const history = await view.refreshAllocationsOn(node.id);
  const deadline = run.clock.now() + policy.deadline;

  await eachAtOnce(debts.entries(), async ([i, debt]) => {
    const ever = history.filter((each) => each.job === debt.job && each.group === debt.group);
    if (ever.length === 0 || !debt.healthy || policy.force || isListed(policy.ignoreUnhealthy, jobRef(debt.job)))
      return;
    const subject = `${groupKey(debt.job, debt.group)} on ${node.name}`;
    const noRoom = /exhausted/.test(evaluations[i]?.failures.get(debt.group) ?? '');
    const latest = ever.reduce((a, b) => (a.createIndex > b.createIndex ? a : b));
    if (!latest.wanted && hasEnded(latest) && latest.clientStatus !== 'failed' && !noRoom) {
      const message = `the scheduler did not place ${subject} again; its constraints may no longer match the node`;
      return run.find(warning({ code: 'system-job-gone', subject, message }));
    }
    const wait = { subject, keys: [node.id, debt.job], everyMs: CHECKS_FRESH_FOR_MS, deadline, quiet: true };
    const late = await run.until(wait, () => systemShortfall(run, node, debt));
    if (late) atDeadline(run, subject, late, HEALTH_REMEDY);
  });
}

async function systemShortfall({ view, health }: Run, node: NodeRef, debt: Debt): Promise<string | undefined> {
  const job = view.job(debt.job);
  const group = groupOf(job, debt.group);
  const now = view.nodes.get(node.id);
  if (!group || job?.stopped || !isReady(now)) return undefined;
  const allocation = view
    .allocationsOn(node.id)
    .find((each) => each.wanted && each.job === debt.job && each.group === debt.group);
  if (!allocation) return 'it has failed, or has no room';
  const { state, why } = await health.of(allocation, group);
  return state === 'healthy' ? undefined : `it ${why}`;
}

/** The nodes of a wave share their evaluations. */
function evaluate(run: Run, job: string): Promise<Evaluation | undefined> {
  const shared = evaluators.get(run) ?? new Map<string, () => Promise<Evaluation | undefined>>();
  const next =
    shared.get(job) ?? coalesce(async () => awaitEvaluation(run, jobRef(job), await run.nomad.evaluate(jobRef(job))));
  evaluators.set(run, shared.set(job, next));
  return next();
}
