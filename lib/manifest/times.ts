// When nodes may start: windows and blackouts.
import { DateTime } from 'luxon';
import { z } from 'zod';
import { isRecord } from '../model/collections';
import { DAY_NAMES, parseDays, WEEKDAYS } from '../model/window';
import { isZone, zoneAdvice } from '../model/zones';
import { anyCase, either, spelt, type Spelling, textsLike } from './spelling';
import { shortText, text } from './values';

export const timeZone = text
  .refine(isZone, {
    error: ({ input }) => `must be a time zone such as ${zoneAdvice(String(input)) ?? "'Europe/Berlin'"}`,
  })
  .default('UTC');

const MOST_WINDOWS = 100;

const timeOfDay = text.regex(/^([01]?\d|2[0-3]):[0-5]\d$/, "must be a time of day from '00:00' (midnight) to '23:59'");

const WITH_SECONDS = textsLike(String.raw`((?:[01]?\d|2[0-3]):[0-5]\d):00`, (_, time) => time);
/** People disagree on what 12 am is. */
const AM_OR_PM = textsLike(String.raw`(0?[1-9]|1[01])(:[0-5]\d)? ?([aApP])[mM]`, (_, hour, minutes = ':00', half) => {
  return String(Number(hour) + (half.toLowerCase() === 'p' ? 12 : 0)).padStart(2, '0') + minutes;
});
/** Only for an end. As a start, it could be on the day that is named or on the next. */
const END_OF_DAY = textsLike('24:00(?::00)?', () => '00:00');

const DAY = anyCase(DAY_NAMES.map((name) => name.slice(0, 3))) + '[a-zA-Z]*';
const DAYS = textsLike(`${DAY}(?:(?: ?- ?|[, ]+)${DAY})*`, parseDays);
/** An item such as `Mon-Fri` stands for several. */
const LIST_OF_DAYS: Spelling = {
  ...DAYS,
  clean: (value, typed) => {
    const clean = (item: unknown): unknown => DAYS.clean(item, typed);
    return Array.isArray(value) ? value.flatMap((item) => (Array.isArray(item) ? [item] : clean(item))) : clean(value);
  },
};
const weekday = spelt(z.enum(WEEKDAYS), { clean: (value) => value, also: DAYS.also });

const windowSchema = z.strictObject({
  days: spelt(z.array(weekday), LIST_OF_DAYS)
    .min(1, 'must name a day; leave it out for every day')
    .readonly()
    .default(WEEKDAYS),
  start: spelt(timeOfDay, either(WITH_SECONDS, AM_OR_PM)),
  end: spelt(timeOfDay, either(WITH_SECONDS, AM_OR_PM, END_OF_DAY)),
  timeZone,
});

export const windowsSchema = z.union([
  windowSchema,
  z
    .array(windowSchema)
    .min(1, 'must not be an empty list; leave it out for any time')
    .max(MOST_WINDOWS, `must be at most ${MOST_WINDOWS} windows`)
    .readonly(),
]);

const momentOf = (written: string, zone = 'UTC'): DateTime => DateTime.fromISO(written.replace(' ', 'T'), { zone });

const moment = shortText.refine(
  (written) => /^\d{4}-\d\d-\d\d([T ]\d\d:|$)/.test(written) && momentOf(written).isValid,
  "must be a date that exists, such as '2026-12-24', or a time such as '2026-12-24T18:00'",
);

export const blackoutSchema = z
  .strictObject({ from: moment, to: moment, timeZone })
  .transform((blackout) => {
    const { from, to, timeZone: zone } = blackout;
    // A date stands for the whole of that day.
    const end = momentOf(to, zone).plus({ days: to.includes(':') ? 0 : 1 });
    return { ...blackout, startsAt: momentOf(from, zone).toMillis(), endsAt: end.toMillis() };
  })
  .refine(({ startsAt, endsAt }) => startsAt < endsAt, { path: ['to'], error: 'must be later than from' });

export type Blackout = z.output<typeof blackoutSchema>;

type Zoned = { readonly timeZone?: unknown };

export interface WrittenTimes {
  readonly policy?: { readonly window?: Zoned | readonly Zoned[]; readonly blackouts?: readonly Zoned[] };
  readonly schedule?: Zoned;
}

/** The zones that a time without one could be in: those of the windows, or else the schedule's. */
function statedZones({ policy, schedule }: WrittenTimes): string[] {
  const stated = (times: readonly (Zoned | undefined)[]): string[] => [
    ...new Set(times.flatMap((each) => (typeof each?.timeZone === 'string' ? each.timeZone : []))),
  ];
  const ofWindows = stated([policy?.window].flat());
  return ofWindows.length > 0 ? ofWindows : stated([schedule]);
}

const lacksZone = ({ policy, schedule }: WrittenTimes): boolean =>
  [policy?.window, policy?.blackouts, schedule]
    .flat()
    .some((each) => isRecord(each) && !('$token' in each) && each.timeZone === undefined);

export const hasUnclearZone = (written: WrittenTimes): boolean => statedZones(written).length > 1 && lacksZone(written);

/** Gives each time that has no zone the one that the others state. It gives nothing if that changes nothing. */
export function withSharedZone<T extends WrittenTimes>(written: T): T | undefined {
  const [zone, another] = statedZones(written);
  if (!zone || another || !lacksZone(written)) return undefined;
  const fill = (times: unknown): unknown =>
    Array.isArray(times) ? times.map(fill) : isRecord(times) ? { ...times, timeZone: times.timeZone ?? zone } : times;
  const { policy = {}, schedule } = written;
  return {
    ...written,
    ...(schedule && { schedule: fill(schedule) }),
    policy: { ...policy, ...(policy.window && { window: fill(policy.window) }), blackouts: fill(policy.blackouts) },
  };
}
