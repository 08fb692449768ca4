// Nodes that return, and nodes that break in the middle. The numbers are issues of hashicorp/nomad.
import { ApiAnswer } from '../support/simulator/api';
import {
  closedNodes,
  expectClean,
  homes,
  inject,
  maintenance,
  MINUTE,
  outcome,
  ranOn,
  record,
  results,
  SECOND,
  simulation,
  untilActs,
  untilStep,
} from '../support/simulator/cases';
import { powerOff, powerOn, restartAgent, startAgent, stopAgent } from '../support/simulator/hosts/machine';
import { register } from '../support/simulator/nomad/jobs';
import { OPERATOR } from '../support/simulator/state';
import { service, system } from '../support/simulator/workloads';

test('27495, 27529: system jobs that do not return by themselves are back before the next wave', async () => {
  const sim = simulation();
  const logs = sim.deploy(system('logs', { check: 'nomad', startDelay: 10 }));
  sim.world.quirks.forgetsSystemJobs = true;
  const [ready, evicted] = [record(sim, 'serving'), record(sim, 'eviction')];

  expect(outcome(await sim.apply(maintenance('A B', { strategy: 'waves', overlap: false })))).toBe('done');

  expect(homes(logs)).toEqual(['A', 'B', 'C']);
  expect(evicted[1]!.at).toBeGreaterThan(ready[0]!.at);
});

test('a system job that was let stay, and that the reboot ended, is back before the next wave', async () => {
  const sim = simulation();
  const logs = sim.deploy(system('logs', { check: 'nomad', startDelay: 10 }));
  Object.assign(sim.world.quirks, { forgetsSystemJobs: true, shutdownSignalsTasks: true });
  const ready = record(sim, 'serving');
  const manifest = maintenance('A B', { ignoreSystemJobs: true }, { job: { script: 'true', reboot: {} } });
  const run = sim.startApply(manifest);

  await sim.until(() => ranOn(sim).includes('B'));

  expect(ready).toHaveLength(1);
  expect(outcome(await sim.finish(run))).toBe('done');
  expect(homes(logs)).toEqual(['A', 'B', 'C']);
});

test.each(['abort', 'release'] as const)(
  '%s keeps a node closed whose agent went down before it could report that the script had started',
  async (operation) => {
    const sim = simulation();
    sim.world.heartbeatMs = 10 * MINUTE;
    const manifest = maintenance('A', {}, { job: { script: 'sleep 300' } });
    const run = sim.startApply(manifest);
    await untilActs(sim);
    stopAgent(sim.world, sim.world.node('A'));
    run.link.kill();

    await sim[operation]('patch');

    expect(closedNodes(sim)).toEqual(['A']);
    startAgent(sim.world, sim.world.node('A'));
    await sim.pass(5 * MINUTE);
    if (operation === 'abort') await sim.abort('patch');
    else await sim.apply(manifest);
    expect(sim.world.acts).toMatchObject([{ outcome: 0 }]);
    await expectClean(sim);
  },
);

test('7253: waiting nodes are opened as soon as a system job is updated', async () => {
  const sim = simulation({ nodes: ['A', 'B', 'C', 'D'].map((name) => ({ name })) });
  const logs = sim.deploy(system('logs'));
  const run = sim.startApply(maintenance('A B C', { cordon: 'group' }, { job: { script: 'sleep 300' } }));
  await untilActs(sim);
  expect(closedNodes(sim)).toEqual(['A', 'B', 'C']);

  register(sim.world, system('logs', { meta: { release: '2' } }), OPERATOR);
  await sim.pass(5 * SECOND);

  expect(homes(logs)).toEqual(['B', 'C', 'D']);
  expect(outcome(await sim.finish(run))).toBe('done');
});

test("waiting nodes are opened when somebody's placement blocks", async () => {
  const sim = simulation();
  const run = sim.startApply(maintenance('A B', { cordon: 'group' }, { job: { script: 'sleep 300' } }));
  await untilActs(sim);

  const { job } = register(sim.world, service('new', { count: 2, distinctHosts: true }), OPERATOR);
  await sim.pass(5 * SECOND);

  expect(homes(job)).toEqual(['B', 'C']);
  expect(outcome(await sim.finish(run))).toBe('done');
});

test('9998, 28008: an abort reopens a node only when its slow task has ended', async () => {
  const sim = simulation();
  const slow = sim.deploy(service('slow', { stopDelay: 25 }), ['A']);
  const [ended, changes] = [record(sim, 'workload-end'), record(sim, 'eligibility')];
  const run = sim.startApply(maintenance('A'));
  await sim.until(() => [...slow.allocs][0]!.desired === 'stop');

  expect(outcome(await sim.abort('patch'))).toBe('done');

  expect((await sim.finish(run)).outcome).toBe('halted');
  await expectClean(sim);
  expect(changes.find(({ eligible }) => eligible)!.at).toBeGreaterThan(ended[0]!.at);
});

test('17134: a node whose script restarts an agent with drain_on_shutdown returns', async () => {
  const sim = simulation({ nodes: [{ name: 'A', drainOnShutdownMs: 10 * SECOND }, { name: 'B' }] });

  const report = await sim.apply(maintenance('A', {}, { job: { script: 'systemctl restart nomad; sleep 30' } }));

  expect(outcome(report)).toBe('done');
  expect(sim.world.acts).toMatchObject([{ outcome: 0 }]);
  await expectClean(sim);
});

describe('723: a node that returns with a new ID', () => {
  async function returnAs(twins: number) {
    const sim = simulation();
    const run = sim.startApply(
      maintenance('A', {}, { onSkipped: 'fail', job: { script: 'true', reboot: { timeout: '5m' } } }),
    );
    await untilActs(sim, 2);
    sim.world.node('A').host.rebootMs = Infinity;
    await sim.pass(MINUTE);
    for (let i = 0; i < twins; i++) sim.world.addNode({ name: 'A' });
    return { sim, report: await sim.finish(run) };
  }

  test('is followed by its name, and not patched again', async () => {
    const { sim, report } = await returnAs(1);

    expect(outcome(report)).toBe('done');
    expect(outcome(await sim.apply(maintenance('A', {}, { job: { script: 'true', reboot: { timeout: '5m' } } })))).toBe(
      'done',
    );
    expect(ranOn(sim)).toEqual(['A']);
    await expectClean(sim);
  });

  test('fails clearly if two have its name', async () => {
    const { report } = await returnAs(2);

    expect(outcome(report)).toMatch(/^halted: A .*name/);
  });
});

describe('12469: a node that disconnects in the middle', () => {
  test.each([
    ['warn', 'done'],
    ['fail', 'halted'],
  ])('before its turn is skipped and listed, and with onSkipped %s the run is %s', async (onSkipped, ending) => {
    const sim = simulation();
    const run = sim.startApply(maintenance('*', { cordon: 'wave' }, { onSkipped, job: { script: 'sleep 60' } }));
    await untilActs(sim);

    stopAgent(sim.world, sim.world.node('C'));
    const report = await sim.finish(run);

    expect(report.outcome).toBe(ending);
    expect(results(report)).toEqual({ A: 'done', B: 'done', C: 'skipped' });
  });

  test('after it has begun fails, and is held', async () => {
    const sim = simulation();
    sim.deploy(service('web', { stopDelay: 10 }), ['A']);
    const run = sim.startApply(maintenance('A', { deadline: '5m' }));
    await untilStep(sim, run, 'move');
    await sim.pass(2 * SECOND);

    stopAgent(sim.world, sim.world.node('A'));

    expect(results(await sim.finish(run))).toEqual({ A: 'failed' });
    expect(ranOn(sim)).toEqual([]);
    expect(closedNodes(sim)).toEqual(['A']);
  });
});

test('17395: each script runs once while agents restart and nodes join', async () => {
  const sim = simulation();
  const run = sim.startApply(maintenance('*', {}, { job: { script: 'sleep 20' } }));
  await untilActs(sim);
  await sim.pass(5 * SECOND);

  restartAgent(sim.world, sim.world.node('A'));
  restartAgent(sim.world, sim.world.node('B'));
  sim.world.addNode({ name: 'D' });

  expect(outcome(await sim.finish(run))).toBe('done');
  await sim.apply(maintenance('*', {}, { job: { script: 'sleep 20' } }));
  expect(ranOn(sim)).toEqual(['A', 'B', 'C', 'D']);
});

describe.each(['1.11.3', '1.6.3'])('a reboot on Nomad %s', (version) => {
  const job = { script: 'true', reboot: {}, verify: 'true' };

  test.each([10, 300])(
    'of %d s counts only by a new boot ID, though the node reads as ready at first',
    async (seconds) => {
      const sim = simulation({ version, nodes: [{ name: 'A', rebootMs: seconds * SECOND }] });
      sim.world.shutdownMs = MINUTE;
      const boots: number[] = [];
      sim.world.observers.push((fact) => void (fact.type === 'act-start' && boots.push(fact.act.node.host.boots)));

      expect(outcome(await sim.apply(maintenance('A', {}, { job })))).toBe('done');

      expect(sim.world.acts.map(({ stage }) => stage)).toEqual(['job', 'reboot', 'verify']);
      expect(boots).toEqual([1, 1, 2]);
      await expectClean(sim);
    },
  );

  test('that never happens fails the node at its time-out', async () => {
    const sim = simulation({ version });

    const report = await sim.apply(
      maintenance('A', {}, { job: { ...job, reboot: { command: 'true', timeout: '2m' } } }),
    );

    expect(outcome(report)).toMatch(/^halted: A .*new boot ID in 2m/);
    expect(ranOn(sim, 'verify')).toEqual([]);
    expect(closedNodes(sim)).toEqual(['A']);
  });

  test('that is not needed is left out', async () => {
    const sim = simulation({ version });

    expect(outcome(await sim.apply(maintenance('A', {}, { job: { ...job, reboot: { when: 'false' } } })))).toBe('done');

    expect(sim.world.acts.map(({ stage }) => stage)).toEqual(['job', 'verify']);
  });

  test('that nobody announced leaves the outcome unknown, and the node held', async () => {
    const sim = simulation({ version });
    const manifest = maintenance('A B', {}, { job: { script: 'sleep 60' } });
    const run = sim.startApply(manifest);
    await untilActs(sim);

    powerOff(sim.world, sim.world.node('A'));
    await sim.pass(MINUTE);
    powerOn(sim.world, sim.world.node('A'));

    expect(results(await sim.finish(run))).toMatchObject({ A: 'unknown' });
    expect(outcome(await sim.apply(manifest))).toMatch(/^halted: A has an unknown outcome/);
    expect(ranOn(sim)).toEqual(['A']);
    expect(closedNodes(sim)).toEqual(['A']);
  });
});

test('a reboot that starts just as an abort closes its gate can still be released', async () => {
  const sim = simulation();
  sim.world.delays.report = [1500, 1500];
  const run = sim.startApply(maintenance('A', {}, { job: { script: 'true', reboot: {} } }));
  await untilActs(sim, 2);
  run.cancel();
  await sim.finish(run);

  expect(results(await sim.abort('patch'))).toEqual({ A: 'held' });

  await sim.pass(5 * MINUTE);
  expect(outcome(await sim.release('patch'))).toBe('done');
  await expectClean(sim);
});

test('a gate that a killed process left open is closed at the takeover, before a power cut can repeat its script', async () => {
  const sim = simulation({ nodes: [{ name: 'A', volatile: true }, { name: 'B' }] });
  const manifest = maintenance('A');
  inject(sim, /^PUT \/v1\/var\/nomad\/jobs\//, { kills: true, applies: true });
  sim.startApply(manifest);
  await untilActs(sim);
  sim.listeners.push((event, { link }) => void (event.type === 'planned' && link.kill()));
  const second = sim.startApply(manifest);
  await sim.until(() => second.over);

  powerOff(sim.world, sim.world.node('A'));
  powerOn(sim.world, sim.world.node('A'));
  await sim.pass(MINUTE);

  expect(ranOn(sim)).toEqual(['A']);
});

describe('a run of another name that takes over from a killed process', () => {
  async function killedAtItsGate() {
    const sim = simulation({ nodes: [{ name: 'A', volatile: true }, { name: 'B' }] });
    inject(sim, /^PUT \/v1\/var\/nomad\/jobs\//, { kills: true, applies: true });
    sim.startApply(maintenance('A'));
    await untilActs(sim);
    return sim;
  }
  // It outlasts the lease of the dead process.
  const other = maintenance('B', { maxUnavailable: 2 }, { name: 'other', job: { script: 'sleep 35' } });

  test('closes the gate that it left open', async () => {
    const sim = await killedAtItsGate();
    expect(outcome(await sim.apply(other))).toBe('done');

    powerOff(sim.world, sim.world.node('A'));
    powerOn(sim.world, sim.world.node('A'));
    await sim.pass(MINUTE);

    expect(ranOn(sim)).toEqual(['A', 'B']);
  });

  test.each([/^GET \/v1\/job\/nomad-maintenance-patch/, /^DELETE \/v1\/var\/nomad\/jobs\/nomad-maintenance-patch/])(
    'goes on with a warning if its token may not %s',
    async (request) => {
      const sim = await killedAtItsGate();
      inject(sim, request, { answer: new ApiAnswer(403, 'Permission denied') }, Infinity);

      const report = await sim.apply(other);

      expect([outcome(report), report.findings.map(({ code }) => code)]).toEqual(['done', ['gate-open']]);
    },
  );
});

test('system jobs are called back to a node that is released after an abort', async () => {
  const sim = simulation();
  const logs = sim.deploy(system('logs'));
  sim.world.quirks.forgetsSystemJobs = true;
  await sim.apply(maintenance('A', {}, { job: { script: 'exit 1' } }));
  await sim.abort('patch');

  await sim.release('patch');

  await expectClean(sim);
  expect(homes(logs)).toEqual(['A', 'B', 'C']);
});
