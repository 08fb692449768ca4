import { uniq } from 'es-toolkit';
import { Choices } from '../../journal/choices';
import type { RunRecords } from '../../journal/run-records';
import { DRAIN_DIGESTS } from '../../manifest/identity';
import type { Hooks } from '../../manifest/props';
import { allOf, childController } from '../../model/async';
import type { RunReport } from '../../model/events';
import { badInput } from '../../model/finding';
import { hasFailed, holds, isInFlight, type NodeRecord, sameDigests } from '../../model/node-record';
import { command } from '../../model/shell';
import { adviceToGoOn, names, some } from '../../model/words';
import type { Kit } from '../kit';
import type { Services } from '../services';
import { openRunOrStarting, processesOf, runByOf } from './open-run';
import { partsFor, runCommand } from './parts';
import { releasable } from './release';

const POLL_MS = 1000;

/** Stops a run, live or dead, and undoes what it holds, except failed nodes and tasks at work. */
export function abort(
  services: Services,
  name: string,
  options: { hooks?: Hooks; all?: boolean } = {},
): Promise<RunReport> {
  const { clock } = services;
  const parts = partsFor(services, name, options.hooks);
  const { journal, records, claims, reporter, waits, recovery, windDown } = parts;
  return runCommand(services, parts, async () => {
    await openRunOrStarting(parts);
    if (!options.all) refuseSeveralDrains(parts);
    let unfinished = await raiseFlag(parts, false);
    reporter.started = true;
    // A live process winds down by itself, and a dead one's lease runs out.
    const waiting = recovery.takeLease({}).then(() => recovery.outwait(({ run }) => run === name));
    const over = childController(waits.signal);
    void waiting.catch(() => undefined).then(() => over.abort());
    // One that was still planning shows its work only later.
    do {
      await clock.sleep(POLL_MS, over.signal);
      await allOf(claims.owners.refresh(), journal.refresh());
      unfinished = (await raiseFlag(parts, unfinished)) || unfinished;
    } while (!over.signal.aborted);
    await waiting;
    await recovery.afterAll();
    if (!unfinished) {
      reporter.sumUp('not under way, so there is nothing to abort');
      return 'finished';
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
    if (records.run?.kind !== 'maintenance')
      await new Choices(services.nomad.variables, name).removeIf(
        (ids) => !ids.some((id) => holds(records.nodes.get(id))),
      );
    const ended = { status: 'aborted', message: undefined, waitingFor: undefined, updatedAt: clock.date() } as const;
    await records.updateRun((run) => (run.status === 'done' && records.handed ? run : { ...run, ...ended }));
    const held = [...records.nodes.values()].filter(holds);
    const out = held.length > 0 ? `, and still holds ${names(held)}` : '';
    const staying = uniq(
      [...records.stays.values()].filter(({ node }) => held.some(({ id }) => id === node)).map(({ job }) => job),
    );
    const down =
      staying.length > 0 ? `, where ${some(staying)} cannot start until \`${command('release', name)}\`` : '';
    reporter.sumUp(
      `aborted${out}${down}; to let it go on, run \`${command('retry', name)}\`, ${adviceToGoOn(runByOf(records))}`,
    );
    return 'finished';
  });
}

/** The flag stops every process of the name. */
function refuseSeveralDrains({ records, claims }: Kit): void {
  const running = claims.owners.likelyAlive.filter(({ run, work }) => run === records.name && work);
  const inFlight = [...records.nodes.values()].filter(isInFlight);
  const drains = new Set(
    [...running, ...inFlight.flatMap(({ hold }) => hold ?? [])].flatMap(({ scope }) => scope ?? []),
  );
  if (drains.size <= 1) return;
  const message = `${drains.size} different drains are under way as ${records.name}, and some may be other people's`;
  const remedy = `end yours with Ctrl-C and \`${command('release', records.name)} NODE\`, or add --all`;
  throw badInput(records.name, message, remedy);
}

/** Gives whether there is anything to abort. `ours`: this command has raised the flag already. */
async function raiseFlag(kit: Kit, ours: boolean): Promise<boolean> {
  const { records, clock } = kit;
  const { run } = records;
  const over = run === undefined || run.status === 'done' || run.status === 'released';
  // The controller may be waiting to begin, or to catch up.
  const handed = over ? records.handed : undefined;
  const unfinished =
    !over || handed !== undefined || releasable(records).some(isToUndo(records)) || records.surges.size > 0;
  // A process that has yet to begin has recorded nothing, and stops only at a flag that is new to it.
  const [starting] = run?.status === 'running' ? [] : processesOf(kit).filter(({ work }) => work);
  const begins = starting !== undefined && !(over && run && run.updatedAt >= starting.startedAt);
  const digests = starting?.work ?? handed?.work ?? run?.work ?? DRAIN_DIGESTS;
  const raised = records.abort !== undefined && (ours || (!begins && sameDigests(records.abort.work, digests)));
  if ((unfinished || begins) && !raised) await records.setAbort({ work: digests, at: clock.date() });
  return unfinished || begins;
}

/** `drain` commands share a name, and the nodes of those that have finished are none of an abort's business. */
function isToUndo({ run, nodes }: RunRecords): (record: NodeRecord) => boolean {
  const scopes = new Set([undefined, ...[...nodes.values()].filter(isInFlight).map((record) => record.hold?.scope)]);
  if (run && run.status !== 'done' && run.status !== 'released') scopes.add(run.scope);
  return (record) => record.state !== 'drained' || scopes.has(record.hold?.scope);
}
