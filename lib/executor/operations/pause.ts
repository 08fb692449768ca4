import type { RunReport } from '../../model/events';
import { awaitedApproval, describePoint } from '../../model/progress';
import { command } from '../../model/shell';
import { describeWho } from '../../model/who';
import type { Services } from '../services';
import { signatureOf } from '../signature';
import { runCommand } from './command';
import { howItGoesOn } from './going-on';
import { openRun, openRunOrStarting } from './open-run';
import { partsFor } from './parts';

/** The nodes in flight finish, and no other starts until `resume`. */
export function pause(services: Services, name: string): Promise<RunReport> {
  const parts = partsFor(services, name);
  const { journal, records, reporter } = parts;
  return runCommand(services, parts, async () => {
    await openRunOrStarting(services.nomad.variables, journal, name);
    if (!records.pause) await records.setPause(await signatureOf(services));
    reporter.sumUp(
      `paused; nodes that have begun will finish, and no other starts until \`${command('resume', name)}\``,
    );
    return 'done';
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
    return 'done';
  });
}
