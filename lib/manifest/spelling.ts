// Values as people type them. They are rewritten before anything checks, digests or stores them, so all spellings of a
// value have one identity. Only what a schema would reject is rewritten, and only if it can mean nothing else.
import { z } from 'zod';
import { isRecord } from '../model/collections';

type Schema = z.core.$ZodType;
type Json = z.core.JSONSchema.JSONSchema;

export interface Spelling {
  /** Gives back what it cannot read. `typed` is the same value as its file has it, where YAML has made 1.1 of `1.10`. */
  readonly clean: (value: unknown, typed: unknown) => unknown;
  /** The other spellings, for the JSON Schema. */
  readonly also: readonly Json[];
}

/** An object that holds itself is left for the caller to reject. */
const DEEPEST = 32;

const spellings = z.registry<{ readonly spelling: () => Spelling }>();

/** A copy of the schema that takes these spellings in place of the usual ones of its type. */
export function spelt<T extends z.ZodType>(schema: T, spelling: Spelling): T {
  const copy = schema.clone();
  spellings.add(copy, { spelling: () => spelling });
  return copy;
}

/** The patterns of a JSON Schema have no flag for this. */
export const anyCase = (words: readonly string[]): string =>
  `(?:${words.map((word) => word.replace(/[a-z]/g, (letter) => `[${letter}${letter.toUpperCase()}]`)).join('|')})`;

/** Texts that match `pattern` as a whole. `read` gets the text and the groups. */
export function textsLike(pattern: string, read: (text: string, ...groups: string[]) => unknown): Spelling {
  const whole = new RegExp(`^(?:${pattern})$`);
  return {
    clean: (value) => {
      const match = typeof value === 'string' && value.length <= 256 && whole.exec(value);
      return (match ? read(match[0], ...match.slice(1)) : undefined) ?? value;
    },
    also: [{ type: 'string', pattern: whole.source }],
  };
}

export const either = (...all: readonly Spelling[]): Spelling => ({
  clean: (value, typed) => all.reduce((sofar, each) => each.clean(sofar, typed), value),
  also: all.flatMap((each) => each.also),
});

export const wordsInAnyCase = (words: readonly string[]): Spelling =>
  textsLike(anyCase(words), (word) => word.toLowerCase());

export const DIGITS = textsLike(String.raw`-?\d+`, Number);

const YES = ['true', 'yes', 'on'];
export const NO = ['false', 'no', 'off'];
export const SWITCH = textsLike(anyCase([...YES, ...NO]), (word) => YES.includes(word.toLowerCase()));

/** Without a file to say how it was typed, only a whole number is safe: 2026.1 may have been `2026.10`. */
export const readAsText = (...types: readonly ('number' | 'boolean')[]): Spelling => ({
  clean: (value, typed) => {
    if (!types.some((type) => typeof value === type)) return value;
    if (typeof typed === 'string') return typed;
    return typeof value === 'boolean' || Number.isSafeInteger(value) ? String(value) : value;
  },
  also: types.map((type) => ({ type })),
});

/** Text that may be meant as several items, or as all or none, is not taken for a list of one. */
export const NOT_ONE_ITEM = String.raw`(?:^|\})[^{}]*,|,[^}]*$|\s|^${anyCase([...YES, ...NO, 'all', 'any', 'none'])}$`;
const notOneItem = new RegExp(NOT_ONE_ITEM);

export function spellingOf(schema: Schema): Spelling | undefined {
  const own = spellings.get(schema)?.spelling();
  if (own) return own;
  if (schema instanceof z.ZodEnum) return wordsInAnyCase(schema.options.map(String));
  if (schema instanceof z.ZodLiteral) return typeof schema.value === 'string' ? wordsInAnyCase([schema.value]) : DIGITS;
  if (schema instanceof z.ZodNumber) return DIGITS;
  return schema instanceof z.ZodBoolean ? SWITCH : undefined;
}

function innerOf(schema: Schema): Schema | undefined {
  if (schema instanceof z.ZodPipe) return schema.in;
  if (schema instanceof z.ZodLazy) return schema.unwrap();
  return (schema._zod.def as { innerType?: Schema }).innerType;
}

export function coreOf(schema: Schema): Schema {
  const inner = innerOf(schema);
  return inner ? coreOf(inner) : schema;
}

export interface Origin {
  /** The same input, with each number and boolean as the text that its file has. */
  readonly typed?: unknown;
  /** For objects that are no plain data, such as Terraform's values. */
  readonly isOpaque?: (value: unknown) => boolean;
}

/** The input with each value in its one clean spelling. What cannot be read is left for the schema to reject. */
export function respelt(root: Schema, input: unknown, { typed, isOpaque }: Origin = {}): unknown {
  const walk = (schema: Schema, given: unknown, source: unknown, depth: number): unknown => {
    if (depth > DEEPEST || isOpaque?.(given)) return given;
    const spelling = spellingOf(schema);
    const value = spelling ? spelling.clean(given, source) : given;
    const inner = innerOf(schema);
    if (inner) return walk(inner, value, source, depth);

    const partOf = (key: string | number): unknown => (source as Record<string, unknown> | undefined)?.[key];
    const fields = (schemaOf: (key: string) => Schema | undefined): unknown => {
      if (!isRecord(value)) return value;
      const entries = Object.entries(value).flatMap(([key, item]) => {
        const field = schemaOf(key);
        const clean = field ? walk(field, item, partOf(key), depth + 1) : item;
        return clean === undefined && item !== undefined ? [] : [[key, clean]];
      });
      return Object.fromEntries(entries);
    };
    if (schema instanceof z.ZodRecord) return fields(() => schema.valueType);
    if (schema instanceof z.ZodObject)
      return fields((key) => (Object.hasOwn(schema.shape, key) ? (schema.shape[key] as Schema) : undefined));
    if (schema instanceof z.ZodArray) {
      if (Array.isArray(value)) return value.map((item, i) => walk(schema.element, item, partOf(i), depth + 1));
      const item = walk(schema.element, value, source, depth + 1);
      return isOneItem(schema.element, item) ? [item] : value;
    }
    if (schema instanceof z.ZodUnion) {
      const forms = schema.options.map((form) => ({ form: coreOf(form), clean: walk(form, value, source, depth) }));
      return forms.find(({ form, clean }) => hasShapeOf(form, clean))?.clean ?? value;
    }
    return value;
  };
  return walk(root, input, typed, 0);
}

function isOneItem(element: Schema, item: unknown): boolean {
  if (coreOf(element) instanceof z.ZodObject) return isRecord(item);
  return typeof item === 'string' && item.length <= 4096 && !notOneItem.test(item);
}

function hasShapeOf(form: Schema, value: unknown): boolean {
  if (form instanceof z.ZodArray) return Array.isArray(value);
  return form instanceof z.ZodObject ? isRecord(value) : typeof value === form._zod.def.type;
}
