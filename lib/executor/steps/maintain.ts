// Takes an empty node through the job, the reboot and verify.
import { hasEnded, isReady, jobKey, type JobRef, type NodeRef } from '../../model/cluster';
import type { Stage } from '../../model/progress';
import { mustLeave } from '../../planner/rules';
import { closeGates, readGates, type Gate } from '../gates';
import { otherHolders, takeHolds } from '../holds';
import { stagesLeft, unpark } from '../parking';
import type { Run } from '../run';
import { allocationOf, hasStarted, isGated, STAGE_NAMES } from '../stage-state';
import { giveUp } from './cordon';
import { runStage } from './stage';

/** Nomad forgets a purged job's allocations at once. A client gives their tasks at most 30 s to stop, by default. */
const UNSEEN_STOP_MS = 35_000;

/** It ends with the node failed, `returning`, or `out` for another turn. */
export async function maintain(run: Run, node: NodeRef, waveSize: number): Promise<void> {
  const { parked } = run.record(node) ?? {};
  const allGates = parked ? await readGates(run, parked) : [];
  for (;;) {
    const record = run.record(node);
    const [stage, next = 'return'] = stagesLeft(run, record);
    if (!stage) return run.ledger.update(node, { state: 'returning', work: run.work });
    const gates = allGates.filter((gate) => gate.stage === stage);
    const resumed = record?.state === 'running' && record.stage === stage;
    if (parked && record?.state === 'running') await run.view.refreshAllocationsOf(jobKey(parked));

    if (!resumed) {
      const ready = await isSecure(run, node);
      const [holder] = record?.stage ? [] : otherHolders(run, node);
      if (holder) return giveUp(run, node, `the run ${holder.run} has taken it`);
      if (!ready || !parked || gates.length === 0 || !isGated(run, parked, gates))
        return run.ledger.update(node, { state: 'out' });
      run.signal.throwIfAborted();
      await run.ledger.update(node, { state: 'running', stage, work: run.work });
    }
    if (!parked || (resumed && hasUnstarted(run, parked, gates) && !(await isSecure(run, node)))) {
      await closeGates(run, gates);
      return run.failNode(node, {
        unknown: true,
        message: `it was reopened or lost while ${STAGE_NAMES[stage]} was starting`,
      });
    }

    run.step(stage, [node]);
    const result = await runStage(run, node, { stage, parked, gates, waveSize });
    if (result.is === 'reborn') return handOverToTwin(run, node, result.twin, next);
    if (result.is !== 'passed') {
      await closeGates(run, allGates);
      return run.failNode(node, {
        message: result.message,
        exitCode: result.exitCode,
        unknown: result.is === 'unknown',
      });
    }
    if (result.skipped) run.say(`${node.name} needs no reboot`);
    await run.ledger.update(node, next === 'return' ? { state: 'returning', resumeAt: next } : { resumeAt: next });
    if (next === 'return') return;
  }
}

function hasUnstarted(run: Run, parked: JobRef, gates: readonly Gate[]): boolean {
  const untouched = ({ group, task }: Gate): boolean => !hasStarted(allocationOf(run, parked, group)?.tasks?.[task]);
  return (
    gates.some((gate) => gate.stage !== 'reboot' && untouched(gate)) || (gates.length > 0 && gates.every(untouched))
  );
}

/** The first promise, on Nomad's own word and not the mirror's: cordoned, and nothing left on it. */
async function isSecure(run: Run, { id, name }: NodeRef): Promise<boolean> {
  // In this order, since nothing can be placed after the cordon has been seen.
  const [node] = await Promise.all([run.view.refreshNode(id), run.journal.refresh()]);
  const allocations = await run.view.refreshAllocationsOn(id);
  const deadline = (run.view.vanishedAt.get(id) ?? -Infinity) + UNSEEN_STOP_MS;
  if (run.clock.now() < deadline) {
    await run.until({ subject: name, deadline }, () => 'the tasks of a purged job may still be stopping');
    return isSecure(run, { id, name });
  }
  return isReady(node) && !node.eligible && allocations.every((each) => hasEnded(each) || !mustLeave(run.policy, each));
}

/** A node that lost its state in the reboot is a new one to Nomad. It takes over the record. */
async function handOverToTwin(run: Run, old: NodeRef, twin: NodeRef, resumeAt: Stage | 'return'): Promise<void> {
  run.say(`${old.name} is back with the new ID ${twin.id}`);
  const { work, consulSet, hooked, startedAt } = run.record(old) ?? {};
  if (!run.record(twin)?.stage) {
    const state = resumeAt === 'return' ? 'returning' : 'out';
    await takeHolds(run, [twin], 'wave', () => ({
      state,
      stage: 'reboot',
      resumeAt,
      work,
      consulSet,
      hooked,
      startedAt,
    }));
    await run.nomad.setEligible(twin.id, false);
  }
  run.finishedNodes?.add(old.id);
  await unpark(run, old);
  await run.ledger.forget(old);
}
