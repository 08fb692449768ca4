// overlap: what goes on while replacements and system jobs become healthy, and what does not.
import {
  expectClean,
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
  watch,
} from '../support/simulator/cases';
import { setSick } from '../support/simulator/hosts/health';
import { service, system } from '../support/simulator/workloads';

const SLOW = { check: 'nomad', startDelay: 60 } as const;

describe.each(['waves', 'continuous'])("with strategy '%s'", (strategy) => {
  const overlapping = (names: string, policy = {}, rest = {}) =>
    maintenance(names, { strategy, overlap: true, canaryNodes: 0, cordon: 'group', ...policy }, rest);
  const fleet = () => simulation({ nodes: named('A', 'B', 'C', 'spare') });

  test('the job starts before the replacement is healthy, and the run ends after', async () => {
    const sim = fleet();
    sim.deploy(service('web', SLOW), ['A']);
    const ready = record(sim, 'serving');

    const report = await sim.apply(overlapping('A B'));

    expect(outcome(report)).toBe('done');
    expect(sim.world.acts[1]!.endedAt).toBeLessThan(ready[0]!.at);
    expect(report.endedAt).toBeGreaterThan(ready[0]!.at);
    await expectClean(sim);
  });

  test('evictions are paced as ever', async () => {
    const sim = fleet();
    const web = watch(sim, sim.deploy(service('web', { count: 3, ...SLOW }), ['A', 'B', 'C']));

    expect(outcome(await sim.apply(overlapping('A B C', { maxUnavailable: 3 })))).toBe('done');

    expect(web).toMatchObject({ fewest: 2, placed: { length: 3 } });
  });

  test('a disk has arrived before the job starts', async () => {
    const sim = fleet();
    const db = sim.deploy(service('db', { disk: 'migrate' }), ['A']);
    sim.world.diskCopyMs = 5 * MINUTE;

    await sim.apply(overlapping('A', {}, { job: { script: 'true', reboot: {} } }));

    expect([...db.allocs].map(({ local }) => local.disk)).toEqual([undefined, 'copied']);
  });

  test('a replacement that stays sick halts the run, though its node is done, and the next apply too', async () => {
    const sim = fleet();
    const web = watch(sim, sim.deploy(service('web', { count: 2, check: 'nomad' }), ['A', 'B']));
    sim.world.startsSick = () => true;
    const manifest = overlapping('A B', { deadline: '5m' });

    const report = await sim.apply(manifest);

    expect(outcome(report)).toMatch(/^halted: .*default\/web/);
    expect(results(report)).toEqual({ A: 'done', B: 'not-reached' });
    expect(outcome(await sim.apply(manifest))).toMatch(/^halted: .*default\/web/);
    expect(web.fewest).toBe(1);
  });

  test('a kill after the last node does not turn a sick replacement into a success', async () => {
    const sim = fleet();
    sim.deploy(service('web', { check: 'nomad' }), ['A']);
    sim.world.startsSick = () => true;
    const manifest = overlapping('A', { deadline: '5m' });
    const run = sim.startApply(manifest);
    await sim.pass(MINUTE);
    run.link.kill();

    expect(outcome(await sim.apply(manifest))).toMatch(/^halted: .*default\/web/);
  });

  test("the canaries' replacements are healthy before the next node starts", async () => {
    const sim = fleet();
    sim.deploy(service('web', SLOW), ['A']);
    const ready = record(sim, 'serving');

    await sim.apply(overlapping('A B', { canaryNodes: 1 }));

    expect(sim.world.acts[1]!.startedAt).toBeGreaterThan(ready[0]!.at);
  });

  test('a pause comes only when the replacements are healthy', async () => {
    const sim = fleet();
    sim.deploy(service('web', SLOW), ['A']);
    const ready = record(sim, 'serving');

    const report = await sim.apply(overlapping('A B', { maxDuration: '2s' }));

    expect([report.outcome, ranOn(sim)]).toEqual(['paused', ['A']]);
    expect(report.endedAt).toBeGreaterThan(ready[0]!.at);
  });

  test.each([
    [true, {}, 'before'],
    [false, {}, 'after'],
    [true, { afterReturn: 'attach' }, 'after'],
  ])(
    "with overlap %s and the hooks %j, the next node starts %s a system job's min_healthy_time",
    async (overlap, hooks, when) => {
      const sim = fleet();
      sim.deploy(system('logs', { minHealthyTime: 120 }));

      const report = await sim.apply(overlapping('A B', { overlap }, { hooks }));

      const [first, second] = sim.world.acts;
      expect(second!.startedAt - first!.endedAt! < 2 * MINUTE ? 'before' : 'after').toBe(when);
      expect(report.endedAt - second!.endedAt!).toBeGreaterThan(2 * MINUTE);
    },
  );

  test('a system job that breaks while it proves itself halts the run', async () => {
    const sim = fleet();
    const logs = sim.deploy(system('logs', { check: 'nomad', minHealthyTime: 60 }));
    const run = sim.startApply(overlapping('A', { deadline: '5m' }));
    await untilActs(sim);
    await sim.pass(30 * SECOND);

    setSick(sim.world, [...logs.allocs].at(-1)!, true);

    expect(outcome(await sim.finish(run))).toMatch(
      /^halted: A failed and is held out: .*default\/logs.* does not pass/,
    );
  });
});
