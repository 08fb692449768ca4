// From flags to the manifest's own fields, so that one schema judges both.
import type { ZodType } from 'zod';
import { Invalid, validate } from '../manifest/validate';
import { badInput } from '../model/finding';

/** Like `validate`, but the message names the flag where it would name the field. */
export function validateFlags<T>(schema: ZodType<T>, input: unknown, flagFor: (field: string) => string): T {
  try {
    return validate(schema, input);
  } catch (error) {
    if (!(error instanceof Invalid)) throw error;
    throw new Invalid(error.complaints.map((each) => ({ ...each, field: flagFor(each.field) })));
  }
}

export function pairsOf(flag: string, words: readonly string[] = []): [key: string, value: string][] {
  return words.map((word) => {
    const at = word.indexOf('=');
    if (at < 1) throw badInput(flag, `${flag} must be KEY=VALUE (got ${JSON.stringify(word)})`);
    return [word.slice(0, at), word.slice(at + 1)];
  });
}
