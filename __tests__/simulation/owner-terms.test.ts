// The terms of jobs' owners, on virtual time, which starts on a Monday at noon.
import {
  closedNodes,
  drain,
  expectClean,
  homes,
  inject,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  refusals,
  SECOND,
  serving,
  simulation,
  waits,
} from '../support/simulator/cases';
import { hand, SimulatedController } from '../support/simulator/controller';
import { setSick } from '../support/simulator/hosts/health';
import { service, withActions } from '../support/simulator/workloads';

const BOTH = withActions('maintenance-may-stop', 'maintenance-before-stop');
const windowed = (maintenance_window: string, more = {}) =>
  service('billing', { meta: { maintenance_window }, ...more });

test("the controller takes the other nodes, and waits for an owner's window", async () => {
  const sim = simulation();
  sim.deploy(windowed('mon 17:00-18:00 Europe/Berlin'), ['A']);
  const controller = new SimulatedController(sim);
  await sim.until(() => controller.overview.leads);

  await hand(sim, maintenance('*'));
  await sim.pass(150 * MINUTE);

  expect([ranOn(sim).sort(), closedNodes(sim)]).toEqual([['B', 'C'], []]);
  expect(controller.run()).toMatchObject({
    state: 'waiting',
    why: expect.stringMatching(/it goes on at 2026-01-05T16:00:00Z$/),
  });
  expect(controller.news).toEqual(['paused']);
  await controller.until('done');
  expect(ranOn(sim).sort()).toEqual(['A', 'B', 'C']);
});

test('a window that closes after its node has started stops no further copy', async () => {
  const sim = simulation();
  const job = sim.deploy(windowed('11:00-12:01', { count: 2, startDelay: 120, check: 'nomad', healthyDeadline: 300 }), [
    'A',
    'A',
  ]);

  expect((await sim.apply(maintenance('A'))).outcome).toBe('paused');

  expect([ranOn(sim), homes(job).filter((name) => name === 'A'), closedNodes(sim)]).toEqual([[], ['A'], []]);
});

test('owners that never answer do not keep the other nodes from their turns', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
  sim.deploy(service('queue', { count: 3, ...BOTH }), ['A', 'B', 'C']);
  sim.world.actionOn = () => ({ ms: Infinity });
  const run = sim.startApply(maintenance('*', { deadline: '10m' }));

  expect(refusals(await sim.finish(run, 20 * MINUTE))).toEqual(['deadline']);
  expect([ranOn(sim), closedNodes(sim)]).toEqual([['D'], []]);
  expect(waits(run)).toContain('may not stop now');
});

test('a leader that goes last lets the other copies of its wave go first', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
  const job = sim.deploy(service('raft', { count: 3, maxParallel: 2, ...BOTH }), ['A', 'B', 'C']);
  const run = sim.startApply(drain('A B', { maxUnavailable: 2 }));
  // Both agree before their nodes start.
  sim.world.actionOn = ({ node }) => ({
    code: Number(node.name === 'A' && closedNodes(sim).length > 0 && homes(job).includes('B')),
  });

  expect(outcome(await sim.finish(run))).toBe('done');
  expect(
    sim.world.actions.filter(({ name }) => name === 'maintenance-before-stop').map(({ alloc }) => alloc.node.name),
  ).toEqual(['B', 'A']);
});

test('a copy is asked again if its group could not spare it right after it had handed over', async () => {
  const sim = simulation();
  const job = sim.deploy(service('raft', { count: 2, check: 'nomad', ...BOTH }), ['A', 'B']);
  const fellow = serving(job).find(({ node }) => node.name === 'B')!;
  const handOvers = () => sim.world.actions.filter(({ name }) => name === 'maintenance-before-stop').length;
  sim.world.actionOn = () => ({ ms: 5 * SECOND });
  const run = sim.startApply(drain('A'));
  await sim.until(() => handOvers() > 0);

  fellow.local.sick = true;
  await sim.pass(2 * MINUTE);
  expect([homes(job), handOvers()]).toEqual([['A', 'B'], 1]);
  fellow.local.sick = false;

  expect([outcome(await sim.finish(run)), handOvers()]).toEqual(['done', 2]);
});

test('two runs take one copy of a set at a time', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
  const jobs = ['A', 'B', 'C'].map((home) =>
    sim.deploy(service(`on-${home}`, { startDelay: 20, check: 'nomad', meta: { maintenance_set: 'raft' } }), [home]),
  );
  let fewest = 3;
  sim.world.observers.push(() => void (fewest = Math.min(fewest, jobs.flatMap(serving).length)));

  const runs = [sim.startApply(maintenance('A')), sim.startApply(drain('B'), { outOfTurn: true })];

  for (const run of runs) expect(outcome(await sim.finish(run))).toBe('done');
  expect(fewest).toBe(2);
  await sim.release('retire');
  await expectClean(sim);
});

test('a fleet with no data and no terms makes none of their requests', async () => {
  const sim = simulation();
  sim.deploy(service('web', { count: 2, meta: { maintenance_team: 'shop' } }), ['A', 'B']);

  expect(outcome(await sim.apply(maintenance('*')))).toBe('done');

  expect(sim.network.exchanges.filter(({ path }) => /\/action$|fs\/ls|^\/v1\/jobs$|\/versions$/.test(path))).toEqual(
    [],
  );
});

test('a deadline that forces overrules neither an owner nor a set', async () => {
  const sim = simulation();
  const queue = sim.deploy(service('queue', BOTH), ['A']);
  const members = ['B', 'C'].map((home) =>
    sim.deploy(service(`on-${home}`, { check: 'nomad', meta: { maintenance_set: 'raft' } }), [home]),
  );
  sim.world.actionOn = () => ({ code: Number(closedNodes(sim).length > 0) });
  setSick(sim.world, serving(members[1]!)[0]!, true);

  for (const name of ['A', 'B'])
    expect(refusals(await sim.apply(drain(name, { deadline: '2m', onDeadline: 'force' }, { name })))).toEqual([
      'deadline',
    ]);

  expect([queue, ...members].flatMap(homes)).toEqual(['A', 'B', 'C']);
});

test("a grace that is longer than an owner's window goes on until the next one", async () => {
  const sim = simulation();
  sim.deploy(windowed('12:00-12:30'), ['A']);
  const manifest = maintenance('A', { grace: '1h' });

  expect((await sim.apply(manifest)).outcome).toBe('paused');
  await sim.pass((23 * 60 + 5) * MINUTE);

  expect([outcome(await sim.apply(manifest)), ranOn(sim)]).toEqual(['done', ['A']]);
});

test('a copy that has handed over when its window closes is not stopped, and is named', async () => {
  const sim = simulation();
  const job = sim.deploy(windowed('12:00-12:05', BOTH), ['A']);
  sim.world.actionOn = (_, name) => ({ ms: name === 'maintenance-before-stop' ? 10 * MINUTE : 0 });

  const { findings } = await sim.apply(maintenance('A'));

  expect([findings.map(({ code }) => code).sort(), homes(job)]).toEqual([['not-stopped', 'paused'], ['A']]);
});

test('a hand-over whose connection breaks runs again, and the copy stops only after one has passed', async () => {
  const sim = simulation();
  sim.deploy(service('queue', withActions('maintenance-before-stop')), ['A']);
  inject(sim, /\/action$/, { answer: 'reset', applies: true });

  expect([outcome(await sim.apply(drain('A'))), sim.world.actions.length]).toEqual(['done', 2]);
});
