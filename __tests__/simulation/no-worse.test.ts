// Promise 6, beyond the cases in untidy.test.ts.
import { ApiAnswer } from '../support/simulator/api';
import {
  closedNodes,
  drain,
  expectClean,
  homes,
  inject,
  maintenance,
  MINUTE,
  outcome,
  ranOn,
  refusals,
  results,
  SECOND,
  serving,
  simulation,
  untilActs,
  untilStep,
} from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { crash, mend } from '../support/simulator/hosts/harms';
import { powerOff, powerOn, stopAgent } from '../support/simulator/hosts/machine';
import { purgeNode, setDrain } from '../support/simulator/nomad/nodes';
import type { Simulation } from '../support/simulator/simulation';
import { OPERATOR } from '../support/simulator/state';
import { batch, csiPlugin, service, system } from '../support/simulator/workloads';

const breaksOnA = (sim: Simulation, script: string) =>
  (sim.world.scriptOn = (node, stage) => (node.name === 'A' && stage === 'job' ? script : undefined));

describe('a node that is harmed after it is done', () => {
  const manifest = maintenance('*', { cordon: 'wave', deadline: '2m' }, { job: { script: 'sleep 30' } });

  async function halted() {
    const sim = simulation();
    breaksOnA(sim, 'break power 10; sleep 1');
    const report = await sim.apply(manifest);
    expect(outcome(report)).toMatch(/^halted: A was done, but after 2m it is down/);
    expect(results(report)).toEqual({ A: 'failed', B: 'done', C: 'not-reached' });
    return { sim, report };
  }

  test('halts the next apply too, until it is well and a person says so', async () => {
    const { sim } = await halted();
    expect(outcome(await sim.apply(manifest))).toMatch(/^halted: A was done/);
    powerOn(sim.world, sim.world.node('A'));
    await sim.pass(MINUTE);
    expect(refusals(await sim.apply(manifest))).toEqual(['node-harmed']);
    await sim.retry('patch');
    expect(outcome(await sim.apply(manifest))).toBe('done');
    expect(ranOn(sim)).toEqual(['A', 'B', 'C']);
  });

  test.each<[string, (sim: Simulation) => unknown]>([
    ['left alone', () => undefined],
    ['purged', (sim) => purgeNode(sim.world, sim.world.node('A'))],
    [
      'drained',
      (sim) => setDrain(sim.world, sim.world.node('A'), { DrainSpec: {}, Meta: { message: 'dead' } }, OPERATOR),
    ],
  ])('holds nothing up once it is released, even if it was %s', async (_, giveUp) => {
    const { sim } = await halted();
    await giveUp(sim);
    expect(refusals(await sim.apply(manifest))).toEqual(['node-harmed']);
    await sim.release('patch', { nodes: ['A'] });
    expect(outcome(await sim.apply(manifest))).toBe('done');
  });

  test('halts a new revision too, which would otherwise skip it', async () => {
    const { sim } = await halted();
    expect(outcome(await sim.apply({ ...manifest, revision: 'next' }))).toMatch(/^halted: A was done/);
  });

  test('must regain under a new revision what the old one took from it', async () => {
    const sim = simulation();
    sim.deploy(system('logs', { minHealthyTime: 2 }));
    breaksOnA(sim, 'break system-jobs 15');
    await sim.apply(manifest);
    breaksOnA(sim, 'true');
    expect(outcome(await sim.apply({ ...manifest, revision: 'next' }))).toMatch(/^halted: A .*its system job/);
  });

  test('is no concern of a later apply once the run has ended', async () => {
    const sim = simulation();
    await sim.apply(manifest);
    powerOff(sim.world, sim.world.node('A'));
    await sim.pass(MINUTE);
    sim.world.addNode({ name: 'D' });
    expect(results(await sim.apply(manifest))).toEqual({ D: 'done' });
  });

  test.each(['waves', 'continuous'])('takes up the budget of %s until it has recovered', async (strategy) => {
    const sim = simulation();
    breaksOnA(sim, 'break power 10; sleep 1');
    const run = sim.startApply(
      maintenance('*', { strategy, overlap: true, cordon: 'wave' }, { job: { script: 'sleep 30' } }),
    );
    await sim.pass(3 * MINUTE);
    expect(ranOn(sim)).toEqual(['A', 'B']);
    powerOn(sim.world, sim.world.node('A'));
    expect(outcome(await sim.finish(run))).toBe('done');
  });

  test('halts the run if a system job dies later than its min_healthy_time', async () => {
    const sim = simulation();
    sim.deploy(system('logs', { minHealthyTime: 2 }));
    breaksOnA(sim, 'break system-jobs 15');
    expect(outcome(await sim.apply(manifest))).toMatch(/^halted: A was done, but its system job .* has failed/);
    expect(ranOn(sim)).toEqual(['A', 'B']);
  });
});

test('a node that fails to prove itself is tried again by retry, without its script', async () => {
  const sim = simulation();
  sim.deploy(system('logs', { minHealthyTime: 8 }));
  breaksOnA(sim, 'break system-jobs 3');
  const manifest = maintenance('A B', { overlap: false });
  expect(results(await sim.apply(manifest))).toEqual({ A: 'failed', B: 'not-reached' });
  mend(sim.world, sim.world.node('A'));
  await sim.retry('patch');
  expect(outcome(await sim.apply(manifest))).toBe('done');
  expect(ranOn(sim)).toEqual(['A', 'B']);
  await expectClean(sim);
});

test.each([{ ignoreUnhealthy: ['logs'] }, { force: true }])(
  'a system job is not waited for with %j',
  async (policy) => {
    const sim = simulation();
    sim.deploy(system('logs', { minHealthyTime: 8 }));
    expect(outcome(await sim.apply(maintenance('A B', policy, { job: { script: 'break system-jobs 3' } })))).toBe(
      'done',
    );
  },
);

test('a CSI plugin whose task runs must be healthy too', async () => {
  const sim = simulation();
  sim.deploy(csiPlugin('disks'));
  sim.world.startsSick = () => true;
  expect(outcome(await sim.apply(maintenance('A B')))).toMatch(/^halted: A failed.*CSI plugin disks is not healthy/);
});

test('a Consul agent must be alive again', async () => {
  const sim = simulation({ consul: true });
  const run = sim.startApply(maintenance('A B'));
  await untilActs(sim);
  sim.world.withoutConsul.add('A');
  expect(outcome(await sim.finish(run))).toMatch(/^halted: A failed.*Consul agent is not alive/);
});

test.each([127, 137])('a reboot.when that ends with %d fails the node', async (code) => {
  const sim = simulation();
  const report = await sim.apply(maintenance('A', {}, { job: { script: 'true', reboot: { when: `exit ${code}` } } }));
  expect(outcome(report)).toMatch(new RegExp(`^halted: A failed.*reboot.when exited with code ${code} \\(`));
});

describe('somebody reopens a node', () => {
  const reopen = (sim: Simulation, name: string) =>
    setDrain(sim.world, sim.world.node(name), { MarkEligible: true }, OPERATOR);

  test.each([
    ['waits for batch work', drain('A')],
    ['is in its grace', drain('A', { grace: '10m' })],
    ['waits for batch work in a maintenance', maintenance('A')],
  ])('that %s, and it is closed again', async (_, manifest) => {
    const sim = simulation();
    sim.deploy(batch('report', { seconds: 120 }), ['A']);
    const run = sim.startApply(manifest);
    await sim.pass(30 * SECOND);
    reopen(sim, 'A');
    await sim.pass(2 * SECOND);
    expect(closedNodes(sim)).toEqual(['A']);
    const report = await sim.finish(run);
    expect([outcome(report), report.findings.map(({ code }) => code)]).toEqual(['done', ['reopened']]);
  });

  test('as the run ends, and the run halts if it cannot close it again', async () => {
    const sim = simulation();
    sim.deploy(batch('report', { seconds: 60 }), ['B']);
    const run = sim.startApply(drain('A B'));
    await sim.pass(58 * SECOND);
    inject(sim, /eligibility$/, { delayMs: 8 * SECOND, answer: new ApiAnswer(403, 'Permission denied') });
    reopen(sim, 'A');

    expect(outcome(await sim.finish(run))).toMatch(/^halted: .*denied/i);
  });

  test('that the run has drained already, and what lands there is moved again', async () => {
    const sim = simulation();
    sim.deploy(batch('report', { seconds: 120 }), ['B']);
    const run = sim.startApply(drain('A B'));
    await sim.pass(30 * SECOND);
    reopen(sim, 'A');
    const web = sim.deploy(service('web', { count: 2 }), ['A', 'C']);
    expect(results(await sim.finish(run))).toEqual({ A: 'drained', B: 'drained' });
    expect([closedNodes(sim), homes(web)]).toEqual([
      ['A', 'B'],
      ['C', 'C'],
    ]);
  });
});

describe('a drain of a node that is away', () => {
  test.each<[string, boolean, RawManifest, string]>([
    ['is no success if the node was named', false, drain('A'), 'halted'],
    ['is no success if the node will come back with its work', true, drain('A*'), 'halted'],
    ['is no success if every node was skipped', false, drain('A*'), 'halted'],
    ['lets a dead machine be destroyed', false, drain('A', {}, { drainOn: 'destroy' }), 'done'],
    ['only warns if the manifest says so', true, drain('A', {}, { onSkipped: 'warn' }), 'done'],
  ])('%s', async (_, outlasts, manifest, ending) => {
    const sim = simulation();
    sim.deploy(service('edge', { group: outlasts ? { Disconnect: { LostAfter: 3600e9 } } : {} }), ['A']);
    stopAgent(sim.world, sim.world.node('A'));
    await sim.pass(MINUTE);
    const report = await sim.apply(manifest);
    expect([report.outcome, results(report)]).toEqual([ending, { A: 'skipped' }]);
  });

  test('is no success if a ready node has its name', async () => {
    const sim = simulation();
    const { id } = sim.world.node('A');
    sim.deploy(service('edge', { group: { Disconnect: { LostAfter: 3600e9 } } }), ['A']);
    stopAgent(sim.world, sim.world.node('A'));
    await sim.pass(MINUTE);
    sim.world.addNode({ name: 'A' });

    expect(outcome(await sim.apply(drain('A', {}, { nodes: { ids: [id] } }), { adhoc: true }))).toMatch(
      /^halted: .*A \(it is disconnected\)/,
    );
  });
});

test('a group without verdicts must get back the copies that proved themselves while the run waited', async () => {
  const sim = simulation();
  const web = sim.deploy(service('web', { count: 2, startDelay: 20, check: 'nomad' }), ['A', 'B']);
  for (const copy of web.allocs) copy.healthy = undefined;

  expect(outcome(await sim.apply(drain('A')))).toBe('done');

  expect(serving(web)).toHaveLength(2);
});

test('abort does not call a node done that has passed and is down', async () => {
  const sim = simulation();
  sim.deploy(system('logs', { minHealthyTime: 60 }));
  const run = sim.startApply(maintenance('A'));
  await untilStep(sim, run, 'prove');
  run.link.kill();
  powerOff(sim.world, sim.world.node('A'));
  await sim.pass(MINUTE);
  expect(results(await sim.abort('patch'))).toEqual({ A: 'failed' });
});

describe('a system job that the patch broke is still missed after an abort and a retry', () => {
  const goOn = async (sim: Simulation, manifest: RawManifest) => {
    await sim.abort('patch');
    await sim.retry('patch');
    return outcome(await sim.apply(manifest));
  };

  test.each([
    ['is done', 2, maintenance('A B', { cordon: 'wave' }, { job: { script: 'sleep 30' } })],
    ['has failed without a drain', 1, maintenance('A', {}, { drain: false })],
  ])('on a node that %s', async (_, acts, manifest) => {
    const sim = simulation();
    const logs = sim.deploy(system('logs', { minHealthyTime: 2 }));
    const run = sim.startApply(manifest);
    await untilActs(sim, acts);
    sim.world.node('A').host.systemJobsLastMs = 1;
    for (const copy of serving(logs)) if (copy.node.name === 'A') crash(sim.world, copy);
    expect(outcome(await sim.finish(run))).toMatch(/^halted: A .*its system job/);

    expect(await goOn(sim, manifest)).toMatch(/^halted: A .*its system job/);
  });

  test('on a node that was proving itself', async () => {
    const sim = simulation();
    sim.deploy(system('logs', { minHealthyTime: 60 }));
    const manifest = maintenance('A', {}, { job: { script: 'break system-jobs 15' } });
    const run = sim.startApply(manifest);
    await untilStep(sim, run, 'prove');
    run.link.kill();

    expect(await goOn(sim, manifest)).toMatch(/^halted: A .*its system job/);
  });
});
