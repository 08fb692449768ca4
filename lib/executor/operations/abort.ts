import { DRAIN_WORK } from '../../manifest/identity';
import { eachAtOnce } from '../../model/async';
import type { RunReport } from '../../model/events';
import { hasFailed } from '../../model/progress';
import { recover } from '../recovery';
import type { Services } from '../services';
import { Session } from '../session';
import { windDown } from '../wind-down';
import { openRun } from './named';
import { releasable } from './release';

/** Long enough for a process that has no lease to see the flag, and stop evicting. */
const NOTICE_MS = 3000;

/** Stops a run, live or dead, and undoes what it holds, except failed nodes and tasks at work. */
export function abort(services: Services, name: string): Promise<RunReport> {
  const session = new Session(services, name);
  const { ledger, clock } = session;
  return session.operate(async () => {
    await openRun(session);
    const over = ledger.run === undefined || ledger.run.status === 'done' || ledger.run.status === 'released';
    const unfinished = !over || releasable(ledger).length > 0 || ledger.surges.size > 0;
    if (unfinished) await ledger.setAbort({ work: ledger.run?.work ?? DRAIN_WORK });
    session.started = true;

    const unleased =
      ledger.run?.status === 'grace' ||
      releasable(ledger).some((record) => record.urgent && record.state !== 'drained');
    // A live holder winds down by itself, and a dead one's lease runs out.
    await Promise.all([session.takeLease(name), unleased && clock.sleep(NOTICE_MS, session.signal)]);
    await session.journal.refresh();
    await recover(session);
    if (!unfinished) {
      session.say(`${name} is not under way, and holds nothing`);
      return 'done';
    }

    const clean = await windDown(session, {
      records: [...ledger.nodes.values()],
      surges: [...ledger.surges.values()],
      undo: 'all',
    });
    for (const record of [...ledger.nodes.values()].filter((each) => each.hold && !session.results.has(each.id))) {
      session.conclude(record, {
        result: hasFailed(record) ? (record.state as 'failed' | 'unknown') : 'held',
        message: record.message,
      });
    }
    if (!clean) return 'halted';
    await eachAtOnce(ledger.debts.values(), (debt) => ledger.clearDebt(debt));
    if (ledger.run)
      await ledger.setRun({ ...ledger.run, status: 'aborted', message: undefined, updatedAt: clock.now() });
    return 'done';
  });
}
