import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Items, Place, Variable, Variables } from '../../lib/clients/variables';
import { IllegalTransition, takeOut } from '../../lib/executor/node/life';
import { Journal } from '../../lib/journal/journal';
import { readLease } from '../../lib/journal/lease';
import { fromFlat, toFlat } from '../../lib/journal/node-format';
import type { NodeUpdate } from '../../lib/journal/run-records';
import { digestsOf } from '../../lib/manifest/identity';
import { Batching } from '../../lib/model/batching';
import { systemClock } from '../../lib/model/clock';
import type { FlatRecord } from '../../lib/model/status';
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
    const journal = new Journal(this.variables, new Batching(systemClock));
    await journal.open(name);
    return journal.records(name);
  }
}

const node = (i: number) => ({ id: `id-${i}`, name: `node-${i}` });
const set =
  (fields: Partial<FlatRecord>): NodeUpdate =>
  (record) =>
    fromFlat({ ...toFlat(record), ...fields });
const many = (length: number, from = 0) => Array.from({ length }, (_, i) => node(from + i));

test('a wave of 1,000 nodes is recorded in a write per page, however long its messages', async () => {
  const store = new Store();
  const records = await store.open();
  await Promise.all(
    many(1000).map((each) => records.update(each, set({ state: 'failed', message: '🔥'.repeat(2000) }))),
  );
  expect(store.writes).toBe(20);
  expect((await store.open()).nodes).toEqual(records.nodes);
  expect(records.nodes.size).toBe(1000);
});

test('processes that write at once keep all entries, and a removal too', async () => {
  const store = new Store();
  const [one, other] = [await store.open(), await store.open()];
  await Promise.all([
    ...many(30).map((each) => one.update(each, set({ hold: 'wave' }))),
    ...many(30, 30).map((each) => other.update(each, set({ hold: 'waiting' }))),
  ]);
  await Promise.all([one.forget(node(0)), other.setAbort({ work: { revision: 'r', job: 'j' } })]);
  const read = await store.open();
  expect(new Set(read.nodes.keys())).toEqual(new Set(many(59, 1).map(({ id }) => id)));
  expect(read.abort).toBeDefined();
});

describe('an update that loses a race for its own entry', () => {
  async function race() {
    const store = new Store();
    await (await store.open()).update(node(1), set({ state: 'begun', hold: 'wave' }));
    return { store, one: await store.open(), other: await store.open() };
  }

  test('is applied again to what the winner stored', async () => {
    const { store, one, other } = await race();
    await one.update(node(1), set({ metaSet: true }));
    await other.update(node(1), takeOut);
    expect((await store.open()).of(node(1))).toMatchObject({ state: 'out', metaSet: true });
  });

  test('is refused if that no longer allows it, so a release stands', async () => {
    const { store, one, other } = await race();
    await one.forget(node(1));
    await expect(other.update(node(1), takeOut)).rejects.toBeInstanceOf(IllegalTransition);
    expect([other.nodes.size, (await store.open()).nodes.size]).toEqual([0, 0]);
  });

  test('is not applied twice if the winner was its own write, whose answer was lost', async () => {
    const { store, one } = await race();
    const write = store.write.bind(store);
    store.write = async (...args) => void (await write(...args));
    await one.update(node(1), (record) => ({ ...record, moves: (record.moves ?? 0) + 1 }));
    expect((await store.open()).of(node(1))?.moves).toBe(1);
  });
});

test('names that differ only in what a path cannot hold stay apart', async () => {
  const store = new Store();
  await (await store.open('prod/a b')).update(node(1), set({ state: 'done' }));
  expect((await store.open('prod/a.b')).nodes.size).toBe(0);
  expect((await store.open('prod/a b')).nodes.size).toBe(1);
});

test('a token that cannot list does not take the journal for empty', async () => {
  const store = new Store();
  await (await store.open()).update(node(1), set({ state: 'done' }));
  store.mayList = false;
  await expect(store.open()).rejects.toThrow('cannot list the variables');
});

describe('a journal of format 1', () => {
  const sample = (): Record<string, Record<string, string>> =>
    JSON.parse(readFileSync(join(__dirname, 'samples/journal-v1.json'), 'utf8'));
  const page = 'nomad-maintenance/runs/prod-monthly-6cedf324/0';

  test('opens whole', async () => {
    const store = new Store(sample());
    const records = await store.open('prod/monthly');
    const entries = (prefix: string) =>
      Object.entries(sample()[page]!).flatMap(([key, json]) => (key.startsWith(prefix) ? JSON.parse(json) : []));
    expect([records.run]).toEqual(entries('run'));
    expect([records.abort]).toEqual(entries('abort'));
    expect([...records.nodes.values()].map(toFlat)).toEqual(entries('node:'));
    expect([...records.surges.values()]).toEqual(entries('surge:'));
    expect(records.target({ job: 'default/web', group: 'main' })).toEqual(entries('debt:')[0]);
    expect(await readLease(store.variables)).toMatchObject({ run: 'prod/monthly', ms: 30_000 });
  });

  test('still names the work that its manifest asks for, so an upgrade starts nothing', async () => {
    const records = await new Store(sample()).open('prod/monthly');
    const manifest = manifestOf({
      revision: '2026-12',
      job: { script: 'apt-get -y upgrade', reboot: {}, verify: 'true' },
    });
    expect(records.run?.work).toEqual(digestsOf(manifest));
  });

  test.each([
    ['a later format', { format: '3' }, 'use the release that wrote it'],
    ['a damaged entry', { run: '{"status":' }, 'is not as the executor wrote it'],
  ])('is told from %s, which is not overwritten', async (_, change, message) => {
    const content = sample();
    Object.assign(content[page]!, change);
    await expect(new Store(content).open('prod/monthly')).rejects.toThrow(message);
  });
});
