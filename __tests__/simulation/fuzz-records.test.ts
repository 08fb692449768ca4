// Whatever Nomad's variables hold, a command reads them or says what is damaged.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { deflateSync, inflateSync } from 'node:zlib';
import fc from 'fast-check';
import { fromVariable } from '../../lib/controller/assignment';
import { history } from '../../lib/executor/operations/history';
import { historyLines, historyMarkdown } from '../../lib/report/history';
import { planText } from '../../lib/report/plan-text';
import { statusLines, statusMarkdown } from '../../lib/report/status';
import { damaged, seeded, unlessRefused } from '../support/fuzz';
import { maintenance, named, simulation, untilActs } from '../support/simulator/cases';
import { writeVariable } from '../support/simulator/nomad/variables';
import { Simulation } from '../support/simulator/simulation';
import { service } from '../support/simulator/workloads';

type Stored = Record<string, Record<string, unknown>>;

const nodes = named('A', 'B', 'C', 'D');
const sample = (name: string): Stored =>
  JSON.parse(readFileSync(join(__dirname, `../unit/samples/${name}.json`), 'utf8'));
const mapValues = <T, R>(map: Record<string, T>, change: (value: T) => R) =>
  Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));

/** With the JSON inside its items opened, so that damage reaches into that. */
const opened = (stored: Stored): Stored =>
  mapValues(stored, (items) =>
    mapValues(items, (item) => (/^\{/.test(String(item)) ? JSON.parse(String(item)) : item)),
  );

async function readAll(stored: Stored) {
  const sim = new Simulation({ nodes });
  for (const [path, given] of Object.entries(stored)) {
    const items = mapValues({ ...given }, (item) => (typeof item === 'string' ? item : JSON.stringify(item)));
    const fits = Object.keys(items).length > 0 && JSON.stringify(items).length < 30_000;
    if (fits) writeVariable(sim.world, { namespace: 'default', path, items }, undefined, { name: 'somebody' });
  }
  const now = sim.world.time.now;
  const status = await unlessRefused(() => sim.status());
  const turns = await unlessRefused(() => sim.finish(sim.start('patch', (services) => history(services))));
  const plan = await unlessRefused(() => sim.plan(maintenance('*')));
  return [
    status && [statusLines(status, now, true), statusMarkdown(status, now, true)],
    turns && [historyLines(turns), historyMarkdown(turns)],
    plan && planText(plan),
  ];
}

async function fuzz(good: Stored) {
  expect(await readAll(good)).not.toContain(undefined);
  await fc.assert(
    fc.asyncProperty(damaged(opened(good)), async (stored) => void (await readAll(stored))),
    seeded(80),
  );
}

test('records of format 1', () => fuzz(sample('journal-v1')));

test('records of format 2', () => fuzz({ ...sample('journal-v2'), ...sample('history-v1'), ...sample('handover-v1') }));

test('records of this format, in the middle of a second revision', async () => {
  const sim = simulation({ nodes });
  sim.deploy(service('web', { count: 2 }));
  await sim.apply(maintenance('*'));
  sim.startApply(maintenance('*', {}, { revision: 'next' }));
  await untilActs(sim, 6);

  const own = [...sim.world.store.variables.values()].filter(({ path }) => path.startsWith('nomad-maintenance/'));
  await fuzz(Object.fromEntries(own.map(({ path, items }) => [path, items])));
});

describe('a run that was handed over', () => {
  const [path, stored] = Object.entries(sample('handover-v1'))[0]!;
  const good: object = JSON.parse(inflateSync(Buffer.from(String(stored.run), 'base64')).toString());
  const codesOf = (json: string) => {
    const items = { format: '1', name: 'patch', run: deflateSync(json).toString('base64') };
    const read = fromVariable(path, { items, index: 1 }, { localCommands: true, env: [], addresses: [] });
    return 'findings' in read ? read.findings.map(({ code }) => code) : [];
  };

  test('is read, or is named as damaged', () => {
    expect(codesOf(JSON.stringify(good))).toEqual([]);
    fc.assert(
      fc.property(damaged(good), (data) => !codesOf(JSON.stringify(data)).includes('internal-error')),
      seeded(300),
    );
  });

  test('that unpacks to millions of values is refused', () => {
    const many = Array(1.5e6).fill(1);
    expect(codesOf(JSON.stringify({ ...good, review: { nodes: many, risks: [] } }))).toEqual(['handover-damaged']);
    expect(codesOf(JSON.stringify({ ...good, manifest: { kind: 'drain', accept: many } }))).toEqual([
      'handover-damaged',
    ]);
  });
});
