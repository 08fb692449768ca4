import { eachAtOnce } from '../../model/async';
import type { RunReport } from '../../model/events';
import { hasFailed } from '../../model/node-record';
import { names } from '../../model/words';
import { retry as tryAgain } from '../node/life';
import type { Services } from '../services';
import { partsFor, runCommand } from './command';
import { openRun, pickNodes } from './named';

/** Lets the next apply try failed, unknown or aborted work again. It starts nothing itself. */
export function retry(services: Services, name: string, nodes: readonly string[] = []): Promise<RunReport> {
  const parts = partsFor(services, name);
  const { journal, records, reporter } = parts;
  return runCommand(services, parts, async () => {
    await openRun(journal, name);
    const failed = pickNodes(name, [...records.nodes.values()].filter(hasFailed), nodes, 'failed node');
    const aborted = records.abort !== undefined;
    await Promise.all([
      aborted && records.setAbort(undefined),
      eachAtOnce(failed, (record) => records.update(record, tryAgain)),
    ]);
    if (failed.length > 0) reporter.say(`the next apply or deploy tries ${names(failed)} again`);
    else reporter.say(aborted ? `the next apply or deploy goes on with ${name}` : `${name} has nothing to try again`);
    return 'done';
  });
}
