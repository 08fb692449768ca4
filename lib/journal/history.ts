// The turns that nodes have had under one name. It outlives revisions, and no run decides anything by it.
import { group as groupBy } from 'd3-array';
import { z } from 'zod';
import { bytesIn, MAX_VARIABLE_BYTES, type Place, type Variables } from '../clients/variables';
import { eachAtOnce } from '../model/async';
import { canonicalJson, slug } from '../model/digest';
import { TURN_RESULTS, type PastTurn } from '../model/history';
import { clip } from '../model/words';
import { redactData } from '../model/secrets';
import { marksOf, packSteps, timesOf, unpackSteps } from '../model/steps';
import { checkFormat, decode, flag, inJournal, isReadable, JOURNAL_FORMAT, number, text, who } from './formats';

/** A page holds about 220 turns of one run, or 120 of as many runs. */
export const MOST_PAGES = 160;
/** A batch takes no further turn beyond this size, so it fits an empty page and leaves little of a full one unused. */
const BATCH_BYTES = 6000;
const LABEL = 'name';

const batchSchema = z.object({
  revision: text,
  beganAt: number,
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
      steps: text,
      moves: number,
      exitCode: number,
      byHand: flag,
      undo: flag,
      job: text,
      outputs: z.record(z.string(), z.string()).optional(),
    }),
  ),
});

export class History {
  private readonly folder: Place;

  constructor(
    private readonly variables: Variables,
    private readonly name: string,
  ) {
    this.folder = inJournal(`history/${slug(name)}/`);
  }

  /** A turn may be there twice, if its writer was killed. */
  async read(): Promise<PastTurn[]> {
    return (await eachAtOnce(await this.numbers(), (number) => this.readPage(number))).flat();
  }

  /** The latest turns, for as far back as whole pages have some that are `wanted`. */
  async readLatest(wanted: (turn: PastTurn) => boolean): Promise<PastTurn[]> {
    const pages: PastTurn[][] = [];
    for (const number of (await this.numbers()).reverse()) {
      const turns = (await this.readPage(number)).filter(wanted);
      if (turns.length === 0) break;
      pages.unshift(turns);
    }
    return pages.flat();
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

  /** The names whose records were deleted, and whose history was kept. */
  static async keptNames(variables: Variables): Promise<string[]> {
    const root = inJournal('history/');
    const labels = [...(await variables.list(root)).keys()].filter((path) => path.endsWith(`/${LABEL}`));
    return (await eachAtOnce(labels, (path) => variables.read({ ...root, path }))).flatMap(
      (each) => each?.items.name ?? [],
    );
  }

  /** A path has only a slug, so without its run's records a history needs a label. Gives whether there is one to keep. */
  async keep(): Promise<boolean> {
    if ((await this.numbers()).length === 0) return false;
    await this.variables.write(this.placeOf(LABEL), { format: JOURNAL_FORMAT, name: this.name });
    return true;
  }

  async removeAll(): Promise<void> {
    await this.remove(await this.numbers());
    await this.variables.remove(this.placeOf(LABEL));
  }

  private async readPage(number: number): Promise<PastTurn[]> {
    const place = this.placeOf(number);
    const page = await this.variables.read(place);
    if (page) checkFormat(place, page.items);
    return Object.entries(page?.items ?? {})
      .filter(([key]) => key !== 'format')
      .map(([key, json]) => decode(batchSchema, json, `${key} of ${place.path}`))
      .flatMap(({ turns, ...shared }) =>
        turns.map((turn) => ({ ...turn, ...shared, steps: timesOf(unpackSteps(turn.steps), turn.endedAt) })),
      );
  }

  private async remove(numbers: readonly number[]): Promise<void> {
    await eachAtOnce(numbers, (number) => this.variables.remove(this.placeOf(number)));
  }

  private async numbers(): Promise<number[]> {
    const paths = [...(await this.variables.list(this.folder)).keys()];
    const numbers = paths.map((path) => Number(path.slice(this.folder.path.length)));
    return numbers.filter(Number.isInteger).sort((a, b) => a - b);
  }

  private placeOf(page: number | typeof LABEL): Place {
    return { ...this.folder, path: this.folder.path + page };
  }
}

/** Turns that share a revision and a person store them once. */
function batchesOf(all: readonly PastTurn[]): string[] {
  return [...groupBy(all, ({ revision, beganAt, by }) => canonicalJson([revision, beganAt, by])).values()].flatMap(
    (same) => {
      const { revision, beganAt, by } = same[0] ?? {};
      const batches: object[][] = [];
      let bytes = Infinity;
      for (const turn of same.map(packed)) {
        if (bytes > BATCH_BYTES) {
          batches.push([]);
          bytes = 0;
        }
        batches.at(-1)?.push(turn);
        bytes += Buffer.byteLength(JSON.stringify(turn));
      }
      return batches.map((turns) => JSON.stringify({ revision, beganAt, by, turns }));
    },
  );
}

const packed = (turn: PastTurn): object => ({
  ...turn,
  name: clip(turn.name, 100),
  message: turn.message && clip(turn.message, 300),
  steps: packSteps(marksOf(turn.steps)),
  ...{ revision: undefined, beganAt: undefined, by: undefined },
});
