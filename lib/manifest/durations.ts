import { z } from 'zod';
import { anyCase, either, spelt, type Spelling, textsLike, wordsInAnyCase } from './spelling';

const DAY_MS = 86_400_000;
const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: DAY_MS };
const AMOUNT = String.raw`\d+(?:\.\d+)?`;
const DURATION_PART = new RegExp(`(${AMOUNT})(ms|s|m|h|d)`, 'g');
const LONGEST_DURATION = 64;
/** Added to any date, it still gives one. */
const MOST_DAYS = 1_000_000;

export function parseDuration(text: string): number | undefined {
  if (text === '0') return 0;
  if (text === '' || text.length > LONGEST_DURATION || text.replace(DURATION_PART, '') !== '') return undefined;
  return [...text.matchAll(DURATION_PART)].reduce((ms, [, n, unit = '']) => ms + Number(n) * (UNIT_MS[unit] ?? 0), 0);
}

const UNIT_WORDS = ['millisecond', 'msec', 'second', 'sec', 'minute', 'min', 'hour', 'hr', 'day', 'week'];
/** A capital M may be a month. */
const UNIT = `(?:${anyCase(UNIT_WORDS)}[sS]?|ms|m|[sShHdDwW])`;
const TYPED_PART = `${AMOUNT} *${UNIT}`;

function cleanPart(amount: string, unit: string): string {
  if (unit.startsWith('w')) return `${Number(amount) * 7}d`;
  return amount + (/^(ms|milli)/.test(unit) ? 'ms' : unit.charAt(0));
}

const IN_WORDS = textsLike(` *${TYPED_PART}(?:(?:,? and |, | *)${TYPED_PART})* *`, (typed) =>
  [...typed.toLowerCase().matchAll(/([\d.]+) *([a-z]+)/g)].map(([, n = '', unit = '']) => cleanPart(n, unit)).join(''),
);

const ZERO: Spelling = { clean: (value) => (value === 0 ? '0' : value), also: [{ const: 0 }] };

/** A duration in milliseconds. The word `endless`, if there is one, gives Infinity. */
export function duration(endless?: string): z.ZodType<number, string> {
  const allowed = `a duration such as '90s', '1h30m' or '2d'${endless ? `, or '${endless}'` : ''}`;
  const complaint = (value: unknown): string => {
    const written = typeof value === 'string' || typeof value === 'number' ? String(value) : '';
    if (written.length > LONGEST_DURATION) return `must be at most ${LONGEST_DURATION} characters`;
    return /^\d+(\.\d+)?$/.test(written)
      ? `has no unit: write '${written}s' for seconds or '${written}m' for minutes`
      : `must be ${allowed}`;
  };
  const form = z
    .string({ error: (issue) => complaint(issue.input) })
    .meta({ pattern: `^(?:0|(?:${DURATION_PART.source})+)$` });
  const spelling = either(IN_WORDS, ZERO, ...(endless ? [wordsInAnyCase([endless])] : []));
  return spelt(form, spelling).transform((value, context) => {
    const ms = value === endless ? Infinity : parseDuration(value);
    if (ms === undefined) context.addIssue({ code: 'custom', message: complaint(value), input: value });
    else if (value !== endless && ms > MOST_DAYS * DAY_MS)
      context.addIssue({ code: 'custom', message: `must be at most '${MOST_DAYS}d'`, input: value });
    return ms ?? z.NEVER;
  });
}

export const timeLimit = duration().refine((ms) => ms > 0, 'must be longer than zero');
