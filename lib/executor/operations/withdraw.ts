import type { RunReport } from '../../model/events';
import { refusal, warning } from '../../model/finding';
import { hasFailed, holds, isInFlight } from '../../model/node-record';
import { command } from '../../model/shell';
import { names } from '../../model/words';
import type { Services } from '../services';
import { runCommand } from './command';
import { checkAccess, takeBack } from './hand-over';
import { isUnderWay } from './liveness';
import { partsFor } from './parts';

const POLL_MS = 1000;

/** Takes a run from the controller, and waits for its nodes in flight, since nothing looks after them from then on. */
export function withdraw(services: Services, name: string): Promise<RunReport> {
  const parts = partsFor(services, name);
  const { journal, records, reporter, waits } = parts;
  return runCommand(services, parts, async () => {
    await checkAccess(services, 'to withdraw a run from the controller');
    await journal.open(name);
    const had = await takeBack(services, records);
    reporter.started = true;
    reporter.sumUp(had ? 'it is withdrawn from the controller' : 'the controller does not have it');
    if (records.handed?.source || !(had || records.actor?.by.controller)) return 'done';

    await waits.until({ subject: 'the controller', everyMs: POLL_MS }, async () => {
      const underWay = await isUnderWay(services, records);
      await journal.refresh();
      return underWay ? 'it finishes the nodes in flight, and starts no other' : undefined;
    });
    // A drain's nodes are returned by what follows its withdrawal.
    const nodes = records.run?.kind === 'maintenance' ? [...records.nodes.values()] : [];
    const failed = nodes.filter((record) => hasFailed(record) && holds(record));
    if (failed.length > 0) {
      const remedy = `\`${command('status', name)}\` says how to go on`;
      reporter.addFinding(
        warning({ code: 'left-out', subject: name, message: `${names(failed)} failed, and stays out`, remedy }),
      );
    }
    const left = nodes.filter((record) => isInFlight(record) || record.hold?.kind === 'waiting');
    if (left.length === 0) return 'done';
    const message = `${name} is withdrawn, but the controller has not returned ${names(left)}`;
    const remedy = `run \`${command('abort', name)}\`, which undoes what the run holds, and then destroy it again`;
    reporter.addFinding(refusal({ code: 'left-out', subject: name, message, remedy }));
    return 'halted';
  });
}
