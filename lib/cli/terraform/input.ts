import { z } from 'zod';
import type { HookContext } from '../../manifest/hook-protocol';
import { fillPlaceholders } from '../../manifest/placeholders';
import { propsOfVariables } from './module-variables';

/** A construct's HookInput. */
export const inputSchema = z.object({ manifest: z.string() }).catchall(z.string());

/** `variables` is their JSON. `sensitive` is the JSON of a list of those that Terraform hides, such as `job.script`. */
const moduleInputSchema = z.object({ variables: z.string(), sensitive: z.string().default('[]') });

const eitherInputSchema = z.union([
  inputSchema.transform((input) => ({ from: 'construct' as const, input })),
  moduleInputSchema.transform((input) => ({ from: 'module' as const, input })),
]);

const contextSchema = z.object({ construct: z.string(), resource: z.string().optional(), baseDir: z.string() });

export const readContext = (json: string | undefined): HookContext => contextSchema.parse(JSON.parse(json ?? ''));

export const readInput = (json: string | undefined): z.output<typeof eitherInputSchema> =>
  eitherInputSchema.parse(JSON.parse(json ?? ''));

/** The props in the JSON of an input, with the values that Terraform gave them. */
export function fillInput(json: string | undefined): unknown {
  const { from, input } = readInput(json);
  if (from === 'module') return propsOfVariables(JSON.parse(input.variables));
  return fillPlaceholders(JSON.parse(input.manifest), (key) => input[key] ?? '');
}
