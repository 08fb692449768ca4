// What can be told of a glob pattern without matching it.

const MOST_STARS = 5;
const MOST_CHOICES = 8;

/** It has no wildcard but `*`, and so is matched without backtracking. */
export const isPlainGlob = (pattern: string): boolean => !/[?[\]{}()|\\"]|\*\*|^\.\//.test(pattern);

export const isLiteral = (pattern: string): boolean => isPlainGlob(pattern) && !pattern.includes('*');

export const GLOB_LIMITS = `may have at most ${MOST_STARS} of * and +, and ${MOST_CHOICES} groups, none of them repeated, once it has ?, ** or brackets; use several patterns`;

/** Any other becomes a regular expression, whose time grows exponentially with these. */
export function isWithinLimits(pattern: string): boolean {
  const found = (what: RegExp): number => pattern.match(what)?.length ?? 0;
  if (isPlainGlob(pattern)) return true;
  return found(/\*{1,2}|\+/g) <= MOST_STARS && found(/[{(]|[\])]\?/g) <= MOST_CHOICES && !/[*+]\(|[)}]\+/.test(pattern);
}

/** What a shell would take otherwise. */
export function misreadingOf(pattern: string): { readonly fault: string; readonly remedy: string } | undefined {
  if (/(?<!\\)\[!/.test(pattern)) {
    const remedy = `write ${JSON.stringify(pattern.replace(/(?<!\\)\[!/g, '[^'))}`;
    return { fault: 'has [!, which here matches the characters that follow, and not the others', remedy };
  }
  const [range, from = '', to = ''] = /(?<!\\)\{(?=\d\d|\d\.\.\d\d)(\d{1,9})\.\.(\d{1,9})\}/.exec(pattern) ?? [];
  if (!range) return undefined;
  const width = from.startsWith('0') ? from.length : 0;
  const length = Number(to) - Number(from) + 1;
  const numbers = length > 0 && length <= 200 ? Array.from({ length }, (_, i) => String(Number(from) + i)) : [];
  const listed = pattern.replace(range, `{${numbers.map((each) => each.padStart(width, '0')).join()}}`);
  return {
    fault: `has ${range}, but a range here is one of single characters`,
    remedy: numbers.length > 1 ? `write ${JSON.stringify(listed)}` : 'give a range for each digit, as in [1-4][0-9]',
  };
}
