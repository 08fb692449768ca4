// `status --exit-code` never says that all nodes have the revision unless they do. And what `history` keeps.
import { whyNotCovered } from '../../lib/executor/operations/coverage';
import { forget } from '../../lib/executor/operations/forget';
import { handOver } from '../../lib/executor/operations/hand-over';
import { history } from '../../lib/executor/operations/history';
import { outlineOf } from '../../lib/journal/displays';
import { parseManifest } from '../../lib/manifest/manifest';
import { drain, maintenance, MINUTE, outcome, simulation, untilActs, writesOf } from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { powerOff } from '../support/simulator/hosts/machine';
import { purgeNode } from '../support/simulator/nomad/nodes';
import type { Simulation } from '../support/simulator/simulation';

const PATCH = maintenance('*', {}, { revision: '1' });
const parsed = (raw: RawManifest) => parseManifest(raw, 'manifest');

async function whyNot(sim: Simulation, source?: RawManifest, name = 'patch') {
  const process = sim.start('status', (services) => whyNotCovered(services, name, source && parsed(source)));
  const findings = await sim.finish(process);
  expect(writesOf(sim, process)).toEqual([]);
  return findings.map(({ code }) => code);
}

async function patched(manifest = PATCH) {
  const sim = simulation();
  expect(outcome(await sim.apply(manifest))).toBe('done');
  expect(await whyNot(sim, undefined, manifest.name)).toEqual([]);
  return sim;
}

test('a node that joins lacks it until it has had its turn, also while it is down', async () => {
  const sim = await patched();
  const joined = sim.world.addNode({ name: 'D' });
  expect(await whyNot(sim)).toEqual(['unfinished']);
  powerOff(sim.world, joined);
  await sim.pass(5 * MINUTE);
  expect(outcome(await sim.apply(PATCH))).toBe('done');
  expect(await whyNot(sim)).toEqual(['skipped']);
});

test('a node in its turn, one that failed and one that was released as it is all lack it', async () => {
  const sim = simulation();
  const running = sim.startApply(maintenance('A', {}, { job: { script: 'sleep 30; exit 1' } }));
  await untilActs(sim);
  expect(await whyNot(sim)).toEqual(['unfinished']);
  await sim.finish(running);
  expect(await whyNot(sim)).toEqual(['node-failed']);
  await sim.release('patch');
  expect(await whyNot(sim)).toEqual(['unfinished']);
});

test('nothing has the revision of an unknown run, or of one that selects no node', async () => {
  const sim = simulation();
  expect(await whyNot(sim)).toEqual(['unfinished']);
  await sim.apply(maintenance('A'));
  powerOff(sim.world, sim.world.node('A'));
  await sim.pass(5 * MINUTE);
  purgeNode(sim.world, sim.world.node('A'));
  expect(await whyNot(sim)).toEqual(['no-nodes']);
});

test('without its selector on record, only a source can tell', async () => {
  const sim = await patched();
  await sim.finish(sim.start('admin', ({ nomad }) => outlineOf(nomad.variables, 'patch').remove()));
  expect([await whyNot(sim), await whyNot(sim, PATCH)]).toEqual([['unfinished'], []]);
});

test("a source's revision counts, though it was never applied", async () => {
  expect(await whyNot(await patched(), { ...PATCH, revision: '2' })).toEqual(['unfinished']);
});

test('a selector that was widened by a deploy with nothing to do counts', async () => {
  const sim = await patched(maintenance('A B C', {}, { revision: '1' }));
  await sim.apply(PATCH);
  sim.world.addNode({ name: 'D' });
  expect(await whyNot(sim)).toEqual(['unfinished']);
});

test.each([
  ['the same', {}, []],
  ['a new revision', { revision: '2' }, ['unfinished']],
  ['a changed job', { job: { script: 'true' } }, ['unfinished']],
  ['a wider selector', { nodes: { all: true } }, ['unfinished']],
])('when the controller is handed %s, and has not begun', async (_, change, codes) => {
  const first = maintenance('A B', {}, { revision: '1' });
  const sim = await patched(first);
  const handed = parsed({ ...first, ...change, runBy: 'controller' });
  expect(outcome(await sim.finish(sim.start('patch', (services) => handOver(services, handed, {}))))).toBe('done');
  expect(await whyNot(sim)).toEqual(codes);
});

test("with rerunOn: 'revision', nodes that ran an earlier job have it", async () => {
  const sim = await patched({ ...PATCH, rerunOn: 'revision' });
  sim.world.addNode({ name: 'D' });
  await sim.apply({ ...PATCH, rerunOn: 'revision', job: { script: 'true' } });
  expect(await whyNot(sim)).toEqual([]);
});

test('a drain counts for as long as it holds its nodes', async () => {
  const sim = await patched(drain('A'));
  await sim.release('retire');
  expect(await whyNot(sim, undefined, 'retire')).toEqual(['unfinished']);
});

test('the history outlasts forget, has the digest of each plan, and is narrowed to a revision', async () => {
  const sim = simulation();
  const [first, second] = [
    maintenance('A', {}, { revision: '1' }),
    maintenance('A', {}, { revision: '2', job: { script: 'true' } }),
  ];
  const digests = [(await sim.plan(first)).job, (await sim.plan(second)).job];
  const turnsOf = async (revision?: string) =>
    (await sim.finish(sim.start('history', (services) => history(services, 'patch', undefined, revision)))).turns;
  for (const manifest of [first, second]) {
    await sim.apply(manifest);
    await sim.finish(sim.start('patch', (services) => forget(services, 'patch')));
  }

  expect(new Set(digests).size).toBe(2);
  expect((await turnsOf()).map(({ job }) => job)).toEqual(digests);
  expect(await turnsOf('2')).toMatchObject([{ revision: '2' }]);
  await expect(turnsOf('3')).rejects.toMatchObject({ findings: [{ code: 'no-match' }] });
  await sim.finish(sim.start('patch', (services) => forget(services, 'patch', { history: true })));
  expect([...sim.world.store.variables.keys()]).toEqual([]);
});
