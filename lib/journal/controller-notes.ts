import { z, type ZodType } from 'zod';
import type { Variables } from '../clients/variables';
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

export async function readNote(variables: Variables, name: string): Promise<ControllerNote | undefined> {
  const place = notePlace(name);
  const json = (await variables.read(place))?.items.note;
  return json === undefined ? undefined : decode(noteSchema, json, place.path);
}

export async function writeNote(variables: Variables, name: string, note: ControllerNote): Promise<void> {
  await variables.write(notePlace(name), { format: JOURNAL_FORMAT, name, note: JSON.stringify(redactData(note)) });
}
export const removeNote = (variables: Variables, name: string): Promise<void> => variables.remove(notePlace(name));
