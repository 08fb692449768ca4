// What differs from the revision that ran last, as far as the records tell.
import { uniq } from 'es-toolkit';
import { asDigest, isDigest } from '../manifest/review-settings';
import { sameDigests, sameJob, type WorkDigests } from '../model/node-record';
import type { Changes } from '../model/plan';
import { formatDuration } from '../model/words';

type Settings = Readonly<Record<string, string>>;

interface Revision {
  readonly work: WorkDigests;
  readonly revision?: string;
  /** The first release recorded none. */
  readonly settings?: Settings;
}

const LONGEST_KEPT = 200;
/** What an empty map of a job comes to. */
const EMPTY = asDigest({});

/** Short enough to be stored. */
export const keptSettings = (settings: Settings): Settings =>
  Object.fromEntries(
    Object.entries(settings).map(([field, value]) => [field, value.length > LONGEST_KEPT ? asDigest(value) : value]),
  );

/** `earlier` has the oldest first. */
export function changesSince(
  earlier: readonly Revision[],
  digests: WorkDigests,
  settings: Settings,
): Changes | undefined {
  const last = earlier.findLast((each) => !sameDigests(each.work, digests));
  if (!last) return undefined;
  const { revision: since, settings: before } = last;
  if (!before) {
    const job = sameJob(last.work, digests) ? 'the job is the same' : 'the job has changed';
    return { since, changes: [`${job}, and the records tell no more`] };
  }
  const now = keptSettings(settings);
  const changes = uniq([...Object.keys(before), ...Object.keys(now)])
    .filter((field) => field !== 'revision' && before[field] !== now[field])
    // Only an undo's settings have its script.
    .filter((field) => field !== 'job.undo' || before.state === now.state)
    .map((field) => describeChange(field, before[field] ?? unset(field), now[field] ?? unset(field)));
  return { since, changes };
}

const unset = (field: string): string => (field === 'state' ? JSON.stringify('applied') : EMPTY);

/** Settings hold these in milliseconds. */
const DURATIONS = new Set(['policy.grace', 'policy.deadline', 'policy.waveInterval', 'policy.maxDuration']);

function describeChange(field: string, before: string, now: string): string {
  const shown = (value: string): string =>
    DURATIONS.has(field) && /^\d+$/.test(value) ? formatDuration(Number(value)) : value;
  const [was, is] = [shown(before), shown(now)];
  if (was === EMPTY) return isDigest(is) ? `${field} is new` : `${field} is now ${is}`;
  if (is === EMPTY) return `${field} is gone`;
  return isDigest(was) || isDigest(is) ? `${field} has changed` : `${field} was ${was} and is ${is}`;
}
