// Promise 6 where steps meet: later revisions, hooks, `prepare`, and the commands that a person gives after harm.
import {
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  refusals,
  results,
  SECOND,
  serving,
  simulation,
} from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { crash, harm } from '../support/simulator/hosts/harms';
import { setSick } from '../support/simulator/hosts/health';
import type { Simulation } from '../support/simulator/simulation';
import type { Job } from '../support/simulator/state';
import { service, system } from '../support/simulator/workloads';

const RESTARTS = { task: { RestartPolicy: { Attempts: 1000, Delay: 1e9 } } };
const copyOn = (job: Job, name: string) => serving(job).find(({ node }) => node.name === name)!;
const prepared = (sim: Simulation) =>
  sim.world.sideRuns.filter(({ stage }) => stage === 'prepare').map(({ node }) => node.name);

function checkedEvery(seconds: number, Name: string) {
  const Checks = [{ Name: 'http', Type: 'http', Path: '/', Interval: seconds * 1e9, Timeout: 2e9 }];
  return { check: 'nomad', group: { Services: [{ Name, Provider: 'nomad', PortLabel: 'http', Checks }] } } as const;
}
const web = (sim: Simulation): Job =>
  sim.deploy(service('web', { count: 3, ...checkedEvery(10, 'web') }), ['A', 'B', 'C']);

const PREPARES = maintenance('*', { deadline: '1m' }, { job: { prepare: 'true', script: 'true' } });
const BREAKS = maintenance('*', { deadline: '1m' }, { drain: false, job: { script: 'break services' } });

test('a script is blamed for breaking a copy that served, though Nomad had yet to judge it', async () => {
  const sim = simulation();
  const job = sim.deploy(service('db', { minHealthyTime: 30, ...checkedEvery(1, 'db') }), ['A']);
  const copy = copyOn(job, 'A');
  copy.healthy = undefined;

  const report = await sim.apply({ ...BREAKS, nodes: { names: ['A'] } });

  expect(refusals(report)).toEqual(['node-harmed']);
});

describe('prepare on a node that is done with an earlier revision', () => {
  async function patched() {
    const sim = simulation();
    const logs = sim.deploy(system('logs', { ...RESTARTS, minHealthyTime: 10 }));
    await sim.apply(maintenance('*'));
    return { sim, logs };
  }

  test('is not blamed for the crashes since then', async () => {
    const { sim, logs } = await patched();
    for (let i = 0; i < 2; i++) {
      await sim.pass(10 * MINUTE);
      crash(sim.world, copyOn(logs, 'A'));
    }
    await sim.pass(60 * MINUTE);

    expect(outcome(await sim.apply({ ...PREPARES, revision: 'next' }))).toBe('done');
  });

  test('has its system jobs prove themselves anew', async () => {
    const { sim, logs } = await patched();
    sim.world.scriptOn = (node, stage) => {
      if (stage !== 'prepare') return undefined;
      const copy = copyOn(logs, node.name);
      harm(sim.world, node, 'system-jobs', 2);
      sim.world.time.after(6 * SECOND, () => crash(sim.world, copy));
      return 'true';
    };

    const report = await sim.apply({ ...PREPARES, revision: 'next' });

    expect([refusals(report), prepared(sim)]).toEqual([['node-harmed'], ['A']]);
  });
});

test('prepare is not blamed for a system job that is seldom checked', async () => {
  const sim = simulation({ nodes: named('A') });
  sim.deploy(system('logs', checkedEvery(1200, 'logs')));

  expect(outcome(await sim.apply(PREPARES))).toBe('done');
});

test('prepare that has done harm does not start on a node whose unless was slow', async () => {
  const sim = simulation();
  web(sim);
  sim.world.scriptOn = ({ name }, stage) => (stage === 'unless' && name !== 'A' ? 'sleep 200; false' : undefined);

  await sim.apply({ ...PREPARES, job: { unless: 'false', prepare: 'break services', script: 'true' } });

  expect(prepared(sim)).toEqual(['A']);
});

test('prepare that schedules a reboot gets no further than the first node', async () => {
  const sim = simulation();

  const report = await sim.apply({ ...PREPARES, job: { prepare: 'install-kernel 600', script: 'true' } });

  expect([results(report).A, prepared(sim), ranOn(sim)]).toEqual(['failed', ['A'], []]);
});

test('a service that beforeDrain takes out must serve again after afterReturn', async () => {
  const sim = simulation();
  const job = web(sim);
  const copies = new Map(serving(job).map((copy) => [copy.node.name, copy]));
  const hooks = { beforeDrain: 'out', afterReturn: 'in' };
  const manifest = { ...BREAKS, job: { script: 'true' }, hooks };
  let comesBack = true;
  sim.onHook = ({ command, env }) => {
    setSick(sim.world, copies.get(env.MAINTENANCE_NODE_NAME!)!, command === 'out' || !comesBack);
    return 0;
  };
  expect(outcome(await sim.apply(manifest))).toBe('done');

  comesBack = false;
  const report = await sim.apply({ ...manifest, revision: 'next' });

  expect([refusals(report), ranOn(sim).length]).toEqual([['node-harmed'], 4]);
});

describe('a script has broken a service beside it', () => {
  test('the run goes on as it is once the node is released', async () => {
    const sim = simulation();
    web(sim);
    await sim.apply(BREAKS);
    sim.world.scriptOn = () => 'true';

    await sim.release('patch', { nodes: ['A'] });

    expect([outcome(await sim.apply(BREAKS)), ranOn(sim).sort()]).toEqual(['done', ['A', 'B', 'C']]);
  });

  test('a copy that it broke does not show that prepare is harmless', async () => {
    const sim = simulation();
    web(sim);
    const manifest = { ...PREPARES, job: { prepare: 'break services', script: 'true' } };
    await sim.apply(manifest);

    await sim.release('patch', { nodes: ['A'] });
    await sim.apply(manifest);

    expect(prepared(sim)).toEqual(['A', 'A', 'B']);
  });

  test.each([
    ['while the run waits for it', 40, false],
    ['after a kill', 40, true],
    ['after a kill that came before any check', 1, true],
  ])('an abort %s does not hide that', async (_, seconds, killed) => {
    const sim = simulation();
    web(sim);
    const manifest = { ...BREAKS, nodes: { names: ['A'] } };
    const run = sim.startApply(manifest);
    await sim.until(() => sim.world.acts[0]?.outcome === 0);
    await sim.pass(seconds * SECOND);
    if (killed) run.link.kill();

    await sim.abort('patch');
    await sim.retry('patch');

    expect((await sim.apply(manifest)).outcome).toBe('halted');

    await sim.release('patch', { nodes: ['A'] });
    expect(outcome(await sim.apply(manifest))).toBe('done');
  });
});

test('afterReturn waits for a successor to prove itself, after a kill too', async () => {
  const sim = simulation();
  sim.deploy(system('logs', { minHealthyTime: 8 }));
  const job = { runOn: 'executor', script: 'terminate 40; sleep 1', replacedBy: { names: ['*-new'] } };
  const hooks = { beforeDrain: 'out', afterReturn: 'in' };
  const manifest = maintenance('A', {}, { job, hooks } as Partial<RawManifest>);
  const commands: string[] = [];
  sim.onHook = ({ command }) => (commands.push(command), 0);
  const { id } = sim.world.node('A');
  const run = sim.startApply(manifest);
  await sim.until(() => sim.world.machines.has('A-new'));
  harm(sim.world, sim.world.node('A-new'), 'system-jobs', 6);
  await sim.until(() => !sim.world.store.nodes.has(id));
  run.link.kill();

  expect([results(await sim.apply(manifest))['A-new'], commands]).toEqual(['failed', ['out']]);
});

test('a service that falls sick beside the canary while its approval is awaited stops the run', async () => {
  const sim = simulation();
  const job = web(sim);
  const manifest = { ...BREAKS, policy: { ...BREAKS.policy, approval: 'canary' }, job: { script: 'true' } };
  expect((await sim.apply(manifest)).outcome).toBe('paused');
  setSick(sim.world, copyOn(job, 'A'), true);
  await sim.pass(MINUTE);
  await sim.resume('patch');

  expect([(await sim.apply(manifest)).outcome, ranOn(sim)]).toEqual(['halted', ['A']]);
});

test.each([1, 2])('a service that falls sick beside a done node stops further starts, %i at once', async (most) => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D', 'E') });
  const job = sim.deploy(service('web', checkedEvery(10, 'web')), ['A']);
  sim.world.scriptOn = ({ name }) => {
    if (name !== 'B') return name === 'C' ? 'sleep 200' : undefined;
    setSick(sim.world, copyOn(job, 'A'), true);
    return 'sleep 30';
  };
  const policy = { deadline: '1m', maxUnavailable: most };

  const report = await sim.apply(maintenance('*', policy, { drain: false, job: { script: 'true' } }));

  expect([report.outcome, ranOn(sim).sort()]).toEqual(['halted', ['A', 'B', 'C'].slice(0, most + 1)]);
});

describe('a prepare that schedules a shutdown', () => {
  const preparing = (prepare: string) =>
    maintenance('*', { maxFailedNodes: 2, maxUnavailable: 3 }, { job: { prepare, script: 'true' } });

  test('does not spread when it is retried while that is pending', async () => {
    const sim = simulation();
    await sim.apply(preparing('install-kernel 36000'));
    await sim.retry('patch');

    const report = await sim.apply(preparing('install-kernel 36000'));

    expect([refusals(report), [...new Set(prepared(sim))]]).toEqual([['node-harmed'], ['A']]);
  });

  test('does not spread when it also fails', async () => {
    const sim = simulation();

    const report = await sim.apply(preparing('install-kernel 36000; exit 3'));

    expect([refusals(report), prepared(sim)]).toEqual([['node-harmed'], ['A']]);
  });

  test('is not proved harmless by a node that had one pending', async () => {
    const sim = simulation();
    sim.world.node('A').host.shutdown = 'pending';

    await sim.apply(preparing('install-kernel 36000'));

    expect(prepared(sim)).toEqual(['A', 'B']);
  });
});
