import type { Ledger } from '../../journal/ledger';
import type { Hooks } from '../../manifest/props';
import { eachAtOnce } from '../../model/async';
import { naturalOrder } from '../../model/collections';
import type { Outcome, RunReport } from '../../model/events';
import { badInput, isRefusal, Problem, refusal } from '../../model/finding';
import { hasFailed, isInFlight, isRetrying, type NodeRecord } from '../../model/progress';
import { shellWord } from '../../model/words';
import { endHold, forgetIfBlank } from '../holds';
import { isAtWork, unpark } from '../parking';
import { recover } from '../recovery';
import type { Services } from '../services';
import { Session } from '../session';
import { afterReturn } from '../steps/hooks';
import { PASSED } from '../steps/return';
import { recallSystemJobs } from '../steps/system-jobs';
import { named, openRun, pickNodes } from './named';

export interface ReleaseOptions {
  /** Names, IDs or their starts. Without any, all that the run holds. */
  readonly nodes?: readonly string[];
  /** Record them as mended by hand. */
  readonly done?: boolean;
  /** End the hold, and leave the cordon as if somebody else had set it. */
  readonly keepIneligible?: boolean;
  readonly hooks?: Hooks;
  /** A run or a node that is not there is no error. */
  readonly lenient?: boolean;
  /** Narrows the choice to the nodes of a reviewed plan. */
  readonly only?: (record: NodeRecord) => boolean;
}

export function release(services: Services, name: string, options: ReleaseOptions = {}): Promise<RunReport> {
  const session = new Session(services, name);
  session.hooks = options.hooks;
  return session.operate(() => releaseNodes(session, options));
}

export function releasable(ledger: Ledger): NodeRecord[] {
  return [...ledger.nodes.values()]
    .filter((record) => record.hold || record.hooked || hasFailed(record) || isInFlight(record))
    .sort((a, b) => naturalOrder(a.name, b.name));
}

export async function releaseNodes(session: Session, options: ReleaseOptions): Promise<Outcome> {
  const { ledger, name } = session;
  const { nodes: words = [], lenient, only = (): boolean => true } = options;
  await (lenient ? session.journal.open(name) : openRun(session));
  if (options.done && ledger.run?.kind !== 'maintenance') {
    throw badInput(name, `${name} is a drain, which has no job to record as done`, 'leave out --done');
  }
  const chosen =
    lenient && words.length > 0
      ? [...new Set(words.flatMap((word) => named(releasable(ledger), word)))]
      : pickNodes(name, releasable(ledger), words, 'held node');
  let records = chosen.filter(only);
  // A live run may be working on these.
  if (
    records.some((record) => !record.urgent && (isInFlight(record) || record.hold === 'waiting' || isRetrying(record)))
  ) {
    const ids = new Set(records.map((record) => record.id));
    if (await session.takeLease(name)) await session.journal.refresh().then(() => recover(session));
    records = releasable(ledger).filter((record) => (words.length === 0 ? only(record) : ids.has(record.id)));
  }
  await refuseWhileAtWork(session, records);

  session.started = true;
  session.step('return', records);
  if (options.keepIneligible) await eachAtOnce(records, (record) => ledger.update(record, { cordonedBefore: true }));
  const mended = (record: NodeRecord): boolean =>
    options.done === true && (words.length > 0 || hasFailed(record) || record.stage !== undefined);
  await eachAtOnce(records, (record) =>
    releaseNode(session, record, mended(record)).catch((error: unknown) => session.fail(error)),
  );
  if (records.length > 0) await recallSystemJobs(session);
  else session.say(`${name} holds ${words.length > 0 ? 'no such node' : 'no node'}`);
  if (ledger.run?.kind !== 'maintenance' && ledger.pages.exists && releasable(ledger).length === 0)
    await closeDrain(session);
  return session.findings.some(isRefusal) ? 'halted' : 'done';
}

async function refuseWhileAtWork(session: Session, records: readonly NodeRecord[]): Promise<void> {
  await session.view.refreshNodes(records.filter((record) => record.stage));
  const refusals = await eachAtOnce(records, async (record) => {
    if (!record.parked || !(await isAtWork(session, record))) return [];
    const { namespace, jobId } = record.parked;
    const remedy = `wait for it, or end it with \`nomad job stop -namespace ${namespace} ${shellWord(jobId)}\``;
    return [
      refusal({
        code: 'task-at-work',
        subject: record.name,
        message: `a maintenance task is still at work on ${record.name}`,
        remedy,
      }),
    ];
  });
  if (refusals.flat().length > 0) throw new Problem(refusals.flat());
}

async function releaseNode(session: Session, record: NodeRecord, mended: boolean): Promise<void> {
  const { ledger } = session;
  await unpark(session, record);
  const open = await endHold(session, record);
  const failure = await afterReturn(session, record);
  if (failure)
    throw Problem.of({
      code: 'hook-failed',
      subject: record.name,
      message: `${record.name}: ${failure}`,
      remedy: 'mend it, then run the same command again',
    });

  const passed = record.resumeAt === 'return' || (!record.stage && !hasFailed(record));
  const work = mended ? ledger.run?.work : passed ? record.work : undefined;
  const message = mended ? 'mended by hand' : undefined;
  await ledger.update(record, {
    ...PASSED,
    state: work ? 'done' : 'pending',
    work,
    message,
    exitCode: undefined,
    graceUntil: undefined,
  });
  await forgetIfBlank(ledger, record);
  const held = session.record(record)?.hold !== undefined;
  session.report(record, {
    result: held ? 'held' : 'released',
    message: open || held ? message : 'it stays cordoned, though not by this run',
  });
}

async function closeDrain({ ledger, clock }: Session): Promise<void> {
  await Promise.all([
    ledger.abort && ledger.setAbort(undefined),
    ledger.run &&
      ledger.run.status !== 'running' &&
      ledger.setRun({ ...ledger.run, status: 'released', message: undefined, updatedAt: clock.now() }),
    eachAtOnce(ledger.debts.values(), (debt) => ledger.clearDebt(debt)),
  ]);
}
