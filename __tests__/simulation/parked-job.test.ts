// Reboots that the run did not ask for, jobs that Nomad fails, and nodes that others keep full.
import {
  closedNodes,
  expectClean,
  inject,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  record,
  refusals,
  results,
  SECOND,
  simulation,
  untilActs,
} from '../support/simulator/cases';
import { restartAgent, scheduleReboot } from '../support/simulator/hosts/machine';
import { register } from '../support/simulator/nomad/jobs';
import type { Simulation } from '../support/simulator/simulation';
import { OPERATOR, type Task } from '../support/simulator/state';
import { batch, system, threeTasks } from '../support/simulator/workloads';

const onA = (job: Record<string, unknown>) => maintenance('A', {}, { job });

/** From now on: in which of A's boots each stage and each workload started there. */
function startsOnA(sim: Simulation): string[] {
  const starts: string[] = [];
  const { host } = sim.world.node('A');
  sim.world.observers.push((fact) => {
    if (fact.type === 'act-start') starts.push(`${fact.act.stage} ${host.boots}`);
    if (fact.type === 'workload-start' && fact.alloc.node.host === host) starts.push(`work ${host.boots}`);
  });
  return starts;
}

describe('a node whose job has scheduled a reboot', () => {
  test.each([
    ['in a minute', 60, {}, false],
    ['at once', 0, {}, false],
    ['at once, in a shutdown that kills the wrapper first', 0, {}, true],
    ['after the time-out of the job', 300, { timeout: '1m' }, false],
  ])('%s is awaited, and verified after the boot', async (_, seconds, more, shutdownSignalsTasks) => {
    const sim = simulation();
    sim.deploy(system('logs'));
    Object.assign(sim.world.quirks, { shutdownSignalsTasks });
    const starts = startsOnA(sim);

    const report = await sim.apply(onA({ script: `sleep 5; install-kernel ${seconds}`, verify: 'true', ...more }));

    expect([outcome(report), report.nodes[0]?.rebooted]).toEqual(['done', true]);
    expect(starts).toEqual(['job 1', 'verify 2', 'work 2']);
    await expectClean(sim);
  });

  test.each([{}, { when: 'false' }])('boots only once if the run has the reboot %j', async (reboot) => {
    const sim = simulation();
    const starts = startsOnA(sim);

    expect(outcome(await sim.apply(onA({ script: 'install-kernel 36000', reboot, verify: 'true' })))).toBe('done');

    expect(starts).toEqual(['job 1', 'reboot 1', 'verify 2']);
  });

  test.each([
    [{}, []],
    [{ verify: 'true' }, ['verify 2']],
  ])('is awaited after a jobspec too, with %j', async (more, verified) => {
    const sim = simulation();
    const starts = startsOnA(sim);
    const run = sim.startApply(onA({ jobspec: threeTasks(2), ...more }));
    await untilActs(sim);
    scheduleReboot(sim.world, sim.world.node('A'), MINUTE);

    expect([outcome(await sim.finish(run)), sim.world.node('A').host.boots]).toEqual(['done', 2]);
    expect(starts).toEqual(['fetch 1', 'install 1', 'tidy 1', ...verified]);
    await expectClean(sim);
  });

  test('is not taken for rebooted when its agent restarts', async () => {
    const sim = simulation();
    const starts = startsOnA(sim);
    const run = sim.startApply(onA({ script: 'install-kernel 300', verify: 'true' }));
    await sim.pass(MINUTE);
    restartAgent(sim.world, sim.world.node('A'));

    expect([outcome(await sim.finish(run)), starts]).toEqual(['done', ['job 1', 'verify 2']]);
  });

  test('outlasts a killed process, and neither abort nor release returns it before the boot', async () => {
    const sim = simulation();
    const manifest = onA({ script: 'install-kernel 600' });
    const run = sim.startApply(manifest);
    await sim.pass(30 * SECOND);
    run.link.kill();

    await sim.abort('patch');
    expect([refusals(await sim.release('patch')), closedNodes(sim)]).toEqual([['task-at-work'], ['A']]);

    await sim.pass(15 * MINUTE);
    expect(results(await sim.abort('patch'))).toEqual({ A: 'done' });
    expect(ranOn(sim)).toEqual(['A']);
    await expectClean(sim);
  });

  describe('and has then failed', () => {
    const manifest = onA({ script: 'install-kernel 36000; exit 3' });

    test.each([
      ['has booted', (sim: Simulation) => sim.pass(601 * MINUTE)],
      ['no longer has it', (sim: Simulation) => ((sim.world.node('A').host.shutdown = undefined), sim.pass(MINUTE))],
    ])('fails at once, and is released only once it %s', async (_, settle) => {
      const sim = simulation();
      expect((await sim.apply(manifest)).nodes).toMatchObject([{ result: 'failed', exitCode: 3 }]);

      await sim.abort('patch');
      expect([refusals(await sim.release('patch')), closedNodes(sim)]).toEqual([['task-at-work'], ['A']]);

      await settle(sim);
      expect([results(await sim.release('patch')), closedNodes(sim)]).toEqual([{ A: 'released' }, []]);
    });

    test('is not returned by a retry', async () => {
      const sim = simulation();
      await sim.apply(manifest);
      await sim.retry('patch');

      const report = await sim.apply(manifest);

      expect([refusals(report), closedNodes(sim), ranOn(sim)]).toEqual([['node-failed'], ['A'], ['A']]);
      expect(report.nodes[0]?.message).toContain('shutdown');
      expect(refusals(await sim.release('patch'))).toEqual(['task-at-work']);
    });

    test('is not released if it was the reboot that failed', async () => {
      const sim = simulation();
      await sim.apply(onA({ script: 'install-kernel 36000', reboot: { when: 'exit 2' } }));

      expect([refusals(await sim.release('patch')), closedNodes(sim)]).toEqual([['task-at-work'], ['A']]);
    });

    test('is not returned by a mended revision', async () => {
      const sim = simulation();
      await sim.apply(manifest);

      await sim.apply({ ...onA({ script: 'true' }), revision: 'mended' });

      expect([closedNodes(sim), ranOn(sim)]).toEqual([['A'], ['A']]);
    });
  });

  test('fails and stays out if that is hours away', async () => {
    const sim = simulation();

    const report = await sim.apply(onA({ script: 'install-kernel 36000' }));

    expect([results(report), closedNodes(sim)]).toEqual([{ A: 'failed' }, ['A']]);
  });

  test('goes on once the shutdown is called off', async () => {
    const sim = simulation();
    const run = sim.startApply(onA({ script: 'install-kernel 36000' }));
    await sim.pass(5 * MINUTE);
    expect(closedNodes(sim)).toEqual(['A']);

    sim.world.node('A').host.shutdown = undefined;

    expect((await sim.finish(run)).nodes).toMatchObject([{ result: 'done', rebooted: false }]);
  });
});

describe.each(['1.11.3', '2.0.3'])('on Nomad %s, a node whose boot takes the folders of its tasks', (version) => {
  const volatile = () => simulation({ version, nodes: [{ name: 'A', volatile: true }, ...named('B')] });

  test.each([
    [{ script: 'true', reboot: {} }, ['job 1', 'reboot 1', 'verify 2']],
    [{ script: 'install-kernel 60' }, ['job 1', 'verify 2']],
  ])('boots once and is verified, with %j', async (job, expected) => {
    const sim = volatile();
    const starts = startsOnA(sim);

    const report = await sim.apply(onA({ ...job, verify: 'true' }));

    expect([outcome(report), report.nodes[0]?.rebooted, starts]).toEqual(['done', true, expected]);
    await expectClean(sim);
  });
});

test('a fresh job that finds the old boot ID neither reboots again nor passes', async () => {
  const sim = simulation({ version: '2.0.3', nodes: [{ name: 'A', volatile: true }, ...named('B')] });
  sim.world.node('A').host.bootId = 7;

  const report = await sim.apply(onA({ script: 'true', reboot: {}, verify: 'true' }));

  expect([results(report), ranOn(sim, 'reboot'), ranOn(sim, 'verify')]).toEqual([{ A: 'failed' }, ['A'], []]);
});

describe.each(['arrival', 'start'] as const)('a task that Nomad fails at its %s', (when) => {
  const WHY = 'failed to mount tmpfs';
  function failing(name: string, times: number) {
    const sim = simulation();
    sim.world.node('A').host.failsSetUp = ({ spec }: Task, at) =>
      at === when && spec.Name === `maintenance-${name}` && times-- > 0 ? WHY : undefined;
    return sim;
  }
  const manifest = onA({ prepare: 'true', script: 'true', reboot: {}, verify: 'true' });

  test.each(['prepare', 'script', 'reboot', 'verify'])('is tried again, and nothing runs twice: %s', async (name) => {
    const sim = failing(name, 2);

    expect(outcome(await sim.apply(manifest))).toBe('done');

    expect([...sim.world.sideRuns, ...sim.world.acts].map(({ stage }) => stage)).toEqual([
      'prepare',
      'job',
      'reboot',
      'verify',
    ]);
    await expectClean(sim);
  });

  test('is tried again by exec', async () => {
    const sim = failing('command', 2);

    expect([(await sim.finish(sim.startExec(['A'], 'true'))).outcome, sim.world.sideRuns.length]).toEqual(['done', 1]);
  });

  test.each(['prepare', 'script'])("fails its node in Nomad's words if that goes on: %s", async (name) => {
    const { nodes } = await failing(name, Infinity).apply(manifest);

    expect(nodes).toMatchObject([{ result: 'failed', message: expect.stringContaining(WHY) }]);
  });
});

test.each(['1.6.3', '1.11.3'])(
  'on Nomad %s, nodes that a queue keeps full are patched, and no batch work is stopped',
  async (version) => {
    const sim = simulation({ version, nodes: named('A', 'B', 'C').map((node) => ({ ...node, memory: 1000 })) });
    const jobs = Array.from(
      { length: 150 },
      (_, i) => register(sim.world, batch(`q${i}`, { memory: 500, seconds: 60 + i / 7 }), OPERATOR).job,
    );
    await sim.pass(5 * SECOND);
    const [evictions, placed] = [record(sim, 'eviction'), record(sim, 'job')];

    expect(outcome(await sim.apply(maintenance('A B C')))).toBe('done');

    expect([ranOn(sim).sort(), evictions]).toEqual([['A', 'B', 'C'], []]);
    expect(placed.filter(({ how }) => how === 'purge')).toHaveLength(3);
    expect(jobs.some(({ allocs }) => allocs.size === 0)).toBe(true);
  },
);

describe('what a killed exec has left', () => {
  const later = maintenance('B', {}, { job: { script: 'sleep 120' } });

  test.each([
    ['before its gate opened', false, []],
    ['as its gate opened, once its command has ended', true, [0]],
  ])('%s is removed by a later run', async (_, applies, outcomes) => {
    const sim = simulation();
    inject(sim, /^PUT \/v1\/var\/nomad\/jobs\//, { kills: true, applies });
    const killed = sim.startExec(['A'], 'sleep 80');
    await sim.until(() => killed.over);

    expect(outcome(await sim.apply(later))).toBe('done');

    expect([sim.checkers.leftovers(), sim.world.sideRuns.map((run) => run.outcome)]).toEqual([[], outcomes]);
  });

  test("is not confused with a live one's job", async () => {
    const sim = simulation();
    const live = sim.startExec(['A'], 'sleep 80');

    await sim.apply(later);

    expect((await sim.finish(live)).outcome).toBe('done');
  });
});
