// What counts as a secret showing in a text. A job's `env` may well hold a node's name or one of our own words, so its
// values are hidden in prose and output, but not in the names, codes and commands that a reader or a program goes by.
import { unescape } from 'node:querystring';
import { stripVTControlCharacters } from 'node:util';
import { isRecord } from './collections';
import { unicodeEscape } from './escapes';

/** A shorter one is no secret worth the name, and hiding it would garble ordinary words. */
export const SHORTEST_SECRET = 8;
export const REDACTED = '[redacted]';

/** The spellings of every secret, by their first and by their last characters. */
const byStart = new Map<string, Set<string>>();
const byEnd = new Map<string, Set<string>>();
/** Lines of a secret that are too short to be looked for inside other text. */
const shortLines = new Set<string>();

/** As JSON, Go, a URL, `sh -x`, `export -p` and a message that joins lines would each print it. */
function spellingsOf(text: string): string[] {
  const json = JSON.stringify(text).slice(1, -1);
  return [
    text,
    json,
    json.replace(/[<>&]/g, unicodeEscape),
    json.replace(/[\u007f-\uffff]/g, unicodeEscape),
    encodeURIComponent(Buffer.from(text).toString()),
    text.replaceAll("'", `'\\''`),
    text.replaceAll("'", `'"'"'`),
    text.replace(/["$`\\]/g, '\\$&'),
    text.replace(/\s+/g, ' '),
  ];
}

export function hide(secret: string): void {
  if (secret.length < SHORTEST_SECRET) return;
  // Output comes line by line, and Nomad fills in the `${ }` of a task's `env`.
  const lines = secret.split(/[\r\n]+/).map((line) => line.trim());
  const parts = [secret, ...lines, ...lines.flatMap((line) => line.split(/\$\{[^{}]*\}/))];
  for (const line of lines) if (line.length < SHORTEST_SECRET && /\w/.test(line)) shortLines.add(line);
  const long = [...new Set(parts)].filter((part) => part.length >= SHORTEST_SECRET && !REDACTED.includes(part));
  for (const form of long.flatMap(spellingsOf).filter(({ length }) => length >= SHORTEST_SECRET)) {
    const [start, end] = [form.slice(0, SHORTEST_SECRET), form.slice(-SHORTEST_SECRET)];
    byStart.set(start, (byStart.get(start) ?? new Set<string>()).add(form));
    byEnd.set(end, (byEnd.get(end) ?? new Set<string>()).add(form));
  }
}

function leavesOf(value: unknown): string[] {
  if (typeof value === 'string' || typeof value === 'number') return [String(value)];
  return Array.isArray(value) || isRecord(value) ? Object.values(value).flatMap(leavesOf) : [];
}

/** The credentials within a value, which a script or a program takes out of it and may then print alone. */
function partsOf(value: string): string[] {
  const passwords = [...value.matchAll(/:\/\/[^\s:/@]*:([^\s/]+)@/g)].flatMap(([, text = '']) => [
    text,
    unescape(text),
  ]);
  if (!/^\s*[[{]/.test(value)) return passwords;
  try {
    return [...passwords, ...leavesOf(JSON.parse(value))];
  } catch {
    return passwords;
  }
}

export interface Valued {
  readonly name: string;
  readonly revision?: string;
  readonly job?: { readonly env?: unknown; readonly variables?: unknown };
}

/** From now on, this process hides the values of the run's `env` and `variables`, but for those that label the run. */
export function hideValuesOf({ name, revision, job }: Valued): void {
  const values = leavesOf([job?.env, job?.variables]).flatMap((value) => [value, ...partsOf(value)]);
  for (const value of values) if (value !== name && value !== revision) hide(value);
}

/** Where the secret ends that starts at `at`, if it is there whole, or as far as the text was cut. */
function endOf(form: string, text: string, at: number, mayBeCut: boolean): number {
  let end = at + SHORTEST_SECRET;
  while (end < text.length && text[end] === form[end - at]) end++;
  const isClipped = text.slice(end - 2, end + 3).includes('...');
  return end - at === form.length || isClipped || (mayBeCut && end === text.length) ? end : 0;
}

function withoutSecrets(text: string, mayBeCut: boolean): string {
  const spans: [from: number, to: number][] = [];
  const add = (from: number, to: number): void => {
    while ((spans.at(-1)?.[1] ?? -1) >= from) {
      const [earlier = from, until = to] = spans.pop() ?? [];
      [from, to] = [Math.min(from, earlier), Math.max(to, until)];
    }
    spans.push([from, to]);
  };
  for (let at = 0; byStart.size > 0 && at + SHORTEST_SECRET <= text.length; at++) {
    const [from, next] = [at, at + SHORTEST_SECRET];
    const key = text.slice(from, next);
    for (const form of (mayBeCut && byEnd.get(key)) || []) {
      if (next <= form.length && form.endsWith(text.slice(0, next))) add(0, next);
    }
    for (const form of byStart.get(key) ?? []) {
      const end = endOf(form, text, from, mayBeCut);
      if (end > 0) add(from, end);
    }
  }
  const kept = spans.map(([from], i) => text.slice(spans[i - 1]?.[1] ?? 0, from) + REDACTED);
  return kept.join('') + text.slice(spans.at(-1)?.[1] ?? 0);
}

const OUR_COMMAND = /(`nomad-maintenance [^`\n]*`)/;

/** For a message, or a script in a plan. */
export const redactProse = (text: string): string =>
  text
    .split(OUR_COMMAND)
    .map((part, i) => (i % 2 ? part : withoutSecrets(part, false)))
    .join('');

/** For what a program has printed. A limit, a tail or a read that came early may have cut a line at either end. */
export function redactOutput(output: string): string {
  if (byStart.size === 0) return output;
  return output.replace(/[^\r\n]+/g, (line) => {
    // Colours are taken out before a line is shown, which would join a secret that `grep` has highlighted a part of.
    const plain = stripVTControlCharacters(line);
    const redacted = shortLines.has(plain.trim()) ? REDACTED : withoutSecrets(plain, true);
    return redacted === plain ? withoutSecrets(line, true) : redacted;
  });
}

const OUTPUT_FIELDS = new Set(['line', 'log', 'output']);
const PROSE_FIELDS = new Set(['message', 'details', 'reason', 'reasons', 'why', 'waitingFor', 'trouble', 'text']);

/** For any field of an event, a report or a record. */
export function redactField(field: string, text: string): string {
  if (OUTPUT_FIELDS.has(field)) return redactOutput(text);
  return PROSE_FIELDS.has(field) ? redactProse(text) : text;
}

/** Plain data, with each text changed by the name of its field. The items of a list have the list's. */
export function mapTexts<T>(data: T, change: (field: string, text: string) => string, field = ''): T {
  if (typeof data === 'string') return change(field, data) as T;
  if (Array.isArray(data)) return data.map((item: unknown) => mapTexts(item, change, field)) as T;
  if (!isRecord(data)) return data;
  return Object.fromEntries(Object.entries(data).map(([key, item]) => [key, mapTexts(item, change, key)])) as T;
}

export const redactData = <T>(data: T): T => (byStart.size === 0 ? data : mapTexts(data, redactField));
