import { z } from 'zod';
import type { HookContext } from '../../manifest/hook-protocol';
import { fillPlaceholders } from '../../manifest/placeholders';

export const inputSchema = z.object({ manifest: z.string() }).catchall(z.string());

const contextSchema = z.object({ construct: z.string(), resource: z.string(), baseDir: z.string() });

export const readContext = (json: string | undefined): HookContext => contextSchema.parse(JSON.parse(json ?? ''));

/** The template in the JSON of a HookInput, with the values that Terraform gave its tokens. */
export function fillInput(json: string | undefined): unknown {
  const input = inputSchema.parse(JSON.parse(json ?? ''));
  return fillPlaceholders(JSON.parse(input.manifest), (key) => input[key] ?? '');
}
