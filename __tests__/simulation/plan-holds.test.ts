// Promise 7, beyond the cases in untidy.test.ts.
import { reviewOf } from '../../lib/model/plan';
import { render } from '../../lib/report/lines';
import { planMarkdown } from '../../lib/report/plan-markdown';
import { planText } from '../../lib/report/plan-text';
import { reportLines } from '../../lib/report/run-text';
import { ApiAnswer } from '../support/simulator/api';
import {
  closedNodes,
  drain,
  eventsOf,
  expectClean,
  homes,
  inject,
  maintenance,
  named,
  outcome,
  simulation,
  untilActs,
  watch,
} from '../support/simulator/cases';
import { LEASES } from '../support/simulator/checkers/records';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { setDrain } from '../support/simulator/nomad/nodes';
import type { Simulation } from '../support/simulator/simulation';
import { OPERATOR } from '../support/simulator/state';
import { batch, service, threeTasks } from '../support/simulator/workloads';

const boundOf = async (sim: Simulation, manifest: RawManifest) =>
  (await sim.plan(manifest)).bounds?.gaps.map(({ least, most }) => [least, most]);

test.each<[string, RawManifest, number]>([
  ['open waiting nodes', maintenance('*', { cordon: 'wave' }), 4],
  ['a brief cordon, when no other node has room', maintenance('*', { cordon: 'brief' }), 2],
  ['a brief cordon, when one has', maintenance('A B C', { cordon: 'brief' }), 1],
  ['a drain', drain('A B C'), 1],
])('with %s, a singleton has at most so many gaps', async (_, manifest, most) => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
  sim.deploy(service('solo'), ['A']);
  expect(await boundOf(sim, manifest)).toEqual([[1, most]]);
  expect(outcome(await sim.apply(manifest))).toBe('done');
});

describe('a node that the journal has as taken out, though it is open, gets no work before its turn', () => {
  const fleet = () => simulation({ nodes: named('A', 'B', 'C') });
  /** So that Nomad would choose B. */
  const soloOnA = (sim: Simulation) => {
    sim.deploy(service('filler', { count: 3 }), ['B', 'B', 'B']);
    return watch(sim, sim.deploy(service('solo'), ['A']));
  };

  test.each([
    { cordon: 'brief' },
    { cordon: 'group' },
    { cordon: 'brief', strategy: 'continuous' },
    { cordon: 'group', strategy: 'continuous' },
  ])('after a kill between the record and the cordon, with %j', async (policy) => {
    const sim = fleet();
    const solo = soloOnA(sim);
    const killed = sim.startApply(maintenance('A B', { maxUnavailable: 2 }));
    inject(sim, /eligibility$/, { kills: true });
    await sim.until(() => killed.over);
    await sim.pass(100);
    expect(closedNodes(sim)).toEqual([]);
    // A continuous run takes the busiest node first.
    sim.deploy(service('busy', { count: 4 }), ['A', 'A', 'A', 'A']);

    expect(outcome(await sim.apply(maintenance('A B', policy)))).toBe('done');

    expect(solo.placed).toEqual(['C']);
    await expectClean(sim);
  });

  test('after somebody has reopened the nodes of a drain', async () => {
    const sim = fleet();
    const manifest = drain('A B');
    await sim.apply(manifest);
    for (const name of ['A', 'B'])
      setDrain(sim.world, sim.world.node(name), { DrainSpec: null, MarkEligible: true }, OPERATOR);
    const solo = soloOnA(sim);

    expect(outcome(await sim.apply(manifest))).toBe('done');

    expect([solo.placed, closedNodes(sim), sim.world.node('B').live.size]).toEqual([['C'], ['A', 'B'], 0]);
  });
});

test('a run halts before a gap that its plan did not have, and a new plan goes on', async () => {
  const sim = simulation();
  const manifest = maintenance('A B', { cordon: 'wave' });
  const run = sim.startApply(manifest);
  await untilActs(sim);
  const late = sim.deploy(service('late'), ['B']);
  expect(outcome(await sim.finish(run))).toMatch(
    /^halted: default\/late .* would be down again, and the plan showed no gap/,
  );
  expect([homes(late), closedNodes(sim)]).toEqual([['B'], []]);
  expect(outcome(await sim.apply(manifest))).toBe('done');
});

test("a reviewed plan's gaps are counted across a kill, and one without bounds binds as it did", async () => {
  const sim = simulation();
  sim.deploy(service('solo', { constraints: [{ LTarget: '${node.unique.name}', Operand: '!=', RTarget: 'C' }] }), [
    'A',
  ]);
  const manifest = maintenance('A B', { cordon: 'wave' });
  const shown = reviewOf(await sim.plan(manifest));
  const review = {
    ...shown,
    bounds: { ...shown.bounds!, gaps: shown.bounds!.gaps.map((gap) => ({ ...gap, most: 1 })) },
  };
  const run = sim.startApply(manifest, { review });
  await untilActs(sim);
  run.link.kill();
  expect(outcome(await sim.apply(manifest, { review }))).toMatch(/the plan showed at most 1 gap/);
  expect(outcome(await sim.apply(manifest, { review: { ...review, bounds: undefined } }))).toBe('done');
});

describe('one copy on each rack, with surge', () => {
  const fleet = (racks: string) => {
    const sim = simulation({ nodes: [...racks].map((rack, i) => ({ name: 'ABCDE'[i]!, meta: { rack } })) });
    const constraints = [{ LTarget: '${meta.rack}', Operand: 'distinct_property' }];
    return { sim, web: watch(sim, sim.deploy(service('web', { count: 2, constraints }), ['A', 'B'])) };
  };

  test.each([
    ['1212', 'paced', 1],
    ['1234', 'surge', 2],
  ])('on the racks %s is planned and moved as %s', async (racks, method, fewest) => {
    const { sim, web } = fleet(racks);
    const manifest = drain('A', { surge: 'all' });
    expect((await sim.plan(manifest)).waves[0]?.moves).toMatchObject([{ method }]);
    expect([outcome(await sim.apply(manifest)), web.fewest]).toEqual(['done', fewest]);
  });
});

test('a jobspec that one node cannot run is refused', async () => {
  const sim = simulation({
    nodes: named('A', 'B', 'C', 'D', 'E').map((node) => ({ ...node, hostVolumes: node.name === 'D' ? [] : ['cache'] })),
  });
  const jobspec = threeTasks(1) as { TaskGroups: object[] };
  jobspec.TaskGroups = jobspec.TaskGroups.map((group) => ({
    ...group,
    Volumes: { cache: { Type: 'host', Source: 'cache' } },
  }));
  expect(outcome(await sim.apply(maintenance('*', {}, { job: { jobspec } })))).toMatch(
    /^refused: [^:]* placed on D: .*host volumes[^:]*$/,
  );
  expect(outcome(await sim.apply(maintenance('A B', {}, { job: { jobspec } })))).toBe('done');
});

test("grace: 'forever' warns that services never leave", async () => {
  const sim = simulation();
  sim.deploy(service('web'), ['A']);
  sim.deploy(batch('report', { seconds: 600 }), ['A']);
  const text = planText(await sim.plan(drain('A', { grace: 'forever' })));
  expect(text).toMatch(/warning: .*services never leave/);
  expect(text).not.toMatch(/no limit|2 batch jobs/);
});

test('a plan that lets a job run short is ready throughout', async () => {
  const sim = simulation({ nodes: named('A') });
  sim.deploy(service('web'), ['A']);
  const plan = await sim.plan(maintenance('A', { allowUnplaced: ['web'] }));
  expect([plan.verdict, plan.waves[0]?.room]).toMatchObject(['ready', { fits: true, short: true }]);
  expect(planText(plan) + planMarkdown([plan])).not.toMatch(/does not fit|no room/);
});

test.each([
  ['is gone', /refused, after it took over from patch.*opened its 1 waiting node/],
  ['has yet to run out', /halted: no room for default\/huge[^]*note: took over from patch.*opened its 1 waiting node/],
])('a refusal says what was restored before it, after a process whose lease %s', async (lease, says) => {
  const sim = simulation();
  const run = sim.startApply(maintenance('A B', { cordon: 'group' }));
  await untilActs(sim);
  run.link.kill();
  await sim.pass(1000);
  const { variables } = sim.world.store;
  if (lease === 'is gone') for (const [key, { path }] of variables) if (path.startsWith(LEASES)) variables.delete(key);
  sim.deploy(
    service('huge', { memory: 4000, constraints: [{ LTarget: '${node.unique.name}', Operand: '=', RTarget: 'C' }] }),
    ['C'],
  );
  const report = await sim.apply(drain('C'));
  expect(render(reportLines(report))).toMatch(says);
});

test.each<[string, ApiAnswer]>([
  ['Sentinel', new ApiAnswer(500, '1 error occurred: no-raw-exec: Result: false')],
  [
    'a quota',
    new ApiAnswer(
      200,
      JSON.stringify({ FailedTGAllocs: { g0: { QuotaExhausted: ['memory exhausted (300 needed > 256 limit)'] } } }),
    ),
  ],
])('a stand-in job that %s rejects leaves the room to the estimate', async (_, answer) => {
  const sim = simulation();
  sim.deploy(service('web', { count: 2 }), ['A', 'B']);
  sim.network.interceptors.push(({ path }) => (path.endsWith('dry-run/plan') ? { answer } : undefined));
  const run = sim.startApply(drain('A'), { outOfTurn: true, adhoc: true });
  expect(outcome(await sim.finish(run))).toBe('done');
  expect(planText(eventsOf(run, 'planned')[0]!.plan)).toMatch(/not judged for 1 node: Nomad rejected the dry run/);
});
