// System jobs stop with a node, and must be back before the next wave.
import { ignoring } from '../../clients/http';
import { CHECKS_FRESH_FOR_MS } from '../../cluster/health';
import { coalesce, eachAtOnce } from '../../model/async';
import {
  groupKey,
  groupOf,
  isReady,
  jobRef,
  type Allocation,
  type Evaluation,
  type NodeRef,
} from '../../model/cluster';
import { unique } from '../../model/collections';
import { digest } from '../../model/digest';
import { warning } from '../../model/finding';
import type { Debt } from '../../model/progress';
import { isListed } from '../../planner/rules';
import { atDeadline } from '../eviction';
import { awaitEvaluation } from '../parking';
import type { Run } from '../run';
import type { Session } from '../session';
import { HEALTH_REMEDY } from './settle';

/** So that a node's record stays within its size. */
const MOST_REMEMBERED = 40;

const evaluators = new WeakMap<Run, Map<string, () => Promise<Evaluation | undefined>>>();

const markOf = ({ job, group }: Pick<Debt, 'job' | 'group'>): string => digest([job, group], 6);

/** Before they are stopped. One that is ailing on this node is not waited for later. */
export async function rememberSystemJobs(run: Run, node: NodeRef, allocations: readonly Allocation[]): Promise<void> {
  const { ledger, scope } = run;
  const serving = await eachAtOnce(allocations, async (allocation) => {
    const group = groupOf(run.view.job(allocation.job), allocation.group);
    const debt = { job: allocation.job, group: allocation.group, scope, healthy: 0 };
    if (!ledger.debt(debt)) await ledger.setDebt(debt);
    return group && (await run.health.of(allocation, group)).state === 'healthy' ? [markOf(debt)] : [];
  });
  const known = run.record(node)?.systemJobs ?? [];
  const systemJobs = unique([...known, ...serving.flat()]).slice(0, MOST_REMEMBERED);
  if (run.manifest.kind === 'maintenance' && systemJobs.length > known.length)
    await ledger.update(node, { systemJobs });
}

/** An uncordon does not always bring system jobs back, and an evaluation does. */
export async function recallSystemJobs(session: Session): Promise<void> {
  const jobs = unique([...session.ledger.debts.values()].map((debt) => debt.job));
  await session.view.loadJobs(jobs);
  const system = jobs
    .flatMap((key) => session.view.job(key) ?? [])
    .filter((job) => job.type === 'system' && !job.stopped);
  // A client that returns itself may not ask for one.
  await eachAtOnce(system, (job) => session.nomad.evaluate(job).catch(ignoring((error) => error.denied)));
}

/** `remembered` are the system jobs that the run has met on any node. */
export async function awaitSystemJobs(run: Run, node: NodeRef, remembered: readonly Debt[]): Promise<void> {
  const { view, policy } = run;
  const debts = remembered.filter(({ job }) => view.job(job)?.stopped === false);
  if (debts.length === 0) return;
  const isThere = (debt: Debt): boolean => copyOn(run, node, debt) !== undefined;
  if (debts.some(isThere)) await view.refreshAllocationsOn(node.id);
  const evaluations = await eachAtOnce(debts, async (debt) => (isThere(debt) ? undefined : evaluate(run, debt.job)));
  const history = await view.refreshAllocationsOn(node.id);
  const deadline = run.clock.now() + policy.deadline;

  await eachAtOnce(debts.entries(), async ([i, debt]) => {
    const expected = run.record(node)?.systemJobs?.includes(markOf(debt));
    if (!expected || policy.force || isListed(policy.ignoreUnhealthy, jobRef(debt.job))) return;
    const subject = `${groupKey(debt.job, debt.group)} on ${node.name}`;
    const [latest] = history
      .filter((each) => each.job === debt.job && each.group === debt.group)
      .sort((a, b) => b.createIndex - a.createIndex);
    const placed = latest?.wanted || latest?.clientStatus === 'failed';
    if (!placed && !/exhausted/.test(evaluations[i]?.failures.get(debt.group) ?? '')) {
      const message = `the scheduler did not place ${subject} again; its constraints may no longer match the node`;
      return run.addFinding(warning({ code: 'system-job-gone', subject, message }));
    }
    const wait = { subject, keys: [node.id, debt.job], everyMs: CHECKS_FRESH_FOR_MS, deadline, quiet: true };
    const late = await run.until(wait, () => shortfall(run, node, debt));
    if (late) atDeadline(run, subject, late, HEALTH_REMEDY);
  });
}

function copyOn({ view }: Run, node: NodeRef, { job, group }: Debt): Allocation | undefined {
  return view.allocationsOn(node.id).find((each) => each.wanted && each.job === job && each.group === group);
}

async function shortfall(run: Run, node: NodeRef, debt: Debt): Promise<string | undefined> {
  const { view, health } = run;
  const job = view.job(debt.job);
  const group = groupOf(job, debt.group);
  if (!group || job?.stopped || !isReady(view.nodes.get(node.id))) return undefined;
  const allocation = copyOn(run, node, debt);
  if (!allocation) return 'it has failed, or has no room';
  const { state, why } = await health.of(allocation, group);
  return state === 'healthy' || state === 'hidden' ? undefined : `it ${why}`;
}

/** The nodes of a wave share their evaluations. */
function evaluate(run: Run, job: string): Promise<Evaluation | undefined> {
  const shared = evaluators.get(run) ?? new Map<string, () => Promise<Evaluation | undefined>>();
  const next =
    shared.get(job) ?? coalesce(async () => awaitEvaluation(run, jobRef(job), await run.nomad.evaluate(jobRef(job))));
  evaluators.set(run, shared.set(job, next));
  return next();
}
