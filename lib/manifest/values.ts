// Schemas of single values. Each message completes "FIELD: ", and the value is added to it.
import validRange from 'semver/ranges/valid';
import { z } from 'zod';
import { GLOB_LIMITS, isWithinLimits } from '../model/globs';

const DAY_MS = 86_400_000;
const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: DAY_MS };
const DURATION_PART = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;
const LONGEST_DURATION = 64;
/** Added to any date, it still gives one. */
const MOST_DAYS = 1_000_000;

export function parseDuration(text: string): number | undefined {
  if (text === '0') return 0;
  if (text === '' || text.length > LONGEST_DURATION || text.replace(DURATION_PART, '') !== '') return undefined;
  return [...text.matchAll(DURATION_PART)].reduce((ms, [, n, unit = '']) => ms + Number(n) * (UNIT_MS[unit] ?? 0), 0);
}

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
  return z.string({ error: (issue) => complaint(issue.input) }).transform((value, context) => {
    const ms = value === endless ? Infinity : parseDuration(value);
    if (ms === undefined) context.addIssue({ code: 'custom', message: complaint(value), input: value });
    else if (value !== endless && ms > MOST_DAYS * DAY_MS)
      context.addIssue({ code: 'custom', message: `must be at most '${MOST_DAYS}d'`, input: value });
    return ms ?? z.NEVER;
  });
}

export const timeLimit = duration().refine((ms) => ms > 0, 'must be longer than zero');

/** A number or a boolean is not taken for text: YAML reads `2026.10` as 2026.1. */
export const anyText = z.string({
  error: ({ input }) => {
    if (typeof input !== 'number' && typeof input !== 'boolean') return undefined;
    return `must be text, but was read as a ${typeof input}, which may have changed it: put it in quotes`;
  },
});

export const text = anyText.min(1, 'must not be empty');
export const shortText = text.max(4096, { error: 'must be at most 4096 characters', abort: true });
export const glob = shortText.refine(isWithinLimits, GLOB_LIMITS);
export const globs = z.array(glob).readonly();
export const textMap = z.record(text, anyText);
export const wholeNumber = z.int('must be a whole number').min(0, 'must not be negative');
export const positiveNumber = z.int('must be a whole number').min(1, 'must be at least 1');

/** Line ends and a byte order mark depend on the editor, so they are no part of a script. */
export const normalizeText = (source: string): string => source.replace(/^\uFEFF/, '').replace(/\r\n/g, '\n');

export const sourceText = text.transform(normalizeText).refine((source) => source.trim() !== '', 'must not be blank');

export const versionRange = shortText.refine(
  // To semver a blank range matches every version.
  (range) => range.trim() !== '' && validRange(range) !== null,
  "must be a semver range such as '<1.11'",
);

export const runName = text
  .max(128, 'must be at most 128 characters')
  .refine((name) => !/\p{Cc}/u.test(name), 'must not hold control characters');

/** Secrets are named, and never given. */
export const variableName = (secret: string): z.ZodString =>
  text.regex(/^[A-Za-z_]\w*$/, `must be the name of an environment variable, not the ${secret}`);
