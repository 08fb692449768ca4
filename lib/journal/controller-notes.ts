import { z, type ZodType } from 'zod';
import type { Place, Variables } from '../clients/variables';
import { CONTROLLER_STATES, type ControllerNote } from '../model/controller';
import { redactData } from '../model/secrets';
import { notePlace } from './controller-places';
import { decode, flag, JOURNAL_FORMAT, number, text } from './formats';

const noteSchema: ZodType<ControllerNote> = z.object({
  state: z.enum(CONTROLLER_STATES),
  why: text,
  remedy: text,
  digest: z.string(),
  terms: text,
  found: text,
  reviewedDone: flag,
  firing: number,
  settledFiring: number,
  firedUpTo: z.number(),
  nextFiring: number,
  skipped: z.object({ at: z.number(), why: z.string(), inARow: z.number() }).optional(),
  notBefore: number,
  doneAt: number,
});

export const readNote = async (variables: Variables, name: string): Promise<ControllerNote | undefined> =>
  (await readNamedNote(variables, notePlace(name)))?.note;

export async function readNamedNote(
  variables: Variables,
  place: Place,
): Promise<{ name: string; note: ControllerNote } | undefined> {
  const { name = '', note } = (await variables.read(place))?.items ?? {};
  return note === undefined ? undefined : { name, note: decode(noteSchema, note, place.path) };
}

export async function writeNote(variables: Variables, name: string, note: ControllerNote): Promise<void> {
  await variables.write(notePlace(name), { format: JOURNAL_FORMAT, name, note: JSON.stringify(redactData(note)) });
}
export const removeNote = (variables: Variables, name: string): Promise<void> => variables.remove(notePlace(name));
