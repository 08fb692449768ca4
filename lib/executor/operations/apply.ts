import { readLease } from '../../journal/lease';
import { satisfies } from '../../manifest/identity';
import type { Manifest } from '../../manifest/manifest';
import { eachAtOnce } from '../../model/async';
import type { NodeRef } from '../../model/cluster';
import type { Outcome, RunReport } from '../../model/events';
import { isRefusal, Problem } from '../../model/finding';
import type { Plan } from '../../model/plan';
import { hasFailed, holds, isInFlight, sameWork, type NodeRecord } from '../../model/progress';
import { changesSinceReview, joinedFinding } from '../../planner/standing';
import { mayRetry, triage } from '../../planner/triage';
import { checkConsulAccess, checkReadAccess, checkWorkAccess, checkWriteAccess } from '../access';
import { conclude, reportNodes } from '../conclusion';
import { releasedMidway } from '../eviction';
import { forecast } from '../forecast';
import { takeTurn } from '../recovery';
import { roll } from '../roll';
import { Run, type ApplyOptions } from '../run';
import type { Services } from '../services';
import { cordon } from '../steps/cordon';
import { awaitCapacity, survey } from '../survey';
import { isRelease, releasePlan } from './plan';
import { releasable, releaseNodes } from './release';
import { forAnotherTry } from './retry';

export type { ApplyOptions };

const JOURNAL_POLL_MS = 2000;

/** Runs, resumes or catches up. It never throws: the report says how it ended. */
export function apply(services: Services, manifest: Manifest, options: ApplyOptions = {}): Promise<RunReport> {
  const run = new Run(services, manifest, options);
  return run.operate(() => (isRelease(manifest) ? applyRelease(run) : carryOut(run)));
}

async function applyRelease(run: Run): Promise<Outcome> {
  await run.journal.open(run.name);
  const changes = changesSinceReview(run.situation, []);
  if (changes.length > 0) throw new Problem(changes);
  const reviewed = run.options.review && new Set(run.options.review.nodes.map((node) => node.id));
  const only = ({ id }: NodeRef): boolean => reviewed?.has(id) ?? true;
  run.emit({ type: 'planned', plan: releasePlan(run, run.manifest, only) });
  const joined = releasable(run.ledger).filter((record) => !only(record));
  if (joined.length > 0) run.addFinding(joinedFinding(run.name, joined));
  const outcome = await releaseNodes(run, { lenient: true, only });
  if (outcome === 'done' && run.options.ticket) await run.setStatus('released');
  return outcome;
}

async function carryOut(run: Run): Promise<Outcome> {
  await run.view.loadNodes();
  await survey(run);
  const idle = await isIdle(run);
  const limited = !idle && (await checkReadAccess(run));
  if (limited) await checkWriteAccess(run);
  if (!idle) {
    if (triage(run.situation).resumed.length === 0) await awaitCapacity(run);
    await takeTurn(run);
    await run.follow();
    await survey(run);
  }

  const plan = await forecast(run, () => run.follow());
  run.emit({ type: 'planned', plan });
  if (plan.verdict === 'refused' || plan.verdict === 'blocked') {
    run.started = plan.verdict === 'blocked';
    if (run.started) reportNodes(run);
    throw new Problem(plan.findings.filter(isRefusal));
  }
  for (const finding of plan.findings) if (finding.code === 'joined') run.addFinding(finding);
  const nodes = plan.waves.flatMap((wave) => wave.nodes);
  if (limited) await checkWorkAccess(run, nodes);
  await checkConsulAccess(run, nodes);
  run.signal.throwIfAborted();
  return conclude(run, async () => {
    if (idle) return 'done';
    await start(run, plan);
    if (!run.options.detach) return roll(run, plan);
    await cordon(run, { nodes, waiting: [], short: new Set(), deadline: Infinity });
    return 'done';
  });
}

/** With no node to do and nothing left over, there is no reason to wait for the lease or to read any work. */
async function isIdle(run: Run): Promise<boolean> {
  const { ledger } = run;
  const { resumed, queue } = triage(run.situation);
  const isLeftOver = (record: NodeRecord): boolean =>
    !hasFailed(record) &&
    (record.parked !== undefined || (record.hold !== undefined && record.hold !== 'wave' && record.hold !== 'kept'));
  if (resumed.length + queue.length + ledger.surges.size > 0 || run.ownRecords().some(isLeftOver)) return false;
  if (run.ownDebts().length > 0 && ledger.run?.status !== 'done') return false;
  return ledger.run?.status !== 'running' && (await readLease(run.nomad.variables))?.run !== run.name;
}

async function start(run: Run, plan: Plan): Promise<void> {
  const { ledger, situation } = run;
  const overruled = ledger.abort !== undefined && (plan.waves.length === 0 || mayRetry(situation, ledger.abort));
  const changes = run.ownRecords().map((record) => ({ record, change: forThisRun(run, record) }));
  run.finishedNodes = new Set();
  await Promise.all([
    run.setStatus('running'),
    overruled && ledger.setAbort(undefined),
    eachAtOnce(changes, async ({ record, change }) => change && ledger.update(record, change)),
  ]);
  const short = plan.waves.flatMap((wave) => wave.moves).filter((move) => move.method === 'short');
  for (const { subject, code } of plan.findings) if (code === 'runs-short') run.expectedShort.add(subject);
  if (plan.cordon.mode === 'group') run.waiting.activate(new Set(short.map((move) => move.job)));
  void watchJournal(run);
}

/** Failures that may be tried again are put back in line, and stages passed under other work no longer count. */
function forThisRun(run: Run, record: NodeRecord): Partial<NodeRecord> | undefined {
  const failed = hasFailed(record);
  if (failed && !mayRetry(run.situation, record)) return undefined;
  const retried = failed ? forAnotherTry(record) : undefined;
  const same = isInFlight(record) ? satisfies(record.work, run.manifest, run.work) : sameWork(record.work, run.work);
  if (same || !record.stage || record.state === 'running') return retried;
  const anew = { ...retried, resumeAt: undefined, work: undefined };
  if (record.resumeAt !== 'return') return anew;
  return { ...anew, stage: undefined, state: holds(record) ? 'out' : 'pending' };
}

/** For `abort`, and for a `release` of a node that is being emptied. */
async function watchJournal(run: Run): Promise<void> {
  const { signal, name: subject } = run;
  try {
    while (!signal.aborted && !run.closed.aborted) {
      const released = [...run.cordoned].find((id) => wasReleased(run, id));
      if (run.ledger.abort) throw Problem.of({ code: 'aborted', subject, message: `${subject} was aborted` });
      if (released) throw releasedMidway(run, released);
      await run.clock.sleep(JOURNAL_POLL_MS, run.closed);
      if (!run.closed.aborted) await run.journal.refresh();
    }
  } catch (error) {
    if (run.signal === signal) run.stop(error);
  }
}

function wasReleased(run: Run, id: string): boolean {
  const record = run.ledger.nodes.get(id);
  if (run.finishedNodes?.has(id) || holds(record) || record?.state === 'returning') return false;
  // During a grace, another process of this run may have finished the node.
  return !(record?.state === 'done' && satisfies(record.work, run.manifest, run.work));
}
