// Windows and blackouts as docs/policy.md has them: all by the wall clock of their zone.
import type { RawManifest } from './rules';

interface Window {
  readonly days?: readonly string[];
  readonly start: string;
  readonly end: string;
  readonly timeZone?: string;
}

interface Blackout {
  readonly from: string;
  readonly to: string;
  readonly timeZone?: string;
}

const DAY_MS = 86_400_000;
const DAYS = ['sun', 'mon', 'tue', 'wed', 'thu', 'fri', 'sat'];

/** Why no node may start at this time, if none may. */
export function closure({ policy }: RawManifest, at: number): string | undefined {
  const windows = [policy?.window ?? []].flat() as Window[];
  if (((policy?.blackouts ?? []) as Blackout[]).some((each) => isInBlackout(each, at))) return 'in a blackout';
  return windows.length === 0 || windows.some((each) => isInWindow(each, at)) ? undefined : 'outside its windows';
}

/** For an owner's window such as `sat,sun 22:00-04:00 Europe/Berlin`. It gives no verdict on any other spelling. */
export function isOutside(written: string | undefined, at: number): boolean {
  const [, days, start, end, timeZone] =
    /^(?:([a-z]{3}(?:,[a-z]{3})*) )?(\d\d:\d\d)-(\d\d:\d\d)(?: (\w+\/\w+|UTC))?$/.exec(written ?? '') ?? [];
  return Boolean(start && end && !isInWindow({ days: days?.split(','), start, end, timeZone }, at));
}

/** What the zone's clocks show, as the time at which those of UTC show the same. Swedish dates are ISO dates. */
const wallClock = (at: number, timeZone = 'UTC'): number =>
  Date.parse(`${new Date(at).toLocaleString('sv-SE', { timeZone }).replace(' ', 'T')}Z`);

function isInWindow({ days = DAYS, start, end, timeZone }: Window, at: number): boolean {
  const now = wallClock(at, timeZone);
  const [opens, closes] = [start, end].map((time) => Date.parse(`1970-01-01T${time}Z`)) as [number, number];
  const today = now - (now % DAY_MS);
  return [today, today - DAY_MS].some(
    (day) =>
      days.includes(DAYS[new Date(day).getUTCDay()]!) &&
      now >= day + opens &&
      now < day + closes + (closes <= opens ? DAY_MS : 0),
  );
}

function isInBlackout({ from, to, timeZone }: Blackout, at: number): boolean {
  const since = (written: string): number => {
    const time = (isDate(written) ? `${written}T00:00` : written).replace(' ', 'T');
    return /(Z|[+-]\d\d:\d\d)$/.test(time) ? at - Date.parse(time) : wallClock(at, timeZone) - Date.parse(`${time}Z`);
  };
  return since(from) >= 0 && since(to) < (isDate(to) ? DAY_MS : 0);
}

const isDate = (written: string): boolean => !written.includes(':');
