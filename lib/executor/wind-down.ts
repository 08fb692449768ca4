// What a run undoes when it stops early, and what `abort` undoes for it.
import { hasEnded, isMaintenanceWork, isReady, jobKey } from '../model/cluster';
import { eachAtOnce } from '../model/async';
import { warning } from '../model/finding';
import { hasFailed, holds, isRetrying, STAGES, type Debt, type NodeRecord, type SurgeRecord } from '../model/progress';
import { command } from '../model/words';
import { closeGates, openGates, readGates } from './gates';
import { endHold, reopen } from './holds';
import { unpark } from './parking';
import type { Session } from './session';
import { isStranded, settledStateOf, STAGE_NAMES, stateOf } from './stage-state';
import { afterReturnOrWarn } from './steps/hooks';
import { PASSED, withdraw } from './steps/return';
import { recallSystemJobs } from './steps/system-jobs';
import { restoreJob } from './surge-edit';

export interface Leftovers {
  readonly records: readonly NodeRecord[];
  readonly surges: readonly SurgeRecord[];
  /** `waiting` leaves the wave out, as a drain must. `untouched` also returns nodes on which no task has started. */
  readonly undo: 'waiting' | 'untouched' | 'all';
}

const STOPPING_PATIENCE_MS = { untouched: 20_000, all: 15 * 60_000 };

/** Does as much as it can, and reports each failure. Gives whether there was none. */
export async function windDown(session: Session, { records, surges, undo }: Leftovers): Promise<boolean> {
  let clean = true;
  const attempt = (work: Promise<unknown>): Promise<unknown> =>
    work.catch((error: unknown) => {
      clean = false;
      session.fail(error);
    });
  const held = records.filter((record) => record.hold === 'wave' || record.hold === 'kept');
  await Promise.all([
    ...surges.map((surge) => attempt(restoreJob(session, surge))),
    ...records.map((record) => attempt(windDownNode(session, record, undo))),
  ]);
  if (held.some((record) => !session.record(record)?.hold)) await attempt(recallSystemJobs(session));
  return clean;
}

/** A debt of no health names a system job to call back, so it stays for as long as a node is out. */
export async function forgiveDebts({ ledger }: Session, debts: readonly Debt[]): Promise<void> {
  const out = [...ledger.nodes.values()].some((record) => record.hold === 'wave' || record.hold === 'kept');
  const forgiven = debts.filter((debt) => !out || debt.healthy > 0);
  await eachAtOnce(forgiven, (debt) => ledger.clearDebt(debt));
}

async function windDownNode(session: Session, record: NodeRecord, undo: Leftovers['undo']): Promise<void> {
  const { state, hold, stage } = record;
  const emptying = state === 'begun' || state === 'out' || isRetrying(record);
  if (state === 'running') await stopFollowing(session, record, undo === 'all');
  else if (state === 'returning' || hold === 'kept' || (state === 'drained' && holds(record))) {
    if (undo === 'all') await putBack(session, record);
  } else if (isRetrying(record) && undo !== 'all') return;
  else if (emptying && stage) {
    if (undo === 'all') await fail(session, record, 'failed', 'the run was aborted before the node had passed');
  } else if (emptying) {
    if (undo !== 'waiting' && (await hasStopped(session, record, STOPPING_PATIENCE_MS[undo])))
      await putBack(session, record);
  } else if (!hasFailed(record)) {
    await unpark(session, record);
    await reopen(session, record);
  }
  // It may have been open for parking just then.
  const now = session.record(record);
  if (now?.hold === 'wave' && now.state !== 'drained' && !hasFailed(record)) {
    await session.nomad.setEligible(record.id, false);
  }
}

async function putBack(session: Session, record: NodeRecord): Promise<void> {
  const passed = record.state === 'returning' || record.state === 'done' || record.resumeAt === 'return';
  if (passed) {
    await unpark(session, record);
    await endHold(session, record);
    await afterReturnOrWarn(session, record);
    await session.ledger.update(record, PASSED);
  } else await withdraw(session, record);
  session.report(record, passed ? { result: 'done' } : { result: 'released', message: 'put back as it was' });
}

/** Reopening a node whose tasks are still stopping would let their successors start beside them. */
async function hasStopped(session: Session, record: NodeRecord, patience: number): Promise<boolean> {
  const wait = { subject: record.name, everyMs: 1000, deadline: session.clock.now() + patience };
  const late = await session.until(wait, async () => {
    if (record.state === 'begun' || !isReady(await session.view.refreshNode(record.id))) return undefined;
    const allocations = await session.view.refreshAllocationsOn(record.id);
    const stopping = allocations.find((each) => !each.wanted && !hasEnded(each) && !isMaintenanceWork(each));
    return stopping && `${stopping.job} is still stopping`;
  });
  if (late) stillHeld(session, record, late);
  return !late;
}

/** No task is killed. An abort also takes the result of one that has ended. */
async function stopFollowing(session: Session, record: NodeRecord, conclude: boolean): Promise<void> {
  const { parked, stage = 'job' } = record;
  const gates = parked ? await readGates(session, parked) : [];
  await closeGates(
    session,
    gates.filter((gate) => gate.stage !== 'reboot'),
  );
  if (!conclude || !parked) return stillHeld(session, record, `${STAGE_NAMES[stage]} was started, and is left to run`);

  const own = gates.filter((gate) => gate.stage === stage);
  await Promise.all([session.view.refreshNode(record.id), session.view.refreshAllocationsOf(jobKey(parked))]);
  let state = await stateOf(session, parked, own);
  if (state.is === 'gated') {
    await closeGates(session, gates);
    state = await settledStateOf(session, parked, own);
  }
  if (state.is === 'running' && (await isStranded(session, parked, own))) {
    state = { is: 'failed', message: `the run was stopped between the tasks of ${STAGE_NAMES[stage]}` };
  }
  const next = STAGES.find((each, i) => i > STAGES.indexOf(stage) && gates.some((gate) => gate.stage === each));
  if (state.is === 'running' || state.is === 'unreachable') {
    // A reboot that started just as its gate closed needs it again, to report the new boot ID.
    if (stage === 'reboot' && state.is === 'running') await openGates(session, own);
    return stillHeld(session, record, `${STAGE_NAMES[stage]} is left to run`);
  }
  await closeGates(session, gates);
  if ('message' in state) return fail(session, record, state.is, state.message);
  if (state.is === 'passed' && !next) return putBack(session, { ...record, state: 'returning' });
  if (state.is === 'gated' && stage === 'job' && !record.tried) {
    await session.ledger.update(record, { state: 'out', stage: undefined, work: undefined });
    return putBack(session, { ...record, state: 'out' });
  }
  const resumeAt = state.is === 'passed' ? next : stage;
  await session.ledger.update(record, { resumeAt });
  return fail(session, record, 'failed', `the run was aborted before ${STAGE_NAMES[resumeAt ?? stage]}`);
}

async function fail(session: Session, record: NodeRecord, state: 'failed' | 'unknown', message: string): Promise<void> {
  const work = record.work ?? session.ledger.run?.work;
  await session.ledger.update(record, { state, message, work, endedAt: session.clock.now() });
  session.report(record, { result: state, message });
}

function stillHeld(session: Session, { name }: NodeRecord, why: string): void {
  const remedy = `run it again to go on, or \`${command('abort', session.name)}\` once that has ended`;
  session.addFinding(warning({ code: 'still-held', subject: name, message: `${name} stays out: ${why}`, remedy }));
}
