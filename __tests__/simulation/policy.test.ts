// The options that decide which nodes go together, what may stay, and what a failure does.
import {
  closedNodes,
  drain,
  expectClean,
  homes,
  maintenance,
  named,
  outcome,
  ranOn,
  record,
  results,
  simulation,
  wavesOf,
  watch,
} from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import type { Simulation } from '../support/simulator/simulation';
import { service, system } from '../support/simulator/workloads';

async function waves(sim: Simulation, manifest: RawManifest) {
  const run = sim.startApply({ ...manifest, policy: { strategy: 'waves', canaryNodes: 0, ...manifest.policy } });
  expect(outcome(await sim.finish(run))).toBe('done');
  return wavesOf(run).map((wave) => wave.replaceAll('node-', ''));
}

const failOn = (sim: Simulation, name: string, stage = 'job') =>
  (sim.world.scriptOn = (node, each) =>
    node.name === name && each === stage ? 'echo no space left; exit 7' : undefined);

test.each([
  [{ maxUnavailable: 2 }, ['1 2', '3 4', '5']],
  [{ maxUnavailable: '79%' }, ['1 2 3', '4 5']],
  [{ maxUnavailable: '1%' }, ['1', '2', '3', '4', '5']],
  [{ maxUnavailable: 'all' }, ['1 2 3 4 5']],
  [{ maxUnavailable: 3, canaryNodes: 1 }, ['1', '2 3 4', '5']],
])('the waves of %j', async (policy, expected) => {
  expect(await waves(simulation({ nodes: 5 }), maintenance('*', policy))).toEqual(expected);
});

test.each(['datacenter', 'meta.rack', 'attr.zone'])('topology %s keeps a wave inside one value', async (topology) => {
  const nodes = ['x', 'y', 'x', 'y', 'x'].map((at) => ({
    datacenter: at,
    meta: { rack: at },
    attributes: { zone: at },
  }));

  expect(await waves(simulation({ nodes }), maintenance('*', { topology, maxUnavailable: 2 }))).toEqual([
    '1 3',
    '5',
    '2 4',
  ]);
});

test.each([
  [false, ['logs', 'metrics']],
  [['log*'], ['metrics']],
  [true, []],
])('ignoreSystemJobs %j stops %j', async (ignoreSystemJobs, stopped) => {
  const sim = simulation();
  const jobs = ['logs', 'metrics'].map((id) => sim.deploy(system(id)));
  const ended = record(sim, 'workload-end');

  expect(outcome(await sim.apply(maintenance('A', { ignoreSystemJobs })))).toBe('done');

  expect(ended.map(({ alloc }) => alloc.spec.ID).sort()).toEqual(stopped);
  expect(jobs.map(homes)).toEqual(Array(2).fill(['A', 'B', 'C']));
});

test('ignoreUnhealthy does not wait for a job whose replacements are sick', async () => {
  const sim = simulation();
  sim.deploy(service('web', { count: 2, check: 'nomad' }), ['A', 'A']);
  sim.world.startsSick = () => true;

  expect(outcome(await sim.apply(maintenance('A', { ignoreUnhealthy: ['web'], deadline: '2m' })))).toBe('done');
});

test('force needs no room', async () => {
  const sim = simulation();
  const web = sim.deploy(service('web', { count: 3 }), ['A', 'B', 'C']);

  expect(outcome(await sim.apply(drain('*', { force: true, maxUnavailable: 'all' })))).toBe('done');

  expect(homes(web)).toEqual([]);
});

describe('a failing script', () => {
  test('shows its code and output, holds its node, halts the run and opens the waiting nodes', async () => {
    const sim = simulation();
    failOn(sim, 'A');
    const manifest = maintenance('A B', { cordon: 'group' });

    const report = await sim.apply(manifest);

    expect(report.outcome).toBe('halted');
    expect(report.nodes).toContainEqual(expect.objectContaining({ name: 'A', exitCode: 7, log: ['no space left'] }));
    expect(closedNodes(sim)).toEqual(['A']);
    expect(outcome(await sim.apply(manifest))).toMatch(/^halted: A failed and is held out/);
    expect(ranOn(sim)).toEqual(['A']);
  });

  test.each(['retry', 'retryFailed', 'a new job'])('is tried again after %s', async (how) => {
    const sim = simulation();
    failOn(sim, 'A');
    await sim.apply(maintenance('A B'));
    failOn(sim, 'nobody');
    if (how === 'retry') await sim.retry('patch');
    if (how === 'a new job') sim.checkers.once.ask('patch');

    const change = how === 'a new job' ? { job: { script: 'true' } } : { retryFailed: how === 'retryFailed' };
    expect(outcome(await sim.apply(maintenance('A B', {}, change)))).toBe('done');

    expect(ranOn(sim)).toEqual(['A', 'A', 'B']);
    await expectClean(sim);
  });

  test('is not run again after `release --done`', async () => {
    const sim = simulation();
    failOn(sim, 'A');
    await sim.apply(maintenance('A B'));

    await sim.release('patch', { nodes: ['A'], done: true });

    expect(outcome(await sim.apply(maintenance('A B')))).toBe('done');
    expect(ranOn(sim)).toEqual(['A', 'B']);
    await expectClean(sim);
  });

  test('within maxFailedNodes stays out, and shrinks the waves that follow', async () => {
    const sim = simulation({ nodes: 5 });
    failOn(sim, 'node-1');
    const run = sim.startApply(
      maintenance('*', { maxUnavailable: 2, maxFailedNodes: 1, strategy: 'waves', canaryNodes: 0 }),
    );

    const report = await sim.finish(run);

    expect(wavesOf(run)).toEqual(['node-1 node-2', 'node-3', 'node-4', 'node-5']);
    expect(Object.values(results(report)).sort()).toEqual(['done', 'done', 'done', 'done', 'failed']);
    expect(closedNodes(sim)).toEqual(['node-1']);
  });

  test('within maxFailedNodes keeps a job short, which stops only a wave that has another copy of it', async () => {
    const sim = simulation({ nodes: named('A', 'B', 'C') });
    const Constraints = [{ LTarget: '${node.unique.name}', Operand: '!=', RTarget: 'B' }];
    const db = sim.deploy(service('db', { count: 2, distinctHosts: true, constraints: Constraints }), ['A', 'C']);
    failOn(sim, 'A');
    const policy = { maxUnavailable: 2, canaryNodes: 1, maxFailedNodes: 1, allowUnplaced: ['db'], deadline: '5m' };

    const report = await sim.apply(maintenance('*', policy));

    expect(results(report)).toEqual({ A: 'failed', B: 'done', C: 'not-reached' });
    expect(homes(db)).toEqual(['C']);
  });
});

test('a failed verify holds the node', async () => {
  const sim = simulation();
  failOn(sim, 'A', 'verify');

  expect(outcome(await sim.apply(maintenance('A', {}, { job: { script: 'true', verify: 'true' } })))).toMatch(
    /^halted: A .*verify/,
  );

  expect(closedNodes(sim)).toEqual(['A']);
});

test('keepIneligible holds finished nodes, within the budget, until they are released', async () => {
  const sim = simulation();
  const manifest = maintenance('*', { maxUnavailable: 2 }, { keepIneligible: true });

  expect((await sim.apply(manifest)).outcome).toBe('paused');
  expect(closedNodes(sim)).toEqual(['A', 'B']);
  await sim.release('patch');

  expect(outcome(await sim.apply(manifest))).toBe('done');
  expect([ranOn(sim).sort(), closedNodes(sim)]).toEqual([['A', 'B', 'C'], ['C']]);
});

test.each([
  ['a new revision', { revision: '2' }, ['A']],
  ['a new job', { job: { script: 'true' } }, ['A']],
  ["a new job with rerunOn: 'revision'", { job: { script: 'true' }, rerunOn: 'revision' }, []],
  ['a wider group', { nodes: { names: ['A', 'B'] } }, ['B']],
  ['a changed policy or time-out', { policy: { maxUnavailable: 2 }, job: { script: 'sleep 5', timeout: '1h' } }, []],
])('%s runs on %#', async (_, change, again) => {
  const sim = simulation();
  await sim.apply(maintenance('A'));

  expect(outcome(await sim.apply(maintenance('A', {}, change)))).toBe('done');

  expect(ranOn(sim)).toEqual(['A', ...again]);
});

test('a group that is selected by what the job changes finishes, and then plans cleanly', async () => {
  const sim = simulation({ nodes: Array(3).fill({ meta: { patched: 'no' } }) });
  const job = { script: 'nomad node meta apply patched=yes; sleep 5' };
  const manifest = maintenance('*', {}, { nodes: { meta: { patched: 'no' } }, job });

  expect(await waves(sim, manifest)).toEqual(['1', '2', '3']);

  expect((await sim.plan(manifest)).verdict).toBe('nothing-to-do');
  await expectClean(sim);
});

describe('hooks', () => {
  const hooks = { beforeDrain: 'detach', afterReturn: 'attach' };

  test('run before anything is evicted, and once the node is open again', async () => {
    const sim = simulation();
    const web = sim.deploy(service('web'), ['A']);
    const calls: unknown[] = [];
    sim.onHook = ({ command, env }) => (
      calls.push([command, env.MAINTENANCE_NODE_NAME, closedNodes(sim), homes(web).includes('A')]),
      0
    );

    expect(outcome(await sim.apply(maintenance('A', {}, { hooks })))).toBe('done');

    expect(calls).toEqual([
      ['detach', 'A', ['A'], true],
      ['attach', 'A', [], false],
    ]);
  });

  test.each(['detach', 'attach'])('fail the node if %s fails', async (failing) => {
    const sim = simulation();
    sim.onHook = ({ command }) => (command === failing ? 1 : 0);

    const report = await sim.apply(maintenance('A B', {}, { hooks }));

    expect([report.outcome, results(report).A]).toEqual(['halted', 'failed']);
    expect(ranOn(sim)).toEqual(failing === 'detach' ? [] : ['A']);
  });
});

test.each([
  [['A', 'A'], true],
  [['A', 'B'], false],
])('the plan says whether a job in ignoreUnhealthy with copies on %j goes down', async (on, down) => {
  const sim = simulation();
  const web = watch(sim, sim.deploy(service('web', { count: 2 }), on));
  const manifest = maintenance('A', { ignoreUnhealthy: ['web'] });
  const { findings } = await sim.plan(manifest);

  await sim.apply(manifest);

  expect([findings.some(({ code }) => code === 'not-paced'), web.fewest === 0]).toEqual([down, down]);
});
