// When nodes may start: windows and blackouts.
import { DateTime, IANAZone } from 'luxon';
import { z } from 'zod';
import { WEEKDAYS } from '../model/window';
import { shortText, text } from './values';

export const timeZone = text
  .refine((zone) => IANAZone.isValidZone(zone), "must be a time zone such as 'Europe/Berlin'")
  .default('UTC');

const MOST_WINDOWS = 100;

const timeOfDay = text.regex(/^([01]?\d|2[0-3]):[0-5]\d$/, "must be a time of day from '00:00' (midnight) to '23:59'");

const windowSchema = z.strictObject({
  days: z.array(z.enum(WEEKDAYS)).min(1, 'must name a day; leave it out for every day').readonly().default(WEEKDAYS),
  start: timeOfDay,
  end: timeOfDay,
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
