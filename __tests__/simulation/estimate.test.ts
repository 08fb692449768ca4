// The estimate, held against the time that the run then takes.
import { planForController } from '../../lib/executor/operations/plan';
import { parseManifest } from '../../lib/manifest/manifest';
import type { Plan } from '../../lib/model/plan';
import { drain, maintenance, MINUTE, outcome, SECOND, simulation, untilActs } from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import type { Simulation, SimulationOptions } from '../support/simulator/simulation';
import { batch, type JobOptions, service, system } from '../support/simulator/workloads';

const HOUR = 60 * MINUTE;
/** A Saturday. */
const NOON = Date.parse('2026-01-10T12:00:00Z');

interface Fleet {
  readonly nodes?: number;
  readonly node?: Exclude<SimulationOptions['nodes'], number>[number];
  readonly services?: number;
  readonly jobs?: JobOptions;
  readonly solo?: JobOptions;
  readonly logs?: JobOptions | false;
}

function fleet({ nodes = 8, node, services = 5, jobs, solo, logs }: Fleet = {}): Simulation {
  const names = Array.from({ length: nodes }, (_, i) => `n${i + 1}`);
  const sim = simulation({
    startTime: NOON,
    nodes: names.map((name, i) => ({ name, datacenter: `dc${i % 2}`, ...node })),
  });
  const options = { count: 3, minHealthyTime: 10, ...jobs };
  for (let job = 0, at = 1; job < services; job++)
    sim.deploy(
      service(`app-${job}`, options),
      Array.from({ length: options.count }, () => names[at++ % nodes]!),
    );
  sim.deploy(service('solo', { minHealthyTime: 10, ...solo }), ['n1']);
  if (logs !== false) sim.deploy(system('logs', { minHealthyTime: 10, ...logs }), names);
  return sim;
}

const patch = (revision: string, policy: RawManifest['policy'] = {}, job = {}, rest = {}): RawManifest =>
  maintenance('n*', policy, { revision, job: { script: 'sleep 20', ...job }, ...rest });

async function timeOf(sim: Simulation, manifest: RawManifest): Promise<number> {
  const report = await sim.apply(manifest);
  expect(outcome(report)).toBe('done');
  return report.endedAt - report.startedAt;
}

function expectNear(estimated: number | undefined, taken: number, share = 0.2): void {
  expect(estimated! / taken).toBeGreaterThan(1 - share);
  expect(estimated! / taken).toBeLessThan(1 + share);
}

const codesOf = ({ findings }: Plan): string[] => findings.map(({ code }) => code);
const quick = { script: 'sleep 1' };

test.each<[string, Fleet, RawManifest['policy']?, object?, object?]>([
  ['the default policy', {}],
  ['health that takes longer than the script', { jobs: { minHealthyTime: 60 } }, {}, quick],
  ['three at a time', { nodes: 12 }, { maxUnavailable: 3 }],
  ['three at a time, held up by health', { nodes: 12, services: 8 }, { maxUnavailable: 3 }, quick],
  ['large groups', { nodes: 20, services: 2, jobs: { count: 20, maxParallel: 2 } }, { maxUnavailable: '25%' }, quick],
  ['two canaries', {}, { maxUnavailable: 4, canaryNodes: 2 }],
  ['no overlap', {}, { overlap: false }],
  ['waves', { nodes: 9 }, { maxUnavailable: 3, strategy: 'waves' }],
  ['a topology', {}, { maxUnavailable: 3, topology: 'datacenter' }],
  ['a grace', {}, { grace: '2m', maxUnavailable: 2 }],
  ['a waveInterval', {}, { waveInterval: '1m', maxUnavailable: 2 }],
  ['a surge of the singleton', { solo: { minHealthyTime: 90 } }, { surge: 'singletons' }, quick],
  ['a surge of all', {}, { surge: 'all' }, quick],
  [
    'a copy that stays',
    {
      solo: { meta: { maintenance_stay: 'true' }, hostVolume: 'data', minHealthyTime: 60 },
      node: { hostVolumes: ['data'] },
    },
    {},
    quick,
  ],
  ['slow starts', { jobs: { check: 'nomad', startDelay: 45 } }, {}, quick],
  ['a shutdown_delay', { jobs: { shutdownDelay: 30 } }, {}, quick],
  ['slow stops', { jobs: { stopDelay: 20 } }, {}, quick],
  ['a kill_timeout that is not used', { jobs: { killTimeout: 30 } }, {}, quick],
  ['reboots', { node: { rebootMs: 90_000 } }, { maxUnavailable: 2 }, { reboot: true, verify: 'sleep 10' }],
  ['Docker, which must be seen again', { node: { docker: true }, logs: false }, {}, quick],
  ['prepare', {}, {}, { ...quick, prepare: 'sleep 120' }],
  ['hooks', {}, {}, quick, { hooks: { beforeDrain: 'true', afterReturn: 'true' } }],
  ['force', {}, { force: true }],
  ['no drain', {}, {}, quick, { drain: false }],
])('a second revision is estimated to within a fifth, with %s', async (_, shape, policy = {}, job = {}, rest = {}) => {
  const sim = fleet(shape);
  await timeOf(sim, patch('1', policy, job, rest));

  const { estimate } = await sim.plan(patch('2', policy, job, rest));

  expect(estimate).toMatchObject({ leftOut: [], turnsMeasured: shape.nodes ?? 8 });
  expectNear(estimate?.duration, await timeOf(sim, patch('2', policy, job, rest)));
});

test("where waiting nodes stay open it is rougher, since Nomad's placements decide how often work moves", async () => {
  const sim = fleet();
  const policy = { strategy: 'waves', overlap: false, canaryNodes: 0, cordon: 'wave' } as const;
  await timeOf(sim, patch('1', policy, quick));

  const { estimate } = await sim.plan(patch('2', policy, quick));

  expectNear(estimate?.duration, await timeOf(sim, patch('2', policy, quick)), 1 / 3);
});

test.each([1, 3])('a first drain of %d at a time needs no earlier run', async (maxUnavailable) => {
  const sim = fleet({ jobs: { minHealthyTime: 30, shutdownDelay: 10 } });
  const manifest = drain('n2 n3 n4 n5', { maxUnavailable });

  const { estimate } = await sim.plan(manifest);

  expect(estimate).toMatchObject({ leftOut: [], turnsMeasured: 0 });
  expectNear(estimate?.duration, await timeOf(sim, manifest));
});

test('it names what it cannot know, and then errs on the short side', async () => {
  const sim = fleet();
  sim.deploy(batch('report', { seconds: 60 }), ['n2']);

  const { estimate } = await sim.plan(patch('1', { approval: 'canary' }, { reboot: true }));

  expect(estimate?.leftOut).toEqual(['script', 'reboot', 'batch', 'approval']);
  expect(estimate?.duration).toBeLessThan(await timeOf(sim, patch('1', {}, { reboot: true })));
});

test('a run that was killed is estimated by what is left, and by its own turns', async () => {
  const sim = fleet();
  const first = sim.startApply(patch('1'));
  await untilActs(sim, 5);
  first.link.kill();
  await sim.pass(5 * MINUTE);

  const { estimate } = await sim.plan(patch('1'));

  const second = sim.startApply(patch('1'));
  const { endedAt } = await sim.finish(second);
  expect(estimate?.leftOut).toEqual([]);
  expectNear(estimate?.duration, endedAt - second.events.find(({ type }) => type === 'planned')!.time);
});

describe('windows', () => {
  const slow = { script: 'sleep 600' };
  const nightly = { start: '22:00', end: '22:25', timeZone: 'UTC' };

  /** Runs it at 22:00 each day. */
  async function nights(sim: Simulation, manifest: RawManifest): Promise<{ used: number; endsAt: number }> {
    for (let day = 0, used = 0; ; day++) {
      await sim.pass(NOON + (10 + 24 * day) * HOUR - sim.world.time.now);
      const before = sim.world.acts.length;
      const report = await sim.apply(manifest);
      if (sim.world.acts.length > before) used++;
      if (report.outcome !== 'paused') return { used, endsAt: report.endedAt };
    }
  }

  test.each<[string, Fleet, RawManifest['policy'], number]>([
    ["the policy's", {}, { window: nightly }, 3],
    ['a blackout', {}, { window: nightly, blackouts: [{ from: '2026-01-11', to: '2026-01-12' }] }, 3],
    [
      "an owner's",
      {
        nodes: 4,
        services: 1,
        solo: { hostVolume: 'data', meta: { maintenance_stay: 'true', maintenance_window: 'tue 22:00-23:00' } },
        node: { hostVolumes: ['data'] },
      },
      { window: nightly },
      2,
    ],
  ])('it counts them, and says when the last ends: %s', async (_, shape, policy, windows) => {
    const sim = fleet(shape);
    await timeOf(sim, patch('1', { ignoreOwners: ['*'], allowUnplaced: shape.solo ? ['solo'] : [] }, slow));

    const plan = await sim.plan(patch('2', policy, slow));

    const { used, endsAt } = await nights(sim, patch('2', policy, slow));
    expect([plan.estimate?.windows, used]).toEqual([windows, windows]);
    expect(Math.abs(plan.estimate!.endsAt - endsAt)).toBeLessThan(2 * MINUTE);
    expectNear(plan.estimate?.duration, (shape.nodes ?? 8) * 10 * MINUTE);
    expect(codesOf(plan)).not.toContain('outlasts-window');
  });

  test('it warns of a turn that is longer than its window, and of a run that is not over by its next firing', async () => {
    const sim = fleet();
    await timeOf(sim, patch('1', {}, slow));
    const scheduled = (cron: string): Promise<Plan> => {
      const manifest = parseManifest(
        patch('2', {}, slow, { runBy: 'controller', schedule: { cron, timeZone: 'UTC' } }),
        'manifest',
      );
      return sim.finish(sim.start('patch', (services) => planForController(services, manifest)));
    };

    expect(codesOf(await sim.plan(patch('2', { window: { ...nightly, end: '22:05' } }, slow)))).toContain(
      'outlasts-window',
    );
    expect(codesOf(await scheduled('0 * * * *'))).toContain('outlasts-schedule');
    const daily = await scheduled('0 3 * * *');
    expect(codesOf(daily)).not.toContain('outlasts-schedule');
    expect(daily.estimate?.startsAt).toBe(NOON + 15 * HOUR);
  });
});

test("status says when a first run should end, once the canary has shown the script's time", async () => {
  const sim = fleet();
  const process = sim.startApply(patch('1', {}, { script: 'sleep 120' }));
  const endOf = async () => (await sim.status('patch')).runs[0]?.run?.expectedEnd;
  await untilActs(sim, 1);
  expect((await endOf())?.leftOut).toEqual(['script']);
  await untilActs(sim, 2);
  await sim.pass(5 * SECOND);

  const [end, now] = [await endOf(), sim.world.time.now];

  const { endedAt } = await sim.finish(process);
  expect(end?.leftOut).toEqual([]);
  expectNear(end!.endsAt - now, endedAt - now);
  expect(await endOf()).toBeUndefined();
});
