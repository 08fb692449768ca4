// No copy stops on the word of Consul checks that the run cannot read, unless somebody has accepted that.
import { apply } from '../../lib/executor/operations/apply';
import { parseManifest } from '../../lib/manifest/manifest';
import type { RunReport } from '../../lib/model/events';
import { ApiAnswer } from '../support/simulator/api';
import {
  closedNodes,
  drain,
  eventsOf,
  expectClean,
  homes,
  inject,
  maintenance,
  MINUTE,
  outcome,
  ranOn,
  refusals,
  simulation,
  untilActs,
  watch,
} from '../support/simulator/cases';
import { setSick } from '../support/simulator/hosts/health';
import type { Simulation } from '../support/simulator/simulation';
import { service, system } from '../support/simulator/workloads';

const web = (count = 2) => service('web', { count, check: 'consul', startDelay: 20 });
const hide = (sim: Simulation) => inject(sim, /state\/any/, { answer: new ApiAnswer(200, '[]') }, Infinity);
const cut = (sim: Simulation) =>
  sim.network.interceptors.push(({ url }) => (url.includes(':8500') ? { answer: 'reset' } : undefined));
const ending = (report: RunReport) => [report.outcome, ...refusals(report)];
const severities = ({ findings }: Pick<RunReport, 'findings'>) =>
  findings.filter(({ code }) => code === 'consul-unseen').map(({ severity }) => severity);

function drainSelf(sim: Simulation) {
  const manifest = { ...parseManifest(drain('A'), 'manifest'), goingDown: true };
  const options = { adhoc: true, outOfTurn: true };
  return sim.start(
    'retire',
    (services) => apply(services, manifest, options),
    drain('A', {}, { goingDown: true }),
    true,
  );
}

describe.each<[string, boolean]>([
  ['Consul is not configured', false],
  ['the token hides them', true],
])('where %s', (_, consul) => {
  function blind() {
    const sim = simulation({ consul });
    hide(sim);
    return sim;
  }

  test.each([1, 2])('a service of count %i is refused, and the remedy lets it move with care', async (count) => {
    const sim = blind();
    const job = sim.deploy(web(count), ['A', 'B']);
    const seen = watch(sim, job);

    const refused = await sim.apply(maintenance('A B'));
    expect([ending(refused), closedNodes(sim), seen.placed]).toEqual([['refused', 'consul-unseen'], [], []]);
    const other = maintenance('A B', {}, { accept: ['consul-unseen:api', 'disk-left-behind'] });
    expect((await sim.plan(other)).verdict).toBe('refused');

    const accept = JSON.parse(/`accept: (.*?)`/.exec(refused.findings[0]!.remedy!)![1]!);
    expect(severities(await sim.plan(maintenance('A B', {}, { accept })))).toEqual(['warning']);
    expect(outcome(await sim.apply(maintenance('A B', {}, { accept })))).toBe('done');
    expect(seen.fewest).toBe(count - 1);
    await expectClean(sim);
  });

  test.each([
    ['force', drain('A', { force: true })],
    ['ignoreUnhealthy', drain('A', { ignoreUnhealthy: ['web'] })],
  ])('%s only warns', async (_, manifest) => {
    const sim = blind();
    const job = sim.deploy(web(), ['A', 'B']);

    expect(severities(await sim.plan(manifest))).toEqual(['warning']);
    expect(outcome(await sim.apply(manifest))).toBe('done');
    expect(homes(job)).not.toContain('A');
  });

  test('a machine that goes down only warns', async () => {
    const sim = blind();
    const job = sim.deploy(web(), ['A', 'B']);
    const run = drainSelf(sim);

    expect([outcome(await sim.finish(run)), homes(job).includes('A')]).toEqual(['done', false]);
    expect(severities(eventsOf(run, 'planned')[0]!.plan)).toEqual(['warning']);
  });

  test('a system job only warns, and a service that stays put does not matter', async () => {
    const sim = blind();
    sim.deploy(web(), ['B', 'C']);
    expect(severities(await sim.plan(maintenance('A')))).toEqual([]);
    sim.deploy(system('proxy', { check: 'consul' }));
    expect(severities(await sim.plan(maintenance('A')))).toEqual(['warning']);
  });

  test('another member of a set refuses the run', async () => {
    const sim = blind();
    const groups = { one: {}, two: { check: 'consul' } } as const;
    sim.deploy(service('raft', { groups, meta: { maintenance_set: 'raft' } }), ['A', 'B']);

    expect(ending(await sim.apply(drain('A')))).toEqual(['refused', 'consul-unseen']);
  });

  test('a service that is deployed during the run stops it before its node', async () => {
    const sim = blind();
    const run = sim.startApply(maintenance('A B', { strategy: 'waves', overlap: false }));
    await untilActs(sim);
    const job = sim.deploy(web(), ['B', 'C']);

    expect(ending(await sim.finish(run))).toEqual(['halted', 'consul-unseen']);
    expect([ranOn(sim), homes(job), closedNodes(sim)]).toEqual([['A'], ['B', 'C'], []]);
  });

  test('a copy that Nomad will never judge counts once no verdict can come', async () => {
    const sim = blind();
    const groups = { web: { count: 2, check: 'consul', update: { MaxParallel: 0 } }, other: {} } as const;
    sim.deploy(service('shop', { groups }), ['A', 'B', 'C']);
    const since = sim.world.time.now;

    expect(outcome(await sim.apply(drain('A', {}, { accept: ['consul-unseen'] })))).toBe('done');
    expect(sim.world.time.now - since).toBeGreaterThan(5 * MINUTE);
  });
});

test('a token that loses sight of the checks halts a node that has begun, before its last copy stops', async () => {
  const sim = simulation({ consul: true });
  const job = sim.deploy(web(1), ['A']);
  sim.onHook = () => (hide(sim), 0);

  const report = await sim.apply(drain('A', {}, { hooks: { beforeDrain: 'true' } }));

  expect([ending(report), homes(job)]).toEqual([['halted', 'consul-unseen'], ['A']]);
  expect([ending(await sim.apply(drain('A')))[1], homes(job)]).toEqual(['consul-unseen', ['A']]);
});

test('a failing check that can be read still counts, though the risk is accepted', async () => {
  const sim = simulation({ consul: true });
  const job = sim.deploy(web(), ['A', 'B']);
  setSick(sim.world, [...job.allocs][1]!, true);

  const report = await sim.apply(drain('A', { deadline: '1m' }, { accept: ['consul-unseen'] }));

  expect([ending(report), homes(job)]).toEqual([
    ['halted', 'deadline'],
    ['A', 'B'],
  ]);
});

describe('a Consul that does not answer', () => {
  test.each(['before', 'during'])('%s the drain of a machine that goes down only warns', async (when) => {
    const sim = simulation({ consul: true });
    const job = sim.deploy(web(3), ['A', 'A', 'B']);
    const seen = watch(sim, job);
    if (when === 'before') cut(sim);
    const run = drainSelf(sim);
    await sim.until(() => seen.placed.length > 0);
    cut(sim);

    const report = await sim.finish(run);

    expect([outcome(report), seen.fewest, homes(job).includes('A')]).toEqual(['done', 2, false]);
    expect(severities(when === 'before' ? eventsOf(run, 'planned')[0]!.plan : report)).toEqual(['warning']);
  });

  test.each([
    ['a drain', drain('A'), 'unreachable'],
    ['a drain that accepts it for another job', drain('A', {}, { accept: ['consul-unseen:api'] }), 'consul-unseen'],
    [
      'any maintenance, which could take its servers',
      maintenance('A', {}, { accept: ['consul-unseen'] }),
      'unreachable',
    ],
  ])('refuses %s', async (_, manifest, code) => {
    const sim = simulation({ consul: true });
    sim.deploy(web(), ['A', 'B']);
    cut(sim);

    expect(ending(await sim.apply(manifest))).toEqual(['refused', code]);
  });
});
