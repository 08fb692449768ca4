// cordon: 'brief': waiting nodes are closed only while replacements are placed.
import {
  closedNodes,
  countMoves,
  expectClean,
  homes,
  maintenance,
  MINUTE,
  named,
  outcome,
  record,
  SECOND,
  simulation,
  untilActs,
} from '../support/simulator/cases';
import { buildFleet } from '../support/simulator/fleet';
import { register } from '../support/simulator/nomad/jobs';
import type { Simulation } from '../support/simulator/simulation';
import { OPERATOR } from '../support/simulator/state';
import { service, system } from '../support/simulator/workloads';

const LONG = { job: { script: 'sleep 300' } };

function fleet(nodes: number) {
  const sim = simulation({ nodes: 0 });
  buildFleet(sim.world, { nodes, jobs: nodes / 2, perNode: 2 });
  sim.deploy(system('logs'));
  return sim;
}

test.each([{}, { strategy: 'continuous', overlap: true }, { surge: 'all' }])(
  "moves as little as 'group', with %j",
  async (policy) => {
    const sim = fleet(8);
    const moves = countMoves(sim);

    expect(outcome(await sim.apply(maintenance('*', { cordon: 'brief', ...policy })))).toBe('done');

    expect(moves()).toBeLessThanOrEqual(18);
    await expectClean(sim);
  },
);

test('keeps a waiting node closed for moments, so that others can deploy', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'spare') });
  sim.deploy(service('web', { count: 2, check: 'nomad', startDelay: 30 }), ['A', 'A']);
  const changes = record(sim, 'eligibility');
  const run = sim.startApply(maintenance('A B', { cordon: 'brief' }, LONG));
  await untilActs(sim);

  const ofB = changes.filter(({ node, changed }) => changed && node.name === 'B');
  expect(ofB.map(({ eligible }) => eligible)).toEqual([false, true, false, true]);
  expect(Math.max(ofB[1]!.at - ofB[0]!.at, ofB[3]!.at - ofB[2]!.at)).toBeLessThan(SECOND);
  const { job } = register(sim.world, service('new', { count: 2, distinctHosts: true }), OPERATOR);
  await sim.pass(SECOND);
  expect(homes(job)).toEqual(['B', 'spare']);
  expect(outcome(await sim.finish(run))).toBe('done');
});

test('waits for a slow scheduler before it opens them', async () => {
  const sim = fleet(8);
  sim.world.delays.scheduler = [2000, 4000];
  const moves = countMoves(sim);

  await sim.apply(maintenance('*', { cordon: 'brief' }));

  expect(moves()).toBeLessThanOrEqual(18);
});

describe.each(['brief', 'group'])("with a system job that is half deployed, '%s'", (cordon) => {
  /** Its copies are of the old version, as beside an unpromoted canary. */
  function halfDeploy(sim: Simulation) {
    const logs = sim.deploy(system('logs'));
    logs.versions.unshift({ ...logs.versions[0]!, Version: 1 });
  }

  test('closes no waiting node, and the plan says so', async () => {
    const sim = simulation({ nodes: named('A', 'B', 'spare') });
    sim.deploy(service('web'), ['A']);
    halfDeploy(sim);
    const manifest = maintenance('A B', { cordon, ignoreUnhealthy: ['logs'] }, LONG);
    expect((await sim.plan(manifest)).cordon.why).toMatch(/default\/logs is half deployed/);
    const changes = record(sim, 'eligibility');

    sim.startApply(manifest);
    await untilActs(sim);

    expect(changes.filter(({ node }) => node.name === 'B')).toEqual([]);
  });
});

test('goes on cordoning once an update of a system job is complete', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'spare') });
  sim.deploy(service('web'), ['B']);
  sim.deploy(system('logs'));
  const run = sim.startApply(maintenance('A B C', { cordon: 'brief', strategy: 'waves' }, LONG));
  await untilActs(sim);
  const changes = record(sim, 'eligibility');

  register(
    sim.world,
    system('logs', { constraints: [{ LTarget: '${node.class}', Operand: '!=', RTarget: 'x' }] }),
    OPERATOR,
  );
  await untilActs(sim, 2);

  expect(changes.filter(({ node }) => node.name === 'C').map(({ eligible }) => eligible)).toEqual([false, true]);
  expect(outcome(await sim.finish(run))).toBe('done');
});

test('a kill in such a moment leaves cordons that a run of any name opens once the lease has run out', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'spare') });
  sim.deploy(service('web'), ['A']);
  const run = sim.startApply(maintenance('A B', { cordon: 'brief' }));
  await sim.until(() => closedNodes(sim).includes('B'));
  run.link.kill();

  sim.startApply(maintenance('C', {}, { name: 'other', ...LONG }));
  await sim.pass(29 * SECOND);
  expect(closedNodes(sim)).toEqual(['A', 'B', 'C']);
  await sim.pass(6 * SECOND);

  expect(closedNodes(sim)).toEqual(['A', 'C']);
});

test('on a large fleet one moment serves several nodes, and still ends', async () => {
  const sim = fleet(200);
  const changes = record(sim, 'eligibility');
  sim.world.scriptOn = () => (sim.world.acts.length === 10 ? 'sleep 600' : 'true');
  const run = sim.startApply(maintenance('*', { cordon: 'brief' }));
  await untilActs(sim, 11);
  await sim.pass(MINUTE);

  expect(closedNodes(sim)).toEqual([sim.world.acts[10]!.node.name]);
  expect(changes.length).toBeLessThan(3 * 2 * 200);
  run.cancel();
  await sim.finish(run);
});
