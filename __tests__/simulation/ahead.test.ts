// `unless`, `prepare` and `drain: false`.
import {
  closedNodes,
  expectClean,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  record,
  results,
  simulation,
  watch,
  wavesOf,
} from '../support/simulator/cases';
import { crash } from '../support/simulator/hosts/harms';
import { setSick } from '../support/simulator/hosts/health';
import type { Simulation } from '../support/simulator/simulation';
import { service, system } from '../support/simulator/workloads';

const PATCHED = { meta: { patched: 'yes' } };
const ASKING = { script: 'sleep 5', unless: 'has-meta patched', prepare: 'sleep 3' };
const sideRuns = (sim: Simulation) => sim.world.sideRuns.map(({ stage, node }) => `${stage} ${node.name}`).sort();

test('a node that needs nothing is never closed, takes work, and is no canary', async () => {
  const sim = simulation({ nodes: [{ name: 'A', ...PATCHED }, ...named('B', 'C', 'D')] });
  const web = watch(sim, sim.deploy(service('web'), ['B']));
  const changes = record(sim, 'eligibility');
  const policy = { strategy: 'waves', maxUnavailable: 2, canaryNodes: 1, cordon: 'group' };
  const manifest = maintenance('*', policy, { job: ASKING });
  expect((await sim.plan(manifest)).findings).toContainEqual(
    expect.objectContaining({ code: 'may-need-nothing', message: expect.stringContaining('A, B, C, D') }),
  );
  expect(sideRuns(sim)).toEqual([]);

  const run = sim.startApply(manifest);
  const report = await sim.finish(run);

  expect(report.nodes.find(({ name }) => name === 'A')).toMatchObject({ result: 'done', needless: true, moves: 0 });
  expect([outcome(report), wavesOf(run), web.placed]).toEqual(['done', ['B', 'C D'], ['A']]);
  expect(changes.filter(({ node }) => node.name === 'A')).toEqual([]);
  expect(sideRuns(sim).filter((each) => each.startsWith('prepare'))).toEqual(['prepare B', 'prepare C', 'prepare D']);
  expect((await sim.plan(manifest)).verdict).toBe('nothing-to-do');
  await expectClean(sim);
});

test.each([
  [{ unless: 'exit 127' }, /unless exited with code 127 \(a program was not found\)/],
  [{ prepare: 'echo lock is held; exit 100' }, /prepare exited with code 100/],
  [{ prepare: 'sleep 600', timeout: '1m' }, /prepare did not end in 1m/],
])('%j fails the node with nothing evicted, and a retry asks again', async (scripts, why) => {
  const sim = simulation();
  sim.deploy(service('web'), ['A']);
  const [evicted, changes] = [record(sim, 'eviction'), record(sim, 'eligibility')];
  const manifest = maintenance('*', { strategy: 'waves' }, { job: { script: 'true', aheadAtOnce: 1, ...scripts } });

  const report = await sim.apply(manifest);

  expect(outcome(report)).toMatch(why);
  expect([results(report), evicted, changes]).toEqual([{ A: 'failed', B: 'not-reached', C: 'not-reached' }, [], []]);
  sim.world.scriptOn = (_, stage) => (stage === 'unless' ? 'exit 125' : 'true');
  await sim.retry('patch');
  expect([outcome(await sim.apply(manifest)), ranOn(sim)]).toEqual(['done', ['A', 'B', 'C']]);
  await expectClean(sim);
});

test('aheadAtOnce nodes prepare at once, after the canary', async () => {
  const sim = simulation({ nodes: 7 });
  await sim.apply(
    maintenance('*', { maxUnavailable: 7 }, { job: { script: 'true', prepare: 'sleep 60', aheadAtOnce: 3 } }),
  );

  const [first] = sim.world.sideRuns;
  expect(sim.world.sideRuns.map(({ at }) => Math.round((at - first!.at) / MINUTE))).toEqual([0, 1, 1, 1, 2, 2, 2]);
});

test.each([
  [{}, ['A']],
  [PATCHED, []],
])('a full node with %j is asked after its drain, as the plan says', async (options, ran) => {
  const sim = simulation({ nodes: [{ name: 'A', ...options }, { name: 'B' }] });
  sim.deploy(service('big', { memory: 3900 }), ['A']);
  const evicted = record(sim, 'eviction');
  const manifest = maintenance('A', {}, { job: ASKING });
  expect((await sim.plan(manifest)).findings.map(({ code }) => code)).toContain('ahead-after-drain');

  const report = await sim.apply(manifest);

  expect([outcome(report), ranOn(sim), report.nodes[0]?.needless]).toEqual([
    'done',
    ran,
    ran.length === 0 || undefined,
  ]);
  expect(sim.world.sideRuns[0]!.at).toBeGreaterThan(evicted[0]!.at);
  await expectClean(sim);
});

test('a node on which the job has failed is not asked again, since it may be half patched', async () => {
  const sim = simulation();
  const manifest = maintenance('A', {}, { job: ASKING });
  sim.world.scriptOn = (_, stage) =>
    stage === 'job' ? 'nomad node meta apply patched=yes; sleep 2; exit 1' : undefined;
  await sim.apply(manifest);
  sim.world.scriptOn = () => undefined;
  await sim.retry('patch');

  expect([outcome(await sim.apply(manifest)), ranOn(sim)]).toEqual(['done', ['A', 'A']]);
  expect(sideRuns(sim)).toEqual(['prepare A', 'unless A']);
});

test.each(['resume', 'abort'])('killed while it prepares, it can %s', async (ending) => {
  const sim = simulation();
  const manifest = maintenance('A', {}, { job: { ...ASKING, prepare: 'sleep 120' } });
  const first = sim.startApply(manifest);
  await sim.until(() => sideRuns(sim).length === 2);
  first.link.kill();
  expect((await sim.status('patch')).runs[0]?.nodes).toMatchObject([{ state: 'pending', ahead: { passed: 'unless' } }]);

  expect(outcome(await (ending === 'abort' ? sim.abort('patch') : sim.apply(manifest)))).toBe('done');

  expect([sideRuns(sim), ranOn(sim)]).toEqual([['prepare A', 'unless A'], ending === 'abort' ? [] : ['A']]);
  await expectClean(sim);
});

describe('drain: false', () => {
  test.each(['waves', 'continuous'])(
    'in %s runs beside the work, maxUnavailable at a time, and cordons nothing',
    async (strategy) => {
      const sim = simulation({ nodes: 4 });
      sim.deploy(service('web', { count: 4 }));
      sim.deploy(system('logs'));
      const [evicted, changes] = [record(sim, 'eviction'), record(sim, 'eligibility')];
      const manifest = maintenance(
        '*',
        { maxUnavailable: 2, canaryNodes: 0, strategy },
        { drain: false, job: { script: 'sleep 60', verify: 'true' } },
      );
      expect((await sim.plan(manifest)).waves.flatMap(({ moves }) => moves)).toEqual([]);

      expect(outcome(await sim.apply(manifest))).toBe('done');

      const starts = sim.world.acts.filter(({ stage }) => stage === 'job').map(({ startedAt }) => startedAt);
      expect(starts.map((at) => Math.round((at - starts[0]!) / MINUTE))).toEqual([0, 0, 1, 1]);
      expect([evicted, changes]).toEqual([[], []]);
      await expectClean(sim);
    },
  );

  test.each(['waves', 'continuous'])('in %s counts a job that has overrun against maxUnavailable', async (strategy) => {
    const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
    sim.world.scriptOn = ({ name }, stage) => (name === 'A' && stage === 'job' ? 'sleep 3600' : undefined);
    const policy = { maxUnavailable: 2, maxFailedNodes: 1, strategy };

    await sim.apply(maintenance('*', policy, { drain: false, job: { script: 'sleep 100', timeout: '2m' } }));

    expect([ranOn(sim).sort(), sim.checkers.budget.mostOut.get('patch')]).toEqual([['A', 'B', 'C', 'D'], 2]);
  });

  test('halts at a node that the script has harmed, and leaves it open', async () => {
    const sim = simulation({
      nodes: [
        { name: 'A', docker: true },
        { name: 'B', docker: true },
      ],
    });

    const report = await sim.apply(maintenance('*', {}, { drain: false, job: { script: 'break docker; sleep 1' } }));

    expect(outcome(report)).toMatch(/^halted: A failed: .*driver docker was healthy before/);
    expect([ranOn(sim), closedNodes(sim)]).toEqual([['A'], []]);
  });
});

test("a new revision's prepare runs on a node that failed before, and its unless does not", async () => {
  const sim = simulation({ nodes: named('A') });
  sim.world.scriptOn = (_, stage) => (stage === 'job' ? 'exit 1' : undefined);
  await sim.apply(maintenance('A', {}, { job: ASKING }));
  sim.world.scriptOn = () => undefined;

  expect(outcome(await sim.apply(maintenance('A', {}, { job: ASKING, revision: 'next' })))).toBe('done');
  expect(sideRuns(sim)).toEqual(['prepare A', 'prepare A', 'unless A']);
});

test('a node that needed nothing once is not said to under the next revision', async () => {
  const sim = simulation({ nodes: [{ name: 'A', ...PATCHED }] });
  await sim.apply(maintenance('A', {}, { job: ASKING }));

  const { nodes } = await sim.apply(maintenance('A', {}, { revision: 'next' }));
  expect([nodes[0]?.needless, ranOn(sim)]).toEqual([undefined, ['A']]);
});

test.each([
  ['prepare', { job: { script: 'sleep 5', prepare: 'sleep 3', aheadAtOnce: 1 } }],
  ['a job without a drain', { drain: false }],
])('%s that harms a service halts the run at that node', async (_, rest) => {
  const sim = simulation();
  const web = sim.deploy(service('web', { count: 3, check: 'nomad' }), ['A', 'B', 'C']);
  const started = () => [...sim.world.sideRuns, ...sim.world.acts].map(({ node }) => node.name);
  const run = sim.startApply(maintenance('*', { strategy: 'continuous', deadline: '2m' }, rest));
  await sim.until(() => started().length > 0);
  setSick(
    sim.world,
    [...web.allocs].find(({ node }) => node.name === 'A')!,
    true,
  );

  expect([outcome(await sim.finish(run)), started()]).toEqual([expect.stringMatching(/^halted.*default\/web/), ['A']]);
});

describe.each([
  ['prepare', { job: { script: 'sleep 5', prepare: 'sleep 60', aheadAtOnce: 1 } }],
  ['a job without a drain', { drain: false, job: { script: 'sleep 60' } }],
])('%s that kills a copy outright', (_, rest) => {
  test.each(['goes on', 'is resumed', 'is run again'])('reaches no other node if the run %s', async (how) => {
    const sim = simulation();
    const group = { RestartPolicy: { Attempts: 0 }, ReschedulePolicy: { Attempts: 0, Unlimited: false } };
    const web = sim.deploy(service('web', { group, task: { RestartPolicy: { Attempts: 0 } } }), ['A']);
    const started = () => [...sim.world.sideRuns, ...sim.world.acts].map(({ node }) => node.name);
    const manifest = maintenance('*', { strategy: 'continuous', deadline: '5m' }, rest);
    let run = sim.startApply(manifest);
    await sim.until(() => started().length > 0);
    crash(sim.world, [...web.allocs][0]!);
    await sim.until(() => [...web.allocs][0]!.status === 'failed');
    if (how === 'is resumed') run.link.kill();
    if (how === 'is run again') await sim.finish(run);
    if (how !== 'goes on') run = sim.startApply(manifest);

    expect([outcome(await sim.finish(run)), started()]).toEqual([
      expect.stringMatching(/^halted.*default\/web/),
      ['A'],
    ]);
  });
});
