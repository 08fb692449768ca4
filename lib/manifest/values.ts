// Schemas of single values. Each message completes "FIELD: ", and the value is added to it.
import validRange from 'semver/ranges/valid';
import { z } from 'zod';
import { GLOB_LIMITS, isWithinLimits } from '../model/globs';
import { readAsText, spelt } from './spelling';

export { duration, timeLimit } from './durations';

/** Only a label or a map's value may be typed otherwise. `verify: false` is hardly meant as a script. */
export const anyText = z.string({
  error: ({ input }) => {
    if (typeof input !== 'number' && typeof input !== 'boolean') return undefined;
    return `must be text, but was read as a ${typeof input}, which may have changed it: put it in quotes`;
  },
});

export const text = anyText.min(1, 'must not be empty');
export const shortText = text.max(4096, { error: 'must be at most 4096 characters', abort: true });
/** A name or the like, which may be all digits. */
export const label = <T extends z.ZodType>(schema: T): T => spelt(schema, readAsText('number'));
export const mapValue = spelt(anyText, readAsText('number', 'boolean'));
export const glob = label(shortText).refine(isWithinLimits, GLOB_LIMITS);
export const globs = z.array(glob).readonly();
export const textMap = z.record(text, mapValue);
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

export const runName = label(text)
  .max(128, 'must be at most 128 characters')
  .refine((name) => !/\p{Cc}/u.test(name), 'must not hold control characters');

/** Secrets are named, and never given. */
export const variableName = (secret: string): z.ZodString =>
  text.regex(/^[A-Za-z_]\w*$/, `must be the name of an environment variable, not the ${secret}`);
