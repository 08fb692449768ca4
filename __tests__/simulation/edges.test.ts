// Operators and their commands, arriving at awkward moments.
import { abort } from '../../lib/executor/operations/abort';
import { reviewOf } from '../../lib/model/plan';
import { redactData } from '../../lib/model/secrets';
import { ApiAnswer } from '../support/simulator/api';
import {
  closedNodes,
  drain,
  eventsOf,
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
  simulation,
  untilStep,
} from '../support/simulator/cases';
import { setMaintenance } from '../support/simulator/consul';
import { setSick } from '../support/simulator/hosts/health';
import { powerOff } from '../support/simulator/hosts/machine';
import { register } from '../support/simulator/nomad/jobs';
import { setEligible } from '../support/simulator/nomad/nodes';
import { OPERATOR } from '../support/simulator/state';
import { service, system } from '../support/simulator/workloads';

const SLOW = { check: 'nomad', startDelay: 20 } as const;

test.each(['check', 'cordon'] as const)(
  "a system job's update during %s of a waiting node costs it no hold",
  async (step) => {
    const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
    sim.deploy(service('web', { count: 2 }), ['B', 'C']);
    sim.deploy(system('logs'));
    const run = sim.startApply(maintenance('A B C', { cordon: 'group', strategy: 'waves' }));
    await sim.until(() => eventsOf(run, 'step').some((event) => event.step === step && event.nodes[0]?.name === 'B'));

    register(sim.world, system('logs', { cpu: 60 }), OPERATOR);

    expect(outcome(await sim.finish(run))).toBe('done');
    expect(ranOn(sim)).toEqual(['A', 'B', 'C']);
    await expectClean(sim);
  },
);

test('a node that somebody reopens while it is being emptied is closed before more is evicted', async () => {
  const sim = simulation();
  const web = sim.deploy(service('web', { count: 4, ...SLOW }), ['A', 'A', 'A', 'A']);
  const placed = record(sim, 'placed');
  const run = sim.startApply(drain('A'));
  await sim.until(() => placed.length === 1);

  setEligible(sim.world, sim.world.node('A'), true, OPERATOR);

  const report = await sim.finish(run);
  expect(outcome(report)).toBe('done');
  expect(report.findings).toMatchObject([{ code: 'reopened' }]);
  expect(placed).toHaveLength(4);
  expect(homes(web)).not.toContain('A');
});

test('a node that is tried again after a failed hook still gets its grace', async () => {
  const sim = simulation();
  const web = sim.deploy(service('web'), ['A']);
  const manifest = drain('A', { grace: 'forever' }, { hooks: { beforeDrain: 'deregister' } });
  sim.onHook = () => 1;
  expect(results(await sim.apply(manifest))).toEqual({ A: 'failed' });
  sim.onHook = () => 0;
  await sim.retry('retire');

  const run = sim.startApply(manifest);
  await sim.pass(10 * MINUTE);

  expect(run.over).toBe(false);
  expect(homes(web)).toEqual(['A']);
});

test('a drained machine that has been terminated can be released', async () => {
  const sim = simulation({ consul: true });
  await sim.apply(drain('A', { consulMaintenance: true }));
  powerOff(sim.world, sim.world.node('A'));
  await sim.pass(5 * MINUTE);

  const report = await sim.release('retire');

  expect(outcome(report)).toBe('done');
  expect(report.findings).toMatchObject([{ code: 'consul-agent', severity: 'warning' }]);
  expect((await sim.status('retire')).runs[0]!.nodes).toEqual([]);
});

test('aborting a drain command leaves the nodes of an earlier one drained', async () => {
  const sim = simulation();
  sim.deploy(service('web', { count: 2, ...SLOW }), ['B', 'C']);
  await sim.apply(drain('A'), { adhoc: true });
  const second = sim.startApply(drain('B'), { adhoc: true });
  await untilStep(sim, second, 'settle');
  second.link.kill();

  expect(outcome(await sim.abort('retire'))).toBe('done');

  expect(closedNodes(sim)).toEqual(['A']);
});

test('a retry while the run goes on does not turn its failure into a success', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
  const hooks = { beforeDrain: 'deregister' };
  sim.onHook = ({ env }) => Number(env.MAINTENANCE_NODE_NAME === 'A');
  const run = sim.startApply(
    maintenance('*', { maxUnavailable: 2, maxFailedNodes: 1 }, { hooks, job: { script: 'sleep 60' } }),
  );
  await sim.until(() => eventsOf(run, 'node').length > 0);

  await sim.retry('patch');

  expect(outcome(await sim.finish(run))).toBe('halted: A failed');
});

test('a system job that was ailing on one node is not waited for there', async () => {
  const sim = simulation();
  const logs = sim.deploy(system('logs', { check: 'nomad' }));
  for (const alloc of logs.allocs) if (alloc.node.name === 'B') setSick(sim.world, alloc, true);
  sim.world.startsSick = (alloc) => alloc.node.name === 'B' && alloc.job === logs;

  expect(outcome(await sim.apply(maintenance('*', { deadline: '5m' })))).toBe('done');
});

test('a node that was closed for its Consul maintenance is opened, and maintained, by the next run of any name', async () => {
  const sim = simulation({ consul: true });
  sim.deploy(service('web', { count: 2 }), ['A', 'B']);
  setMaintenance(sim.world, sim.world.node('C'), 'disk swap', OPERATOR);
  await sim.pass(MINUTE);
  await sim.apply(maintenance('A'));
  expect(closedNodes(sim)).toEqual(['C']);
  setMaintenance(sim.world, sim.world.node('C'), undefined, OPERATOR);
  await sim.pass(MINUTE);

  expect(results(await sim.apply(maintenance('C', {}, { name: 'other' })))).toEqual({ C: 'done' });

  expect(closedNodes(sim)).toEqual([]);
});

test('a failed beforeDrain that is tried again and cut off must still pass before anything is evicted', async () => {
  const sim = simulation();
  const web = sim.deploy(service('web'), ['A']);
  const manifest = drain('A', {}, { hooks: { beforeDrain: 'deregister' } });
  sim.onHook = () => 1;
  await sim.apply(manifest);
  await sim.retry('retire');
  const killed = sim.startApply(manifest);
  await untilStep(sim, killed, 'hook');
  killed.link.kill();
  await sim.pass(MINUTE);

  expect(results(await sim.apply(manifest))).toEqual({ A: 'failed' });

  expect(homes(web)).toEqual(['A']);
});

test("abort runs afterReturn with the run's revision, and warns if it fails", async () => {
  const sim = simulation();
  const hooks = { afterReturn: 'attach' };
  await sim.apply(maintenance('A B', {}, { hooks, keepIneligible: true, revision: 'r7' }));
  const revisions: unknown[] = [];
  sim.onHook = ({ env }) => revisions.push(env.MAINTENANCE_REVISION);

  const report = await sim.finish(sim.start('patch', (services) => abort(services, 'patch', { hooks })));

  expect(revisions).toEqual(['r7']);
  expect(report.findings).toMatchObject([{ code: 'hook-failed', subject: 'A' }]);
});

describe('afterReturn, when a release does not know it', () => {
  const hooks = { afterReturn: 'attach' };
  const manifest = maintenance('A', {}, { hooks, keepIneligible: true });

  async function released() {
    const sim = simulation();
    const ran: unknown[] = [];
    sim.onHook = ({ env }) => (ran.push(env.MAINTENANCE_NODE_NAME), 0);
    await sim.apply(manifest);
    expect((await sim.release('patch')).findings).toMatchObject([{ code: 'hook-not-run', subject: 'A' }]);
    expect([ran, closedNodes(sim)]).toEqual([[], []]);
    return { sim, ran };
  }

  test('is run once by the next apply', async () => {
    const { sim, ran } = await released();

    const outcomes = [(await sim.apply(manifest)).outcome, (await sim.apply(manifest)).outcome];

    expect([outcomes, ran]).toEqual([['done', 'done'], ['A']]);
  });

  test('halts that apply if it fails', async () => {
    const { sim } = await released();
    sim.onHook = () => 1;

    expect(await sim.apply(manifest)).toMatchObject({ outcome: 'halted', findings: [{ code: 'hook-failed' }] });
  });

  test('is run by a release that knows it', async () => {
    const { sim, ran } = await released();

    await sim.release('patch', { hooks, nodes: ['A'] });

    expect(ran).toEqual(['A']);
  });
});

test("an edited job hides the values of the earlier one's task that it collects", async () => {
  const sim = simulation();
  const withKey = (KEY: string) =>
    maintenance('A', {}, { rerunOn: 'revision', job: { script: `sleep 60; echo the key is ${KEY}`, env: { KEY } } });
  const killed = sim.startApply(withKey('earlier-secret'));
  await untilStep(sim, killed, 'job');
  await sim.pass(5000);
  killed.link.kill();

  const next = sim.startApply(withKey('rotated-secret'));
  await sim.finish(next);

  expect(redactData(eventsOf(next, 'log')).map(({ line }) => line)).toContain('the key is [redacted]');
});

test('a node that is released before its job has started keeps the revision that it had passed', async () => {
  const sim = simulation();
  await sim.apply(maintenance('A'));
  sim.deploy(service('web', SLOW), ['A']);
  const killed = sim.startApply(maintenance('A', {}, { revision: 'next' }));
  await untilStep(sim, killed, 'settle');
  killed.link.kill();

  await sim.release('patch');

  expect((await sim.plan(maintenance('A'))).verdict).toBe('nothing-to-do');
});

describe('a release under a saved plan', () => {
  const released = drain('A B', {}, { state: 'released' });

  test('is refused if the plan was one to drain', async () => {
    const sim = simulation();
    const review = reviewOf(await sim.plan(drain('A B')));
    await sim.apply(drain('A B'));

    expect(outcome(await sim.apply(released, { review }))).toMatch(/^refused: the manifest has changed/);

    expect(closedNodes(sim)).toEqual(['A', 'B']);
  });

  test.each([
    ['A', ['B']],
    ['', ['A', 'B']],
  ])('leaves and reports the nodes that were drained since, after %j', async (before, since) => {
    const sim = simulation();
    if (before) await sim.apply(drain(before));
    const review = reviewOf(await sim.plan(released));
    await sim.apply(drain('A B'));

    const report = await sim.apply(released, { review });

    expect([outcome(report), closedNodes(sim)]).toEqual(['done', since]);
    expect(report.findings).toMatchObject([
      { code: 'joined', message: expect.stringMatching(`them: ${since.join(', ')}$`) },
    ]);
  });
});

test('an exec that is cancelled, and cannot remove its jobs, names each of them', async () => {
  const sim = simulation();
  const run = sim.startExec(['A', 'B'], 'sleep 60');
  await sim.until(() => sim.world.sideRuns.length === 2);
  inject(sim, /^DELETE \/v1\/job\//, { answer: new ApiAnswer(429, 'Too Many Requests') }, Infinity);

  run.cancel();

  const left = (await sim.finish(run)).findings.filter(({ code }) => code === 'api-error');
  expect(left.map(({ subject }) => subject).sort()).toEqual(['A', 'B']);
  for (const { alloc } of sim.world.sideRuns) expect(left.map(({ remedy }) => remedy).join()).toContain(alloc.spec.ID);
});
