// Races between processes, clocks that jump, and tokens that end.
import { LEASES } from '../../lib/journal/owners';
import { ApiAnswer } from '../support/simulator/api';
import {
  closedNodes,
  drain,
  expectClean,
  homes,
  inject,
  maintenance,
  MINUTE,
  outcome,
  ranOn,
  results,
  SECOND,
  simulation,
  untilActs,
  untilStep,
  waits,
  writesOf,
} from '../support/simulator/cases';
import { setSick } from '../support/simulator/hosts/health';
import { promote } from '../support/simulator/nomad/deployments';
import { writeVariable } from '../support/simulator/nomad/variables';
import type { Simulation } from '../support/simulator/simulation';
import { OPERATOR } from '../support/simulator/state';
import { batch, halfDeploy, service } from '../support/simulator/workloads';

const inGrace = (sim: Simulation) => sim.deploy(service('web', { count: 2 }), ['A', 'C']);

test.each([1, 2, 3, 4, 5])('a new revision takes over from a process in its grace (seed %d)', async (seed) => {
  const sim = simulation({ seed });
  inGrace(sim);
  const hooks: string[] = [];
  sim.onHook = ({ command }) => (hooks.push(command), 0);
  const revision = (revision: string) =>
    maintenance('A', { grace: '1m' }, { revision, hooks: { beforeDrain: 'detach' } });
  const old = sim.startApply(revision('old'));
  await untilStep(sim, old, 'grace');
  await sim.pass(seed * 11 * SECOND);

  expect(outcome(await sim.apply(revision('new')))).toBe('done');

  expect(outcome(await sim.finish(old))).toMatch(/^halted: another revision/);
  expect([sim.world.acts.map((act) => act.revision), hooks]).toEqual([['new'], ['detach']]);
  await expectClean(sim);
});

describe('a window that closes before the first eviction', () => {
  const window = { start: '11:00', end: '12:10' };

  test('pauses a run that was killed in its grace', async () => {
    const sim = simulation();
    const web = inGrace(sim);
    const manifest = maintenance('A', { grace: '5m', window });
    const run = sim.startApply(manifest);
    await untilStep(sim, run, 'grace');
    await sim.pass(SECOND);
    run.link.kill();
    await sim.pass(20 * MINUTE);
    expect([outcome(await sim.apply(manifest)), homes(web), ranOn(sim)]).toEqual(['paused', ['A', 'C'], []]);
    await expectClean(sim);
  });

  test('pauses a run that has waited for a deployment', async () => {
    const sim = simulation();
    const web = inGrace(sim);
    await halfDeploy(sim, web, 'waits');
    const run = sim.startApply(maintenance('A C', { window, maxUnavailable: 2 }));
    await sim.pass(20 * MINUTE);
    promote(sim.world, web.deployment!, OPERATOR);
    expect([outcome(await sim.finish(run)), ranOn(sim)]).toEqual(['paused', []]);
  });

  test('keeps a grace that is longer than any window going, until the next', async () => {
    const sim = simulation();
    inGrace(sim);
    const manifest = maintenance('A', { grace: '2h', window });
    expect([outcome(await sim.apply(manifest)), closedNodes(sim)]).toEqual(['paused', ['A']]);
    await sim.pass(21.5 * 60 * MINUTE);
    expect(outcome(await sim.apply(manifest))).toBe('done');
  });
});

test('a release in the middle of an urgent drain is not undone', async () => {
  const sim = simulation();
  sim.deploy(batch('report', { seconds: 600 }), ['A']);
  const run = sim.startApply(drain('A', {}, { name: 'adhoc' }), { outOfTurn: true, adhoc: true });
  await untilStep(sim, run, 'empty');
  await sim.pass(SECOND);
  await sim.release('adhoc');
  expect(outcome(await sim.finish(run))).toMatch(/^halted: somebody released A/);
  expect((await sim.status('adhoc')).runs[0]?.nodes).toEqual([]);
  await expectClean(sim);
});

test('a stream that is denied is warned of once, and lists stand in at a bounded rate', async () => {
  const sim = simulation();
  const denied = inject(sim, /event\/stream/, { answer: new ApiAnswer(403, 'Permission denied') }, Infinity);
  const report = await sim.apply(maintenance('A', {}, { job: { script: 'sleep 300' } }));
  expect([outcome(report), report.findings.map(({ code }) => code)]).toEqual(['done', ['no-events']]);
  expect(denied.length).toBeLessThanOrEqual(6);
  expect(sim.network.exchanges.filter(({ path }) => path === '/v1/allocations').length).toBeLessThan(120);
});

describe('a wall clock that jumps', () => {
  test('ahead takes no lease from a run that lives, and ends no wait', async () => {
    const sim = simulation();
    const first = sim.startApply(maintenance('A', {}, { job: { script: 'sleep 120' } }));
    await untilActs(sim);
    const second = sim.startApply(maintenance('B', {}, { name: 'other', job: { script: 'sleep 120' } }));
    await sim.pass(3 * SECOND);
    first.link.skewMs = second.link.skewMs = 5 * 60 * MINUTE;
    expect([outcome(await sim.finish(first)), outcome(await sim.finish(second))]).toEqual(['done', 'done']);
  });

  test('back does not let a frozen run act on a lease that it has lost', async () => {
    const sim = simulation();
    const first = sim.startApply(maintenance('A B', { cordon: 'wave' }));
    await untilActs(sim);
    first.link.freeze(2 * MINUTE);
    first.link.skewMs = -60 * MINUTE;
    await sim.apply(maintenance('C', {}, { name: 'other', job: { script: 'sleep 40' } }));
    const before = writesOf(sim, first).length;
    expect(outcome(await sim.finish(first))).toMatch(/lost the lease/);
    expect(writesOf(sim, first)).toHaveLength(before);
  });
});

test('Ctrl-C ends a run within seconds while Nomad does not answer', async () => {
  const sim = simulation();
  const run = sim.startApply(maintenance('A', {}, { job: { script: 'sleep 60' } }));
  await untilActs(sim);
  inject(sim, /./, { answer: new ApiAnswer(503, 'Service Unavailable', { 'retry-after': '30' }) }, Infinity);
  await sim.pass(5 * SECOND);
  run.cancel();
  expect(outcome(await sim.finish(run, 15 * SECOND))).toMatch(/^halted: .*patch was cancelled/);
});

test('a forced stop that never takes ends the run', async () => {
  const sim = simulation();
  sim.deploy(service('web'), ['A']);
  inject(sim, /stop$/, { answer: new ApiAnswer(504, 'Gateway Timeout') }, Infinity);
  expect(outcome(await sim.apply(drain('A', { force: true })))).toMatch(/^halted: .* cannot be stopped/);
});

describe('a token that expires', () => {
  function expiringIn(sim: Simulation, ms: number) {
    const end = sim.world.time.now + ms;
    const self = JSON.stringify({ Type: 'management', ExpirationTime: new Date(end).toISOString() });
    sim.network.interceptors.push(({ path, at }) => {
      if (at >= end) return { answer: new ApiAnswer(403, 'ACL token expired') };
      return path.startsWith('/v1/acl/')
        ? { answer: new ApiAnswer(200, path.endsWith('self') ? self : '[]') }
        : undefined;
    });
  }

  test('pauses the run before a node that it would not see through', async () => {
    const sim = simulation();
    expiringIn(sim, 60 * MINUTE);
    const report = await sim.apply(maintenance('*', {}, { job: { script: 'sleep 1500' } }));
    expect([report.outcome, results(report)]).toEqual(['paused', { A: 'done', B: 'done', C: 'not-reached' }]);
    await expectClean(sim);
  });

  test('pauses it in mid-wave while it can still clean up', async () => {
    const sim = simulation();
    sim.deploy(batch('report', { seconds: 7200 }), ['A']);
    expiringIn(sim, 10 * MINUTE);
    const report = await sim.apply(maintenance('A B', { cordon: 'group' }));
    expect([report.outcome, report.findings[0]?.message]).toEqual([
      'paused',
      'paused: the Nomad token is about to expire',
    ]);
    await expectClean(sim);
  });
});

test.each(['the lease', 'its node', 'new capacity'])('abort reaches a run that waits for %s', async (what) => {
  const sim = simulation();
  const other = sim.startApply(maintenance('C', {}, { name: 'other', job: { script: 'sleep 600' } }));
  await untilActs(sim);
  const waitFor = what === 'new capacity' ? { waitFor: { nodes: { names: ['new'] } } } : {};
  const manifest = maintenance(what === 'its node' ? 'C' : 'A', {}, waitFor);
  // That of an earlier release, which has the whole region.
  const items = { format: '2', run: 'old', holder: 'elsewhere', id: 'old', ms: '300000' };
  if (what === 'the lease') writeVariable(sim.world, { ...LEASES, items }, undefined, OPERATOR);
  const run = sim.startApply(manifest);
  await sim.pass(5 * SECOND);

  expect(outcome(await sim.abort('patch'))).toBe('done');

  expect(outcome(await sim.finish(run, 5 * SECOND))).toBe('halted: patch was aborted');
  expect([outcome(await sim.finish(other)), ranOn(sim)]).toEqual(['done', ['C']]);
  expect((await sim.plan(manifest)).verdict).toBe('blocked');
});

test('a kill in a grace leaves no waiting node closed', async () => {
  const sim = simulation();
  inGrace(sim);
  const run = sim.startApply(drain('A B', { grace: '1h' }));
  await untilStep(sim, run, 'grace');
  await sim.pass(5 * SECOND);
  run.link.kill();
  expect(closedNodes(sim)).toEqual(['A']);
});

describe("a copy's Consul checks", () => {
  const web = () => service('web', { count: 2, check: 'consul' });

  test('are read in the datacenter of its node', async () => {
    const sim = simulation({
      consul: true,
      nodes: [{ name: 'A' }, { name: 'B', attributes: { 'consul.datacenter': 'west' } }, { name: 'C' }],
    });
    const [, far] = sim.deploy(web(), ['A', 'B']).allocs;
    setSick(sim.world, far!, true);
    const run = sim.startApply(drain('A'));
    await sim.pass(MINUTE);
    expect(waits(run)).toMatch(/on B does not pass the check http/);
    setSick(sim.world, far!, false);
    expect(outcome(await sim.finish(run))).toBe('done');
  });

  test.each<[string, (sim: Simulation) => unknown, RegExp]>([
    [
      'are not registered',
      (sim) => inject(sim, /state\/any/, { answer: new ApiAnswer(200, '[]') }, Infinity),
      /the Consul checks of default\/web cannot be read/,
    ],
    ['have lost their agent', (sim) => sim.world.withoutConsul.add('B'), /Consul agent is not alive/],
  ])('do not pass if they %s', async (_, spoil, why) => {
    const sim = simulation({ consul: true });
    const job = sim.deploy(web(), ['A', 'B']);
    spoil(sim);
    expect([outcome(await sim.apply(drain('A', { deadline: '30s' }))), homes(job)]).toEqual([
      expect.stringMatching(why),
      ['A', 'B'],
    ]);
  });
});
