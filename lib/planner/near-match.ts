// Tells a slip of the hand from the name of something that is gone. `biling` is a slip of `billing`, and `N2` of `n2`.
// `node-12` is none of `node-13`, nor `zone-a` of `zone-b`, nor `us-east` of `us-west`.
import { group as groupBy } from 'd3-array';
import { memoize, uniq } from 'es-toolkit';
import { closest, distance } from 'fastest-levenshtein';
import { isLiteral, isWithinLimits } from '../model/globs';
import { capitalized } from '../model/words';
import { matchesGlob } from './globs';

const WORD = /\p{L}+/gu;
const SEPARATORS = ['-', '_', '.'];
/** No name is as long, and the work grows with the square of it. */
const LONGEST = 256;

/** Without case, leading zeros, and separators other than between numbers. */
const fold = (text: string): string =>
  text
    .toLowerCase()
    .split(/[\s._-]+/)
    .map((part) => part.replace(/(?<!\d)0+(?=\d)/g, ''))
    .join(' ')
    .replace(/(?<!\d) | (?!\d)/g, '');

const sorted = (word: string): string => [...word].sort().join('');

/**
 * Both are in lower case. A word of one or two letters is a label, which any change turns into another. Words that only
 * look alike mostly differ at the start, as `cpu` and `gpu` do, or `active` and `inactive`.
 */
function isSlip(word: string, of: string): boolean {
  const length = Math.max(word.length, of.length);
  if (Math.abs(word.length - of.length) > 2) return false;
  const edits = distance(word, of);
  if (edits === 0 || length < 3) return edits === 0;
  if (edits === 1) return length > 4 || word.length !== of.length || word[0] === of[0];
  return edits === 2 && (sorted(word) === sorted(of) || (length >= 7 && word.slice(0, 2) === of.slice(0, 2)));
}

/** The names, IDs or values that exist. */
export class Known {
  private readonly texts: ReadonlySet<string>;
  private readonly byFold: ReadonlyMap<string, string[]>;
  private readonly byHost: ReadonlyMap<string, string[]>;
  private readonly wordsNear: (word: string) => string[];

  constructor(texts: Iterable<string>) {
    this.texts = new Set(texts);
    this.byFold = groupBy(this.texts, fold);
    this.byHost = groupBy(this.texts, (text) => fold(text.split('.')[0] ?? ''));
    const words = [...new Set([...this.texts].flatMap((text) => text.match(WORD) ?? []))];
    this.wordsNear = memoize((word: string) => words.filter((each) => isSlip(word.toLowerCase(), each.toLowerCase())));
  }

  has(text: string): boolean {
    return this.texts.has(text);
  }

  matching(pattern: string): string[] {
    if (this.has(pattern)) return [pattern];
    if (isLiteral(pattern) || !isWithinLimits(pattern)) return [];
    return [...this.texts].filter((text) => matchesGlob(pattern, text));
  }

  /** However far it is. */
  nearest(value: string): string | undefined {
    const texts = [...this.texts].filter(Boolean);
    return texts.length > 0 ? closest(value.slice(0, LONGEST), texts) : undefined;
  }

  /** What a value that matches nothing may have been meant as. A pattern keeps its wildcards. */
  meantBy(value: string): string[] {
    if (value.length > LONGEST) return [];
    const parts = value.split(/[,;\s]+/).filter(Boolean);
    const listed = parts.length > 1 ? parts.filter((part) => this.matching(part).length > 0) : [];
    if (listed.length > 0) return parts;
    const spellings = uniq([value, ...SEPARATORS.map((each) => value.replace(/[_.-]/g, each))]);
    for (const each of [...spellings, ...this.respellings(value)]) {
      const found = isLiteral(value) ? this.byFold.get(fold(each))?.[0] : this.matching(each).length > 0 && each;
      if (found) return [found];
    }
    // A host with its domain, and without.
    const host = this.byHost.get(fold(value)) ?? this.byFold.get(fold(value.split('.')[0] ?? ''));
    return host?.slice(0, 1) ?? [];
  }

  /** With all its words in the case that they are known in, and with one of them changed. */
  private respellings(value: string): string[] {
    const inCase = (word: string): string | undefined =>
      this.wordsNear(word).find((each) => each.toLowerCase() === word.toLowerCase());
    const cased = value.replace(WORD, (word) => inCase(word) ?? word);
    const changed = [...cased.matchAll(WORD)].flatMap(({ 0: word, index: at }) =>
      this.wordsNear(word).map((other) => cased.slice(0, at) + other + cased.slice(at + word.length)),
    );
    return [cased, ...changed];
  }
}

/** The start of an ID that differs in one place. Two random IDs hardly ever do. */
export function idMeantBy(prefix: string, ids: Iterable<string>): string[] {
  const written = prefix.toLowerCase();
  if (written.length < 8 || written.length > LONGEST) return [];
  for (const id of ids) {
    const starts = [0, 1, -1].map((more) => id.slice(0, written.length + more));
    const start = starts.find((each) => distance(written, each) <= (sorted(written) === sorted(each) ? 2 : 1));
    if (start) return [start];
  }
  return [];
}

/** The likeliest slips, undone, for where Nomad can be asked for a text but not for all that it has. */
export function spellingsOf(text: string): string[] {
  const lower = text.slice(0, 64).toLowerCase();
  const edits = [...lower].flatMap((_, at) => [
    lower.slice(0, at) + lower.slice(at + 1),
    lower.slice(0, at + 1) + lower.slice(at),
    lower.slice(0, at) + lower.charAt(at + 1) + lower.charAt(at) + lower.slice(at + 2),
  ]);
  const parted = SEPARATORS.map((each) => lower.replace(/[_.-]/g, each));
  return uniq([lower, lower.toUpperCase(), capitalized(lower), ...parted, `${lower}s`, ...edits])
    .filter(Boolean)
    .slice(0, 60);
}
