// Checks, approvals, pauses, windows and blackouts.
import {
  closedNodes,
  drain,
  expectClean,
  maintenance,
  MINUTE,
  outcome,
  ranOn,
  record,
  results,
  simulation,
  untilActs,
} from '../support/simulator/cases';
import { purgeNode } from '../support/simulator/nomad/nodes';
import type { Simulation } from '../support/simulator/simulation';
import { service, system } from '../support/simulator/workloads';

const checks = [{ name: 'alerts', http: 'http://alerts.invalid/', timeout: '5m' }];
const fire = (sim: Simulation) => sim.world.failingChecks.set('alerts', sim.world.time.now);

describe.each(['waves', 'continuous'])("with strategy '%s'", (strategy) => {
  test('no node starts while a check fails, and the one in flight finishes', async () => {
    const sim = simulation();
    const run = sim.startApply(maintenance('*', { strategy, checks }));
    await untilActs(sim);
    fire(sim);
    await sim.pass(4 * MINUTE);
    expect([ranOn(sim), closedNodes(sim)]).toEqual([['A'], []]);
    expect((await sim.status('patch')).runs[0]?.run?.waitingFor).toEqual(['the check alerts fails: an alert fires']);

    sim.world.failingChecks.clear();

    expect([outcome(await sim.finish(run)), ranOn(sim)]).toEqual(['done', ['A', 'B', 'C']]);
  });

  test('a pause lets the node in flight finish, and holds until resume', async () => {
    const sim = simulation();
    const manifest = maintenance('*', { strategy });
    const run = sim.startApply(manifest);
    await untilActs(sim);
    await sim.pause('patch');

    expect(results(await sim.finish(run))).toEqual({ A: 'done', B: 'not-reached', C: 'not-reached' });
    expect((await sim.apply({ ...manifest, revision: 'next' })).findings).toMatchObject([
      { message: 'paused: ada@deployer has paused it' },
    ]);
    await expectClean(sim);
    await sim.resume('patch');
    expect([outcome(await sim.apply(manifest)), ranOn(sim)]).toEqual(['done', ['A', 'B', 'C']]);
  });

  test('an approval after the canary is for one revision, and names who gave it', async () => {
    const sim = simulation();
    const manifest = maintenance('*', {
      strategy,
      overlap: true,
      maxUnavailable: 2,
      canaryNodes: 1,
      approval: 'canary',
    });
    for (let i = 0; i < 2; i++) expect([(await sim.apply(manifest)).outcome, ranOn(sim)]).toEqual(['paused', ['A']]);

    await sim.resume('patch');

    expect((await sim.status('patch')).runs[0]?.approvals).toMatchObject([
      { point: 'canary', given: { by: { user: 'ada' } } },
    ]);
    expect(outcome(await sim.apply(manifest))).toBe('done');
    await sim.resume('patch');
    expect([(await sim.apply({ ...manifest, revision: 'next' })).outcome, ranOn(sim).length]).toEqual(['paused', 4]);
  });
});

test('force does not get past a check, which halts the run after its time-out', async () => {
  const sim = simulation();
  fire(sim);

  const report = await sim.apply(maintenance('*', { force: true, checks }));

  expect([outcome(report), ranOn(sim)]).toEqual(['halted: the check alerts has not passed in 5m: an alert fires', []]);
  await expectClean(sim);
});

test('the checks must pass at the end too, however often it is applied', async () => {
  const sim = simulation();
  const manifest = maintenance('A', { checks });
  const run = sim.startApply(manifest);
  await untilActs(sim);
  fire(sim);

  expect([(await sim.finish(run)).outcome, (await sim.apply(manifest)).outcome]).toEqual(['halted', 'halted']);
  sim.world.failingChecks.clear();
  expect([outcome(await sim.apply(manifest)), ranOn(sim)]).toEqual(['done', ['A']]);
});

test.each([
  ['maintenance', maintenance('*', { approval: 'wave', overlap: true })],
  ['drain', drain('*', { approval: 'wave' })],
])('each wave of a %s needs an approval of its own, which cannot be given ahead', async (_, manifest) => {
  const sim = simulation();
  sim.deploy(system('logs'));
  const seen = [];
  for (let wave = 1; wave <= 3; wave++) {
    const report = await sim.apply(manifest);
    seen.push([report.outcome, report.nodes.filter(({ result }) => result !== 'not-reached').length]);
    await sim.resume(manifest.name);
    await sim.resume(manifest.name);
  }

  expect(seen).toEqual([
    ['paused', 1],
    ['paused', 1],
    ['done', 1],
  ]);
});

test('lifting a pause gives no approval', async () => {
  const sim = simulation();
  const manifest = maintenance('*', { canaryNodes: 1, approval: 'canary' });
  await sim.apply(manifest);
  await sim.pause('patch');
  await sim.resume('patch');

  expect([(await sim.apply(manifest)).outcome, ranOn(sim)]).toEqual(['paused', ['A']]);
});

// The simulator starts on Monday 2026-01-05 at 12:00 UTC.
test.each([
  [
    {
      window: [
        { start: '01:00', end: '02:00' },
        { days: ['mon'], start: '11:00', end: '13:00' },
      ],
    },
    'done',
  ],
  [
    {
      window: [
        { start: '01:00', end: '02:00' },
        { days: ['tue'], start: '11:00', end: '13:00' },
      ],
    },
    'paused',
  ],
  [{ blackouts: [{ from: '2026-01-01', to: '2026-01-05' }] }, 'paused'],
  [{ blackouts: [{ from: '2026-01-01', to: '2026-01-05', timeZone: 'Pacific/Auckland' }] }, 'done'],
  [{ blackouts: [{ from: '2026-01-05 06:30', to: '2026-01-05T07:30', timeZone: 'America/New_York' }] }, 'paused'],
  [{ blackouts: [{ from: '2026-01-05T12:30Z', to: '2026-01-06' }] }, 'done'],
  [{ window: { start: '11:00', end: '13:00' }, blackouts: [{ from: '2026-01-05', to: '2026-01-05' }] }, 'paused'],
])('with %j a run is %s, and runs no script while it may not start', async (policy, expected) => {
  const sim = simulation();

  const report = await sim.apply(maintenance('A', policy, { job: { script: 'true', prepare: 'true' } }));

  expect([report.outcome, sim.world.sideRuns.length]).toEqual([expected, Number(expected === 'done')]);
});

test('an approval is spent by its wave, even if the drained nodes are purged', async () => {
  const sim = simulation();
  const manifest = drain('*', { approval: 'wave' });
  await sim.apply(manifest);
  purgeNode(sim.world, sim.world.node('A'));
  expect((await sim.apply(manifest)).outcome).toBe('paused');
  await sim.resume('retire');

  expect(results(await sim.apply(manifest))).toEqual({ B: 'drained', C: 'not-reached' });
});

test('a check that starts to fail during beforeDrain holds back the first eviction', async () => {
  const sim = simulation();
  const evicted = record(sim, 'eviction');
  sim.deploy(service('web'), ['A']);
  const run = sim.startApply(maintenance('A', { checks }, { hooks: { beforeDrain: 'deregister' } }));
  await sim.until(() => closedNodes(sim).length > 0);
  fire(sim);

  expect([(await sim.finish(run)).outcome, evicted]).toEqual(['halted', []]);
});
