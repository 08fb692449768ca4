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
