// Seeded inputs for what we parse ourselves. FUZZ_RUNS multiplies their number, and FUZZ_SEED gives others.
import fc from 'fast-check';
import { Problem } from '../../lib/model/finding';

export const seeded = (runs: number) => ({
  seed: Number(process.env.FUZZ_SEED ?? 1),
  numRuns: runs * Number(process.env.FUZZ_RUNS ?? 1),
});

/** Texts made of a grammar's own pieces, which get further into a parser than random ones. */
export const madeOf = (...pieces: string[]) =>
  fc
    .array(
      fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...pieces) }, fc.string({ unit: 'binary', maxLength: 3 })),
      { maxLength: 10 },
    )
    .map((parts) => parts.join(''));

const AWKWARD: unknown[] = [
  ...([
    undefined,
    null,
    true,
    0,
    -1,
    0.5,
    1e300,
    -1e300,
    2 ** 53,
    [],
    {},
    [[]],
    [null],
    { toString: 1 },
    { $token: 1 },
  ] as unknown[]),
  ...['', ' ', '0', '-1', '1e300', 'Infinity', 'NaN', '__proto__', 'constructor', '\0', '\ud800', '*', '[', '(', '\\'],
  ...['['.repeat(3000), '`a'.repeat(3000), '9'.repeat(400)],
];

const pathsIn = (value: unknown): string[][] =>
  Object.entries(typeof value === 'object' ? (value ?? {}) : {}).flatMap(([key, item]) => [
    [key],
    ...pathsIn(item).map((path) => [key, ...path]),
  ]);

function withValue(data: unknown, [key, ...rest]: readonly string[], value: unknown): unknown {
  if (key === undefined) return value;
  if (typeof data !== 'object' || data === null) return data;
  const item = withValue((data as Record<string, unknown>)[key], rest, value);
  return Object.assign(Array.isArray(data) ? [...data] : { ...data }, { [key]: item });
}

/** Good data with one or two of its values replaced or dropped. It has been through JSON. */
export function damaged<T>(good: T): fc.Arbitrary<T> {
  const value = fc.oneof({ weight: 5, arbitrary: fc.constantFrom<unknown>(...AWKWARD) }, fc.jsonValue({ maxDepth: 2 }));
  return fc
    .array(fc.tuple(fc.noBias(fc.constantFrom(...pathsIn(good))), fc.noBias(value)), { minLength: 1, maxLength: 2 })
    .map((edits) => JSON.parse(JSON.stringify(edits.reduce<unknown>((data, edit) => withValue(data, ...edit), good))));
}

/** Gives nothing for a refusal. Any other error is a crash. */
export async function unlessRefused<T>(read: () => T | Promise<T>): Promise<T | undefined> {
  try {
    return await read();
  } catch (error) {
    if (error instanceof Problem && error.findings.every(({ code }) => code !== 'internal-error')) return undefined;
    throw error;
  }
}
