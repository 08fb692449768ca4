import { DateTime } from 'luxon';
import type { Policy } from '../manifest/policy';
import { WEEKDAYS, type Window } from '../model/window';

const minutesOf = (time: string): number => time.split(':').reduce((total, part) => total * 60 + Number(part), 0);

/** Goes by the zone's wall clock, so a night on which the clocks change has a shorter or a longer window. */
export function isInWindow(window: Window, now: number): boolean {
  const { weekday, hour, minute } = DateTime.fromMillis(now, { zone: window.timeZone });
  const today = weekday - 1;
  const opensOn = (day: number): boolean => window.days.some((each) => each === WEEKDAYS.at(day));
  const time = hour * 60 + minute;
  const [start, end] = [minutesOf(window.start), minutesOf(window.end)];
  if (start < end) return opensOn(today) && time >= start && time < end;
  return (opensOn(today) && time >= start) || (opensOn(today - 1) && time < end);
}

export function lengthOf({ start, end }: Window): number {
  const minutes = minutesOf(end) - minutesOf(start);
  return (minutes > 0 ? minutes : minutes + 24 * 60) * 60_000;
}

export const describeWindows = (windows: readonly Window[]): string => windows.map(describeWindow).join(', or ');

function describeWindow({ days, start, end, timeZone }: Window): string {
  return `${days.length === WEEKDAYS.length ? 'every day' : days.join(', ')} from ${start} to ${end} ${timeZone}`;
}

export const windowsOf = ({ window = [] }: Policy): readonly Window[] => [window].flat();

export const blackoutAt = ({ blackouts }: Policy, now: number): Policy['blackouts'][number] | undefined =>
  blackouts.find(({ startsAt, endsAt }) => now >= startsAt && now < endsAt);

/** Why no node may start at this time, if none may. */
export function whyNotNow(policy: Policy, now: number): string | undefined {
  const blackout = blackoutAt(policy, now);
  if (blackout) return `no node starts in the blackout from ${blackout.from} to ${blackout.to} ${blackout.timeZone}`;
  const windows = windowsOf(policy);
  if (windows.length === 0 || windows.some((window) => isInWindow(window, now))) return undefined;
  return `nodes start only ${describeWindows(windows)}`;
}

/** The next time after `now` at which a window opens or a blackout ends, and nodes may start. One window of each of `others` must be open too. */
export function nextOpening(
  policy: Policy,
  now: number,
  others: readonly (readonly Window[])[] = [],
): number | undefined {
  const ends = policy.blackouts.map(({ endsAt }) => endsAt).filter((end) => end > now);
  const windows = [...windowsOf(policy), ...others.flat()];
  const isOpen = (time: number): boolean =>
    !whyNotNow(policy, time) && others.every((owned) => owned.some((window) => isInWindow(window, time)));
  const inOrder = (times: number[]): number[] => [...new Set(times)].sort((a, b) => a - b);
  let lookedUpTo = now;
  for (const from of inOrder([now, ...ends]).filter((time) => !blackoutAt(policy, time))) {
    const starts = inOrder(windows.flatMap((window) => startsNear(window, from)));
    const last = starts.at(-1) ?? Infinity;
    const times = inOrder([...ends, ...starts]).filter((time) => time > lookedUpTo && time <= last);
    const opening = times.find(isOpen);
    if (opening !== undefined) return opening;
    lookedUpTo = last;
  }
  return undefined;
}

/** Over more than two weeks, since a change of the clocks may swallow a whole window. */
function startsNear({ start, days, timeZone: zone }: Window, from: number): number[] {
  const [hour, minute] = start.split(':').map(Number);
  return Array.from({ length: 15 }, (_, day) => DateTime.fromMillis(from, { zone }).plus({ day }))
    .filter(({ weekday }) => days.some((day) => day === WEEKDAYS[weekday - 1]))
    .map((day) => day.startOf('day').set({ hour, minute }).toMillis());
}

/** Whether no window is long enough for the grace, which must then go on between two of them. */
export const graceOutlastsWindows = (policy: Policy): boolean =>
  policy.window !== undefined && windowsOf(policy).every((window) => policy.grace >= lengthOf(window));
