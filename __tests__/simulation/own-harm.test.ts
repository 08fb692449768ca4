// What a run must not do to a fleet itself, beyond the cases in untidy.test.ts.
import { whyNotSpared } from '../../lib/model/quorum';
import { planText } from '../../lib/report/plan-text';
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
  ranOn,
  record,
  results,
  serving,
  simulation,
  untilActs,
  untilStep,
} from '../support/simulator/cases';
import { powerOff } from '../support/simulator/hosts/machine';
import { promote } from '../support/simulator/nomad/deployments';
import { register } from '../support/simulator/nomad/jobs';
import { setEligible } from '../support/simulator/nomad/nodes';
import { OPERATOR } from '../support/simulator/state';
import { batch, csiPlugin, halfDeploy, service, system } from '../support/simulator/workloads';

const FOUR = { nodes: named('A', 'B', 'C', 'D') };

describe.each(['waits', 'failed'] as const)("a system job's deployment %s", (ending) => {
  test.each([{}, { maxUnavailable: 3 }, { maxUnavailable: 3, strategy: 'continuous' }])(
    'and a drain with %j leaves it on each node until that is empty',
    async (policy) => {
      const sim = simulation(FOUR);
      const logs = sim.deploy(system('logs'), ['D', 'A', 'B', 'C']);
      const apps = ['A', 'B', 'C'].map((name, i) =>
        sim.deploy(service(`app-${name}`, { stopDelay: 5 * (i + 1) }), [name]),
      );
      await halfDeploy(sim, logs, ending);
      const exposed: string[] = [];
      sim.world.observers.push((fact) => {
        if (fact.type !== 'stopped' || fact.alloc.job !== logs) return;
        exposed.push(...apps.flatMap(homes).filter((home) => home === fact.alloc.node.name));
      });

      expect(planText(await sim.plan(drain('A B C', policy)))).toContain('default/logs is half deployed');
      expect(outcome(await sim.apply(drain('A B C', policy)))).toBe('done');
      expect(exposed).toEqual([]);
    },
  );
});

test("a maintenance waits for a system job's canary to be promoted, since a returned node gets the new version", async () => {
  const sim = simulation();
  const logs = sim.deploy(system('logs'), ['C', 'A', 'B']);
  await halfDeploy(sim, logs, 'waits');
  const run = sim.startApply(maintenance('A B'));
  await sim.pass(5 * MINUTE);
  expect(ranOn(sim)).toEqual([]);
  promote(sim.world, logs.deployment!, OPERATOR);
  expect(outcome(await sim.finish(run))).toBe('done');
});

test('a system job that an older Nomad did not update on a cordoned node does not count as stalled', async () => {
  const sim = simulation({ ...FOUR, version: '1.6.3' });
  const logs = sim.deploy(system('logs'));
  setEligible(sim.world, sim.world.node('D'), false, OPERATOR);
  register(sim.world, system('logs', { meta: { release: '2' } }), OPERATOR);
  await sim.pass(MINUTE);
  expect([...logs.allocs].filter(({ desired, spec }) => desired === 'run' && spec.Version === 0)).toHaveLength(1);

  expect(outcome(await sim.apply(maintenance('A B')))).toBe('done');

  expect(ranOn(sim).sort()).toEqual(['A', 'B']);
});

test('a CSI plugin that stays on a node is called back after the reboot', async () => {
  const sim = simulation();
  Object.assign(sim.world.quirks, { forgetsSystemJobs: true, shutdownSignalsTasks: true });
  const plugin = sim.deploy(csiPlugin('plugin'));
  const job = { script: 'true', reboot: { timeout: '5m' } };

  expect(outcome(await sim.apply(maintenance('A', { ignoreSystemJobs: true }, { job })))).toBe('done');

  expect(
    serving(plugin)
      .map(({ node }) => node.name)
      .sort(),
  ).toEqual(['A', 'B', 'C']);
});

test('a deployment that fails in mid-run halts it before a good copy is stopped', async () => {
  const sim = simulation();
  const web = sim.deploy(service('web', { count: 2 }), ['B', 'C']);
  const run = sim.startApply(
    maintenance('A B', { cordon: 'wave', strategy: 'waves' }, { job: { script: 'sleep 120' } }),
  );
  await untilActs(sim);
  await halfDeploy(sim, web, 'failed');
  expect(outcome(await sim.finish(run))).toMatch(/^halted: the deployment \w+ of default\/web has failed/);
  expect(homes(web)).toEqual(['B', 'C']);
});

test('a job with a failed deployment is moved if the policy lists it', async () => {
  const sim = simulation();
  const web = sim.deploy(service('web'), ['A']);
  await halfDeploy(sim, web, 'failed');
  expect(outcome(await sim.apply(drain('A', { ignoreUnhealthy: ['web'], surge: 'all' })))).toBe('done');
  expect(web.versions).toHaveLength(2);
});

test('what slips onto a failed node while a new revision is parked is stopped before it serves', async () => {
  const sim = simulation();
  const constraints = [{ LTarget: '${node.unique.name}', Operand: '=', RTarget: 'A' }];
  sim.deploy(service('pinned', { constraints, startDelay: 2, minHealthyTime: 30 }), ['A']);
  sim.deploy(system('logs', { startDelay: 2 }));
  const revision = (script: string) =>
    maintenance('A', { allowUnplaced: ['pinned'] }, { revision: script, job: { script } });
  await sim.apply(revision('exit 1'));
  const served = record(sim, 'serving');

  expect(outcome(await sim.apply(revision('sleep 5')))).toBe('done');

  expect(served.filter(({ at }) => at < sim.world.acts[1]!.endedAt!)).toEqual([]);
});

test("forced batch work is not started again, as under Nomad's own drain", async () => {
  for (const manifest of [drain('A', { force: true }), maintenance('A', { deadline: '10s', onDeadline: 'force' })]) {
    const sim = simulation();
    const report = sim.deploy(batch('report', { seconds: 600 }), ['A']);
    expect(outcome(await sim.apply(manifest))).toBe('done');
    expect([report.allocs.size, homes(report)]).toEqual([1, []]);
  }
});

test('a multiregion job is never surged', async () => {
  const sim = simulation();
  const web = sim.deploy(service('web', { job: { Multiregion: { Regions: [{ Name: 'west' }] } } }), ['A']);
  expect(planText(await sim.plan(drain('A', { surge: 'all' })))).toContain('it is multiregion');
  expect(outcome(await sim.apply(drain('A', { surge: 'all' })))).toBe('done');
  expect(web.versions).toHaveLength(1);
});

describe('servers', () => {
  const nodes = (servers: number) =>
    ['A', 'B', 'C', 'D', 'E'].map((name, i) => ({ name, server: i < servers, rebootMs: 5 * MINUTE }));
  const rebooting = { job: { script: 'sleep 2', reboot: {} } };

  test.each([{ strategy: 'waves', overlap: false }, { strategy: 'waves' }, {}])(
    'go one at a time beside other nodes, the leader last, with %j',
    async (policy) => {
      const sim = simulation({ nodes: nodes(3) });
      sim.world.entry = sim.world.node('B');
      const manifest = maintenance('*', { maxUnavailable: 3, canaryNodes: 0, ...policy }, rebooting);
      expect(planText(await sim.plan(manifest))).toMatch(/: B \(Nomad server\), D, E\n[^]*: A \(Nomad leader\)\n/);

      expect(outcome(await sim.apply(manifest))).toBe('done');

      expect(ranOn(sim).filter((name) => name < 'D')).toEqual(['B', 'C', 'A']);
      expect(sim.checkers.budget.mostOut.get('patch')).toBe(3);
    },
  );

  test('do not reboot if another was lost while `when` was running', async () => {
    const sim = simulation({ nodes: nodes(3) });
    sim.startApply(maintenance('B', {}, { job: { script: 'true', reboot: { when: 'sleep 60' } } }));
    await untilActs(sim);
    await sim.pass(10_000);
    powerOff(sim.world, sim.world.node('C'));

    await sim.pass(2 * MINUTE);

    expect(sim.world.acts.map(({ stage }) => stage)).toEqual(['job']);
  });

  test('are refused while quorum has none to spare', async () => {
    const sim = simulation({ nodes: nodes(3) });
    powerOff(sim.world, sim.world.node('C'));
    await sim.pass(MINUTE);
    expect(outcome(await sim.apply(maintenance('A B')))).toMatch(
      /^refused: Nomad's quorum cannot spare its server while C/,
    );
    expect(outcome(await sim.apply(drain('A')))).toBe('done');
  });

  test('stop going when one is lost in mid-run, even while the next is being emptied', async () => {
    const sim = simulation({ nodes: nodes(3) });
    sim.deploy(service('slow', { stopDelay: 20 }), ['B']);
    const run = sim.startApply(maintenance('B'));
    await untilStep(sim, run, 'move');
    powerOff(sim.world, sim.world.node('C'));
    expect(outcome(await sim.finish(run))).toMatch(/^halted: B may not go/);
    expect([ranOn(sim), closedNodes(sim)]).toEqual([[], []]);
  });

  test('that have both failed still go one at a time when they are tried again', async () => {
    const sim = simulation({ nodes: nodes(3) });
    const manifest = maintenance('B C', { maxUnavailable: 3, maxFailedNodes: 2 }, rebooting);
    sim.world.scriptOn = (_, stage) => (stage === 'job' ? 'exit 1' : undefined);
    expect(results(await sim.apply(manifest))).toEqual({ B: 'failed', C: 'failed' });
    sim.world.scriptOn = () => undefined;
    await sim.retry('patch');

    expect(outcome(await sim.apply(manifest))).toBe('done');

    const [first, second] = sim.world.acts.filter(({ stage }) => stage === 'reboot');
    expect(second!.startedAt - first!.startedAt).toBeGreaterThan(5 * MINUTE);
  });

  test('that autopilot has cut down to two are not taken for a small cluster', () => {
    const servers = ['A', 'B'].map((name) => ({
      name,
      nodeId: name,
      leader: name === 'A',
      voter: true,
      healthy: true,
    }));
    const quorum = { system: 'Nomad', servers, byAutopilot: true } as const;
    expect([whyNotSpared(quorum, 'B', 2), whyNotSpared(quorum, 'B', 3)]).toEqual([
      undefined,
      expect.stringContaining('2 of its 3 voters'),
    ]);
  });

  test('that are alone are warned of, and waited out', async () => {
    const sim = simulation({ nodes: nodes(1) });
    const manifest = maintenance('A B', {}, rebooting);
    expect(planText(await sim.plan(manifest))).toContain('Nomad has 1 server');
    expect(outcome(await sim.apply(manifest))).toBe('done');
    await expectClean(sim);
  });

  test("are read again after a rate limiter's 429, which is not autopilot's", async () => {
    const sim = simulation({ nodes: nodes(3) });
    const limited = inject(sim, /autopilot/, { answer: new ApiAnswer(429, 'Too Many Requests') });

    expect([outcome(await sim.apply(maintenance('A B C'))), limited.length]).toEqual(['done', 1]);
  });

  test('are judged without autopilot if the token may not read it', async () => {
    const sim = simulation({ nodes: nodes(3) });
    sim.network.interceptors.push(({ path }) =>
      path.includes('autopilot') ? { answer: new ApiAnswer(403, 'Permission denied') } : undefined,
    );
    const manifest = maintenance(
      'A B C',
      { maxUnavailable: 2 },
      { job: { script: 'systemctl restart nomad; sleep 5' } },
    );
    expect(planText(await sim.plan(manifest))).toContain("may not read Nomad's autopilot");
    expect(outcome(await sim.apply(manifest))).toBe('done');
  });
});
