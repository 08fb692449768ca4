// A surge or a pin is made only where Nomad takes the edit, and its deployments can end well.
import type { Plan } from '../../lib/model/plan';
import { ApiAnswer } from '../support/simulator/api';
import {
  closedNodes,
  drain,
  expectClean,
  homes,
  inject,
  maintenance,
  MINUTE,
  named,
  outcome,
  record,
  refusals,
  SECOND,
  simulation,
  watch,
} from '../support/simulator/cases';
import { setSick } from '../support/simulator/hosts/health';
import type { Simulation } from '../support/simulator/simulation';
import type { Job } from '../support/simulator/state';
import { service, type JobOptions } from '../support/simulator/workloads';

const SURGE = { surge: 'singletons' };
const INVALID = { answer: new ApiAnswer(500, '1 error occurred:\n\t* Task group main validation failed') };
const methods = ({ waves }: Plan) => waves.flatMap(({ moves }) => moves.map(({ method }) => method));
const shop = (other: JobOptions, solo: JobOptions = {}) =>
  service('shop', { check: 'nomad', groups: { solo, other: { count: 2, ...other } } });
const SHORT = {
  count: 3,
  distinctHosts: true,
  constraints: [{ LTarget: '${node.unique.name}', Operand: '!=', RTarget: 'A' }],
};
const sicken = (sim: Simulation, job: Job, sick = true) => setSick(sim.world, [...job.allocs][1]!, sick);

test.each<[string, JobOptions, boolean]>([
  ['is a copy short for want of a node', SHORT, false],
  ['is short, and takes no part in deployments', { ...SHORT, update: { MaxParallel: 0 } }, false],
  ['has a copy that fails its check', {}, true],
  ['waits for a person to judge its health', { update: { HealthCheck: 'manual' } }, false],
])('the plan shows a gap, and the job is not edited, if its other group %s', async (_, other, sick) => {
  const sim = simulation();
  const job = sim.deploy(shop(other), ['A', 'B', 'C']);
  if (sick) sicken(sim, job);
  const failed = record(sim, 'deployment-failed');

  const plan = await sim.plan(maintenance('A', SURGE));
  expect([methods(plan), plan.findings.map(({ code }) => code)]).toEqual([['gap'], ['gap']]);

  expect(outcome(await sim.apply(maintenance('A', SURGE)))).toBe('done');
  await sim.pass(15 * MINUTE);
  expect([job.versions.length, failed]).toEqual([1, []]);
});

test('the plan shows a gap if an edit would replace a copy whose node no longer suits it', async () => {
  const sim = simulation();
  const constraints = [{ LTarget: '${node.unique.name}', Operand: '!=', RTarget: 'B' }];
  const job = sim.deploy(shop({ constraints }), ['A', 'B', 'C']);

  expect(methods(await sim.plan(drain('A', SURGE)))).toEqual(['gap']);
  expect([outcome(await sim.apply(drain('A', SURGE))), job.versions.length]).toEqual(['done', 1]);
});

test('a surge waits for another group that has fallen sick since the plan', async () => {
  const sim = simulation();
  const job = sim.deploy(shop({}), ['A', 'B', 'C']);
  sim.onHook = () => (sicken(sim, job), 0);
  const run = sim.startApply(maintenance('A', SURGE, { hooks: { beforeDrain: 'true' } }));

  await sim.pass(15 * MINUTE);
  expect([job.versions.length, homes(job)]).toEqual([1, ['A', 'B', 'C']]);
  sicken(sim, job, false);

  expect(outcome(await sim.finish(run))).toBe('done');
  await expectClean(sim);
  expect([job.versions.length, job.deployment?.status]).toEqual([3, 'successful']);
});

test.each([
  ['beside a group that deploys', { other: {} }],
  ['alone', {}],
])('a group without deployments, %s, waits min_healthy_time once for a surge', async (_, others) => {
  const sim = simulation();
  const groups = { solo: { minHealthyTime: 120, healthyDeadline: 300, update: { MaxParallel: 0 } }, ...others };
  const job = sim.deploy(service('shop', { check: 'nomad', groups }), ['A', 'B']);
  const [seen, since] = [watch(sim, job), sim.world.time.now];

  expect(outcome(await sim.apply(drain('A', SURGE)))).toBe('done');

  expect(Math.floor((sim.world.time.now - since) / (120 * SECOND))).toBe(1);
  expect(seen.fewest).toBe(Object.keys(groups).length);
});

describe('a job that Nomad no longer accepts', () => {
  test.each<[string, (sim: Simulation) => unknown]>([
    ['with our edit', (sim) => inject(sim, /job\/web\/plan/, INVALID, Infinity)],
    [
      'without our edit',
      (sim) =>
        sim.network.interceptors.push(({ path, body }) =>
          path === '/v1/job/web/plan' && !JSON.stringify(body).includes('surge-begin') ? INVALID : undefined,
        ),
    ],
    [
      'as a token that only reads is told',
      (sim) => {
        inject(sim, /\/plan$/, { answer: new ApiAnswer(403, 'Permission denied') }, Infinity);
        const answer = new ApiAnswer(200, JSON.stringify({ Error: 'Task group main validation failed' }));
        inject(sim, /validate\/job/, { answer }, Infinity);
      },
    ],
  ])('%s is planned with a gap', async (_, spoil) => {
    const sim = simulation();
    sim.deploy(service('web'), ['A']);
    spoil(sim);

    const plan = await sim.plan(drain('A', SURGE));

    expect(methods(plan)).toEqual(['gap']);
    expect(plan.findings.find(({ code }) => code === 'gap')?.details?.[0]).toContain('main validation failed');
  });

  test('moves with that gap', async () => {
    const sim = simulation();
    const job = sim.deploy(service('web'), ['A']);
    inject(sim, /job\/web\/plan/, INVALID, Infinity);

    expect([outcome(await sim.apply(drain('A', SURGE))), job.versions.length]).toEqual(['done', 1]);
  });

  test('gets no gap that the plan did not show', async () => {
    const sim = simulation();
    const job = sim.deploy(service('web'), ['A']);
    sim.onHook = () => (inject(sim, /job\/web\/plan/, INVALID, Infinity), 0);

    const report = await sim.apply(drain('A', SURGE, { hooks: { beforeDrain: 'true' } }));

    expect([refusals(report), homes(job)]).toEqual([['cannot-surge'], ['A']]);
  });
});

test.each<[string, JobOptions, boolean]>([
  ['Nomad no longer accepts the job', {}, true],
  ["the job's other group lacks a node", SHORT, false],
])('a pin is refused before any cordon if %s', async (_, other, invalid) => {
  const sim = simulation({ nodes: named('A', 'B', 'C').map((node) => ({ ...node, hostVolumes: ['data'] })) });
  sim.deploy(shop(other, { hostVolume: 'data' }), ['A', 'B', 'C']);
  if (invalid) inject(sim, /job\/shop\/plan/, INVALID, Infinity);

  const report = await sim.apply(maintenance('A', { allowUnplaced: ['shop'] }));

  expect([report.outcome, refusals(report), closedNodes(sim)]).toEqual(['refused', ['cannot-pin'], []]);
});
