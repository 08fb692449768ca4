// What a run does to the journal before its first node, and how it hears of `abort` and `release` after that.
import type { Nomad } from '../../clients/nomad';
import type { Journal } from '../../journal/journal';
import type { NodeUpdate, RunRecords } from '../../journal/run-records';
import { satisfies } from '../../manifest/identity';
import { eachAtOnce } from '../../model/async';
import type { Clock } from '../../model/clock';
import type { NodeRef } from '../../model/cluster';
import { Problem } from '../../model/finding';
import {
  attemptOf,
  hasFailed,
  isInFlight,
  sameWork,
  workIn,
  type NodeRecord,
  type Work,
} from '../../model/node-record';
import type { Situation } from '../../planner/situation';
import { mayRetry } from '../../planner/triage';
import { releasedMidway } from '../cordons/cordons';
import { retry, supersede } from '../node/life';
import type { RunSpec } from '../run-spec';
import type { Waits } from '../waits';

const JOURNAL_POLL_MS = 2000;

/** Failures that may be tried again are put back in line, and stages passed under other work no longer count. */
export async function takeUpRecords(
  records: RunRecords,
  own: readonly NodeRecord[],
  situation: Situation,
): Promise<void> {
  const { manifest, work } = situation;
  const update: NodeUpdate = (record) => {
    if (hasFailed(record) && !mayRetry(situation, record)) return record;
    const same = isInFlight(record) ? satisfies(workIn(record), manifest, work) : sameWork(workIn(record), work);
    const retried = hasFailed(record) ? retry(record) : record;
    return same || !attemptOf(record) || record.state === 'running' ? retried : supersede(retried);
  };
  await eachAtOnce(
    own.filter((record) => update(record) !== record),
    (record) => records.update(record, update),
  );
}

export const abortedProblem = (subject: string): Problem =>
  Problem.of({ code: 'aborted', subject, message: `${subject} was aborted` });

/** While a run has no lease, as in a grace, a newer revision may take its name over. */
export const isSuperseded = ({ run }: RunRecords, work: Work): boolean =>
  run !== undefined && !sameWork(run.work, work);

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
      if (spec.leased && isSuperseded(records, spec.work)) throw supersededProblem(subject);
      if (released) throw releasedMidway(subject, released);
      await clock.sleep(JOURNAL_POLL_MS, signal);
      if (!signal.aborted) await journal.refresh();
    }
  } catch (error) {
    if (waits.signal === signal) waits.stop(error);
  }
}

/** So that the nodes which a revision brings are never replaced by it. */
export async function noteBeginning(
  nomad: Nomad,
  records: RunRecords,
  { manifest, work: { revision } }: RunSpec,
): Promise<void> {
  if (manifest.kind === 'drain' || !manifest.job.replacedBy || records.beginning?.revision === revision) return;
  await records.setBeginning({ revision, index: await nomad.index() });
}
