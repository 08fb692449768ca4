import type { RunRecords } from '../../journal/run-records';
import { DRAIN_DIGESTS } from '../../manifest/identity';
import type { Hooks } from '../../manifest/props';
import { childController, eachAtOnce } from '../../model/async';
import type { Clock } from '../../model/clock';
import type { RunReport } from '../../model/events';
import { hasFailed, holds, isInFlight, sameDigests, type NodeRecord } from '../../model/node-record';
import { command } from '../../model/shell';
import { adviceToGoOn, names } from '../../model/words';
import type { Services } from '../services';
import { runCommand } from './command';
import { runByOf } from './going-on';
import { openRunOrStarting } from './open-run';
import { partsFor } from './parts';
import { releasable } from './releasable';

/** Long enough for a process that has no lease to see the flag, and stop evicting. */
const NOTICE_MS = 3000;

/** Stops a run, live or dead, and undoes what it holds, except failed nodes and tasks at work. */
export function abort(services: Services, name: string, options: { hooks?: Hooks } = {}): Promise<RunReport> {
  const { nomad, clock } = services;
  const parts = partsFor(services, name, options.hooks);
  const { journal, records, reporter, waits, recovery, windDown } = parts;
  return runCommand(services, parts, async () => {
    await openRunOrStarting(nomad.variables, journal, name);
    let unfinished = await raiseFlag(records, clock);
    reporter.started = true;

    const unleased =
      records.run?.status === 'grace' ||
      releasable(records).some((record) => record.hold?.outOfTurn && record.state !== 'drained');
    // A live holder winds down by itself, and a dead one's lease runs out.
    const waiting = Promise.all([recovery.takeLease(name), unleased && clock.sleep(NOTICE_MS, waits.signal)]);
    const over = childController(waits.signal);
    void waiting.catch(() => undefined).then(() => over.abort());
    // A holder that was still planning shows its work only later.
    do {
      await clock.sleep(NOTICE_MS / 3, over.signal);
      await journal.refresh();
      unfinished = (await raiseFlag(records, clock, unfinished)) || unfinished;
    } while (!over.signal.aborted);
    await waiting;
    await recovery.recover();
    if (!unfinished) {
      reporter.sumUp('not under way, so there is nothing to abort');
      return 'done';
    }

    const nodes = [...records.nodes.values()].filter(isToUndo(records));
    const clean = await windDown.undo({ nodes, surges: [...records.surges.values()], undo: 'all' });
    await parts.archive.keepTurns();
    for (const record of [...records.nodes.values()].filter((each) => each.hold && !reporter.results.has(each.id))) {
      reporter.result(
        record,
        hasFailed(record) ? { result: record.state, message: record.failure.message } : { result: 'held' },
      );
    }
    if (!clean) return 'halted';
    await windDown.clearTargets([...records.targets.values()]);
    await records.clearBunchings(records.run?.scope);
    const ended = { status: 'aborted', message: undefined, waitingFor: undefined, updatedAt: clock.date() } as const;
    await records.updateRun((run) => (run.status === 'done' && records.handed ? run : { ...run, ...ended }));
    const held = [...records.nodes.values()].filter(holds);
    const out = held.length > 0 ? `, and still holds ${names(held)}` : '';
    reporter.sumUp(
      `aborted${out}; to let it go on, run \`${command('retry', name)}\`, ${adviceToGoOn(runByOf(records))}`,
    );
    return 'done';
  });
}

/** Gives whether there is anything to abort. `ours`: this command has raised the flag already. */
async function raiseFlag(records: RunRecords, clock: Clock, ours = false): Promise<boolean> {
  const { run } = records;
  const over = run === undefined || run.status === 'done' || run.status === 'released';
  // The controller may be waiting to begin, or to catch up.
  const handed = over ? records.handed : undefined;
  const unfinished =
    !over || handed !== undefined || releasable(records).some(isToUndo(records)) || records.surges.size > 0;
  const queued = [...records.presences.values()].filter((presence) => presence.queued);
  const digests = queued[0]?.work ?? handed?.work ?? run?.work ?? DRAIN_DIGESTS;
  // A process that waits for its turn stops at a flag that is new to it.
  const raised =
    queued.length === 0 && records.abort !== undefined && (sameDigests(records.abort.work, digests) || ours);
  if ((unfinished || queued.length > 0) && !raised) await records.setAbort({ work: digests, at: clock.date() });
  await eachAtOnce(queued, ({ scope }) => records.setPresence(scope, undefined));
  return unfinished || queued.length > 0;
}

/** `drain` commands share a name, and the nodes of those that have finished are none of an abort's business. */
function isToUndo({ run, nodes }: RunRecords): (record: NodeRecord) => boolean {
  const scopes = new Set([undefined, ...[...nodes.values()].filter(isInFlight).map((record) => record.hold?.scope)]);
  if (run && run.status !== 'done' && run.status !== 'released') scopes.add(run.scope);
  return (record) => record.state !== 'drained' || scopes.has(record.hold?.scope);
}
