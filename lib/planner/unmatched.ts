// The one rule for every list of names, values or patterns. A value that matches nothing is named. It is refused if it
// nearly matches something, and else only warned of, since what has been retired stays in lists.
import { readAcceptance } from '../manifest/accept';
import { doubtsIn, JOB_PATTERN_FIELDS } from '../manifest/doubts';
import { scheduleOf } from '../manifest/kinds';
import type { Manifest } from '../manifest/manifest';
import { dayFieldsOf } from '../manifest/schedule';
import { findingOf } from '../manifest/validate';
import { jobKey, type JobRef } from '../model/cluster';
import { type Finding, refusal, warning } from '../model/finding';
import { clip, some } from '../model/words';
import { Known } from './near-match';

/** The values of one list that match nothing. */
export interface Unmatched {
  readonly field: string;
  readonly noun: 'node' | 'job' | "node's key";
  /** The whole list. */
  readonly written: readonly string[];
  readonly values: readonly string[];
  /** What a value is a slip of, as it would be written in the list. Empty if it is none. */
  readonly meantBy: (value: string) => readonly string[];
  readonly nearest: (value: string) => string | undefined;
}

export interface Stakes {
  /** Whether a slip in this value could harm or leave out anything now. */
  readonly matters: (value: string) => boolean;
  /** What to do about the list's only value, if it is gone for good. */
  readonly ifGone?: string;
  /** It selects nodes that are yet to come, so only a slip is worth a word. */
  readonly expected?: boolean;
}

const MOST_JUDGED = 1000;
const MOST_SHOWN = 5;

const shown = (value: string): string => clip(JSON.stringify(value), 100);

export function unmatchedFindings(list: Unmatched, { matters, ifGone, expected }: Stakes): Finding[] {
  const { field, noun, values } = list;
  const written = new Set(list.written);
  const code = 'no-match';
  const slips = new Map<string, readonly string[]>();
  for (const value of values.slice(0, MOST_JUDGED)) {
    const meant = list.meantBy(value);
    // With both spellings in the list, nothing is left out.
    if (meant.some((each) => !written.has(each))) slips.set(value, meant);
  }
  const gone = (written.size === 1 && ifGone) || 'take it out';
  const findings = [...slips].slice(0, MOST_SHOWN * 4).map(([value, meant]) =>
    (!expected && matters(value) ? refusal : warning)({
      code,
      subject: field,
      message: `${field} has ${shown(value)}, which matches no ${noun}; did you mean ${meant.map(shown).join(', ')}?`,
      remedy: `write ${meant.map(shown).join(', ')} in its place; or, if ${shown(value)} is right, ${gone}`,
    }),
  );
  const others = expected ? [] : values.filter((value) => !slips.has(value));
  if (others.length === 0) return findings;
  const details = others.slice(0, MOST_SHOWN).flatMap((value) => {
    const nearest = list.nearest(value);
    return nearest === undefined ? [] : `the nearest to ${shown(value)} is ${shown(nearest)}`;
  });
  const message = `${field} has ${some(others.map(shown), MOST_SHOWN * 2)}, which ${others.length > 1 ? 'match' : 'matches'} no ${noun}`;
  return [...findings, warning({ code, subject: field, message, details, remedy: `mend it, or ${gone}` })];
}

export interface JobList {
  readonly field: string;
  readonly written: readonly string[];
}

export function jobListsOf({ policy, accept = [] }: Manifest): JobList[] {
  return [
    ...JOB_PATTERN_FIELDS.map((field) => ({ field: `policy.${field}`, written: policy[field] })),
    { field: 'accept', written: accept },
  ].flatMap(({ field, written }) => (typeof written === 'boolean' || written.length === 0 ? [] : { field, written }));
}

export function unmatchedJobs(lists: readonly JobList[], jobs: readonly JobRef[]): Unmatched[] {
  const [ids, keys] = [new Known(jobs.map(({ jobId }) => jobId)), new Known(jobs.map(jobKey))];
  const matches = (pattern: string): boolean =>
    pattern === '*' || ids.matching(pattern).length > 0 || (pattern.includes('/') && keys.matching(pattern).length > 0);
  const meantBy = (pattern: string): string[] => {
    const spelt = [ids.meantBy(pattern), pattern.includes('/') ? keys.meantBy(pattern) : []].find((each) => each[0]);
    const id = pattern.slice(pattern.indexOf('/') + 1);
    // The same job, in another namespace.
    return (
      spelt ??
      jobs
        .filter(({ jobId }) => jobId === id)
        .map(jobKey)
        .slice(0, 1)
    );
  };
  return lists
    .map(({ field, written }): Unmatched => {
      const patternOf = (value: string): string => (field === 'accept' ? readAcceptance(value).jobs : value);
      const codeOf = (value: string): string => value.slice(0, value.length - patternOf(value).length);
      return {
        ...{ field, written, noun: 'job' },
        values: written.filter((value) => !matches(patternOf(value))),
        meantBy: (value) => meantBy(patternOf(value)).map((each) => codeOf(value) + each),
        nearest: (value) => (value.includes('/') ? keys : ids).nearest(patternOf(value)),
      };
    })
    .filter(({ values }) => values.length > 0);
}

/** What a module was given, or an earlier release has stored, has not been refused before. */
export function doubtFindings(manifest: Manifest): Finding[] {
  const doubts = doubtsIn(manifest).map((doubt) => {
    const { subject, message, remedy } = findingOf(doubt);
    return refusal({ code: 'ambiguous', subject, message, remedy });
  });
  const days = dayFieldsOf(scheduleOf(manifest)?.cron ?? '');
  if (!days || doubts.length > 0) return doubts;
  const message = `the schedule fires on the days ${days.ofMonth} of a month, and also on every ${days.ofWeek}`;
  const remedy = "cron takes either field; the first Saturday of a month is '* * sat#1' in the last three";
  return [warning({ code: 'ambiguous', subject: 'schedule.cron', message, remedy })];
}
