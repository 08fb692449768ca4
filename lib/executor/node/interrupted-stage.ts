// What becomes of a stage that has begun, when its run stops. No task is killed.
import { jobKey } from '../../model/cluster';
import { type Attempt, type NodeRecord, type Stage, STAGES } from '../../model/node-record';
import type { Kit } from '../kit';
import { SCRIPT_NAMES } from '../node-job/endings';
import type { Gate, Gates } from '../node-job/gates';
import { hideValuesOfParked } from '../node-job/job-values';
import { cannotReboot, type ParkedJobs } from '../node-job/parked-jobs';
import type { TaskStates } from '../node-job/task-states';
import { localAtWork } from '../node-job/tasks-at-work';
import { passStage, withdrawGate } from './life';
import { keepOutputs } from './outputs';

interface Uses extends Kit {
  readonly gates: Gates;
  readonly parkedJobs: ParkedJobs;
  readonly taskStates: TaskStates;
}

/** `free`: nothing has run on the node, or all has passed, so it may be put back. */
type NodeLeft =
  | { readonly is: 'at work'; readonly why: string }
  | { readonly is: 'free' }
  | { readonly is: 'failed' | 'unknown'; readonly message: string };

const leftToRun = (stage: Stage): NodeLeft => ({
  is: 'at work',
  why: `${SCRIPT_NAMES[stage]} was started, and is left to run`,
});

/** Gives all of the job's gates. The reboot's stays open, since its task must start again after the boot. */
async function closeGates({ gates, parkedJobs }: Uses, { parked }: NodeRecord): Promise<readonly Gate[]> {
  const all = parked ? await parkedJobs.gatesOf(parked) : [];
  await gates.close(all.filter((gate) => gate.stage !== 'reboot'));
  return all;
}

/** The next process of the run takes it up again. */
export async function stopFollowingStage(use: Uses, record: NodeRecord, { stage }: Attempt): Promise<NodeLeft> {
  await closeGates(use, record);
  return leftToRun(stage);
}

/** For an abort, which takes the result of a stage that has ended. */
export async function concludeStage(
  use: Uses,
  record: NodeRecord,
  { stage, tried, bootId }: Attempt,
): Promise<NodeLeft> {
  const { view, records, gates, taskStates } = use;
  const { parked } = record;
  const all = await closeGates(use, record);
  if (!parked) {
    const message = `the process that ran ${SCRIPT_NAMES[stage]} has ended without its result`;
    if (localAtWork(use, record)) return leftToRun(stage);
    // They are only deleted, since without the job nothing tells which values are secret.
    if (record.local) await use.machine.takeOutputs(record.local);
    return { is: 'unknown', message };
  }

  const own = all.filter((gate) => gate.stage === stage);
  await Promise.all([view.refreshNode(record.id), view.refreshAllocationsOf(jobKey(parked))]);
  let state = await taskStates.stateOf(parked, own);
  if (state.is !== 'passed' && !('message' in state) && cannotReboot(record, own)) state = { is: 'gated' };
  else if (state.is === 'gated') {
    await gates.close(all);
    state = await taskStates.settledStateOf(parked, own);
  }
  if (state.is === 'running' && (await taskStates.isStranded(parked, own))) {
    state = { is: 'failed', message: `the run was stopped between the tasks of ${SCRIPT_NAMES[stage]}` };
  }
  if (state.is === 'running' || state.is === 'unreachable') {
    // A reboot that started just as its gate closed needs it again, to report the new boot ID.
    if (stage === 'reboot' && state.is === 'running') await gates.open(own, bootId);
    return { is: 'at work', why: `${SCRIPT_NAMES[stage]} is left to run` };
  }
  await gates.close(all);
  const outputs = taskStates.takeOutputs(parked, own);
  if (outputs && (await hideValuesOfParked(use.nomad, parked, records.run ?? records)))
    await keepOutputs(use, record, stage, outputs);
  if ('message' in state) return state;
  if (state.is === 'gated' && stage === 'job' && !tried) {
    await records.update(record, withdrawGate);
    return { is: 'free' };
  }
  const next = STAGES.find((each, i) => i > STAGES.indexOf(stage) && all.some((gate) => gate.stage === each));
  const resumeAt = state.is === 'passed' ? (next ?? 'return') : stage;
  await records.update(record, passStage(resumeAt));
  if (resumeAt === 'return') return { is: 'free' };
  return { is: 'failed', message: `the run was aborted before ${SCRIPT_NAMES[resumeAt]}` };
}
