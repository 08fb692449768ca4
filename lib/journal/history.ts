// The turns that nodes have had under one name. It outlives revisions, and no run decides anything by it.
import { group as groupBy } from 'd3-array';
import { chunk } from 'es-toolkit';
import { z } from 'zod';
import { bytesIn, MAX_VARIABLE_BYTES, type Place, type Variables } from '../clients/variables';
import { eachAtOnce } from '../model/async';
import { canonicalJson, slug } from '../model/digest';
import { TURN_RESULTS, type PastTurn } from '../model/history';
import { clip } from '../model/words';
import { redactData } from '../model/secrets';
import { checkFormat, decode, flag, inJournal, isReadable, JOURNAL_FORMAT, number, text, who } from './formats';

/** A page holds about 350 turns of one run, or 150 of as many runs. */
export const MOST_PAGES = 100;
/** So that a batch fits an empty page, however long its names are. */
const TURNS_PER_BATCH = 40;

const batchSchema = z.object({
  revision: text,
  by: who.optional(),
  turns: z.array(
    z.object({
      id: z.string(),
      name: z.string(),
      result: z.enum(TURN_RESULTS),
      startedAt: number,
      endedAt: z.number(),
      rebooted: flag,
      message: text,
    }),
  ),
});

export class History {
  private readonly folder: Place;

  constructor(
    private readonly variables: Variables,
    name: string,
  ) {
    this.folder = inJournal(`history/${slug(name)}/`);
  }

  /** A turn may be there twice, if its writer was killed. */
  async read(): Promise<PastTurn[]> {
    const pages = await eachAtOnce(await this.numbers(), async (number) => {
      const place = this.placeOf(number);
      const page = await this.variables.read(place);
      if (page) checkFormat(place, page.items);
      return Object.entries(page?.items ?? {})
        .filter(([key]) => key !== 'format')
        .map(([key, json]) => decode(batchSchema, json, `${key} of ${place.path}`));
    });
    return pages.flat().flatMap(({ turns, ...shared }) => turns.map((turn) => ({ ...turn, ...shared })));
  }

  /** The oldest pages make room. */
  async append(turns: readonly PastTurn[]): Promise<void> {
    if (turns.length === 0) return;
    const numbers = await this.numbers();
    let [last, left] = [numbers.at(-1) ?? 0, batchesOf(redactData(turns))];
    while (left.length > 0) {
      const page = await this.variables.read(this.placeOf(last));
      const items: Record<string, string> = { ...page?.items, format: JOURNAL_FORMAT };
      let taken = 0;
      for (const batch of !page || isReadable(page.items) ? left : []) {
        const entry = { [Object.keys(items).length]: batch };
        if (bytesIn(items) + bytesIn(entry) > MAX_VARIABLE_BYTES) break;
        Object.assign(items, entry);
        taken++;
      }
      if (taken > 0 && !(await this.variables.write(this.placeOf(last), items, page?.index ?? 0))) continue;
      left = left.slice(taken);
      if (left.length > 0) numbers.push(++last);
    }
    await this.remove(numbers.filter((number) => number <= last - MOST_PAGES));
  }

  async removeAll(): Promise<void> {
    await this.remove(await this.numbers());
  }

  private async remove(numbers: readonly number[]): Promise<void> {
    await eachAtOnce(numbers, (number) => this.variables.remove(this.placeOf(number)));
  }

  private async numbers(): Promise<number[]> {
    const paths = [...(await this.variables.list(this.folder)).keys()];
    const numbers = paths.map((path) => Number(path.slice(this.folder.path.length)));
    return numbers.filter(Number.isInteger).sort((a, b) => a - b);
  }

  private placeOf(number: number): Place {
    return { ...this.folder, path: this.folder.path + number };
  }
}

/** Turns that share a revision and a person store them once. */
function batchesOf(all: readonly PastTurn[]): string[] {
  return [...groupBy(all, ({ revision, by }) => canonicalJson([revision, by])).values()]
    .flatMap((same) => chunk(same, TURNS_PER_BATCH))
    .map((batch) =>
      JSON.stringify({
        revision: batch[0]?.revision,
        by: batch[0]?.by,
        turns: batch.map((turn) => ({
          ...turn,
          name: clip(turn.name, 100),
          message: turn.message && clip(turn.message, 120),
          revision: undefined,
          by: undefined,
        })),
      }),
    );
}
