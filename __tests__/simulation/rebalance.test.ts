import type { JobOptions } from '../../dev/workloads/jobs';
import type { RunReport } from '../../lib/model/events';
import {
  closedNodes,
  eventsOf,
  expectClean,
  homes,
  maintenance,
  outcome,
  simulation,
  watch,
} from '../support/simulator/cases';
import { service } from '../support/simulator/workloads';

const findingsOf = (report: RunReport) => report.findings.map(({ code, message }) => `${code}: ${message}`);

/** The last node of a roll ends up empty, so two copies share another. */
function bunching(options: JobOptions = {}) {
  const sim = simulation({ nodes: ['A', 'B', 'C'].map((name) => ({ name, hostVolumes: ['data'] })) });
  const job = sim.deploy(service('web', { count: 3, check: 'nomad', startDelay: 5, ...options }), ['A', 'B', 'C']);
  return { sim, job, web: watch(sim, job) };
}

test('the report names a group that the run has bunched', async () => {
  const { sim } = bunching();

  expect(findingsOf(await sim.apply(maintenance('C')))).toEqual([
    'bunched: default/web (group "main") is more bunched than before the run: 2 copies share a node, where at most 1 did',
  ]);
});

test('rebalance undoes that with one paced move, within the plan', async () => {
  const { sim, job, web } = bunching();
  const manifest = maintenance('C', { rebalance: true });
  expect((await sim.plan(manifest)).bounds).toMatchObject({ moves: { least: 1, most: 4 }, rebalancing: 3 });

  expect(findingsOf(await sim.apply(manifest))).toEqual([
    'rebalanced: rebalanced default/web (group "main") with 1 move',
  ]);

  expect([homes(job), web.fewest, web.placed.length]).toEqual([['A', 'B', 'C'], 2, 2]);
  await expectClean(sim);
});

test('it spreads over the values of a spread attribute, and surges', async () => {
  const nodes = Object.entries({ A: 'r1', B: 'r2', C: 'r2' }).map(([name, rack]) => ({ name, meta: { rack } }));
  const sim = simulation({ nodes });
  const job = sim.deploy(service('web', { count: 2, job: { Spreads: [{ Attribute: '${meta.rack}', Weight: 100 }] } }), [
    'A',
    'B',
  ]);
  const web = watch(sim, job);

  expect(outcome(await sim.apply(maintenance('A', { rebalance: true, surge: 'all' })))).toBe('done');

  expect([homes(job), web.fewest, web.placed]).toEqual([['A', expect.stringMatching(/B|C/)], 2, ['C', 'A']]);
  await expectClean(sim);
});

test.each([
  [{ ignoreUnhealthy: ['web'] }, {}, /ignoreUnhealthy/],
  [{}, { disk: 'sticky' as const }, /disk behind/],
  [{}, { hostVolume: 'data' }, /data on its node behind/],
])('with %j and %j it is left, and the report says why', async (policy, options, why) => {
  const { sim, web } = bunching(options);

  const accept = ['disk-left-behind'];
  const { findings } = await sim.apply(maintenance('C', { rebalance: true, ...policy }, { accept }));

  expect([findings, web.placed.length]).toMatchObject([
    [{ code: 'bunched', details: [expect.stringMatching(why)] }],
    1,
  ]);
});

test('killed while it steers, it leaves no cordon, and moves the copy once', async () => {
  const { sim, job, web } = bunching();
  const manifest = maintenance('C', { rebalance: true });
  const run = sim.startApply(manifest);
  await sim.until(() => eventsOf(run, 'rebalance').length > 0 && closedNodes(sim).length > 0);
  run.link.kill();

  expect(outcome(await sim.apply(manifest))).toBe('done');

  expect([homes(job), web.placed.length]).toEqual([['A', 'B', 'C'], 2]);
  await expectClean(sim);
});
