import { WEEKDAYS, type Window } from '../manifest/policy';

const minutesOf = (time: string): number => time.split(':').reduce((total, part) => total * 60 + Number(part), 0);

/** Goes by the zone's wall clock, so a night on which the clocks change has a shorter or a longer window. */
export function isOpen(window: Window, now: number): boolean {
  const clock = { weekday: 'short', hour: 'numeric', minute: 'numeric', hourCycle: 'h23' } as const;
  const parts = new Intl.DateTimeFormat('en-US', { ...clock, timeZone: window.timeZone }).formatToParts(now);
  const part = (type: string): string => parts.find((each) => each.type === type)?.value.toLowerCase() ?? '';
  const today = WEEKDAYS.findIndex((day) => day === part('weekday'));
  const opensOn = (day: number): boolean => window.days.some((each) => each === WEEKDAYS.at(day));
  const time = minutesOf(`${part('hour')}:${part('minute')}`);
  const [start, end] = [minutesOf(window.start), minutesOf(window.end)];
  if (start < end) return opensOn(today) && time >= start && time < end;
  return (opensOn(today) && time >= start) || (opensOn(today - 1) && time < end);
}

export function lengthOf({ start, end }: Window): number {
  const minutes = minutesOf(end) - minutesOf(start);
  return (minutes > 0 ? minutes : minutes + 24 * 60) * 60_000;
}

export function describeWindow({ days, start, end, timeZone }: Window): string {
  return `${days.length === WEEKDAYS.length ? 'every day' : days.join(', ')} from ${start} to ${end} ${timeZone}`;
}
