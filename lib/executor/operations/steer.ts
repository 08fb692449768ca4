// The commands that only change what a run may do next. None touches a node.
import { eachAtOnce } from '../../model/async';
import type { RunReport } from '../../model/events';
import { hasFailed } from '../../model/node-record';
import { awaitedApproval, describePoint } from '../../model/progress';
import { command } from '../../model/shell';
import { describeWho } from '../../model/who';
import { names } from '../../model/words';
import { signatureOf } from '../archive';
import { retry as tryAgain } from '../node/life';
import type { Services } from '../services';
import { forgetDroppedPins } from '../workloads/left-pins';
import { pickNodes } from './find-nodes';
import { howItGoesOn, openRun, openRunOrStarting } from './open-run';
import { partsFor, runCommand } from './parts';

/** The nodes in flight finish, and no other starts until `resume`. */
export function pause(services: Services, name: string): Promise<RunReport> {
  const parts = partsFor(services, name);
  const { records, reporter } = parts;
  return runCommand(services, parts, async () => {
    await openRunOrStarting(parts);
    if (!records.pause) await records.setPause(await signatureOf(services));
    reporter.sumUp(
      `paused; nodes that have begun will finish, and no other starts until \`${command('resume', name)}\``,
    );
    return 'finished';
  });
}

/** Lifts a pause, or else gives the approval that the run waits for. It starts nothing itself. */
export function resume(services: Services, name: string): Promise<RunReport> {
  const parts = partsFor(services, name);
  const { journal, records, reporter } = parts;
  return runCommand(services, parts, async () => {
    await openRun(journal, name);
    const awaited = awaitedApproval([...records.approvals.values()], records.run);
    const goesOn = howItGoesOn(records);
    if (records.pause) {
      await records.setPause(undefined);
      // Whoever lifts a pause may not have looked at the canaries.
      const rest = awaited
        ? `it still needs an approval ${describePoint(awaited)}, which another resume gives`
        : goesOn;
      reporter.sumUp(`the pause is lifted; ${rest}`);
    } else if (awaited) {
      const given = await signatureOf(services);
      await records.setApproval({ ...awaited, given });
      reporter.sumUp(`approved ${describePoint(awaited)} by ${describeWho(given.by)}; ${goesOn}`);
    } else reporter.sumUp('it is not paused and waits for no approval, so nothing was changed');
    return 'finished';
  });
}

/** Lets the next apply try failed, unknown or aborted work again. It starts nothing itself. */
export function retry(services: Services, name: string, nodes: readonly string[] = []): Promise<RunReport> {
  const parts = partsFor(services, name);
  const { journal, records, reporter, archive } = parts;
  return runCommand(services, parts, async () => {
    await openRun(journal, name);
    const failed = pickNodes(name, [...records.nodes.values()].filter(hasFailed), nodes, 'failed node');
    const aborted = records.abort !== undefined;
    const halted = records.run?.status === 'halted' || records.run?.halting !== undefined;
    const dropped = await forgetDroppedPins(parts);
    await archive.keepTurns();
    await Promise.all([
      aborted && records.setAbort(undefined),
      records.clearHalt(),
      eachAtOnce(failed, (record) => records.update(record, tryAgain)),
    ]);
    if (failed.length > 0) reporter.say(`${names(failed)} may be tried again`);
    const left = [...records.nodes.values()].filter(hasFailed);
    if (failed.length === 0 && !aborted && !halted && !dropped)
      reporter.sumUp('nothing has failed, so nothing was changed');
    else if (left.length > 0) reporter.sumUp(`still failed: ${names(left)}; see \`${command('status', name)}\``);
    else reporter.sumUp(`retry starts nothing itself; ${howItGoesOn(records)}`);
    return 'finished';
  });
}
