import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Items, Place, Variable, Variables } from '../../lib/clients/variables';
import { Journal } from '../../lib/journal/journal';
import { readLease } from '../../lib/journal/lease';
import { workOf } from '../../lib/manifest/identity';
import { manifestOf } from './planner-support';

/** Nomad's variables: check-and-set, and 64 KiB each. */
class Store {
  readonly stored = new Map<string, Variable>();
  writes = 0;
  mayList = true;

  constructor(content: Record<string, Items> = {}) {
    for (const [path, items] of Object.entries(content)) this.stored.set(path, { items, index: ++this.writes });
  }

  async list({ path }: Place) {
    const visible = [...this.stored].filter(([key]) => this.mayList && key.startsWith(path));
    return new Map(visible.map(([key, { index }]) => [key, index]));
  }

  async read({ path }: Place) {
    return this.stored.get(path);
  }

  async write({ path }: Place, items: Items, cas: number) {
    if (Buffer.byteLength(Object.entries(items).flat().join('')) > 65536) throw new Error('too large');
    if ((this.stored.get(path)?.index ?? 0) !== cas) return undefined;
    this.stored.set(path, { items, index: ++this.writes });
    return this.writes;
  }

  get variables() {
    return this as unknown as Variables;
  }

  async open(name = 'run') {
    const journal = new Journal(this.variables);
    await journal.open(name);
    return journal.ledger(name);
  }
}

const node = (i: number) => ({ id: `id-${i}`, name: `node-${i}` });
const many = (length: number, from = 0) => Array.from({ length }, (_, i) => node(from + i));

test('a wave of 1,000 nodes is recorded in a write per page, however long its messages', async () => {
  const store = new Store();
  const ledger = await store.open();
  await Promise.all(many(1000).map((each) => ledger.update(each, { state: 'failed', message: '🔥'.repeat(2000) })));
  expect(store.writes).toBe(20);
  expect((await store.open()).nodes).toEqual(ledger.nodes);
  expect(ledger.nodes.size).toBe(1000);
});

test('processes that write at once keep all entries, and a removal too', async () => {
  const store = new Store();
  const [one, other] = [await store.open(), await store.open()];
  await Promise.all([
    ...many(30).map((each) => one.update(each, { hold: 'wave' })),
    ...many(30, 30).map((each) => other.update(each, { hold: 'waiting' })),
  ]);
  await Promise.all([one.forget(node(0)), other.setAbort({ work: { revision: 'r', job: 'j' } })]);
  const read = await store.open();
  expect(new Set(read.nodes.keys())).toEqual(new Set(many(59, 1).map(({ id }) => id)));
  expect(read.abort).toBeDefined();
});

test('names that differ only in what a path cannot hold stay apart', async () => {
  const store = new Store();
  await (await store.open('prod/a b')).update(node(1), { state: 'done' });
  expect((await store.open('prod/a.b')).nodes.size).toBe(0);
  expect((await store.open('prod/a b')).nodes.size).toBe(1);
});

test('a token that cannot list does not take the journal for empty', async () => {
  const store = new Store();
  await (await store.open()).update(node(1), { state: 'done' });
  store.mayList = false;
  await expect(store.open()).rejects.toThrow('cannot list the variables');
});

describe('a journal of format 1', () => {
  const sample = (): Record<string, Record<string, string>> =>
    JSON.parse(readFileSync(join(__dirname, 'samples/journal-v1.json'), 'utf8'));
  const page = 'nomad-maintenance/runs/prod-monthly-6cedf324/0';

  test('opens whole', async () => {
    const store = new Store(sample());
    const ledger = await store.open('prod/monthly');
    const entries = (prefix: string) =>
      Object.entries(sample()[page]!).flatMap(([key, json]) => (key.startsWith(prefix) ? JSON.parse(json) : []));
    expect([ledger.run]).toEqual(entries('run'));
    expect([ledger.abort]).toEqual(entries('abort'));
    expect([...ledger.nodes.values()]).toEqual(entries('node:'));
    expect([...ledger.surges.values()]).toEqual(entries('surge:'));
    expect(ledger.debt({ job: 'default/web', group: 'main' })).toEqual(entries('debt:')[0]);
    expect(await readLease(store.variables)).toMatchObject({ run: 'prod/monthly', ms: 30_000 });
  });

  test('still names the work that its manifest asks for, so an upgrade starts nothing', async () => {
    const ledger = await new Store(sample()).open('prod/monthly');
    const manifest = manifestOf({
      revision: '2026-12',
      job: { script: 'apt-get -y upgrade', reboot: {}, verify: 'true' },
    });
    expect(ledger.run?.work).toEqual(workOf(manifest));
  });

  test.each([
    ['a later format', { format: '2' }, 'use the release that wrote it'],
    ['a damaged entry', { run: '{"status":' }, 'is not as the executor wrote it'],
  ])('is told from %s, which is not overwritten', async (_, change, message) => {
    const content = sample();
    Object.assign(content[page]!, change);
    await expect(new Store(content).open('prod/monthly')).rejects.toThrow(message);
  });
});
