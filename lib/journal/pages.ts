import type { Place, Variable, Variables } from '../clients/variables';
import { coalesce } from '../model/async';
import { checkFormat, inJournal, JOURNAL_FORMAT } from './formats';

/** A variable holds 64 KiB. This leaves room for entries that several processes add at the same moment. */
const ENTRIES_PER_PAGE = 50;
export const MAX_ENTRY_BYTES = 1000;

const HEADER = new Set(['format', 'name']);

interface Page {
  readonly place: Place;
  index: number;
  stored: Map<string, string>;
  /** Not known to be stored yet. `undefined` removes an entry. */
  readonly pending: Map<string, string | undefined>;
  readonly flush: () => Promise<void>;
}

/**
 * Text entries, spread over numbered variables. Changes made at the same time share a write, and a write that loses
 * a race is merged with the winner's entries, so processes that change different entries never undo each other.
 */
export class Pages {
  private readonly pages: Page[] = [];

  constructor(
    private readonly variables: Variables,
    private readonly folder: string,
    private readonly name: string,
    private readonly onEntry: (key: string, value: string | undefined) => void,
  ) {}

  get exists(): boolean {
    return this.pages.some((page) => page.index > 0);
  }

  indexOf(number: number): number {
    return this.pages[number]?.index ?? 0;
  }

  accept(number: number, variable: Variable): void {
    const page = this.page(number);
    if (variable.index <= page.index) return;
    checkFormat(page.place, variable.items);
    const before = page.stored;
    page.index = variable.index;
    page.stored = new Map(Object.entries(variable.items).filter(([key]) => !HEADER.has(key)));
    for (const key of new Set([...before.keys(), ...page.stored.keys()])) {
      if (before.get(key) === page.stored.get(key)) continue;
      const home = this.pages.find((each) => valueIn(each, key) !== undefined);
      this.onEntry(key, home && valueIn(home, key));
    }
  }

  /** Resolves once Nomad has it. */
  async write(key: string, value: string | undefined): Promise<void> {
    const homes = this.pages.filter((page) => page.stored.has(key) || page.pending.has(key));
    if (homes.length === 0 && value !== undefined) {
      const roomy = this.pages.find((page) => page.stored.size + page.pending.size < ENTRIES_PER_PAGE);
      homes.push(roomy ?? this.page(this.pages.length));
    }
    // Two processes may have added the same key to different pages.
    homes.forEach((page, i) => page.pending.set(key, i === 0 ? value : undefined));
    await Promise.all(homes.map((page) => page.flush()));
  }

  private page(number: number): Page {
    for (;;) {
      const known = this.pages[number];
      if (known) return known;
      const next = this.pages.length;
      const place = inJournal(`${this.folder}/${next}`);
      const flush = coalesce(() => this.flush(next));
      this.pages.push({ place, index: 0, stored: new Map(), pending: new Map(), flush });
    }
  }

  private async flush(number: number): Promise<void> {
    const page = this.page(number);
    while (page.pending.size > 0) {
      const sent = new Map(page.pending);
      const entries = new Map(page.stored);
      for (const [key, value] of sent) {
        if (value === undefined) entries.delete(key);
        else entries.set(key, value);
      }
      const settle = (): void => {
        for (const [key, value] of sent) if (page.pending.get(key) === value) page.pending.delete(key);
      };
      const items = { format: JOURNAL_FORMAT, name: this.name, ...Object.fromEntries(entries) };
      const index = await this.variables.write(page.place, items, page.index);
      if (index !== undefined) {
        if (index > page.index) Object.assign(page, { index, stored: entries });
        return settle();
      }
      const winner = await this.variables.read(page.place);
      // A page that was deleted, or restored from a snapshot, has no higher index.
      page.index = 0;
      if (winner) this.accept(number, winner);
      // The winner may be this very write, whose answer was lost.
      if (winner && [...sent].every(([key, value]) => page.stored.get(key) === value)) return settle();
    }
  }
}

const valueIn = (page: Page, key: string): string | undefined =>
  page.pending.has(key) ? page.pending.get(key) : page.stored.get(key);
