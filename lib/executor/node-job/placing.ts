import { ApiError } from '../../clients/http';
import type { JobDocument } from '../../clients/job-document';
import { jobKey, type JobRef, type PlacementFailure } from '../../model/cluster';
import { awaitEvaluation } from '../evaluations';
import type { Kit } from '../kit';
import type { ParkedJobs } from './parked-jobs';
import type { TaskStates } from './task-states';

interface Uses extends Kit {
  readonly parkedJobs: ParkedJobs;
  readonly taskStates: TaskStates;
}

/** Registers a job of ours, and waits until all its tasks are at their gates. Gives why they are not, if they are not. */
export async function place(use: Uses, ref: JobRef, document: JobDocument): Promise<PlacementFailure | undefined> {
  const { nomad, view, parkedJobs, taskStates } = use;
  const gates = parkedJobs.remember(ref, document);
  const placed = (): boolean => taskStates.isGated(ref, gates);
  const evaluationId = await submit(document, (each) => nomad.register(each));
  const evaluation = await awaitEvaluation(use, ref, evaluationId, placed);
  if (!placed()) await view.refreshAllocationsOf(jobKey(ref));
  const [failure] = evaluation?.failures.values() ?? [];
  return placed() ? undefined : (failure ?? { kind: 'unsuited', reasons: [] });
}

/** Sends a parked job, and again without `MaxClientDisconnect` if the servers reject that beside `Disconnect`. */
export function submit<T>(job: JobDocument, send: (job: JobDocument) => Promise<T>): Promise<T> {
  return send(job).catch((error: unknown) => {
    if (!(error instanceof ApiError) || !/max_?client_?disconnect/i.test(error.text)) throw error;
    return send({ ...job, TaskGroups: job.TaskGroups.map((group) => ({ ...group, MaxClientDisconnect: null })) });
  });
}
