import type { Place, Variable, Variables } from '../clients/variables';
import type { Batching } from '../model/batching';
import { inJournal, JOURNAL_FORMAT } from './formats';
import { migratePage } from './migrations';

/** A variable holds 64 KiB. This leaves room for entries that several processes add at the same moment. */
const ENTRIES_PER_PAGE = 50;

const HEADER = new Set(['format', 'name']);

/** `undefined` is an entry that does not exist. */
type Value = string | undefined;

interface Update {
  readonly apply: (value: Value) => Value;
  /** What `apply` threw when it was given another process's value. */
  refusal?: Error;
}

/** The updates of one entry that are not known to be stored, and what they make of the stored value. */
interface Pending {
  updates: Update[];
  value: Value;
}

interface Page {
  readonly place: Place;
  index: number;
  stored: Map<string, string>;
  readonly pending: Map<string, Pending>;
  readonly flush: () => Promise<void>;
  /** The write that is on its way. */
  sending?: { readonly entries: Map<string, Pending>; readonly answer: Promise<unknown> };
}

/**
 * Text entries, spread over numbered variables. Updates made at the same time share a write. One that loses a race is
 * applied again to what the winner stored, so no process undoes another's change.
 */
export class Pages {
  private readonly pages: Page[] = [];
  /** Two processes may have added the same key to different pages. The lowest counts. */
  private readonly homes = new Map<string, Page[]>();

  constructor(
    private readonly variables: Variables,
    private readonly batching: Batching,
    private readonly owner: { readonly folder: string; readonly name: string },
    private readonly onEntry: (key: string, value: Value) => void,
  ) {}

  get folder(): string {
    return this.owner.folder;
  }

  get exists(): boolean {
    return this.pages.some((page) => page.index > 0);
  }

  /** Whether Nomad has a later version of a page than this process. Our own write may be what raised its index. */
  async isBehind(number: number, index: number): Promise<boolean> {
    const page = this.pages[number];
    if (page?.sending && index > page.index) await page.sending.answer.catch(() => undefined);
    return index > (page?.index ?? 0);
  }

  accept(number: number, variable: Variable): void {
    const page = this.page(number);
    if (variable.index > page.index) this.replace(page, variable);
  }

  /** Resolves once Nomad has it. */
  async update(key: string, apply: Update['apply']): Promise<void> {
    const [home = this.roomyPage(), ...others] = this.homesOf(key);
    const before = valueIn(home, key);
    const value = apply(before);
    if (value === before && !home.pending.has(key) && others.length === 0) return;
    const update: Update = { apply };
    this.enqueue(home, key, update, value);
    for (const page of others) this.enqueue(page, key, { apply: () => undefined }, undefined);
    this.onEntry(key, value);
    await Promise.all([home, ...others].map((page) => page.flush()));
    if (update.refusal) throw update.refusal;
  }

  /** Stops at a page that has changed since it was read, and gives `false`. The first page goes last. */
  async tryRemoveAll(): Promise<boolean> {
    for (const { place, index } of this.pages.toReversed()) {
      if (index > 0) await this.variables.remove(place, index);
      if (await this.variables.read(place)) return false;
    }
    return true;
  }

  private enqueue(page: Page, key: string, update: Update, value: Value): void {
    page.pending.set(key, { updates: [...(page.pending.get(key)?.updates ?? []), update], value });
    this.noteHome(key, page);
  }

  private homesOf(key: string): Page[] {
    return (this.homes.get(key) ?? []).filter((page) => page.stored.has(key) || page.pending.has(key));
  }

  private noteHome(key: string, page: Page): void {
    const homes = this.homes.get(key) ?? [];
    if (homes.includes(page)) return;
    const order = (each: Page): number => this.pages.indexOf(each);
    this.homes.set(key, homes.length === 0 ? [page] : [...this.homesOf(key), page].sort((a, b) => order(a) - order(b)));
  }

  private roomyPage(): Page {
    const hasRoom = ({ stored, pending }: Page): boolean => stored.size + pending.size < ENTRIES_PER_PAGE;
    return this.pages.find(hasRoom) ?? this.page(this.pages.length);
  }

  private page(number: number): Page {
    for (;;) {
      const known = this.pages[number];
      if (known) return known;
      const page: Page = {
        place: inJournal(`${this.folder}/${this.pages.length}`),
        index: 0,
        stored: new Map(),
        pending: new Map(),
        flush: this.batching.shared(() => this.flush(page)),
      };
      this.pages.push(page);
    }
  }

  private async flush(page: Page): Promise<void> {
    while (page.pending.size > 0) {
      const entries = new Map([...page.pending].map(([key, pending]) => [key, { ...pending }]));
      const answer = this.send(page, entries);
      page.sending = { entries, answer };
      if (await answer.finally(() => (page.sending = undefined))) return;
    }
  }

  /** Gives whether all that it sent is stored. */
  private async send(page: Page, entries: Map<string, Pending>): Promise<boolean> {
    // Without a prototype, V8 does not make a hidden class for each page's own set of keys.
    const items = Object.assign(Object.create(null) as Record<string, string>, { name: this.owner.name });
    for (const key of new Set([...page.stored.keys(), ...entries.keys()])) {
      const value = valueIn(page, key);
      if (value !== undefined) items[key] = value;
    }
    items.format = JOURNAL_FORMAT;
    const index = await this.variables.write(page.place, items, page.index);
    if (index !== undefined) {
      for (const [key, sent] of entries) settle(page, key, sent);
      if (index > page.index) Object.assign(page, { index, stored: entriesOf(items) });
      else this.reapply(page, entries.keys());
      return true;
    }
    // A page that was deleted, or restored from a snapshot, has no higher index.
    const winner = await this.variables.read(page.place);
    if (winner) this.replace(page, winner);
    else page.index = 0;
    return ![...entries].some(([key, sent]) => page.pending.get(key)?.updates.some((u) => sent.updates.includes(u)));
  }

  private replace(page: Page, { items, index }: Variable): void {
    const before = page.stored;
    Object.assign(page, { index, stored: entriesOf(migratePage(page.place, items)) });
    // It may hold our own write, whose answer is lost or late.
    for (const [key, sent] of page.sending?.entries ?? []) {
      if (page.stored.get(key) === sent.value) settle(page, key, sent);
    }
    const keys = [...new Set([...before.keys(), ...page.stored.keys()])];
    this.reapply(
      page,
      keys.filter((key) => before.get(key) !== page.stored.get(key)),
    );
  }

  private reapply(page: Page, keys: Iterable<string>): void {
    for (const key of keys) {
      const pending = page.pending.get(key);
      if (pending) pending.value = pending.updates.reduce(applyOrRefuse, page.stored.get(key));
      this.noteHome(key, page);
      const home = this.homesOf(key).find((each) => valueIn(each, key) !== undefined);
      this.onEntry(key, home && valueIn(home, key));
    }
  }
}

function applyOrRefuse(value: Value, update: Update): Value {
  try {
    return update.refusal ? value : update.apply(value);
  } catch (error) {
    update.refusal = error as Error;
    return value;
  }
}

/** Drops the updates that a write has stored, and keeps those that came after it. */
function settle(page: Page, key: string, sent: Pending): void {
  const pending = page.pending.get(key);
  if (!pending) return;
  pending.updates = pending.updates.filter((update) => !sent.updates.includes(update));
  if (pending.updates.length === 0) page.pending.delete(key);
}

const entriesOf = (items: Variable['items']): Map<string, string> =>
  new Map(Object.entries(items).filter(([key]) => !HEADER.has(key)));

function valueIn(page: Page, key: string): Value {
  const pending = page.pending.get(key);
  return pending ? pending.value : page.stored.get(key);
}
