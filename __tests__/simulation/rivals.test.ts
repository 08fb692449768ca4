// The lease, holds that stack, crashes, and runs that meet.
import {
  changedEntries,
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
  record,
  results,
  SECOND,
  simulation,
  untilActs,
  untilStep,
  waits,
  watch,
  writesOf,
} from '../support/simulator/cases';
import { setEligible } from '../support/simulator/nomad/nodes';
import { OPERATOR } from '../support/simulator/state';
import { service, system, threeTasks } from '../support/simulator/workloads';

const LONG = { job: { script: 'sleep 120' } };

test('a second run on another node does not wait', async () => {
  const sim = simulation();
  const first = sim.startApply(maintenance('A', {}, LONG));
  await untilActs(sim);

  expect(outcome(await sim.apply(maintenance('B', {}, { name: 'other' })))).toBe('done');

  expect([first.over, outcome(await sim.finish(first))]).toEqual([false, 'done']);
});

test('a second run on the same node waits, and says for whom', async () => {
  const sim = simulation();
  const first = sim.startApply(maintenance('A', {}, LONG));
  await untilActs(sim);

  const second = sim.startApply(maintenance('A', {}, { name: 'other' }));

  expect(outcome(await sim.finish(second))).toBe('done');
  expect(waits(second)).toMatch(/^the next node: maxUnavailable is 1, .*counting those of patch/);
  expect(sim.world.acts[1]!.startedAt).toBeGreaterThan((await sim.finish(first)).endedAt);
});

test.each([0, 3_600_000, -3_600_000])(
  'kured 63, 137: a successor takes over by itself, with its clock off by %d ms',
  async (skewMs) => {
    const sim = simulation();
    const manifest = maintenance('A B', {}, LONG);
    const first = sim.startApply(manifest);
    await untilActs(sim);
    const second = sim.startApply(manifest);
    second.link.skewMs = skewMs;
    const changed = changedEntries(sim, second);
    await sim.pass(MINUTE);
    expect(writesOf(sim, second)).toEqual([]);
    expect([...changed]).toEqual([]);
    expect(waits(second)).toMatch(/the lease: .*patch.*patch#1/);

    first.link.kill();

    expect(outcome(await sim.finish(second))).toBe('done');
    expect(ranOn(sim)).toEqual(['A', 'B']);
    await expectClean(sim);
  },
);

test("another run restores a dead run's surge and waiting cordons, once its lease has run out", async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
  const web = sim.deploy(service('web', { check: 'nomad', startDelay: 20 }), ['A']);
  const first = sim.startApply(maintenance('A B', { surge: 'all', cordon: 'group' }));
  await sim.until(() => web.versions.length === 2);
  first.link.kill();

  expect(outcome(await sim.apply(maintenance('D', {}, { name: 'other', job: { script: 'sleep 35' } })))).toBe('done');

  expect(sim.checkers.leftovers()).not.toContain('an edit of default/web');
  expect(closedNodes(sim)).not.toContain('B');
});

test('the nodes that a dead run left out count against the next', async () => {
  const sim = simulation();
  const first = sim.startApply(maintenance('*', {}, LONG));
  await untilActs(sim);
  first.link.kill();

  expect(outcome(await sim.apply(maintenance('*', {}, { name: 'other' })))).toMatch(/^halted: .*A \(held by patch\)/);

  expect(ranOn(sim)).toEqual(['A']);
});

test('a holder that wakes to find its lease taken changes nothing more', async () => {
  const sim = simulation();
  sim.deploy(service('web', { count: 3, check: 'nomad', startDelay: 5 }), ['A', 'A', 'A']);
  const manifest = maintenance('A B', {}, LONG);
  const first = sim.startApply(manifest);
  await untilStep(sim, first, 'move');
  await sim.pass(SECOND);
  first.link.freeze(2 * MINUTE);
  const before = writesOf(sim, first).length;
  const second = sim.startApply(manifest);

  expect(outcome(await sim.finish(first))).toMatch(/^halted: .*lost the lease/);

  expect(writesOf(sim, first).slice(before)).toEqual([]);
  expect(outcome(await sim.finish(second))).toBe('done');
  await expectClean(sim);
});

test('holds stack: a node reopens when the last run lets go', async () => {
  const sim = simulation();
  await sim.apply(drain('A'));
  await sim.apply(drain('A B', { maxUnavailable: 2 }, { name: 'other' }));

  await sim.release('retire');
  expect(closedNodes(sim)).toEqual(['A', 'B']);
  await sim.release('other');

  await expectClean(sim);
});

test('a cordon from before ours outlives every hold, and a maintenance skips its node', async () => {
  const sim = simulation();
  const web = sim.deploy(service('web'), ['A']);
  setEligible(sim.world, sim.world.node('A'), false, OPERATOR);
  await sim.pass(MINUTE);

  expect(results(await sim.apply(maintenance('A B')))).toEqual({ A: 'skipped', B: 'done' });
  await sim.apply(drain('A'));
  await sim.apply(drain('A', {}, { name: 'other' }));
  await sim.release('retire');
  await sim.release('other');

  expect(homes(web)).not.toContain('A');
  expect(closedNodes(sim)).toEqual(['A']);
});

test('a drain that cannot wait waits for no other run, and the run under way yields its node', async () => {
  const sim = simulation();
  const web = sim.deploy(service('web'), ['B']);
  const run = sim.startApply(maintenance('A B', { cordon: 'group', strategy: 'waves' }, LONG));
  await untilActs(sim);

  expect(outcome(await sim.apply(drain('B', {}, { name: 'adhoc' }), { outOfTurn: true, adhoc: true }))).toBe('done');

  expect(run.over).toBe(false);
  expect(homes(web)).toEqual(['C']);
  expect(results(await sim.finish(run))).toEqual({ A: 'done', B: 'skipped' });
  expect(closedNodes(sim)).toEqual(['B']);
  await sim.release('adhoc');
  await expectClean(sim);
});

test('Ctrl-C evicts nothing more, opens the waiting nodes, and leaves a script running on its closed node', async () => {
  const sim = simulation();
  const manifest = maintenance('A B', { cordon: 'group' }, LONG);
  const run = sim.startApply(manifest);
  await untilActs(sim);

  run.cancel();

  expect(outcome(await sim.finish(run, 10 * SECOND))).toMatch(/^halted: patch was cancelled/);
  expect(closedNodes(sim)).toEqual(['A']);
  expect(outcome(await sim.apply(manifest))).toBe('done');
  expect(sim.world.acts).toMatchObject([{ outcome: 0 }, { outcome: 0 }]);
});

describe('Ctrl-C between the tasks of a jobspec', () => {
  const manifest = maintenance('A', {}, { job: { jobspec: threeTasks(10) } });

  async function interrupted() {
    const sim = simulation();
    const run = sim.startApply(manifest);
    await untilActs(sim);
    run.cancel();
    await sim.finish(run);
    expect(outcome(await sim.release('patch'))).toMatch(/^refused: .*still at work/);
    await sim.pass(MINUTE);
    return sim;
  }

  test('is resumed by the same command', async () => {
    const sim = await interrupted();

    expect(outcome(await sim.apply(manifest))).toBe('done');

    expect(sim.world.acts.map(({ stage }) => stage)).toEqual(['fetch', 'install', 'tidy']);
  });

  test('leaves a node that abort fails, and that release returns', async () => {
    const sim = await interrupted();

    expect(results(await sim.abort('patch'))).toEqual({ A: 'failed' });
    expect(outcome(await sim.release('patch'))).toBe('done');

    await expectClean(sim);
  });
});

test('an aborted run stays stopped until `retry`', async () => {
  const sim = simulation();
  sim.deploy(service('web', { check: 'nomad', startDelay: 60 }), ['A']);
  const run = sim.startApply(maintenance('A B', { overlap: false }));
  await untilStep(sim, run, 'move');

  await sim.abort('patch');
  await expectClean(sim);

  expect(outcome(await sim.apply(maintenance('A B')))).toMatch(/^halted: patch was aborted/);
  await sim.retry('patch');
  expect(outcome(await sim.apply(maintenance('A B')))).toBe('done');
});

test('abort stops a run that has the lease, but has not yet written a record', async () => {
  const sim = simulation();
  inject(sim, /\/plan$/, { delayMs: 10 * SECOND });
  const run = sim.startApply(maintenance('*', {}, LONG));
  await sim.pass(2 * SECOND);

  expect(outcome(await sim.finish(sim.startAbort('patch'), MINUTE))).toBe('done');

  expect(outcome(await sim.finish(run))).toMatch(/^halted: patch was aborted/);
  expect(ranOn(sim)).not.toContain('B');
});

describe('after a kill at each write of a run', () => {
  const manifest = maintenance(
    'A',
    { surge: 'singletons', consulMaintenance: true },
    { job: { script: 'sleep 2', verify: 'true' } },
  );

  async function killedAt(write: number) {
    const sim = simulation({ consul: true, seed: write });
    sim.deploy(system('logs'));
    const web = watch(sim, sim.deploy(service('web', { check: 'nomad', startDelay: 2 }), ['A']));
    const run = sim.startApply(manifest);
    let writes = 0;
    sim.network.interceptors.push(({ isWrite, link }) =>
      link === run.link && isWrite && ++writes === write ? { kills: true, applies: true } : undefined,
    );
    await sim.until(() => run.over);
    return run.link.dead ? { sim, web } : undefined;
  }

  test('the same command finishes it', async () => {
    let write = 1;
    for (let killed; (killed = await killedAt(write)); write++) {
      const { sim, web } = killed;
      const report = await sim.apply(manifest);
      await sim.pass(MINUTE);
      const found = {
        write,
        outcome: outcome(report),
        ran: ranOn(sim),
        fewest: web.fewest,
        left: sim.checkers.leftovers(),
      };
      expect(found).toEqual({ write, outcome: 'done', ran: ['A'], fewest: 1, left: [] });
    }
    expect(write).toBeGreaterThan(25);
  });

  test('abort cleans up, apart from a node whose work has begun', async () => {
    let write = 1;
    for (let killed; (killed = await killedAt(write)); write++) {
      const { sim, web } = killed;
      await sim.pass(SECOND);
      const evicted = record(sim, 'eviction');
      await sim.abort('patch');
      await sim.pass(MINUTE);
      if (sim.world.acts.length > 0) await sim.release('patch', { ignoreMissing: true, keepController: true });
      await sim.pass(MINUTE);
      const found = { write, fewest: web.fewest, evicted: evicted.length, left: sim.checkers.leftovers() };
      expect(found).toEqual({ write, fewest: 1, evicted: 0, left: [] });
    }
    expect(write).toBeGreaterThan(25);
  });
});
