// What a run does to the journal before its first node, and how it hears of `abort` and `release` after that.
import type { Journal } from '../../journal/journal';
import type { NodeUpdate, RunRecords } from '../../journal/run-records';
import { satisfies } from '../../manifest/identity';
import { eachAtOnce } from '../../model/async';
import type { Clock } from '../../model/clock';
import type { NodeRef } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { attemptOf, hasFailed, isInFlight, sameWork, workIn, type NodeRecord } from '../../model/node-record';
import type { Situation } from '../../planner/situation';
import { mayRetry } from '../../planner/triage';
import { releasedMidway } from '../cordons/cordons';
import { retry, supersede } from '../node/life';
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

interface Watching {
  readonly clock: Clock;
  readonly journal: Journal;
  readonly records: RunRecords;
  readonly waits: Waits;
  readonly findReleased: () => NodeRef | undefined;
}

/** Stops the run on an `abort`, or on a `release` of a node that is being emptied. */
export async function watchJournal({ clock, journal, records, waits, findReleased }: Watching): Promise<void> {
  const { signal } = waits;
  const { name: subject } = records;
  try {
    while (!signal.aborted) {
      const released = findReleased();
      if (records.abort) throw Problem.of({ code: 'aborted', subject, message: `${subject} was aborted` });
      if (released) throw releasedMidway(subject, released);
      await clock.sleep(JOURNAL_POLL_MS, signal);
      if (!signal.aborted) await journal.refresh();
    }
  } catch (error) {
    if (waits.signal === signal) waits.stop(error);
  }
}
