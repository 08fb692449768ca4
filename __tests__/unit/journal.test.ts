import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inflateSync } from 'node:zlib';
import type { Items, Place, Variable, Variables } from '../../lib/clients/variables';
import { IllegalTransition, takeOut } from '../../lib/executor/node/life';
import { readNote } from '../../lib/journal/controller-notes';
import { outlineOf } from '../../lib/journal/displays';
import { unarchivedTurns } from '../../lib/journal/ended-turns';
import { MAX_ENTRY_BYTES } from '../../lib/journal/formats';
import { packHandover, unpackHandover } from '../../lib/journal/handovers';
import { History } from '../../lib/journal/history';
import { Journal } from '../../lib/journal/journal';
import { readLease } from '../../lib/journal/lease';
import { LEASES } from '../../lib/journal/owners';
import { fromFlat } from '../../lib/journal/migrations';
import type { NodeUpdate } from '../../lib/journal/run-records';
import { fitServices, packServices, readStory } from '../../lib/journal/story';
import { digestsOf } from '../../lib/manifest/identity';
import { Batching } from '../../lib/model/batching';
import { systemClock } from '../../lib/model/clock';
import { HealthSeries } from '../../lib/model/health-series';
import { MOST_STEPS, packSteps, STEP_NAMES, type StepMark, unpackSteps, withMark } from '../../lib/model/steps';
import { downMsOf, gapCountOf } from '../../lib/model/story';
import { toFlat } from '../../lib/model/flat-record';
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

const sampleOf = (name: string): Record<string, Record<string, string>> =>
  JSON.parse(readFileSync(join(__dirname, `samples/${name}.json`), 'utf8'));
const entriesIn = (items: Items, prefix: string) =>
  Object.entries(items).flatMap(([key, json]) => (key.startsWith(prefix) ? JSON.parse(json) : []));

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

test('an update that only reorders the fields of a record makes no write', async () => {
  const store = new Store();
  const records = await store.open();
  await records.update(node(1), set({ state: 'out', hold: 'wave', moves: 1 }));
  await records.update(node(1), ({ id, hold, ...rest }) => ({ ...rest, hold, id }));
  expect(store.writes).toBe(1);
});

test('a node that has passed is returning while it is held, and proving while it is not', async () => {
  const records = await new Store().open();
  await records.update(node(1), set({ state: 'returning', hold: 'wave' }));
  await records.update(node(1), (record) => ({ ...record, hold: undefined }));
  expect(records.of(node(1))?.state).toBe('proving');
  await records.update(node(1), (record) => ({ ...record, hold: { kind: 'wave' } }));
  expect(records.of(node(1))?.state).toBe('returning');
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
  const sample = () => sampleOf('journal-v1');
  const page = 'nomad-maintenance/runs/prod-monthly-6cedf324/0';

  test('opens whole', async () => {
    const store = new Store(sample());
    const records = await store.open('prod/monthly');
    const entries = (prefix: string) => entriesIn(sample()[page]!, prefix);
    expect([records.run]).toEqual(entries('run'));
    expect([records.abort]).toEqual(entries('abort'));
    expect([...records.nodes.values()].map(toFlat)).toEqual(entries('node:'));
    expect([...records.surges.values()]).toEqual([{ ...entries('surge:')[0], unleased: undefined, scope: '1a2b3c4d' }]);
    expect(records.target({ job: 'default/web', group: 'main' })).toEqual(entries('debt:')[0]);
    expect(await readLease(store.variables, LEASES)).toMatchObject({ run: 'prod/monthly', ms: 30_000 });
  });

  test("is stored in format 3 at its first change, with today's words and no signs of life", async () => {
    const content = sample();
    content[page]!['alive:'] = '{"work":{"revision":"r","job":"j"},"at":1,"ms":30000}';
    const store = new Store(content);
    const records = await store.open('prod/monthly');
    expect(store.stored.get(page)?.items.format).toBe('1');

    await records.setAbort(undefined);

    const { items } = store.stored.get(page)!;
    expect(items.format).toBe('3');
    expect(new Set(Object.keys(items).map((key) => key.split(':')[0]))).toEqual(
      new Set(['format', 'name', 'run', 'node', 'target', 'surge']),
    );
    expect(entriesIn(items, 'node:').slice(1, 3)).toMatchObject([
      { hold: { kind: 'wave' }, afterReturnOwed: true, attempt: { stage: 'verify' }, failure: { exitCode: 3 } },
      { hold: { kind: 'wave', outOfTurn: true } },
    ]);
    expect((await store.open('prod/monthly')).nodes).toEqual(records.nodes);
    await records.clearTarget({ job: 'default/web', group: 'main' });
    expect((await store.open('prod/monthly')).targets.size).toBe(0);
  });

  test('has no scope for a surge whose scope was empty', async () => {
    const content = sample();
    const key = 'surge:3f1c08bea1993165';
    content[page]![key] = content[page]![key]!.replace('1a2b3c4d', '');
    const [surge] = (await new Store(content).open('prod/monthly')).surges.values();
    expect(Object.keys(surge!)).toEqual(['job', 'group', 'version', 'before', 'during']);
  });

  test('keeps a full entry within the limit, at the cost of its message', async () => {
    const content = sample();
    const key = 'node:00000002-aaaa-bbbb-cccc-dddddddddddd';
    const stored = content[page]![key]!;
    content[page]![key] = stored.replace('code 3', `code 3${'!'.repeat(MAX_ENTRY_BYTES - stored.length)}`);
    const store = new Store(content);
    await (await store.open('prod/monthly')).setAbort(undefined);
    const migrated = store.stored.get(page)!.items[key]!;
    expect(migrated.length).toBeLessThanOrEqual(MAX_ENTRY_BYTES);
    expect(JSON.parse(migrated).failure.message).toMatch(/^verify exited with code 3!+\.\.\.$/);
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
    ['a later format', { format: '4' }, 'use the release that wrote it'],
    ['a damaged record of a node', { 'node:x': '{"state":"out"}' }, 'node:x of .* is not as the executor wrote it'],
    ['a damaged entry', { run: '{"status":' }, 'is not as the executor wrote it'],
  ])('is told from %s, which is not overwritten', async (_, change, message) => {
    const content = sample();
    Object.assign(content[page]!, change);
    await expect(new Store(content).open('prod/monthly')).rejects.toThrow(new RegExp(message));
  });
});

test('a journal of format 2 opens whole, with its outline and its lease', async () => {
  const sample = sampleOf('journal-v2');
  const store = new Store(sample);
  const records = await store.open('patch');
  const entries = (prefix: string) => entriesIn(sample['nomad-maintenance/runs/patch-b67bee58/0']!, prefix);
  expect([records.run, records.actor, records.pause]).toEqual(['run', 'actor', 'pause'].flatMap(entries));
  expect([...records.nodes.values()].map(toFlat)).toEqual(entries('node:'));
  expect([...records.targets.values(), ...records.bunchings.values()]).toEqual(['debt:', 'bunching:'].flatMap(entries));
  expect([await outlineOf(store.variables, 'patch').read()]).toEqual(
    entriesIn(sample['nomad-maintenance/outlines/patch-b67bee58']!, 'value'),
  );
  expect(await readLease(store.variables, LEASES)).toMatchObject({ run: 'patch', ms: 30_000 });
});

test('a history of format 1 opens whole, and takes further turns', async () => {
  const page = 'nomad-maintenance/history/patch-b67bee58/0';
  const store = new Store(sampleOf('history-v1'));
  const [{ turns, revision, by }] = entriesIn(store.stored.get(page)!.items, '1');
  const before = turns.map((turn: object) => ({ ...turn, revision, by }));
  const history = new History(store.variables, 'patch');
  expect([before.length, await history.read()]).toEqual([4, before]);

  const turn = { ...node(1), result: 'done', endedAt: 1 } as const;
  await history.append([turn]);

  expect([await history.read(), store.stored.get(page)?.items.format]).toEqual([[...before, turn], '3']);
});

describe('the story of a revision', () => {
  const DAY = 86_400_000;

  test('opens whole in format 3, from the records, the history and the health', async () => {
    const store = new Store(sampleOf('story-v3'));
    const { turns, inFlight, services } = await readStory(store.variables, await store.open('patch'));
    expect(turns.map(({ name, result, moves, exitCode }) => [name, result, moves, exitCode])).toEqual([
      ['A', 'failed', 1, 7],
      ['A', 'done', 0, undefined],
    ]);
    expect([...turns, ...inFlight].map(({ steps }) => steps?.some(({ step }) => step === 'job'))).toEqual([
      true,
      true,
      true,
    ]);
    expect(services.map((each) => [each.job, gapCountOf(each)])).toEqual([['default/solo', 2]]);
  });

  test('of an earlier release has the turns of its history', async () => {
    const store = new Store({ ...sampleOf('journal-v2'), ...sampleOf('history-v1') });
    const records = await store.open('patch');
    await records.updateRun((run) => ({ ...run, revision: '2026-11' }));
    const { turns } = await readStory(store.variables, records);
    expect(turns).toEqual(expect.arrayContaining(await new History(store.variables, 'patch').read()));
  });

  test('fits its variables with the longest steps, messages and outputs', async () => {
    const store = new Store();
    const records = await store.open();
    let marks: readonly StepMark[] = [];
    for (let i = 0; i < 100; i++) marks = withMark(marks, [2e12 + i * DAY, STEP_NAMES[i % STEP_NAMES.length]]);
    expect([marks.length, unpackSteps(packSteps(marks))]).toEqual([MOST_STEPS, marks]);
    const outputs = { KEY: '="\\'.repeat(340) };
    const failure = { message: 'ü'.repeat(5000) };
    const turn = { state: 'failed', failure, startedAt: 2e12, endedAt: 3e12, steps: packSteps(marks) } as const;
    const nodes = Array.from({ length: 200 }, (_, n) => node(n));
    for (const each of nodes) await records.update(each, (record) => ({ ...record, ...turn }));
    for (const each of nodes) await records.setOutputs(each, outputs);

    const history = new History(store.variables, 'run');
    await history.append(unarchivedTurns(await store.open()));

    expect((await history.read()).map((each) => [each.outputs, each.steps?.length])).toEqual(
      nodes.map(() => [outputs, MOST_STEPS]),
    );
  });

  test('keeps the services that came off worst, with the count and the time of all their gaps', () => {
    const all = Array.from({ length: 3000 }, (_, n) => {
      const series = new HealthSeries({ job: `default/job-${n}`, group: 'main' });
      for (let i = 0; i <= (n % 100 === 99 ? 1000 : 4); i++) {
        const healthy = i % 2 === 0 ? 2 : Number(n % 100 !== 99);
        series.add({ time: 2e12 + i * 1000, count: 2, running: healthy, healthy });
      }
      return series;
    });

    const kept = fitServices(all, 3e12);

    expect(JSON.stringify(packServices(kept, 2e12)).length).toBeLessThan(65_000);
    expect(kept.services.length + kept.servicesLeftOut!).toBe(3000);
    expect(kept.services.slice(0, 20).map((each) => [gapCountOf(each), downMsOf(each, 3e12)])).toEqual(
      Array(20).fill([500, 500_000]),
    );
  });
});

describe('a run that was handed over in format 1', () => {
  const path = 'nomad-maintenance-controller/runs/patch-b67bee58';
  const sample = sampleOf('handover-v1');
  const items = sample[path]!;
  const stored = JSON.parse(inflateSync(Buffer.from(items.run!, 'base64')).toString());

  test('opens whole, with its note, and is marked as having the earlier defaults', async () => {
    expect(unpackHandover(path, items)).toEqual({ ...stored, earlierDefaults: true });
    expect([await readNote(new Store(sample).variables, 'patch')]).toEqual(
      entriesIn(sample['nomad-maintenance-controller/notes/patch-b67bee58']!, 'note'),
    );
  });

  test('keeps that mark in format 3, which gives it to no other run', () => {
    expect(unpackHandover(path, packHandover('patch', unpackHandover(path, items))).earlierDefaults).toBe(true);
    expect(unpackHandover(path, packHandover('patch', stored))).toEqual(stored);
  });

  test('is told from one of a later format', () => {
    expect(() => unpackHandover(path, { ...items, format: '4' })).toThrow('its format is 4');
  });
});
