import { readLease } from '../../journal/lease';
import type { Ledger } from '../../journal/ledger';
import { DRAIN_WORK } from '../../manifest/identity';
import { childController } from '../../model/async';
import type { Hooks } from '../../manifest/props';
import type { RunReport } from '../../model/events';
import { hasFailed, isInFlight, sameWork, type NodeRecord } from '../../model/progress';
import { recover } from '../recovery';
import type { Services } from '../services';
import { Session } from '../session';
import { forgiveDebts, windDown } from '../wind-down';
import { openRun } from './named';
import { releasable } from './release';

/** Long enough for a process that has no lease to see the flag, and stop evicting. */
const NOTICE_MS = 3000;

/** Stops a run, live or dead, and undoes what it holds, except failed nodes and tasks at work. */
export function abort(services: Services, name: string, options: { hooks?: Hooks } = {}): Promise<RunReport> {
  const session = new Session(services, name);
  session.hooks = options.hooks;
  const { ledger, clock } = session;
  return session.operate(async () => {
    // A run takes the lease before it writes its first record.
    const leased = (await readLease(session.nomad.variables))?.run === name;
    await (leased ? session.journal.open(name) : openRun(session));
    let unfinished = await raiseFlag(session);
    session.started = true;

    const unleased =
      ledger.run?.status === 'grace' ||
      releasable(ledger).some((record) => record.urgent && record.state !== 'drained');
    // A live holder winds down by itself, and a dead one's lease runs out.
    const waiting = Promise.all([session.takeLease(name), unleased && clock.sleep(NOTICE_MS, session.signal)]);
    const over = childController(session.signal);
    void waiting.catch(() => undefined).then(() => over.abort());
    // A holder that was still planning shows its work only later.
    do {
      await clock.sleep(NOTICE_MS / 3, over.signal);
      await session.journal.refresh();
      unfinished = (await raiseFlag(session)) || unfinished;
    } while (!over.signal.aborted);
    await waiting;
    await session.journal.refresh();
    await recover(session);
    if (!unfinished) {
      session.say(
        `${name} is not under way; a process that only waits for its turn has begun nothing, and must be interrupted`,
      );
      return 'done';
    }

    const clean = await windDown(session, {
      records: [...ledger.nodes.values()].filter(isToUndo(ledger)),
      surges: [...ledger.surges.values()],
      undo: 'all',
    });
    for (const record of [...ledger.nodes.values()].filter((each) => each.hold && !session.results.has(each.id))) {
      session.report(record, {
        result: hasFailed(record) ? (record.state as 'failed' | 'unknown') : 'held',
        message: record.message,
      });
    }
    if (!clean) return 'halted';
    await forgiveDebts(session, [...ledger.debts.values()]);
    if (ledger.run)
      await ledger.setRun({ ...ledger.run, status: 'aborted', message: undefined, updatedAt: clock.now() });
    return 'done';
  });
}

/** Gives whether there is anything to abort. */
async function raiseFlag({ ledger }: Session): Promise<boolean> {
  const over = ledger.run === undefined || ledger.run.status === 'done' || ledger.run.status === 'released';
  const unfinished = !over || releasable(ledger).some(isToUndo(ledger)) || ledger.surges.size > 0;
  const work = ledger.run?.work ?? DRAIN_WORK;
  if (unfinished && !sameWork(ledger.abort?.work, work)) await ledger.setAbort({ work });
  return unfinished;
}

/** `drain` commands share a name, and the nodes of those that have finished are none of an abort's business. */
function isToUndo({ run, nodes }: Ledger): (record: NodeRecord) => boolean {
  const scopes = new Set([undefined, ...[...nodes.values()].filter(isInFlight).map((record) => record.scope)]);
  if (run && run.status !== 'done' && run.status !== 'released') scopes.add(run.scope);
  return (record) => record.state !== 'drained' || scopes.has(record.scope);
}
