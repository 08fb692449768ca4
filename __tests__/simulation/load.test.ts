// What a run costs the servers, and how often it moves work.
import { countMoves, drain, maintenance, MINUTE, outcome, simulation, untilActs } from '../support/simulator/cases';
import { buildFleet } from '../support/simulator/fleet';
import type { Simulation } from '../support/simulator/simulation';
import { batch } from '../support/simulator/workloads';

// It is all computing, so its time grows with whatever else runs.
jest.setTimeout(20 * 60_000);

function fleet(nodes: number, jobs = nodes / 2, perNode = 2) {
  const sim = simulation({ nodes: 0 });
  buildFleet(sim.world, { nodes, jobs, perNode });
  return sim;
}

async function requestsOf(sim: Simulation, work: () => Promise<unknown>) {
  const before = sim.network.exchanges.length;
  await work();
  return sim.network.exchanges.slice(before);
}

const ROLL = maintenance('*', { maxUnavailable: '10%' }, { nodes: { meta: { role: 'worker' } } });

test('selecting nodes takes no request for each, whatever the selector', async () => {
  const nodes = {
    meta: { role: 'worker' },
    attributes: { 'kernel.name': 'linux' },
    nomadVersion: '>=1.0',
    exclude: { names: ['node-1'] },
  };
  const manifest = { ...ROLL, nodes, policy: { maxUnavailable: '10%', strategy: 'waves', topology: 'meta.role' } };
  const cost = async (sim: Simulation) => (await requestsOf(sim, () => sim.plan(manifest))).length;

  expect(await cost(fleet(300, 4))).toBeLessThanOrEqual((await cost(fleet(30, 4))) + 5);
});

describe('a whole run in waves of 10%', () => {
  async function roll(nodes: number) {
    const sim = fleet(nodes, 10);
    const run = await requestsOf(sim, async () => expect(outcome(await sim.apply(ROLL))).toBe('done'));
    const again = await requestsOf(sim, async () => expect((await sim.plan(ROLL)).verdict).toBe('nothing-to-do'));
    return { run, again, mostAtOnce: sim.network.mostAtOnce, violations: sim.checkers.violations };
  }
  let small: Awaited<ReturnType<typeof roll>>;
  let large: typeof small;
  beforeAll(async () => {
    small = await roll(20);
    large = await roll(200);
  });

  test('costs at most 12 times the requests for ten times the nodes', () => {
    expect(large.run.length).toBeLessThanOrEqual(12 * small.run.length);
  });

  test('lists all allocations no more often for more nodes', () => {
    const lists = ({ run }: typeof small) => run.filter(({ url }) => /allocations\?.*resources/.test(url)).length;
    expect(lists(large)).toBe(lists(small));
    expect(lists(large)).toBeLessThan(10);
  });

  test('is then known to be done without a request for each node', () => {
    expect(large.again.length).toBeLessThanOrEqual(small.again.length + 10);
  });
});

test('a job is read once for a wave, however slowly its copies move', async () => {
  const sim = simulation({ nodes: 0 });
  buildFleet(sim.world, { nodes: 50, jobs: 50, perNode: 10, options: { minHealthyTime: 10 } });

  const requests = await requestsOf(sim, () => sim.apply(drain('node-1* node-2*', { maxUnavailable: 'all' })));

  expect(requests.filter(({ path }) => path.endsWith('/stop'))).toHaveLength(220);
  expect(requests.filter(({ path }) => /app-\d+\/allocations/.test(path)).length).toBeLessThan(75);
});

test('a large wave stops the next copy as soon as the last replacement is healthy', async () => {
  const sim = simulation({ nodes: 0 });
  buildFleet(sim.world, { nodes: 60, jobs: 1, perNode: 1, options: { minHealthyTime: 2 } });
  const nodes = Array.from({ length: 30 }, (_, i) => `node-${i + 1}`).join(' ');

  const requests = await requestsOf(sim, () => sim.apply(drain(nodes, { maxUnavailable: 'all' })));

  const stops = requests.filter(({ path }) => path.endsWith('/stop')).map(({ at }) => at);
  const pauses = stops.slice(1).map((at, i) => at - stops[i]!);
  expect(stops).toHaveLength(30);
  expect(Math.min(...pauses)).toBeGreaterThan(2000);
  expect(Math.max(...pauses)).toBeLessThan(3500);
});

test("a wave of 300 nodes stays under Nomad's limit of 100 connections", async () => {
  const sim = simulation({ nodes: 300 });

  expect(outcome(await sim.apply(maintenance('*', { maxUnavailable: 'all' })))).toBe('done');

  expect(sim.network.mostAtOnce + 1).toBeLessThan(100);
});

describe('while only waiting, a wave of 100 nodes makes at most one request a second, checks and logs aside', () => {
  async function perSecond(sim: Simulation) {
    await sim.pass(MINUTE);
    const requests = await requestsOf(sim, () => sim.pass(2 * MINUTE));
    return requests.filter(({ path }) => !/\/checks$|\/fs\/logs\//.test(path)).length / 120;
  }

  test('for batch work', async () => {
    const sim = simulation({ nodes: 100 });
    sim.deploy(batch('report', { count: 100, seconds: 600 }), [...sim.world.machines.keys()]);
    const run = sim.startApply(drain('*', { maxUnavailable: 'all' }));

    expect(await perSecond(sim)).toBeLessThanOrEqual(1);
    expect(run.over).toBe(false);
  });

  test('for replacements', async () => {
    const sim = simulation({ nodes: 0 });
    buildFleet(sim.world, {
      nodes: 200,
      jobs: 50,
      perNode: 1,
      options: { check: 'nomad', startDelay: 600, healthyDeadline: 900 },
    });
    const run = sim.startApply(maintenance('*', { maxUnavailable: 100, strategy: 'waves', canaryNodes: 0 }));

    expect(await perSecond(sim)).toBeLessThanOrEqual(1);
    expect(run.over).toBe(false);
  });

  test('for scripts', async () => {
    const sim = simulation({ nodes: 100 });
    const run = sim.startApply(maintenance('*', { maxUnavailable: 'all' }, { job: { script: 'sleep 600' } }));
    await untilActs(sim, 100);

    expect(await perSecond(sim)).toBeLessThanOrEqual(1);
    expect(run.over).toBe(false);
  });
});

describe('moves', () => {
  test.each([drain, maintenance])(
    'are one for each allocation when the other nodes can hold the group (%p)',
    async (kind) => {
      const sim = fleet(8);
      const moves = countMoves(sim);

      expect(outcome(await sim.apply(kind('node-1 node-2 node-3 node-4')))).toBe('done');

      expect(moves()).toBe(8);
    },
  );

  test.each([
    [8, 1],
    [40, 4],
  ])(
    "for a whole fleet of %d in waves of %d are at most that, plus the first wave's",
    async (nodes, maxUnavailable) => {
      const sim = fleet(nodes);
      const moves = countMoves(sim);

      expect(outcome(await sim.apply(maintenance('*', { maxUnavailable, cordon: 'group' })))).toBe('done');

      expect(moves()).toBeLessThanOrEqual(2 * (nodes + maxUnavailable));
    },
  );
});
