// A schedule's firings, each of which is a revision of its own.
import { CronExpressionParser, type CronExpression } from 'cron-parser';
import { z } from 'zod';
import { messageOf } from '../model/words';
import { timeZone } from './times';
import { shortText } from './values';

const firingsOf = (cron: string, tz: string, from: number): CronExpression =>
  // Every controller must get the same times from an `H`.
  CronExpressionParser.parse(cron, { currentDate: from, tz, hashSeed: cron });

const cron = shortText.trim().superRefine((written, context) => {
  const reject = (why: string): void =>
    context.addIssue({ code: 'custom', message: `must be a cron expression such as '0 2 * * sat', but ${why}` });
  const fields = written.split(/\s+/).length;
  if (fields !== 5 && !/^@(hourly|daily|weekly|monthly|yearly)$/.test(written)) return reject('it needs five fields');
  try {
    firingsOf(written, 'UTC', 0).next();
  } catch (error) {
    reject(`no time fits it: ${messageOf(error)}`);
  }
});

interface DayFields {
  readonly ofMonth: string;
  readonly ofWeek: string;
  /** The expression with other days. */
  readonly with: (ofMonth: string, ofWeek: string) => string;
}

/** Given only if both are limited. It then fires on the days of either. */
export function dayFieldsOf(cron: string): DayFields | undefined {
  const [minute, hour, ofMonth = '*', month, ofWeek = '*'] = cron.trim().split(/\s+/);
  if ([ofMonth, ofWeek].some((field) => field === '*' || field === '?')) return undefined;
  return { ofMonth, ofWeek, with: (days, weekdays) => [minute, hour, days, month, weekdays].join(' ') };
}

export const scheduleSchema = z.strictObject({ cron, timeZone });
export type Schedule = z.output<typeof scheduleSchema>;

export const firingAfter = ({ cron, timeZone }: Schedule, time: number): number =>
  firingsOf(cron, timeZone, time).next().getTime();

/** The latest of the firings after `since` that are due, since missed ones count as one. */
export function firingDue(schedule: Schedule, since: number, now: number): number | undefined {
  const first = firingAfter(schedule, since);
  if (first > now) return undefined;
  return Math.max(
    first,
    firingsOf(schedule.cron, schedule.timeZone, now + 1)
      .prev()
      .getTime(),
  );
}

export function firedAt<M extends { readonly revision?: string }>(manifest: M, firing: number): M {
  const minute = `${new Date(firing).toISOString().slice(0, 16)}Z`;
  return { ...manifest, revision: manifest.revision === undefined ? minute : `${manifest.revision} of ${minute}` };
}
