// `runOn: 'executor'` and `replacedBy`.
import { release } from '../../lib/executor/operations/release';
import {
  expectClean,
  maintenance,
  MINUTE,
  named,
  outcome,
  record,
  simulation,
  watch,
} from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { powerOff, powerOn } from '../support/simulator/hosts/machine';
import type { Simulation } from '../support/simulator/simulation';
import { service, system } from '../support/simulator/workloads';

const local = (script: string, more = {}) => ({ job: { runOn: 'executor', script, timeout: '5m', ...more } });
const ran = (sim: Simulation) => sim.world.localActs.map(({ stage, node }) => `${stage} ${node.name}`);
const formats = (sim: Simulation) =>
  [...sim.world.store.variables.values()]
    .filter(({ path }) => path.includes('/runs/'))
    .map(({ items }) => items.format);

async function killedInScript(sim: Simulation, manifest: RawManifest) {
  const run = sim.startApply(manifest);
  await sim.until(() => sim.world.localActs.length > 0);
  run.link.kill();
}

test('every script runs on the deploying machine, and the job may restart the node', async () => {
  const sim = simulation();
  sim.deploy(service('web', { count: 2 }), ['A', 'B']);
  const jobs = record(sim, 'job');
  const scripts = { unless: '# unless\nfalse', prepare: '# prepare', verify: '# verify' };

  expect(outcome(await sim.apply(maintenance('A', {}, local('systemctl reboot; sleep 30', scripts))))).toBe('done');

  expect([ran(sim), jobs, sim.world.node('A').host.boots]).toEqual([
    ['unless A', 'prepare A', 'job A', 'verify A'],
    [],
    2,
  ]);
  expect(formats(sim)).toEqual(['3']);
  await expectClean(sim);
});

test.each([
  ['this machine', false, 2 * MINUTE],
  ['another machine', true, 5 * MINUTE],
])('a script that outlives its executor on %s is not repeated, and never joined', async (_, roams, leastMs) => {
  const sim = simulation();
  sim.network.roams = roams;
  const starts = record(sim, 'local-start');
  const manifest = maintenance('A', {}, local('sleep 120'));
  await killedInScript(sim, manifest);
  expect(formats(sim)).toEqual(['3']);

  expect(outcome(await sim.apply(manifest))).toMatch(/^halted: A has an unknown outcome and is held out/);
  expect(outcome(await sim.finish(sim.start('patch', (services) => release(services, 'patch'))))).toMatch(
    /may still be at work/,
  );
  await sim.retry('patch');
  expect(outcome(await sim.apply(manifest))).toBe('done');

  expect(starts.map(({ at }) => at - starts[0]!.at >= leastMs)).toEqual([false, true]);
  await expectClean(sim);
});

test('Ctrl-C waits for the script, and records its result', async () => {
  const sim = simulation();
  const manifest = maintenance('A', {}, local('sleep 60'));
  const run = sim.startApply(manifest);
  await sim.until(() => sim.world.localActs.length > 0);
  run.cancel();
  await sim.finish(run);

  expect([outcome(await sim.apply(manifest)), ran(sim)]).toEqual(['done', ['job A']]);
});

describe('replacedBy', () => {
  const replacing = (script = 'terminate 40; sleep 1', policy = {}) =>
    maintenance('*', policy, local(script, { replacedBy: { names: ['*-new'] } }));
  const fleet = (sim: Simulation) => [...sim.world.store.nodes.values()].map(({ name }) => name).sort();

  test.each([{}, { strategy: 'continuous', maxUnavailable: 2 }])(
    'with %j replaces each node once, and a second apply does nothing',
    async (policy) => {
      const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
      sim.deploy(system('logs'));
      const web = watch(sim, sim.deploy(service('web', { count: 2 }), ['A', 'B']));
      const manifest = replacing(undefined, policy);

      const report = await sim.apply(manifest);

      expect(outcome(report)).toBe('done');
      expect(new Set(report.nodes.map(({ message }) => message)).size).toBe(4);
      expect([fleet(sim), web.fewest]).toEqual([['A-new', 'B-new', 'C-new', 'D-new'], 1]);
      sim.world.addNode({ name: 'scaled-up' });
      expect([(await sim.apply(manifest)).nodes, ran(sim).length]).toEqual([[], 4]);
      await expectClean(sim);
    },
  );

  test('a successor that is owed afterReturn is released by the start of its ID', async () => {
    const sim = simulation({ nodes: named('A', 'B') });
    const hooks = { afterReturn: 'attach' };
    const run = sim.startApply({ ...replacing(), nodes: { names: ['A'] }, hooks });
    sim.onHook = () => (run.link.kill(), 0);
    await sim.until(() => run.over);
    sim.onHook = () => 0;

    const report = await sim.release('patch', { nodes: [sim.world.node('A-new').id.slice(0, 8)], hooks });

    expect([outcome(report), report.nodes.map(({ name }) => name)]).toEqual(['done', ['A-new']]);
  });

  test('a node that was there before the script began stands for none', async () => {
    const sim = simulation({ nodes: named('A', 'spare-new') });
    const manifest = { ...replacing('terminate 900'), nodes: { names: ['A'] } };

    expect(outcome(await sim.apply(manifest))).toMatch(/after 5m no new node that matches replacedBy is ready/);

    await sim.pass(15 * MINUTE);
    await sim.retry('patch');
    expect([outcome(await sim.apply(manifest)), ran(sim), fleet(sim)]).toEqual([
      'done',
      ['job A'],
      ['A-new', 'spare-new'],
    ]);
  });

  test('a corrected selector finds the machine that has come, without another run of the script', async () => {
    const sim = simulation({ nodes: named('A', 'B') });
    const withSelector = (name: string) =>
      maintenance('A', {}, local('terminate 40; sleep 1', { replacedBy: { names: [name] } }));
    expect((await sim.apply(withSelector('typo'))).outcome).toBe('halted');

    expect([outcome(await sim.apply(withSelector('*-new'))), ran(sim), fleet(sim)]).toEqual([
      'done',
      ['job A'],
      ['A-new', 'B'],
    ]);
  });

  test('a machine that had only gone off, and comes back, is not counted as replaced', async () => {
    const sim = simulation({ nodes: named('A', 'B') });
    const [old, manifest] = [sim.world.node('A'), { ...replacing('sleep 5'), nodes: { names: ['A'] } }];
    const run = sim.startApply(manifest);
    await sim.until(() => sim.world.localActs.length > 0);
    powerOff(sim.world, old);
    sim.world.addNode({ name: 'A-new' });
    expect(outcome(await sim.finish(run))).toBe('done');
    powerOn(sim.world, old);
    await sim.pass(MINUTE);

    const { nodes } = await sim.apply(manifest);

    expect(nodes).toMatchObject([{ name: 'A', result: 'skipped', message: expect.stringContaining('running again') }]);
    expect(ran(sim)).toEqual(['job A']);
  });

  test('a script that destroyed nothing is run again by a retry', async () => {
    const sim = simulation({ nodes: named('A') });
    sim.world.scriptOn = () => 'true';
    expect(outcome(await sim.apply(replacing()))).toMatch(/^halted: A failed and is held out/);
    sim.world.scriptOn = () => undefined;
    await sim.retry('patch');

    expect([outcome(await sim.apply(replacing())), fleet(sim)]).toEqual(['done', ['A-new']]);
  });

  test('killed in the script, it goes on once the machine is seen to be gone', async () => {
    const sim = simulation({ nodes: named('A', 'B') });
    await killedInScript(sim, replacing());

    expect([outcome(await sim.apply(replacing())), ran(sim)]).toEqual(['done', ['job A', 'job B']]);
    await expectClean(sim);
  });

  test('a new node that lacks what the old one had halts the run', async () => {
    const sim = simulation({ nodes: [{ name: 'A', docker: true }, { name: 'B' }] });
    sim.world.scriptOn = () => 'break power 0';
    const run = sim.startApply(replacing());
    await sim.until(() => sim.world.localActs.length > 0);
    sim.world.addNode({ name: 'A-new' });

    expect([outcome(await sim.finish(run)), ran(sim)]).toEqual([
      expect.stringMatching(/^halted: .*A-new.*driver docker was healthy before/),
      ['job A'],
    ]);
  });
});
