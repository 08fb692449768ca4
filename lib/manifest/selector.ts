import { z } from 'zod';
import type { NodeGroupProps } from './props';
import { anyText, glob, label, mapValue, text, versionRange } from './values';

const anyOf = <T extends z.ZodType>(item: T): z.ZodReadonly<z.ZodArray<T>> =>
  z.array(item).min(1, 'must not be an empty list; leave it out to match any').readonly();

const valuesByKey = z
  .record(text, z.union([mapValue, anyOf(mapValue)], 'must be text in quotes, or a list of such'))
  .refine((map) => Object.keys(map).length > 0, 'must have a key; leave it out to match any');

const criteria = {
  all: z.boolean().optional(),
  names: anyOf(glob).optional(),
  ids: anyOf(label(text).regex(/^[0-9a-fA-F-]+$/, 'must be a node ID or its start; for a name, use names')).optional(),
  datacenters: anyOf(label(text)).optional(),
  nodePools: anyOf(label(text)).optional(),
  nodeClasses: anyOf(label(anyText)).optional(),
  meta: valuesByKey.optional(),
  attributes: valuesByKey.optional(),
  nomadVersion: versionRange.optional(),
  filter: text.optional(),
};

/** A NodeSelector in its clean spelling. */
export interface Selector extends Readonly<z.output<z.ZodObject<typeof criteria>>> {
  readonly exclude?: Selector;
}

const hasCriterion = (selector: Selector): boolean =>
  Object.keys(criteria).some((key) => Boolean(selector[key as keyof typeof criteria]));

const NO_OBJECT = 'must be an object, such as { all: true } or { names: [NAME, ...] }';
const NO_CRITERION = `selects nothing: give all: true, or one of ${Object.keys(criteria).slice(1).join(', ')}`;

export const selectorSchema: z.ZodType<Selector, Selector> = z
  .strictObject({ ...criteria, exclude: z.lazy(() => selectorSchema).optional() })
  .refine(hasCriterion, NO_CRITERION);

export const nodeGroupSchema = z
  .strictObject(
    { ...criteria, exclude: selectorSchema.optional(), allowEmpty: z.boolean().default(false) },
    { error: ({ code, input }) => (code === 'invalid_type' && input !== undefined ? NO_OBJECT : undefined) },
  )
  .refine(hasCriterion, NO_CRITERION) satisfies z.ZodType<unknown, NodeGroupProps>;
