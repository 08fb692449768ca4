// A run sees every task that we have started, and what an earlier command left owing.
import {
  closedNodes,
  drain,
  expectClean,
  homes,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  refusals,
  results,
  SECOND,
  serving,
  simulation,
  untilActs,
  watch,
} from '../support/simulator/cases';
import { hand, SimulatedController } from '../support/simulator/controller';
import type { Process, Simulation } from '../support/simulator/simulation';
import { isAlive } from '../support/simulator/state';
import { service, system } from '../support/simulator/workloads';

const LONG = 'sleep 200';
const tasksOf = ({ world }: Simulation) => [...world.sideRuns, ...world.localActs, ...world.acts];
const first = (job: object, rest: object = {}) => maintenance('A', {}, { job: { script: 'true', ...job }, ...rest });

const TASKS: Record<string, (sim: Simulation) => Process<unknown>> = {
  exec: (sim) => sim.startExec(['A'], LONG),
  unless: (sim) => sim.startApply(first({ unless: LONG })),
  prepare: (sim) => sim.startApply(first({ prepare: LONG })),
  'a script with drain: false': (sim) => sim.startApply(first({ script: LONG }, { drain: false })),
  'a script on the deploying machine': (sim) =>
    sim.startApply(first({ script: LONG, runOn: 'executor' }, { drain: false })),
};

describe.each(Object.keys(TASKS))('while %s is at work on A', (name) => {
  async function atWork(killed: boolean) {
    const sim = simulation();
    const owner = TASKS[name]!(sim);
    await sim.until(() => tasksOf(sim).length > 0);
    await sim.pass(5 * SECOND);
    if (killed) owner.link.kill();
    const task = tasksOf(sim)[0]!;
    // These may run again after a crash, so a dead run's may be stopped too.
    const mayBeStopped = killed && ['unless', 'prepare'].includes(task.stage);
    return { sim, hasEnded: () => task.outcome === 0 || (mayBeStopped && 'alloc' in task && !isAlive(task.alloc)) };
  }

  test.each([
    ['another run', false, { name: 'other' }],
    ['another run, after a kill,', true, { name: 'other' }],
    ['a new revision, after a kill,', true, { revision: '2' }],
  ])('%s starts its job only when that has ended', async (_, killed, rest) => {
    const { sim, hasEnded } = await atWork(killed);

    const run = sim.startApply(maintenance('A', {}, rest));
    await sim.until(hasEnded, 5 * MINUTE);

    expect(tasksOf(sim)).toHaveLength(1);
    const report = await sim.finish(run);
    expect([outcome(report), results(report)]).toEqual(['done', { A: 'done' }]);
  });

  test.each([false, true])('a drain is not complete, with its owner killed: %s', async (killed) => {
    const { sim, hasEnded } = await atWork(killed);

    const report = await sim.apply(drain('A'));

    expect([results(report), hasEnded()]).toEqual([{ A: 'drained' }, true]);
  });
});

test('a second exec does not start beside the first', async () => {
  const sim = simulation();
  const one = sim.startExec(['A'], 'sleep 60');
  await sim.until(() => sim.world.sideRuns.length > 0);

  const two = sim.startExec(['A'], 'true');

  expect([(await sim.finish(one)).outcome, (await sim.finish(two)).outcome]).toEqual(['done', 'done']);
  expect(sim.world.sideRuns[1]!.at - sim.world.sideRuns[0]!.at).toBeGreaterThanOrEqual(MINUTE);
  await expectClean(sim);
});

test('exec skips a node that a run has taken out', async () => {
  const sim = simulation();
  sim.startApply(first({ script: LONG }));
  await untilActs(sim);

  const { nodes } = await sim.finish(sim.startExec(['A', 'B'], 'true'), MINUTE);

  expect(nodes.map(({ result }) => result)).toEqual(['skipped', 'done']);
});

describe('a drain of A and B is killed while a replacement starts', () => {
  const ids = (sim: Simulation, names: string) => ({ ids: names.split(' ').map((name) => sim.world.node(name).id) });

  test.each([
    ['B A', 'adhoc'],
    ['A', 'adhoc'],
    ['A B D', 'adhoc'],
    ['A B', 'other'],
  ])('a drain of %s named %s is done only when that serves', async (names, name) => {
    const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
    const web = sim.deploy(service('web', { check: 'nomad', startDelay: 120 }), ['A']);
    const start = (list: string, name: string) =>
      sim.startApply(drain(list, {}, { name, nodes: ids(sim, list) }), { adhoc: true });
    const killed = start('A B', 'adhoc');
    await sim.until(() => web.allocs.size === 2);
    await sim.pass(2 * SECOND);
    killed.link.kill();

    const report = await sim.finish(start(names, name));

    expect([outcome(report), serving(web).length]).toEqual(['done', 1]);
  });
});

describe("a refusal arises during A's script, and the process dies", () => {
  const manifest = maintenance('*', {}, { job: { script: 'sleep 60', verify: 'true' } });
  const stands = (sim: Simulation) => ({ ran: ranOn(sim), verified: ranOn(sim, 'verify'), closed: closedNodes(sim) });
  const FINISHED = { ran: ['A'], verified: ['A'], closed: [] };

  test('the next controller finishes A, and then refuses the run', async () => {
    const sim = simulation();
    await hand(sim, manifest);
    const old = new SimulatedController(sim);
    await untilActs(sim);
    old.kill();
    sim.deploy(service('solo'), ['B']);

    const next = new SimulatedController(sim);
    await sim.pass(15 * MINUTE);

    expect(stands(sim)).toEqual(FINISHED);
    expect(refusals(next.reports.at(-1)!)).toContain('new-risk');
  });

  test('the same command finishes A, and halts with that refusal', async () => {
    const sim = simulation({ nodes: [{ name: 'A' }, { name: 'B', memory: 8192 }, { name: 'C' }] });
    const killed = sim.startApply(manifest);
    await untilActs(sim);
    killed.link.kill();
    sim.deploy(service('huge', { memory: 6000 }), ['B']);

    const report = await sim.apply(manifest);

    expect([report.outcome, refusals(report), stands(sim)]).toEqual(['halted', ['no-room'], FINISHED]);
  });
});

test("a check that the first node's prepare trips keeps it from the others", async () => {
  const sim = simulation();
  sim.world.observers.push(({ type }) => {
    if (type === 'side-start') sim.world.failingChecks.set('alerts', sim.world.time.now);
  });
  const checks = [{ name: 'alerts', http: 'http://alerts.invalid/', timeout: '5m' }];

  const report = await sim.apply(
    maintenance('*', { checks }, { job: { script: 'true', prepare: 'sleep 30', aheadAtOnce: 1 } }),
  );

  expect([refusals(report), sim.world.sideRuns.length, ranOn(sim)]).toEqual([['check-failed'], 1, []]);
});

test('where a whole wave would not fit, fewer nodes go at once', async () => {
  const pools = ['a', 'b'];
  const sim = simulation({ nodes: pools.flatMap((nodePool) => [1, 2].map((n) => ({ name: nodePool + n, nodePool }))) });
  const seen = pools.map((nodePool) =>
    watch(sim, sim.deploy(service(nodePool, { count: 2, nodePool }), [`${nodePool}1`, `${nodePool}2`])),
  );

  const report = await sim.apply(maintenance('*', { maxUnavailable: '75%' }));

  expect([outcome(report), ranOn(sim).length, seen.map(({ fewest }) => fewest)]).toEqual(['done', 4, [1, 1]]);
});

test.each([1, 2, 3])('a small copy does not take the only place of a large one, with seed %d', async (seed) => {
  const sim = simulation({ seed, nodes: [...named('A', 'B', 'C'), { name: 'D', memory: 1000 }] });
  // The scheduler prefers the fuller nodes, which have room for a large copy or a small one.
  sim.deploy(service('filler', { count: 2, memory: 2096 }), ['B', 'C']);
  const small = sim.deploy(service('a-small', { memory: 400 }), ['A']);
  const large = sim.deploy(service('large', { count: 2, memory: 1800 }), ['A', 'A']);

  const report = await sim.apply(drain('A', { deadline: '5m' }));

  expect([outcome(report), homes(large), homes(small)]).toEqual(['done', ['B', 'C'], ['D']]);
});

test('two copies end apart when both their nodes are rolled', async () => {
  const sim = simulation({ nodes: named('A', 'B') });
  const web = sim.deploy(service('web', { count: 2 }), ['A', 'B']);

  expect([outcome(await sim.apply(maintenance('*'))), homes(web)]).toEqual(['done', ['A', 'B']]);
});

describe('the canary', () => {
  test("has proved itself before another node's job starts", async () => {
    const sim = simulation();
    sim.deploy(system('logs', { minHealthyTime: 30 }));

    expect(outcome(await sim.apply(maintenance('*', { maxUnavailable: 3 })))).toBe('done');

    const [canary, second, third] = sim.world.acts;
    expect(second!.startedAt - canary!.endedAt!).toBeGreaterThanOrEqual(30 * SECOND);
    expect(third!.startedAt).toBeLessThan(second!.endedAt!);
  });

  test('is the only node that a failing script reaches', async () => {
    const sim = simulation();

    const report = await sim.apply(maintenance('*', { maxUnavailable: 3 }, { job: { script: 'sleep 5; exit 1' } }));

    expect([report.outcome, ranOn(sim), closedNodes(sim)]).toEqual(['halted', ['A'], ['A']]);
  });

  test("is left out with maxUnavailable 'all'", async () => {
    const sim = simulation();

    await sim.apply(maintenance('*', { maxUnavailable: 'all' }));

    expect(sim.world.acts[2]!.startedAt).toBeLessThan(sim.world.acts[0]!.endedAt!);
  });
});

describe('after a drain of A and one of B, neither named', () => {
  async function drained() {
    const sim = simulation();
    for (const name of ['A', 'B']) {
      const nodes = { ids: [sim.world.node(name).id] };
      await sim.apply(drain(name, {}, { name: 'adhoc', nodes }), { adhoc: true });
    }
    return sim;
  }

  test('a release that names no node is refused', async () => {
    const sim = await drained();

    const report = await sim.release('adhoc');

    expect([report.outcome, refusals(report), closedNodes(sim)]).toEqual(['refused', ['bad-input'], ['A', 'B']]);
  });

  test('a release of A opens only A, and the one drain that is left needs no names', async () => {
    const sim = await drained();

    expect([outcome(await sim.release('adhoc', { nodes: ['A'] })), closedNodes(sim)]).toEqual(['done', ['B']]);
    expect([outcome(await sim.release('adhoc')), closedNodes(sim)]).toEqual(['done', []]);
  });

  test('a release of all opens both', async () => {
    const sim = await drained();

    expect(outcome(await sim.release('adhoc', { all: true } as Parameters<Simulation['release']>[1]))).toBe('done');

    await expectClean(sim);
  });
});
