import {
  drain,
  expectClean,
  homes,
  maintenance,
  MINUTE,
  named,
  outcome,
  simulation,
  watch,
} from '../support/simulator/cases';
import { setSick } from '../support/simulator/hosts/health';
import { register, scale } from '../support/simulator/nomad/jobs';
import { OPERATOR } from '../support/simulator/state';
import { service } from '../support/simulator/workloads';

const SLOW = { check: 'nomad', startDelay: 8 } as const;

test.each(['nomad', 'consul'] as const)(
  'a singleton with %s checks is never down while every node is rolled',
  async (check) => {
    const sim = simulation({ consul: true });
    const job = sim.deploy(service('web', { ...SLOW, check }), ['A']);
    const web = watch(sim, job);

    expect(outcome(await sim.apply(maintenance('*', { surge: 'singletons' })))).toBe('done');

    expect(web.fewest).toBe(1);
    expect(
      job.versions.filter(({ Stable }) => Stable).flatMap(({ TaskGroups }) => TaskGroups[0]!.Constraints ?? []),
    ).not.toContainEqual(expect.objectContaining({ LTarget: '${node.unique.id}' }));
    await expectClean(sim);
  },
);

test("'all' keeps every group of a job at its count through a wave of several nodes", async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
  const groups = { front: { count: 3 }, back: { count: 1 } };
  const web = watch(sim, sim.deploy(service('web', { ...SLOW, groups }), ['A', 'B', 'C', 'A']));

  expect(outcome(await sim.apply(maintenance('A B', { surge: 'all', maxUnavailable: 2 })))).toBe('done');

  expect(web).toMatchObject({ fewest: 4, placed: { length: 3 } });
  await expectClean(sim);
});

test.each([
  ['job meta turns it on', {}, 'true', 1],
  ['job meta turns it off', { surge: 'all' }, 'false', 0],
  ['neverSurge outranks job meta', { surge: 'all', neverSurge: ['default/w*'] }, 'true', 0],
])('%s', async (_, policy, maintenance_surge, fewest) => {
  const sim = simulation();
  const web = watch(sim, sim.deploy(service('web', { ...SLOW, meta: { maintenance_surge } }), ['A']));

  expect(outcome(await sim.apply(drain('A', policy)))).toBe('done');

  expect(web.fewest).toBe(fewest);
});

test('a canary that breaks after its verdict is not promoted', async () => {
  const sim = simulation();
  const job = sim.deploy(service('web', SLOW), ['A']);
  const web = watch(sim, job);
  const run = sim.startApply(maintenance('A', { surge: 'all', deadline: '3m' }));
  await sim.until(() => [...job.allocs][1]?.local.watch?.verdict);
  setSick(sim.world, [...job.allocs][1]!, true);

  expect(outcome(await sim.finish(run))).toMatch(/^halted: .*default\/web/);

  expect(web.fewest).toBe(1);
  await sim.abort('patch');
  await expectClean(sim);
  expect(homes(job)).toEqual(['A']);
});

test("the owner's deploy in the middle stands", async () => {
  const sim = simulation();
  const job = sim.deploy(service('web', SLOW), ['A']);
  const run = sim.startApply(maintenance('A', { surge: 'all' }));
  await sim.until(() => job.allocs.size === 2);

  register(sim.world, service('web', { ...SLOW, meta: { release: '2' } }), OPERATOR);

  expect(outcome(await sim.finish(run))).toBe('done');
  expect(job.versions[0]!.Meta).toEqual({ release: '2' });
  await expectClean(sim);
});

test('scaling in the middle keeps its count and loses our edits', async () => {
  const sim = simulation();
  const job = sim.deploy(service('web', SLOW), ['A']);
  const run = sim.startApply(maintenance('A', { surge: 'all' }));
  await sim.until(() => job.deployment?.status === 'successful');

  scale(sim.world, job, 'main', 2, OPERATOR);

  expect(outcome(await sim.finish(run))).toBe('done');
  await expectClean(sim);
  expect(homes(job)).toHaveLength(2);
});

test('Ctrl-C restores a surged job and leaves the old copy serving', async () => {
  const sim = simulation();
  const job = sim.deploy(service('web', SLOW), ['A']);
  const run = sim.startApply(maintenance('A', { surge: 'all' }));
  await sim.until(() => job.allocs.size === 2);

  run.cancel();

  expect(outcome(await sim.finish(run))).toMatch(/^halted: patch was cancelled/);
  await sim.pass(MINUTE);
  expect(sim.checkers.leftovers()).not.toContain('an edit of default/web');
  expect(homes(job)).toEqual(['A']);
});
