export const WEEKDAYS = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'] as const;
export type Weekday = (typeof WEEKDAYS)[number];

/** It opens on each of its days, and may last into the next. */
export interface Window {
  readonly days: readonly Weekday[];
  readonly start: string;
  readonly end: string;
  readonly timeZone: string;
}

export const DAY_NAMES = ['monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday', 'sunday'];

/** Such as `sat,sun` or `Mon-Fri`. */
export function parseDays(text: string): Weekday[] | undefined {
  const days: Weekday[] = [];
  for (const part of text.toLowerCase().replace(/ ?- ?/g, '-').split(/[, ]+/).filter(Boolean)) {
    const ends = part
      .split('-')
      .map((word) => DAY_NAMES.findIndex((name) => word.length >= 3 && name.startsWith(word)));
    const [first = -1, last = first] = ends;
    if (ends.length > 2 || ends.includes(-1)) return undefined;
    days.push(...[...WEEKDAYS, ...WEEKDAYS].slice(first, (last < first ? last + 7 : last) + 1));
  }
  return days.length > 0 ? [...new Set(days)] : undefined;
}
