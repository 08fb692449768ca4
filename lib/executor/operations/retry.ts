import { eachAtOnce } from '../../model/async';
import type { RunReport } from '../../model/events';
import { hasFailed } from '../../model/node-record';
import { command } from '../../model/shell';
import { names } from '../../model/words';
import { retry as tryAgain } from '../node/life';
import type { Services } from '../services';
import { runCommand } from './command';
import { pickNodes } from './find-nodes';
import { howItGoesOn } from './going-on';
import { openRun } from './open-run';
import { partsFor } from './parts';

/** Lets the next apply try failed, unknown or aborted work again. It starts nothing itself. */
export function retry(services: Services, name: string, nodes: readonly string[] = []): Promise<RunReport> {
  const parts = partsFor(services, name);
  const { journal, records, reporter, archive } = parts;
  return runCommand(services, parts, async () => {
    await openRun(journal, name);
    const failed = pickNodes(name, [...records.nodes.values()].filter(hasFailed), nodes, 'failed node');
    const aborted = records.abort !== undefined;
    const halted = records.run?.status === 'halted' || records.run?.halting !== undefined;
    await archive.keepTurns();
    await Promise.all([
      aborted && records.setAbort(undefined),
      records.clearHalt(),
      eachAtOnce(failed, (record) => records.update(record, tryAgain)),
    ]);
    if (failed.length > 0) reporter.say(`${names(failed)} may be tried again`);
    const left = [...records.nodes.values()].filter(hasFailed);
    if (failed.length === 0 && !aborted && !halted) reporter.sumUp('nothing has failed, so nothing was changed');
    else if (left.length > 0) reporter.sumUp(`still failed: ${names(left)}; see \`${command('status', name)}\``);
    else reporter.sumUp(`retry starts nothing itself; ${howItGoesOn(records)}`);
    return 'done';
  });
}
