import { type Evaluation, jobKey, type JobRef } from '../model/cluster';
import { Problem } from '../model/finding';
import type { Kit } from './kit';

const SCHEDULING_LIMIT_MS = 120_000;
/** Its event usually comes first, and saves the read. */
const READ_EVERY_MS = 2000;

/** Waits for the scheduler to have dealt with an evaluation, or for `early` to say that it has. */
export async function awaitEvaluation(
  { nomad, view, clock, waits }: Kit,
  job: JobRef,
  id: string,
  early = (): boolean => false,
): Promise<Evaluation | undefined> {
  const key = jobKey(job);
  let evaluation: Evaluation | undefined;
  let readAt = clock.now();
  const everyMs = (): number => (view.current ? READ_EVERY_MS : READ_EVERY_MS / 10);
  const deadline = clock.now() + SCHEDULING_LIMIT_MS;
  const wait = { subject: `the scheduler, for ${job.jobId}`, keys: [key], everyMs, deadline, quiet: true };
  const late = await waits.until(wait, async () => {
    const heard = view.latestEvaluation(key);
    if (heard?.id === id) evaluation = heard;
    if (early() || heard?.id === id) return undefined;
    if (!heard && clock.now() - readAt < everyMs()) return 'its evaluation is pending';
    readAt = clock.now();
    evaluation = await nomad.evaluation(id, job.namespace);
    return !early() && evaluation?.status === 'pending' ? 'its evaluation is pending' : undefined;
  });
  if (!late) return evaluation;
  const message = `Nomad's scheduler has not dealt with ${key} in ${SCHEDULING_LIMIT_MS / 1000}s`;
  const remedy = 'see `nomad eval list`, then run it again';
  throw Problem.of({ code: 'scheduler-stalled', subject: key, message, remedy });
}
