// No data is left behind unasked, and `allowUnplaced` lowers no floor.
import {
  drain,
  homes,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  serving,
  simulation,
  untilActs,
  watch,
  writesOf,
} from '../support/simulator/cases';
import { setEligible } from '../support/simulator/nomad/nodes';
import { OPERATOR } from '../support/simulator/state';
import { service } from '../support/simulator/workloads';

const withVolumes = () => named('A', 'B', 'C').map((node) => ({ ...node, hostVolumes: ['data'] }));
const listed = { allowUnplaced: ['db'] };
const TRIO = { count: 3, distinctHosts: true };

test('a copy is not moved to an empty volume until that is accepted', async () => {
  const sim = simulation({ nodes: withVolumes() });
  const db = sim.deploy(service('db', { hostVolume: 'data' }), ['A']);

  expect(outcome(await sim.apply(maintenance('A', listed)))).toMatch(/^refused: .* the host volume "data"/);
  expect(writesOf(sim).filter((path) => /node|allocation/.test(path))).toEqual([]);

  expect(outcome(await sim.apply(maintenance('A', {}, { accept: ['disk-left-behind:db'] })))).toBe('done');
  expect(homes(db)).toEqual([expect.stringMatching(/B|C/)]);
});

test('one that is deployed during the run stops it before its node', async () => {
  const sim = simulation({ nodes: withVolumes() });
  const run = sim.startApply(maintenance('A B'));
  await untilActs(sim);
  const db = sim.deploy(service('db', { hostVolume: 'data' }), ['B']);

  expect(outcome(await sim.finish(run))).toMatch(/^halted: .* the host volume "data"/);
  expect([ranOn(sim), homes(db)]).toEqual([['A'], ['B']]);
});

test.each([
  ['A', 'done'],
  ['A B', 'refused'],
])('a constraint on meta that only %s can meet: %s', async (meeting, expected) => {
  const meta = (name: string) => ({ role: meeting.includes(name) ? 'db' : 'web' });
  const sim = simulation({ nodes: withVolumes().map((node) => ({ ...node, meta: meta(node.name) })) });
  const constraints = [{ LTarget: '${meta.role}', Operand: '=', RTarget: 'db' }];
  const db = sim.deploy(service('db', { hostVolume: 'data', constraints }), ['A']);

  expect((await sim.apply(maintenance('A', listed))).outcome).toBe(expected);
  expect(homes(db)).toEqual(['A']);
});

test.each(['waves', 'continuous'] as const)(
  'a copy on every node waits for its own, and a killed run resumes: %s',
  async (strategy) => {
    const sim = simulation({ nodes: withVolumes() });
    const job = sim.deploy(service('db', { ...TRIO, hostVolume: 'data' }), ['A', 'B', 'C']);
    const db = watch(sim, job);
    const manifest = maintenance('*', { ...listed, strategy });
    const first = sim.startApply(manifest);
    await untilActs(sim);
    first.link.kill();

    expect(outcome(await sim.apply(manifest))).toBe('done');
    await sim.pass(MINUTE);
    expect([db.fewest, homes(job)]).toEqual([2, ['A', 'B', 'C']]);
  },
);

test.each([[['A', 'B']], [['A']]])('a listed group of three with copies only on %j is refused', async (on) => {
  const sim = simulation({ nodes: named(...on) });
  const job = sim.deploy(service('db', TRIO), on);

  const { findings } = await sim.apply(maintenance('A', listed));

  expect(findings).toMatchObject([{ code: 'below-floor', message: expect.stringContaining(`${on.length} of 3`) }]);
  expect(serving(job)).toHaveLength(on.length);
});

test('a drain whose waves add up to too few is refused before the first', async () => {
  const sim = simulation();
  const job = sim.deploy(service('db', TRIO), ['A', 'B', 'C']);

  expect(outcome(await sim.apply(drain('A B', listed)))).toMatch(/^refused: .*must keep 2 serving/);
  expect(serving(job)).toHaveLength(3);
  expect(outcome(await sim.apply(drain('A', listed)))).toBe('done');
});

test('a listed group whose copies are all tied to one node is refused', async () => {
  const sim = simulation();
  const constraints = [{ LTarget: '${node.unique.name}', Operand: '=', RTarget: 'A' }];
  sim.deploy(service('db', { count: 2, constraints }), ['A', 'A']);

  expect(outcome(await sim.apply(maintenance('A', listed)))).toMatch(/^refused: .*must keep 1 serving.*leave it 0/);
});

test('a second copy of a node is not stopped while the first has no place', async () => {
  const sim = simulation({ nodes: named('A', 'B') });
  const job = sim.deploy(service('db', { count: 2 }), ['A', 'A']);
  setEligible(sim.world, sim.world.node('B'), false, OPERATOR);
  const db = watch(sim, job);

  expect(outcome(await sim.apply(drain('A', { ...listed, deadline: '2m' })))).toMatch(/^halted/);
  expect(db.fewest).toBe(1);
});
