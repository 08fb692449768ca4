import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { isRecord } from '../model/collections';
import { Problem, refusal, type Finding } from '../model/finding';
import { clip } from '../model/words';
import { coreOf, respelt } from './spelling';

type Path = readonly PropertyKey[];

/** A wrong value of these fields may well be a secret. */
const UNSHOWN = new Set<PropertyKey | undefined>(['tokenEnv', 'urlEnv', 'clientKey', 'env', 'variables']);

const MOST_COMPLAINTS = 20;

const ADDRESSES = new Set<PropertyKey | undefined>(['address', 'http']);
const ONE_OR_MANY = 'must be an object, or a list of them';
const KINDS: Readonly<Record<string, string>> = {
  string: 'text',
  boolean: 'true or false',
  array: 'a list',
  object: 'an object',
  record: 'an object',
  number: 'a number',
};

/** What is wrong with one field, for each caller to word as its user wrote it. */
export interface Complaint {
  /** Its path, which is empty for the input as a whole. */
  readonly field: string;
  /** Completes a sentence that starts with the field. */
  readonly fault: string;
  /** The value, if it may be shown. */
  readonly got?: string;
  readonly remedy?: string;
}

/** `where` names the file or construct. A flag needs none. */
export function findingOf({ field, fault, got, remedy }: Complaint, where?: string): Finding {
  const words = [where !== undefined && `${where}:`, field, fault, got !== undefined && `(got ${got})`];
  return refusal({ code: 'bad-input', subject: field, message: words.filter(Boolean).join(' '), remedy });
}

export class Invalid extends Problem {
  constructor(
    readonly complaints: readonly Complaint[],
    readonly where?: string,
  ) {
    super(complaints.map((each) => findingOf(each, where)));
  }
}

/** Parses `input`, or throws with the field, the value and the fix of everything that is wrong. */
export function validate<T>(schema: z.ZodType<T>, input: unknown, where?: string): T {
  return validateExactly(schema, respelt(schema, input), where);
}

/** For what no person has typed, or what is clean already. */
export function validateExactly<T>(schema: z.ZodType<T>, input: unknown, where?: string): T {
  const result = schema.safeParse(input, { error: wording });
  if (result.success) return result.data;
  throw new Invalid(complaintsOf(result.error.issues.flatMap(ofMeantForm), input), where);
}

function complaintsOf(issues: readonly z.core.$ZodIssue[], input: unknown): Complaint[] {
  const first = issues.slice(0, MOST_COMPLAINTS + 1).flatMap((issue) => describe(issue, input));
  if (first.length <= MOST_COMPLAINTS) return first;
  return [...first.slice(0, MOST_COMPLAINTS), { field: '', fault: `has more faults than these ${MOST_COMPLAINTS}` }];
}

/** The same complaints, except those about values that are not known yet. */
export function findingsOnKnownValues(
  schema: z.ZodType,
  input: unknown,
  where: string,
  isUnknown: (value: unknown) => boolean,
): Finding[] {
  const holdsUnknown = (value: unknown): boolean => isUnknown(value) || (Array.isArray(value) && value.some(isUnknown));
  const unknownAt = (path: Path): boolean =>
    holdsUnknown(valueAt(input, path)) || path.some((_, depth) => isUnknown(valueAt(input, path.slice(0, depth))));
  const issues = (schema.safeParse(input, { error: wording }).error?.issues ?? [])
    .flatMap(ofMeantForm)
    .filter((issue) => !unknownAt(issue.path));
  return complaintsOf(issues, input).map((each) => findingOf(each, where));
}

export function didYouMean(word: string, known: readonly string[]): string | undefined {
  const fold = (text: string): string => text.toLowerCase().replace(/[_-]/g, '');
  const folded = known.map(fold);
  const near = known.length > 0 ? closest(fold(word), folded) : '';
  if (distance(fold(word), near) > Math.max(2, word.length / 3)) return undefined;
  return known[folded.indexOf(near)];
}

function wording(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'invalid_type') {
    return issue.input === undefined ? 'is required' : `must be ${KINDS[issue.expected] ?? issue.expected}`;
  }
  if (issue.code === 'invalid_union') return ONE_OR_MANY;
  if (issue.code === 'invalid_value') return `must be ${issue.values.map((v) => `'${String(v)}'`).join(' or ')}`;
  // `describe` needs the known keys, and only here is the schema at hand.
  if (issue.code === 'unrecognized_keys' && issue.inst instanceof z.ZodObject) return pathsIn(issue.inst).join();
  return undefined;
}

/** Its keys, and those one level down, where a line that lacks its indent belongs. */
function pathsIn({ shape }: z.ZodObject): string[] {
  return Object.entries<z.ZodType>(shape).flatMap(([key, field]) => {
    const core = coreOf(field);
    return [key, ...Object.keys(core instanceof z.ZodObject ? core.shape : {}).map((inner) => `${key}.${inner}`)];
  });
}

/** Of a value that may be one thing or a list, only what is wrong with the form that it has. */
function ofMeantForm(issue: z.core.$ZodIssue): z.core.$ZodIssue[] {
  if (issue.code !== 'invalid_union' || issue.message !== ONE_OR_MANY) return [issue];
  const meant = issue.errors.find(
    (form) => !form.some(({ code, path }) => code === 'invalid_type' && path.length === 0),
  );
  return meant?.map((inner) => ({ ...inner, path: [...issue.path, ...inner.path] })) ?? [issue];
}

function describe(issue: z.core.$ZodIssue, input: unknown): Complaint[] {
  if (issue.code === 'unrecognized_keys') {
    const paths = issue.message.split(',');
    const known = paths.filter((path) => !path.includes('.'));
    return issue.keys.slice(0, MOST_COMPLAINTS + 1).map((key) => {
      const meant = didYouMean(key, known) ?? paths.filter((path) => path.endsWith(`.${key}`)).join(' or ');
      const remedy = meant ? `did you mean ${meant}?` : `the known ones are ${known.join(', ')}`;
      return { field: z.core.toDotPath([...issue.path, clip(key, 80)]), fault: 'is not a known option', remedy };
    });
  }
  const value = valueAt(input, issue.path);
  const json = isRecord(value) ? undefined : (JSON.stringify(value) as string | undefined);
  const secret =
    issue.path.some((key) => UNSHOWN.has(key)) || (ADDRESSES.has(issue.path.at(-1)) && json?.includes('@'));
  const got = json === undefined || secret ? undefined : clip(json, 80);
  const fault = issue.code === 'invalid_key' ? `is a bad key: it ${issue.issues[0]?.message}` : issue.message;
  return [{ field: z.core.toDotPath(issue.path), fault, got }];
}

function valueAt(input: unknown, path: Path): unknown {
  return path.reduce<unknown>((value, key) => (value as Record<PropertyKey, unknown> | undefined)?.[key], input);
}
