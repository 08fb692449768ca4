// How a run hears of `abort`, of `release` and of a newer revision.
import type { Journal } from '../../journal/journal';
import type { RunRecords } from '../../journal/run-records';
import type { Clock } from '../../model/clock';
import type { NodeRef } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { type WorkDigests, sameDigests } from '../../model/node-record';
import { releasedMidway } from '../cordons/cordons';
import type { RunSpec } from '../run-spec';
import type { Waits } from '../waits';

const JOURNAL_POLL_MS = 2000;
export const abortedProblem = (subject: string): Problem =>
  Problem.of({ code: 'aborted', subject, message: `${subject} was aborted` });

/** While a run has no lease, as in a grace, a newer revision may take its name over. */
export const isSuperseded = ({ run }: RunRecords, digests: WorkDigests): boolean =>
  run !== undefined && !sameDigests(run.work, digests);

export function supersededProblem(subject: string): Problem {
  const message = `another revision or job of ${subject} was applied meanwhile, and goes on in its place`;
  return Problem.of({ code: 'superseded', subject, message });
}
interface Watching {
  readonly spec: RunSpec;
  readonly clock: Clock;
  readonly journal: Journal;
  readonly records: RunRecords;
  readonly waits: Waits;
  readonly findReleased: () => NodeRef | undefined;
}

/** Stops the run on an `abort`, a newer revision, or a `release` of a node that is being emptied. */
export async function watchJournal({ spec, clock, journal, records, waits, findReleased }: Watching): Promise<void> {
  const { signal } = waits;
  const { name: subject } = records;
  try {
    while (!signal.aborted) {
      const released = findReleased();
      if (records.abort) throw abortedProblem(subject);
      if (spec.leased && isSuperseded(records, spec.digests)) throw supersededProblem(subject);
      if (released) throw releasedMidway(subject, released);
      await clock.sleep(JOURNAL_POLL_MS, signal);
      if (!signal.aborted) await journal.refresh();
    }
  } catch (error) {
    if (waits.signal === signal) waits.stop(error);
  }
}
