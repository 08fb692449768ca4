// What is stored for the controller. Whoever may write here may run code on every node, so it lies apart from the journal.
import { deflateSync, inflateSync } from 'node:zlib';
import { z, type ZodType } from 'zod';
import { bytesIn, MAX_VARIABLE_BYTES, type Items, type Place, type Variables } from '../clients/variables';
import { CONTROLLER_STATES, type Allowances, type ControllerNote } from '../model/controller';
import { slug } from '../model/digest';
import { Problem } from '../model/finding';
import type { Review } from '../model/plan';
import type { Signature } from '../model/who';
import { command, messageOf } from '../model/words';
import { decode, flag, JOURNAL_FORMAT, JOURNAL_ROOT, number, signature, text } from './formats';

export const CONTROLLER_ROOT: Place = { ...JOURNAL_ROOT, path: 'nomad-maintenance-controller/' };
const inRoot = (path: string): Place => ({ ...CONTROLLER_ROOT, path: CONTROLLER_ROOT.path + path });

export const LEADER_PLACE = inRoot('leader');
export const HANDOVERS = inRoot('runs/');
export const handoverPlace = (name: string): Place => inRoot(`runs/${slug(name)}`);
export const NOTES = inRoot('notes/');
const notePlace = (name: string): Place => inRoot(`notes/${slug(name)}`);

const MOST_UNPACKED_BYTES = 16 * 1024 * 1024;

export interface Handover extends Signature {
  /** As its author wrote it, without `cluster`. */
  readonly manifest: unknown;
  readonly review: Omit<Review, 'settings'>;
  /** A digest of the work that the journal had. */
  readonly found?: string;
}

const range = z.object({ least: z.number(), most: z.number() });

const handoverSchema: ZodType<Handover> = signature.extend({
  manifest: z.unknown(),
  review: z.object({
    nodes: z.array(z.object({ id: z.string(), name: z.string() })),
    risks: z.array(z.string()),
    bounds: z.object({ moves: range, gaps: z.array(range.extend({ job: z.string(), group: z.string() })) }).optional(),
  }),
  found: text,
});

const noteSchema: ZodType<ControllerNote> = z.object({
  state: z.enum(CONTROLLER_STATES),
  why: text,
  remedy: text,
  digest: z.string(),
  found: text,
  reviewedDone: flag,
  firing: number,
  firedUpTo: z.number(),
  nextFiring: number,
  skipped: z.object({ at: z.number(), why: z.string(), inARow: z.number() }).optional(),
  notBefore: number,
  doneAt: number,
});

/** What the leading controller tells deploys of itself. */
export interface Leader {
  readonly allows: Allowances;
  /** The names of the runs on its command line. */
  readonly sources: readonly string[];
}

const leaderSchema: ZodType<Leader> = z.object({
  allows: z.object({ localCommands: z.boolean(), env: z.array(z.string()), addresses: z.array(z.string()) }),
  sources: z.array(z.string()),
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

export function unpackHandover(path: string, { format, name = '', run = '' }: Items): Handover {
  try {
    if (format !== JOURNAL_FORMAT) throw new Error(`its format is ${format}, and this release reads ${JOURNAL_FORMAT}`);
    if (handoverPlace(name).path !== path) throw new Error('its name is not that of its path');
    const json = inflateSync(Buffer.from(run, 'base64'), { maxOutputLength: MOST_UNPACKED_BYTES }).toString();
    return handoverSchema.parse(JSON.parse(json));
  } catch (error) {
    const why = error instanceof z.ZodError ? 'it is not as a deploy writes it' : messageOf(error);
    const remove = handoverPlace(name).path === path ? command('forget', name) : `nomad var purge ${path}`;
    const remedy = `deploy it again, or run \`${remove}\``;
    throw Problem.of({ code: 'handover-damaged', subject: path, message: `${path} cannot be read: ${why}`, remedy });
  }
}

export async function readNote(variables: Variables, name: string): Promise<ControllerNote | undefined> {
  const place = notePlace(name);
  const json = (await variables.read(place))?.items.note;
  return json === undefined ? undefined : decode(noteSchema, json, place.path);
}

export async function writeNote(variables: Variables, name: string, note: ControllerNote): Promise<void> {
  await variables.write(notePlace(name), { format: JOURNAL_FORMAT, name, note: JSON.stringify(note) });
}

export const removeNote = (variables: Variables, name: string): Promise<void> => variables.remove(notePlace(name));

export const leaderItems = (leader: Leader): Items => ({ leader: JSON.stringify(leader) });

/** A controller that was killed leaves its variable behind. Twice the lease allows for clocks that differ. */
export async function readLeader(variables: Variables, date: number): Promise<Leader | undefined> {
  const { leader, renewedAt, ms } = (await variables.read(LEADER_PLACE))?.items ?? {};
  const lives = leader !== undefined && date - Number(renewedAt) < 2 * Number(ms);
  return lives ? decode(leaderSchema, leader, LEADER_PLACE.path) : undefined;
}
