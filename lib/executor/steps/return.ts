import type { NodeRef } from '../../model/cluster';
import type { Debt } from '../../model/progress';
import { endHold, forgetIfBlank } from '../holds';
import { maintenanceOf, unpark } from '../parking';
import type { Run } from '../run';
import type { Session } from '../session';
import { afterReturn, afterReturnOrWarn } from './hooks';
import { awaitSystemJobs } from './system-jobs';

export const PASSED = {
  state: 'done',
  stage: undefined,
  resumeAt: undefined,
  tried: undefined,
  systemJobs: undefined,
} as const;

/** Puts a node that has passed back into service. */
export async function giveBack(run: Run, node: NodeRef, systemJobs: readonly Debt[]): Promise<void> {
  run.step('return', [node]);
  await unpark(run, node);
  if (maintenanceOf(run).keepIneligible && run.record(node)?.hold === 'wave') {
    return run.finishNode(
      node,
      { ...PASSED, hold: 'kept' },
      { result: 'done', message: 'kept out until it is released' },
    );
  }
  if (await endHold(run, node)) await awaitSystemJobs(run, node, systemJobs);
  const failure = await afterReturn(run, node);
  if (failure) await run.failNode(node, { message: failure });
  else await run.finishNode(node, PASSED, { result: 'done' });
}

/** Puts a node back on which no task has started. */
export async function withdraw(session: Session, node: NodeRef): Promise<void> {
  const { ledger } = session;
  await unpark(session, node);
  await endHold(session, node);
  await afterReturnOrWarn(session, node);
  const record = session.record(node);
  if (!record) return;
  await ledger.update(node, {
    state: record.work ? 'done' : 'pending',
    graceUntil: undefined,
    hooked: undefined,
    systemJobs: undefined,
  });
  await forgetIfBlank(ledger, node);
}
