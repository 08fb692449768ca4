// Several runs at once: they wait for each other only over a node, a group, a quorum, room or a budget.
import {
  closedNodes,
  drain,
  expectClean,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  results,
  SECOND,
  simulation,
  untilActs,
  watch,
} from '../support/simulator/cases';
import { hand, SimulatedController } from '../support/simulator/controller';
import type { Process, Simulation } from '../support/simulator/simulation';
import { service } from '../support/simulator/workloads';

const LONG = { job: { script: 'sleep 120' } };
const OTHER = { name: 'other' };
const FOUR = named('A', 'B', 'C', 'D');

async function outcomes(sim: Simulation, ...runs: Process[]) {
  await sim.until(() => runs.every(({ over }) => over));
  const found: string[] = [];
  for (const run of runs) found.push(outcome(await sim.finish(run)));
  return found;
}

/** The most scripts that were at work at once. */
const mostAtOnce = ({ world: { acts } }: Simulation) =>
  Math.max(
    ...acts.map(
      ({ startedAt: at }) => acts.filter((act) => act.startedAt <= at && at < (act.endedAt ?? Infinity)).length,
    ),
  );

describe('two teams with no node or job in common', () => {
  function teams(startDelay = 0) {
    const sim = simulation({ nodes: FOUR.map((node, i) => ({ ...node, nodePool: i < 2 ? 'red' : 'blue' })) });
    const red = sim.deploy(service('red', { count: 2, nodePool: 'red', check: 'nomad', startDelay }), ['A', 'B']);
    sim.deploy(service('blue', { count: 2, nodePool: 'blue' }), ['C', 'D']);
    return { sim, red };
  }
  const blueGoesOn = async (sim: Simulation) =>
    expect(results(await sim.finish(sim.startApply(maintenance('C D', {}, OTHER)), 2 * MINUTE))).toEqual({
      C: 'done',
      D: 'done',
    });

  test('go at once', async () => {
    const { sim } = teams();

    const runs = [maintenance('A B', {}, LONG), maintenance('C D', {}, { ...LONG, ...OTHER })];

    expect(await outcomes(sim, ...runs.map((run) => sim.startApply(run)))).toEqual(['done', 'done']);
    expect(mostAtOnce(sim)).toBe(2);
    await expectClean(sim);
  });

  test('go at once within one controller', async () => {
    const { sim } = teams();
    await hand(sim, maintenance('A B', {}, LONG));
    await hand(sim, maintenance('C D', {}, { ...LONG, ...OTHER }));

    const controller = new SimulatedController(sim);
    for (const name of ['patch', 'other']) await controller.until('done', name);

    expect([ranOn(sim).sort(), mostAtOnce(sim)]).toEqual([['A', 'B', 'C', 'D'], 2]);
  });

  test('one goes on while the other is stalled', async () => {
    const { sim, red } = teams(3000);
    const stalled = sim.startApply(drain('A'));
    await sim.until(() => red.allocs.size > 2);

    await blueGoesOn(sim);

    expect(stalled.over).toBe(false);
  });

  test('one goes on while the other finishes a node before its pause', async () => {
    const { sim } = teams();
    const paused = sim.startApply(maintenance('A B', {}, { job: { script: 'sleep 600' } }));
    await untilActs(sim);
    await sim.pause('patch');

    await blueGoesOn(sim);

    expect((await sim.finish(paused)).outcome).toBe('paused');
  });

  test('one goes on while the other is frozen, and that one is not robbed', async () => {
    const { sim } = teams();
    const frozen = sim.startApply(maintenance('A B', {}, LONG));
    await untilActs(sim);
    frozen.link.freeze(10 * SECOND);

    await blueGoesOn(sim);

    expect(outcome(await sim.finish(frozen))).toBe('done');
  });
});

describe.each([1, 2, 3])('two runs that start together, with seed %d', (seed) => {
  test('keep the pace of a service that they share', async () => {
    const sim = simulation({ seed, nodes: FOUR });
    const web = watch(sim, sim.deploy(service('web', { count: 3, check: 'nomad', startDelay: 10 }), ['A', 'B', 'C']));

    const runs = [maintenance('A', {}, LONG), maintenance('B', {}, { ...LONG, ...OTHER })];

    expect(await outcomes(sim, ...runs.map((run) => sim.startApply(run)))).toEqual(['done', 'done']);
    expect([web.fewest, mostAtOnce(sim)]).toEqual([2, 2]);
  });

  test('take one server at a time', async () => {
    const sim = simulation({ seed, nodes: FOUR.map((node, i) => ({ ...node, server: i < 3 })) });
    const job = { script: 'sleep 30', reboot: {} };

    const runs = [maintenance('A', {}, { job }), maintenance('B', {}, { job, ...OTHER })];

    expect(await outcomes(sim, ...runs.map((run) => sim.startApply(run)))).toEqual(['done', 'done']);
    const [one, , two] = sim.world.acts;
    expect(two!.node).not.toBe(one!.node);
    expect(two!.startedAt).toBeGreaterThan(one!.node.host.startedAt);
  });

  test('do not both count on the only free room', async () => {
    const sim = simulation({ seed });
    const jobs = ['A', 'B'].map((name) => sim.deploy(service(`on-${name}`, { memory: 3000 }), [name]));
    let blocked = false;
    sim.world.observers.push(() => void (blocked ||= jobs.some((job) => job.blocked)));

    const runs = [maintenance('A', {}, LONG), maintenance('B', {}, { ...LONG, ...OTHER })];

    expect(await outcomes(sim, ...runs.map((run) => sim.startApply(run)))).toEqual(['done', 'done']);
    expect([blocked, mostAtOnce(sim)]).toEqual([false, 1]);
  });

  test('over the same nodes each do them all, one node at a time between them', async () => {
    const sim = simulation({ seed });

    const runs = [maintenance('*'), maintenance('*', {}, OTHER)];

    expect(await outcomes(sim, ...runs.map((run) => sim.startApply(run)))).toEqual(['done', 'done']);
    expect([ranOn(sim).sort().join(''), mostAtOnce(sim)]).toEqual(['AABBCC', 1]);
    await expectClean(sim);
  });
});

test.each([1, 2])("maxUnavailable %d counts another run's node, which is waited for", async (maxUnavailable) => {
  const sim = simulation({ nodes: FOUR });
  sim.startApply(maintenance('A', {}, { ...LONG, ...OTHER }));
  await untilActs(sim);

  const report = await sim.apply(maintenance('*', { maxUnavailable, canaryNodes: 0 }));

  expect(results(report)).toEqual({ A: 'done', B: 'done', C: 'done', D: 'done' });
  const [others, ...own] = sim.world.acts;
  const meanwhile = own.filter(({ startedAt }) => startedAt < others!.endedAt!);
  expect([mostAtOnce(sim), meanwhile.length]).toEqual([maxUnavailable, maxUnavailable === 1 ? 0 : 3]);
});

test.each([0, 50, 200, 500, 1000, 5000])('drain --now, %d ms after a run, keeps the floor', async (ms) => {
  const sim = simulation({ nodes: FOUR });
  const web = watch(sim, sim.deploy(service('web', { count: 3, check: 'nomad', startDelay: 10 }), ['A', 'B', 'C']));
  const run = sim.startApply(maintenance('A', {}, LONG));
  await sim.pass(ms);

  const urgent = await sim.apply(drain('B', {}, { name: 'adhoc' }), { outOfTurn: true, adhoc: true });

  expect([outcome(urgent), run.over]).toEqual(['done', false]);
  expect([outcome(await sim.finish(run)), web.fewest, closedNodes(sim)]).toEqual(['done', 2, ['B']]);
});

test("a live run's surge and waiting cordons are not undone by another run", async () => {
  const sim = simulation({ nodes: [...FOUR, { name: 'E', nodePool: 'apart' }] });
  const web = sim.deploy(service('web', { check: 'nomad', startDelay: 100 }), ['A']);
  const seen = watch(sim, web);
  const run = sim.startApply(maintenance('A B', { surge: 'all', cordon: 'group' }));
  await sim.until(() => web.versions.length === 2);

  expect(outcome(await sim.apply(maintenance('E', {}, { ...OTHER, job: { script: 'sleep 45' } })))).toBe('done');

  expect([web.versions.length, closedNodes(sim)]).toEqual([2, ['A', 'B']]);
  expect([outcome(await sim.finish(run)), seen.fewest]).toEqual(['done', 1]);
});
