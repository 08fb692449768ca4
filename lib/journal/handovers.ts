// A run as a deploy stores it for the controller.
import { deflateSync, inflateSync } from 'node:zlib';
import { z, type ZodType } from 'zod';
import { bytesIn, MAX_VARIABLE_BYTES, type Items } from '../clients/variables';
import { Problem } from '../model/finding';
import type { Review } from '../model/plan';
import { listOf } from '../model/schemas';
import { command } from '../model/shell';
import type { Signature } from '../model/who';
import { messageOf } from '../model/words';
import { handoverPlace } from './controller-places';
import { flag, isReadable, JOURNAL_FORMAT, signature, text } from './formats';
import { migrateHandover } from './migrations';

/** A manifest has at most 512 KiB, and so has the file that it names. JSON's escapes add to that. */
const MOST_MANIFEST_BYTES = 1536 * 1024;
const MOST_UNPACKED_BYTES = 4 * 1024 * 1024;

export interface Handover extends Signature {
  /** As its author wrote it, without `cluster`. */
  readonly manifest: unknown;
  readonly review: Omit<Review, 'settings'>;
  /** The journal's `takeUpDigest` at the deploy. */
  readonly found?: string;
  /** It was handed over in format 1 or 2, when a policy that says nothing had other defaults. */
  readonly earlierDefaults?: boolean;
}

const range = z.object({ least: z.number(), most: z.number() });

const handoverSchema: ZodType<Handover> = signature.extend({
  manifest: z.unknown().refine((manifest) => JSON.stringify(manifest ?? null).length <= MOST_MANIFEST_BYTES),
  review: z.object({
    nodes: listOf(z.object({ id: z.string(), name: z.string() })),
    risks: listOf(z.string()),
    bounds: z.object({ moves: range, gaps: listOf(range.extend({ job: z.string(), group: z.string() })) }).optional(),
  }),
  found: text,
  earlierDefaults: flag,
});

export function packHandover(name: string, handover: Handover): Items {
  const items = { format: JOURNAL_FORMAT, name, run: deflateSync(JSON.stringify(handover)).toString('base64') };
  if (bytesIn(items) <= MAX_VARIABLE_BYTES) return items;
  throw Problem.of({
    code: 'too-large',
    subject: name,
    message: `the job and the list of nodes take ${bytesIn(items)} bytes, and the controller can be handed ${MAX_VARIABLE_BYTES}`,
    remedy:
      'have the job download large content, split the group between several runs, or give the manifest to `serve`',
  });
}

export function unpackHandover(path: string, items: Items): Handover {
  const { format, name = '', run = '' } = items;
  try {
    if (!isReadable(items)) throw new Error(`its format is ${format}, and this release reads up to ${JOURNAL_FORMAT}`);
    if (handoverPlace(name).path !== path) throw new Error('its name is not that of its path');
    const json = inflateSync(Buffer.from(run, 'base64'), { maxOutputLength: MOST_UNPACKED_BYTES }).toString();
    return migrateHandover(items, handoverSchema.parse(JSON.parse(json)));
  } catch (error) {
    const why = error instanceof z.ZodError ? 'it is not as a deploy writes it' : messageOf(error);
    const remove = handoverPlace(name).path === path ? command('forget', name) : `nomad var purge ${path}`;
    const remedy = `deploy it again, or run \`${remove}\``;
    throw Problem.of({ code: 'handover-damaged', subject: path, message: `${path} cannot be read: ${why}`, remedy });
  }
}
