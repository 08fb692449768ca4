import { ApiError } from '../clients/http';
import { readNote, removeNote, writeNote } from '../journal/controller-notes';
import type { ControllerNote, ControllerState } from '../model/controller';
import { canonicalJson } from '../model/digest';
import { Problem } from '../model/finding';
import { clip } from '../model/words';
import type { Host } from './host';

const LONGEST_TEXT = 2000;

/** The note of one run, which is written only when it changes. */
export class Notebook {
  /** As it is stored. */
  note?: ControllerNote;

  constructor(
    private readonly host: Host,
    private readonly name: string,
  ) {}

  /** A damaged note is begun anew. The journal still keeps any node from being done twice. */
  async load(): Promise<void> {
    this.note = await readNote(this.host.own.nomad.variables, this.name).catch((error: unknown) => {
      if (error instanceof ApiError || !(error instanceof Problem)) throw error;
      return undefined;
    });
  }

  async update(change: Partial<ControllerNote>): Promise<ControllerNote> {
    const before = this.note;
    const note: ControllerNote = { state: 'waiting', digest: '', firedUpTo: 0, ...before, ...change };
    if (!before || canonicalJson(note) !== canonicalJson(before))
      await writeNote(this.host.own.nomad.variables, this.name, note);
    return (this.note = note);
  }

  async setState({ state, why, remedy }: ControllerState, more?: Partial<ControllerNote>): Promise<void> {
    const before = this.note;
    const short = (text?: string): string | undefined => text && clip(text, LONGEST_TEXT);
    const note = await this.update({ ...more, state, why: short(why), remedy: short(remedy) });
    if (note.state !== before?.state || note.why !== before.why)
      this.host.log([why ? `${state}: ${why}` : state, remedy].filter(Boolean).join('; '), this.name);
  }

  async replace(note: ControllerNote): Promise<void> {
    await writeNote(this.host.own.nomad.variables, this.name, note);
    this.note = note;
  }

  remove(): Promise<void> {
    return removeNote(this.host.own.nomad.variables, this.name);
  }
}
