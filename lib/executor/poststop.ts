import { ignoring } from '../clients/http';
import type { JobDocument } from '../clients/job-document';
import { eachAtOnce } from '../model/async';
import { isReady, jobKey, type JobRef, type NodeRef } from '../model/cluster';
import { Problem } from '../model/finding';
import { isPoststop } from './parked-job';
import type { Session } from './session';
import { hasStarted } from './stage-state';

const LIMIT_MS = 30 * 60_000;

/** Stopping a jobspec that has begun starts its poststop tasks. They must end while the node is still closed. */
export async function finishPoststop(session: Session, node: NodeRef, parked: JobRef, job: JobDocument): Promise<void> {
  const { nomad, view, clock } = session;
  const groups = job.TaskGroups.filter((group) => group.Tasks.some(isPoststop)).map((group) => group.Name);
  if (groups.length === 0) return;
  const key = jobKey(parked);
  const wait = { subject: node.name, everyMs: 1000, deadline: clock.now() + LIMIT_MS, quiet: true };
  const late = await session.until(wait, async () => {
    await view.refreshAllocationsOf(key);
    const begun = view
      .allocationsOf(key)
      .filter((each) => groups.includes(each.group) && Object.values(each.tasks ?? {}).some(hasStarted));
    if (begun.length === 0 || !isReady(await view.refreshNode(node.id))) return undefined;
    await eachAtOnce(
      begun.filter((each) => each.wanted),
      (each) => nomad.stopAllocation(each).catch(ignoring((error) => error.transient)),
    );
    return `the poststop tasks of ${key} have not ended`;
  });
  if (!late) return;
  const remedy = 'see `nomad job status` for that job, then run the same command again';
  throw Problem.of({ code: 'task-at-work', subject: node.name, message: `${node.name} stays out: ${late}`, remedy });
}
