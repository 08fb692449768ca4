import { eachAtOnce } from '../../model/async';
import type { RunReport } from '../../model/events';
import { hasFailed } from '../../model/node-record';
import { names } from '../../model/words';
import { retry as tryAgain } from '../node/life';
import type { Services } from '../services';
import { partsFor, runCommand } from './command';
import { openRun, pickNodes, whoGoesOn } from './named';

/** Lets the next apply try failed, unknown or aborted work again. It starts nothing itself. */
export function retry(services: Services, name: string, nodes: readonly string[] = []): Promise<RunReport> {
  const parts = partsFor(services, name);
  const { journal, records, reporter, archive } = parts;
  return runCommand(services, parts, async () => {
    await openRun(journal, name);
    const failed = pickNodes(name, [...records.nodes.values()].filter(hasFailed), nodes, 'failed node');
    const aborted = records.abort !== undefined;
    const halted = records.run?.status === 'halted';
    await archive.keepTurns();
    await Promise.all([
      aborted && records.setAbort(undefined),
      records.clearHalt(),
      eachAtOnce(failed, (record) => records.update(record, tryAgain)),
    ]);
    const next = whoGoesOn(records);
    if (failed.length > 0) reporter.say(`${next} tries ${names(failed)} again`);
    else reporter.say(aborted || halted ? `${next} goes on with ${name}` : `${name} has nothing to try again`);
    return 'done';
  });
}
