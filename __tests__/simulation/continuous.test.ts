// strategy: 'continuous': which node starts when.
import { render } from '../../lib/report/lines';
import { planText } from '../../lib/report/plan-text';
import { statusLines } from '../../lib/report/status';
import {
  drain,
  eventsOf,
  expectClean,
  leases,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  results,
  SECOND,
  simulation,
  untilActs,
  waits,
  watch,
} from '../support/simulator/cases';
import { setSick } from '../support/simulator/hosts/health';
import { promote } from '../support/simulator/nomad/deployments';
import { register } from '../support/simulator/nomad/jobs';
import type { Simulation } from '../support/simulator/simulation';
import { OPERATOR } from '../support/simulator/state';
import { batch, service } from '../support/simulator/workloads';

/** With neither a canary nor overlap, unless a test asks for them. */
const continuous = (names: string, policy = {}, rest = {}) =>
  maintenance(names, { strategy: 'continuous', canaryNodes: 0, overlap: false, ...policy }, rest);
const SLOW = { check: 'nomad', startDelay: 30 } as const;
const actOn = (sim: Simulation, name: string) => sim.world.acts.find((act) => act.node.name === name)!;

function takes(sim: Simulation, seconds: Record<string, number>) {
  sim.world.scriptOn = ({ name }) => `sleep ${seconds[name] ?? 5}`;
}

test('a slow node keeps one slot, and the others pass through the rest', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
  takes(sim, { A: 300 });

  expect(outcome(await sim.apply(continuous('*', { maxUnavailable: 2 })))).toBe('done');

  expect(actOn(sim, 'D').endedAt).toBeLessThan(actOn(sim, 'A').endedAt!);
  expect(sim.checkers.budget.mostOut.get('patch')).toBe(2);
  await expectClean(sim);
});

test('a node whose group is moving is passed over for one that can start', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'spare') });
  const web = watch(sim, sim.deploy(service('web', { count: 2, ...SLOW }), ['A', 'B']));

  expect(outcome(await sim.apply(continuous('A B C', { maxUnavailable: 2, cordon: 'group' })))).toBe('done');

  expect(ranOn(sim)).toEqual(['C', 'A', 'B']);
  expect(web.fewest).toBe(1);
});

test('the group with the most copies to move goes first, as the plan forecasts', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D', 'spare') });
  sim.deploy(service('solo'), ['A']);
  sim.deploy(service('web', { count: 3 }), ['B', 'C', 'D']);
  const manifest = continuous('A B C D', { cordon: 'group' });
  const plan = await sim.plan(manifest);

  await sim.apply(manifest);

  expect(ranOn(sim)).toEqual(['B', 'C', 'A', 'D']);
  expect(plan.waves.map(({ nodes }) => nodes[0]!.name)).toEqual(ranOn(sim));
  expect(planText(plan)).toMatch(/4 nodes continuously[^]*order: +a forecast[^]*step 1: B/);
});

test('nodes with batch work come last, and are then cordoned to let it finish', async () => {
  const sim = simulation();
  const report = sim.deploy(batch('report', { seconds: 600 }), ['A']);

  expect(outcome(await sim.apply(continuous('*')))).toBe('done');

  expect(ranOn(sim)).toEqual(['B', 'C', 'A']);
  expect([...report.allocs]).toMatchObject([{ status: 'complete' }]);
});

describe("a node whose job is in somebody's deployment", () => {
  async function deploying() {
    const sim = simulation({ nodes: named('A') });
    const options = { update: { Canary: 1 } };
    const web = sim.deploy(service('web', options), ['A']);
    register(sim.world, service('web', { ...options, meta: { release: '2' } }), OPERATOR);
    await sim.pass(MINUTE);
    for (const name of ['B', 'C']) sim.world.addNode({ name });
    return { sim, web, run: sim.startApply(continuous('*', { deadline: '20m' })) };
  }

  test('is passed over and taken afterwards, and status says why', async () => {
    const { sim, web, run } = await deploying();
    await sim.pass(10 * MINUTE);
    expect([ranOn(sim), sim.world.node('A').eligible]).toEqual([['B', 'C'], true]);
    expect(waits(run)).toMatch(/the next node: A: default\/web.*its deployment/);
    const status = render(statusLines(await sim.status('patch'), sim.world.time.now, true));
    expect(status).toMatch(/running \(maintenance, continuous[^]*the next node waits: A: default\/web.*its deployment/);

    promote(sim.world, web.deployment!, OPERATOR);

    expect(outcome(await sim.finish(run))).toBe('done');
    expect((await sim.status('patch')).runs[0]!.run!.waitingFor).toBeUndefined();
  });

  test('halts the run one deadline after the others are done', async () => {
    const { sim, run } = await deploying();

    const report = await sim.finish(run, 22 * MINUTE);

    expect(outcome(report)).toMatch(/^halted: the deadline of 20m passed while waiting for default\/web/);
    expect(results(report)).toEqual({ A: 'not-reached', B: 'done', C: 'done' });
    await expectClean(sim);
  });
});

test('a group that cannot spare a copy holds up only its own nodes', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'spare') });
  const web = sim.deploy(service('web', { count: 2, check: 'nomad' }), ['A', 'spare']);
  setSick(sim.world, [...web.allocs][1]!, true);
  const seen = watch(sim, web);

  const report = await sim.apply(continuous('A B C', { maxUnavailable: 2, deadline: '5m' }));

  expect(outcome(report)).toMatch(/^halted: the deadline .*default\/web/);
  expect([ranOn(sim), seen.fewest]).toEqual([['B', 'C'], 1]);
});

test('canaryNodes finish first', async () => {
  const sim = simulation({ nodes: 5 });
  takes(sim, { 'node-2': 120 });

  await sim.apply(continuous('*', { maxUnavailable: 3, canaryNodes: 2 }));

  expect(ranOn(sim).slice(0, 2).sort()).toEqual(['node-1', 'node-2']);
  expect(sim.world.acts[2]!.startedAt).toBeGreaterThan(actOn(sim, 'node-2').endedAt!);
  expect(sim.checkers.budget.mostOut.get('patch')).toBe(3);
});

test('topology takes one value at a time', async () => {
  const sim = simulation({ nodes: ['x', 'y', 'x', 'y'].map((datacenter) => ({ datacenter })) });
  takes(sim, { 'node-1': 120 });

  await sim.apply(continuous('*', { maxUnavailable: 2, topology: 'datacenter' }));

  expect(ranOn(sim).slice(0, 2).sort()).toEqual(['node-1', 'node-3']);
  expect(sim.world.acts[2]!.startedAt).toBeGreaterThan(actOn(sim, 'node-1').endedAt!);
});

describe('waveInterval', () => {
  test('rests each slot, and not after the last node', async () => {
    const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
    takes(sim, { A: 900 });

    const report = await sim.apply(continuous('*', { maxUnavailable: 2, waveInterval: '5m' }));

    const gap = (before: string, after: string) =>
      Math.round((actOn(sim, after).startedAt - actOn(sim, before).endedAt!) / MINUTE);
    expect([gap('B', 'C'), gap('C', 'D')]).toEqual([5, 5]);
    expect(report.endedAt - actOn(sim, 'A').endedAt!).toBeLessThan(10 * SECOND);
  });

  test('catches a moved service that breaks during it', async () => {
    const sim = simulation();
    const web = sim.deploy(service('web', { check: 'nomad' }), ['A']);
    const run = sim.startApply(continuous('A B', { waveInterval: '10m', deadline: '2m', cordon: 'group' }));
    await sim.pass(5 * MINUTE);

    setSick(sim.world, [...web.allocs].at(-1)!, true);

    expect(outcome(await sim.finish(run))).toMatch(/^halted: .*default\/web/);
    expect(ranOn(sim)).toEqual(['A']);
  });
});

test('after a failure no node starts, and those in flight finish', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
  sim.world.scriptOn = ({ name }) => (name === 'A' ? 'exit 1' : 'sleep 60');

  const report = await sim.apply(continuous('*', { maxUnavailable: 2 }));

  expect(results(report)).toEqual({ A: 'failed', B: 'done', C: 'not-reached', D: 'not-reached' });
});

test('a halt lets a node whose script is running finish and return', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'spare') });
  sim.deploy(service('web', { check: 'nomad' }), ['A']);
  sim.world.startsSick = () => true;
  takes(sim, { B: 600 });

  const report = await sim.apply(continuous('A B', { maxUnavailable: 2, deadline: '1m' }));

  expect([report.outcome, results(report)]).toEqual(['halted', { A: 'released', B: 'done' }]);
  await expectClean(sim);
});

test('a window that closes lets the nodes in flight finish, and pauses', async () => {
  const sim = simulation({ startTime: Date.parse('2026-01-11T03:58:00Z') });
  takes(sim, { A: 300, B: 150 });

  const report = await sim.apply(continuous('*', { maxUnavailable: 2, window: { start: '22:00', end: '04:00' } }));

  expect([report.outcome, results(report)]).toEqual(['paused', { A: 'done', B: 'done', C: 'not-reached' }]);
  await expectClean(sim);
});

test('nodes that together no longer have room start one after another', async () => {
  const sim = simulation({ nodes: [...named('A', 'B', 'C'), { name: 'D', memory: 8192 }] });
  for (const name of ['B', 'C']) sim.deploy(service(`large-${name}`, { memory: 3000 }), [name]);
  sim.deploy(service('first', { count: 2 }), ['A', 'A']);
  takes(sim, { A: 60 });
  const run = sim.startApply(continuous('A B C', { maxUnavailable: 2, canaryNodes: 1 }));
  await untilActs(sim);

  sim.deploy(service('newcomer', { memory: 7000 }), ['D']);

  expect(outcome(await sim.finish(run))).toBe('done');
  expect(eventsOf(run, 'start').map(({ nodes }) => nodes.length)).toEqual([1, 1, 1]);
});

test('a job that may run short loses one node at a time', async () => {
  const sim = simulation();
  const db = watch(sim, sim.deploy(service('db', { count: 3, distinctHosts: true, ...SLOW }), ['A', 'B', 'C']));

  expect(outcome(await sim.apply(continuous('*', { allowUnplaced: ['db'], maxUnavailable: 2, overlap: true })))).toBe(
    'done',
  );

  expect(db.fewest).toBe(2);
});

test('a node in its grace keeps a slot, and the lease is on offer only when nothing else goes on', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'spare') });
  sim.deploy(service('web'), ['A']);
  const run = sim.startApply(drain('A B C', { strategy: 'continuous', maxUnavailable: 2, grace: '30m' }));

  await sim.pass(10 * MINUTE);
  expect(eventsOf(run, 'node').map(({ node }) => node.name)).toEqual(['B', 'C']);
  expect(leases(sim)).toEqual(['retire, on offer']);

  expect(results(await sim.finish(run))).toEqual({ A: 'drained', B: 'drained', C: 'drained' });
});
