// The nodes that each `drain --emptiest` of one name has chosen, so that running it again takes no others.
import { z } from 'zod';
import type { Place, Variables } from '../clients/variables';
import { eachAtOnce } from '../model/async';
import { slug } from '../model/digest';
import { checkFormat, decode, inJournal, JOURNAL_FORMAT } from './formats';

/** So many IDs fit a variable. */
export const MOST_CHOSEN = 1500;

export class Choices {
  private readonly folder: Place;

  constructor(
    private readonly variables: Variables,
    name: string,
  ) {
    this.folder = inJournal(`choices/${slug(name)}/`);
  }

  async read(scope: string): Promise<string[]> {
    const place = this.placeOf(scope);
    const { items } = (await this.variables.read(place)) ?? {};
    if (!items) return [];
    checkFormat(place, items);
    return decode(z.array(z.string()), items.ids ?? '', place.path);
  }

  async write(scope: string, ids: readonly string[]): Promise<void> {
    await this.variables.write(this.placeOf(scope), { format: JOURNAL_FORMAT, ids: JSON.stringify(ids) });
  }

  async removeIf(isOver: (ids: readonly string[]) => boolean): Promise<void> {
    await eachAtOnce((await this.variables.list(this.folder)).keys(), async (path) => {
      const scope = path.slice(this.folder.path.length);
      if (isOver(await this.read(scope))) await this.variables.remove(this.placeOf(scope));
    });
  }

  private placeOf(scope: string): Place {
    return { ...this.folder, path: this.folder.path + scope };
  }
}
