import { Choices } from '../../journal/choices';
import { turnSoFar } from '../../journal/ended-turns';
import type { RunRecords } from '../../journal/run-records';
import { DRAIN_DIGESTS } from '../../manifest/identity';
import type { Hooks } from '../../manifest/props';
import { allOf, eachAtOnce } from '../../model/async';
import type { Clock } from '../../model/clock';
import { naturalOrder } from '../../model/collections';
import type { RunReport } from '../../model/events';
import { badInput, Problem, refusal } from '../../model/finding';
import type { PastTurn } from '../../model/history';
import {
  attemptOf,
  hasFailed,
  holds,
  isHeldForItsTurn,
  isInFlight,
  isRetrying,
  isUndo,
  isWatched,
  MENDED_BY_HAND,
  type NodeRecord,
  sameDigests,
} from '../../model/node-record';
import { command } from '../../model/shell';
import { names } from '../../model/words';
import { stopCommand } from '../../planner/blockers';
import type { Ending } from '../../planner/outcome';
import { signatureOf } from '../archive';
import { changeHold } from '../cordons/cordons';
import { describeLocal, localAtWork } from '../node-job/tasks-at-work';
import { owesOnlyHook } from '../node/put-back';
import type { Services } from '../services';
import { forgetDroppedPins, settlePins } from '../workloads/left-pins';
import { evaluateSystemJobs } from '../workloads/system-jobs';
import { nodesMatching, pickNodes } from './find-nodes';
import { openRun } from './open-run';
import { type Parts, partsFor, runCommand } from './parts';

export interface ReleaseOptions {
  /** Names, IDs or their starts. Without any, all that the run holds. */
  readonly nodes?: readonly string[];
  /** Return all that the run holds, even if several `drain` commands took them. */
  readonly all?: boolean;
  /** Record them as mended by hand. */
  readonly done?: boolean;
  /** End the hold, and leave the cordon as if somebody else had set it. */
  readonly keepIneligible?: boolean;
  readonly hooks?: Hooks;
  /** A run or a node that is not there is no error. */
  readonly ignoreMissing?: boolean;
  /** Do not pause the run for the controller, which may then take the nodes again. */
  readonly keepController?: boolean;
  /** Narrows the choice to the nodes of a reviewed plan. */
  readonly only?: (record: NodeRecord) => boolean;
}

export function release(services: Services, name: string, options: ReleaseOptions = {}): Promise<RunReport> {
  const parts = partsFor(services, name, options.hooks);
  return runCommand(services, parts, () => releaseNodes(services, parts, options));
}

export async function releaseNodes(services: Services, parts: Parts, options: ReleaseOptions): Promise<Ending> {
  const { clock } = services;
  const { records, reporter, putBack } = parts;
  const byName = (options.nodes ?? []).length > 0;
  const chosen = await choose(parts, options);
  await refuseWhileAtWork(parts, chosen);

  const hadStays = records.stays.size > 0;
  reporter.started = true;
  if (!options.keepController && chosen.length > 0) await pauseController(services, parts);
  await parts.archive.keepTurns();
  reporter.step('return', chosen);
  if (options.keepIneligible)
    await eachAtOnce(chosen, (record) => records.update(record, changeHold({ cordonedBefore: true })));
  const mended = (record: NodeRecord): boolean =>
    options.done === true && (byName || hasFailed(record) || attemptOf(record) !== undefined);
  const hurt = chosen.filter(({ beside, state }) => beside === 'ailing' || (beside && state === 'done'));
  await eachAtOnce(hurt, (record) => acceptHarm(parts, record));
  await eachAtOnce(chosen, (record) =>
    putBack
      .release(record, mended(record) ? records.run?.work : undefined)
      .catch((error: unknown) => reporter.fail(error)),
  );
  if (chosen.length > 0) await allOf(evaluateSystemJobs(parts), noteReleases(services, parts, chosen));
  else reporter.sumUp(`it holds ${byName ? 'no such node' : 'no node'}${hadStays ? '' : ', so nothing was changed'}`);
  await records.clearDisks(({ node }) => chosen.some(({ id }) => id === node));
  await forgetDroppedPins(parts, ({ node }) => !byName || chosen.some(({ id }) => id === node));
  await settlePins(parts);
  if (chosen.length > 0 && !isMaintenance(records)) {
    await new Choices(services.nomad.variables, records.name).removeIf(
      (ids) => chosen.some(({ id }) => ids.includes(id)) && !ids.some((id) => holds(records.nodes.get(id))),
    );
  }
  // Closing lifts an abort, which may be all that keeps the controller from beginning.
  const mayClose = records.pages.exists && (chosen.length > 0 || !records.handed);
  if (mayClose && !isMaintenance(records) && releasable(records).every(owesOnlyHook)) await closeDrain(records, clock);
  return 'finished';
}

/** The run goes on with the services of this node as they are now. */
async function acceptHarm({ view, records }: Parts, { id }: NodeRecord): Promise<void> {
  const copies = await view.refreshAllocationsOn(id);
  const owed = [...records.targets.values()].filter(
    ({ job, group, healthy }) =>
      healthy > 0 && copies.some((each) => each.wanted && each.job === job && each.group === group),
  );
  await eachAtOnce(owed, (target) => records.clearTarget(target));
}

/** One that has been handed over has no record of its run until it begins. */
const isMaintenance = ({ run, handed }: RunRecords): boolean =>
  run ? run.kind === 'maintenance' : handed !== undefined && !sameDigests(handed.work, DRAIN_DIGESTS);

/** A controller would drain the nodes again at once. */
async function pauseController(services: Services, { records, reporter }: Parts): Promise<void> {
  const { name, run, handed, pause } = records;
  if (run?.kind !== 'drain' || pause || !handed) return;
  await records.setPause(await signatureOf(services));
  reporter.say(
    `${name} is paused, so that the controller does not drain them again until \`${command('resume', name)}\``,
  );
}

async function noteReleases(services: Services, parts: Parts, chosen: readonly NodeRecord[]): Promise<void> {
  const { records, reporter, archive } = parts;
  const { by, at: endedAt } = await signatureOf(services);
  const released = chosen.filter((each) => each.hold?.kind !== 'waiting' && reporter.results.has(each.id));
  const turns = released.map((before): PastTurn => {
    const { id, name, rebooted } = before;
    const { run } = records;
    const after = records.of(before);
    const passed = before.state !== 'done' && after?.state === 'done' && run && sameDigests(after.passed, run.work);
    const soFar = isInFlight(before) && turnSoFar(before, records, endedAt);
    const turn = { ...soFar, id, name, endedAt, by, beganAt: run?.beganAt, message: reporter.results.get(id)?.message };
    if (!passed) return { ...turn, result: 'released' };
    const byHand = after.message === MENDED_BY_HAND || undefined;
    return {
      ...turn,
      result: 'done',
      revision: run.revision,
      job: run.work.job,
      undo: isUndo(run.work) || undefined,
      rebooted,
      byHand,
    };
  });
  await allOf(
    archive.add(turns),
    ...(released.some(hasFailed) || released.some(isWatched) ? [records.clearHalt()] : []),
  );
}

async function choose({ journal, records, recovery }: Parts, options: ReleaseOptions): Promise<NodeRecord[]> {
  const { name } = records;
  const { nodes: words = [], ignoreMissing, only = (): boolean => true } = options;
  await (ignoreMissing ? journal.open(name) : openRun(journal, name));
  if (options.done && !isMaintenance(records)) {
    throw badInput(name, `${name} is a drain, which has no job to record as done`, 'leave out --done');
  }
  // A node that is done is released by name, which stops the run from watching it.
  const watched =
    words.length > 0 ? [...records.nodes.values()].filter((each) => isWatched(each) && !isReleasable(each)) : [];
  const found =
    ignoreMissing && words.length > 0
      ? [...new Set(words.flatMap((word) => nodesMatching(releasable(records), word)))]
      : pickNodes(name, [...releasable(records), ...watched], words, 'held node');
  const chosen = found.filter(only);
  const drains = new Set(chosen.filter(isHeldForItsTurn).map(({ hold }) => hold?.scope));
  if (drains.size > 1 && words.length === 0 && !options.all && !ignoreMissing) {
    const message = `${name} holds ${names(chosen, 20)} for ${drains.size} different drains, which may be other people's`;
    throw badInput(
      name,
      message,
      `name your nodes, as in \`${command('release', name, chosen[0]?.name ?? '')}\`, or add --all`,
    );
  }
  const mayBeInUse = (record: NodeRecord): boolean =>
    !record.hold?.outOfTurn && (isInFlight(record) || record.hold?.kind === 'waiting' || isRetrying(record));
  if (!chosen.some(mayBeInUse)) return chosen;

  // A live run may be working on these.
  const ids = new Set(chosen.map((record) => record.id));
  const scopes = new Set(chosen.map(({ hold }) => hold?.scope));
  const inUse = new Set(chosen.filter(mayBeInUse).map(({ hold }) => hold?.scope));
  await recovery.takeLease({});
  await recovery.outwait(({ run, scope, offered }) => run === name && inUse.has(scope) && !offered);
  await recovery.afterAll();
  // Another drain may have begun meanwhile.
  return [...releasable(records), ...watched].filter((record) =>
    words.length === 0 ? only(record) && scopes.has(record.hold?.scope) : ids.has(record.id),
  );
}

async function refuseWhileAtWork(use: Parts, chosen: readonly NodeRecord[]): Promise<void> {
  const { view, parkedJobs } = use;
  await view.confirmNodes(chosen.filter(attemptOf));
  const refusals = await eachAtOnce(chosen, async (record) => {
    const local = localAtWork(use, record);
    if (local) {
      const message = `a script for ${record.name} may still be at work: ${describeLocal(local)}`;
      return [
        refusal({
          code: 'task-at-work',
          subject: record.name,
          message,
          remedy: 'wait for it, or end it and release from that machine',
        }),
      ];
    }
    if (record.parked && (await parkedJobs.isAtWork(record))) await parkedJobs.awaitStopped(record);
    else return [];
    if (!(await parkedJobs.isAtWork(record))) return [];
    const message = `a maintenance task is still at work on ${record.name}, or awaits a shutdown that is pending there`;
    const remedy = `wait for it, or end it with \`${stopCommand(record.parked)}\``;
    return [refusal({ code: 'task-at-work', subject: record.name, message, remedy })];
  });
  if (refusals.flat().length > 0) throw new Problem(refusals.flat());
}

async function closeDrain(records: RunRecords, clock: Clock): Promise<void> {
  await Promise.all([
    records.setAbort(undefined),
    records.clearApprovals(() => true),
    records.updateRun((run) =>
      run.status === 'running' ? run : { ...run, status: 'released', message: undefined, updatedAt: clock.date() },
    ),
    eachAtOnce(records.targets.values(), (target) => records.clearTarget(target)),
  ]);
}

export const isReleasable = (record: NodeRecord): boolean =>
  Boolean(record.hold ?? record.afterReturnOwed) || hasFailed(record) || isInFlight(record);

export function releasable(records: RunRecords): NodeRecord[] {
  return [...records.nodes.values()].filter(isReleasable).sort((a, b) => naturalOrder(a.name, b.name));
}
