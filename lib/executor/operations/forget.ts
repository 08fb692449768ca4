import { ignoring } from '../../clients/http';
import { Choices } from '../../journal/choices';
import { removeNote } from '../../journal/controller-notes';
import { healthOf, liveViewOf, outlineOf } from '../../journal/displays';
import { unarchivedTurns } from '../../journal/ended-turns';
import { History } from '../../journal/history';
import { allOf } from '../../model/async';
import type { RunReport } from '../../model/events';
import { Problem } from '../../model/finding';
import { command } from '../../model/shell';
import { names } from '../../model/words';
import { owesOnlyHook } from '../node/put-back';
import type { Services } from '../services';
import { hasHandover, takeBack } from './hand-over';
import { isUnderWay, mayBeSource, openRun, sourceProblem } from './open-run';
import { partsFor, runCommand } from './parts';
import { releasable } from './release';

/** Deletes the records of a run that holds nothing, and with `history` that too. */
export function forget(services: Services, name: string, { history = false } = {}): Promise<RunReport> {
  const parts = partsFor(services, name);
  const { journal, records, reporter } = parts;
  const refuse = (why: string, remedy: string): Problem =>
    Problem.of({ code: 'not-forgotten', subject: name, message: `${name} cannot be forgotten: ${why}`, remedy });
  return runCommand(services, parts, async () => {
    const { variables } = services.nomad;
    const isKnown =
      (await hasHandover(services, name)) || (history && (await History.keptNames(variables)).includes(name));
    await (isKnown ? journal.open(name) : openRun(journal, name));
    const abort = `run \`${command('abort', name)}\` first`;
    const held = releasable(records).filter((record) => !owesOnlyHook(record));
    const owed = [...records.nodes.values()].filter(({ parked, metaSet, local }) => parked ?? metaSet ?? local);
    if (await isUnderWay(parts)) throw refuse('it is under way', `wait for its end, or ${abort}`);
    if (await mayBeSource(services, records)) throw sourceProblem(name);
    if (held.length > 0) throw refuse(`it holds ${names(held)}`, `run \`${command('release', name)}\` first`);
    if (records.surges.size > 0) throw refuse('a job still has its temporary surge edit', abort);
    const pinned = [...records.stays.values()].find((stay) => stay.pinned);
    if (pinned) throw refuse(`it has pinned ${pinned.job}`, `run \`${command('release', name)}\` first`);
    if (owed.some(({ metaSet }) => metaSet)) {
      throw refuse(`it has set node meta on ${names(owed)}`, 'end their Consul maintenance, and run consul-sync again');
    }
    if (owed.length > 0) throw refuse(`it has left a job or a script on ${names(owed)}`, abort);

    if (!history) await parts.archive.keepTurns();
    if (!history && unarchivedTurns(records).length > 0)
      throw refuse('its latest turns could not be stored in the history', 'run it again, or add --history');

    if (await takeBack(services, records)) reporter.say(`${name} is withdrawn from the controller`);
    if (records.handed) await removeNote(services.nomad.variables, name).catch(ignoring(({ denied }) => denied));
    reporter.started = true;
    const past = new History(variables, name);
    const kept = !history && (await past.keep());
    await allOf(
      ...(history ? [past.removeAll()] : []),
      new Choices(variables, name).removeIf(() => true),
      outlineOf(variables, name).remove(),
      liveViewOf(variables, name).remove(),
      healthOf(variables, name).remove(),
    );
    if (!(await records.pages.tryRemoveAll()))
      throw refuse(
        'another process has just changed its records, of which a part may be gone',
        'run the same command again',
      );
    const afresh = 'so a run of this name starts afresh on every node';
    reporter.sumUp(
      kept
        ? `its records are deleted, ${afresh}; its history stays until \`${command('forget --history', name)}\``
        : `its records and its history are deleted, ${afresh}`,
    );
    return 'finished';
  });
}
