// What was reviewed, handed over or begun under an earlier release, whose defaults were waves and no canary.
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { buildSync } from 'esbuild';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { handOver } from '../../lib/executor/operations/hand-over';
import type { Services } from '../../lib/executor/services';
import { parseManifest } from '../../lib/manifest/manifest';
import type { RunReport } from '../../lib/model/events';
import { type Plan, reviewOf } from '../../lib/model/plan';
import { type Release, useRelease } from '../support/earlier-releases';
import {
  expectClean,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  refusals,
  simulation,
  untilActs,
  waits,
} from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { SimulatedController } from '../support/simulator/controller';
import { startEarlier } from '../support/simulator/earlier-releases';
import type { Simulation } from '../support/simulator/simulation';
import { NOMAD_ADDRESS } from '../support/simulator/world';

const PLANNING = ['clients/nomad', 'manifest/manifest', 'executor/operations/plan', 'executor/operations/apply'];
const CONTROLLING = ['executor/operations/hand-over', 'controller/controller', 'controller/assignment'];

/** Its library, and the given modules of it in one. */
function useModules(release: Release, modules: readonly string[]) {
  const library = useRelease(release, 'library');
  const outfile = () => join(dirname(library()), 'modules.js');
  beforeAll(() => {
    const contents = modules.map((each) => `export * from './lib/${each}';`).join('\n');
    buildSync({
      stdin: { contents, resolveDir: dirname(library()) },
      ...{ bundle: true, platform: 'node', target: 'node20', define: { PACKAGE_VERSION: '"0.1.0"' } },
      nodePaths: [join(PROJECT_ROOT, 'node_modules')],
      outfile: outfile(),
    });
  });
  return { library, load: () => createRequire(__filename)(outfile()) };
}

const built = {
  fccfb64: useModules('fccfb64', PLANNING),
  e321406: useModules('e321406', [...PLANNING, ...CONTROLLING]),
};

function servicesOf(release: Release, services: Services): Services {
  const { Nomad } = built[release].load();
  return { ...services, nomad: new Nomad({ address: NOMAD_ADDRESS, transport: services.clock }, services.clock) };
}

function runOld<T>(release: Release, sim: Simulation, command: 'plan' | 'handOver', manifest: RawManifest): Promise<T> {
  const old = built[release].load();
  const parsed = old.parseManifest(manifest, 'manifest');
  return sim.finish(sim.start(manifest.name, (services) => old[command](servicesOf(release, services), parsed, {})));
}

const savedPlan = async (release: Release, sim: Simulation, manifest: RawManifest) =>
  reviewOf(JSON.parse(JSON.stringify(await runOld<Plan>(release, sim, 'plan', manifest))));

const manifest = maintenance('*', { maxUnavailable: 2 });
const handed: RawManifest = { ...manifest, runBy: 'controller' };

/** B is slow, so that C would start beside it if there were no waves. */
function cluster() {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
  sim.world.scriptOn = ({ name }) => (name === 'B' ? 'sleep 120' : 'sleep 20');
  // The checkers know only today's defaults, so they are told the values that were reviewed.
  const noteProcess = sim.checkers.noteProcess.bind(sim.checkers);
  const asReviewed = (given: RawManifest) => ({
    ...given,
    policy: { strategy: 'waves', canaryNodes: 0, ...given.policy },
  });
  sim.checkers.noteProcess = (actor, order) =>
    noteProcess(actor, order && { ...order, manifest: asReviewed(order.manifest) });
  return sim;
}

async function expectWavesWithoutCanary(sim: Simulation) {
  await untilActs(sim);
  await sim.pass(10_000);
  expect(ranOn(sim).sort()).toEqual(['A', 'B']);
  await sim.pass(100_000);
  expect(ranOn(sim).sort()).toEqual(['A', 'B']);
  await sim.pass(5 * MINUTE);
  expect(ranOn(sim).sort()).toEqual(['A', 'B', 'C', 'D']);
}

describe.each(['fccfb64', 'e321406'] as const)('%s', (release) => {
  test('a plan that it saved is applied as it was reviewed', async () => {
    const sim = cluster();
    const run = sim.startApply(manifest, { review: await savedPlan(release, sim, manifest) });

    await expectWavesWithoutCanary(sim);

    expect(outcome(await sim.finish(run))).toBe('done');
    await expectClean(sim);
  });

  test.each([{ maxUnavailable: 3 }, { canaryNodes: 1 }, { strategy: 'continuous' }])(
    'a plan that it saved is void once the policy has %j',
    async (change) => {
      const sim = cluster();
      const review = await savedPlan(release, sim, manifest);

      const report = await sim.apply(maintenance('*', { ...manifest.policy, ...change }), { review });

      expect([refusals(report), ranOn(sim)]).toEqual([['plan-changed'], []]);
    },
  );

  test('a live process of it is waited for, even on other nodes', async () => {
    const sim = cluster();
    const old = startEarlier(built[release].library(), sim, maintenance('B', {}, { name: 'old' }));
    await untilActs(sim);

    const run = sim.startApply(maintenance('C'));
    await sim.until(() => old.over);

    expect(ranOn(sim)).toEqual(['B']);
    expect(waits(run)).toMatch(/^the lease: the run old holds it/);
    expect([outcome(await sim.finish(old)), outcome(await sim.finish(run))]).toEqual(['done', 'done']);
    await expectClean(sim);
  });
});

describe('the controller', () => {
  test('runs what e321406 handed over as it was reviewed', async () => {
    const sim = cluster();
    expect(outcome(await runOld<RunReport>('e321406', sim, 'handOver', handed))).toBe('done');
    const controller = new SimulatedController(sim);

    await expectWavesWithoutCanary(sim);

    expect(controller.run()?.state).toBe('done');
  });

  test('runs what is handed over with a plan that e321406 saved as it was reviewed', async () => {
    const sim = cluster();
    const review = await savedPlan('e321406', sim, handed);
    const handing = sim.start('patch', (services) => handOver(services, parseManifest(handed, 'manifest'), { review }));
    expect(outcome(await sim.finish(handing))).toBe('done');
    const controller = new SimulatedController(sim);

    await expectWavesWithoutCanary(sim);

    expect(controller.run()?.state).toBe('done');
  });

  /** Until its one source is in that state. */
  async function serveOld(sim: Simulation, source: RawManifest, state: string) {
    const old = built.e321406.load();
    const child = (use: (services: Services) => Promise<unknown>, order?: RawManifest) =>
      new Promise((resolve, reject) =>
        sim.start(source.name, (services) => use(servicesOf('e321406', services)).then(resolve, reject), order),
      );
    let overview = (): { runs: { state: string }[] } => ({ runs: [] });
    const process = sim.start('controller', (own) => {
      const controller = new old.Controller({
        own: { ...servicesOf('e321406', own), who: { host: own.holder } },
        sources: [old.fromSource(old.parseManifest(source, 'source'))],
        allowances: { localCommands: false, env: [], addresses: [] },
        connect: (_: unknown, signal: AbortSignal, use: (services: Services) => Promise<unknown>) =>
          child((services) => use({ ...services, signal })),
        carryOut: ({ signal, who }: Services, parsed: unknown, options: unknown) =>
          child((services) => old.apply({ ...services, signal, who }, parsed, options), source),
        announce: () => Promise.resolve(),
        log: () => undefined,
      });
      overview = () => controller.overview;
      return controller.serve();
    });
    await sim.until(() => overview().runs[0]?.state === state, 30 * MINUTE);
    await sim.pass(MINUTE);
    process.cancel();
    await sim.finish(process);
  }

  test.each([
    ['done', 'true', ['A', 'B']],
    ['halted', 'exit 3', ['A']],
  ])('starts no run of a source that e321406 left %s', async (state, script, ran) => {
    const sim = simulation();
    const source = maintenance('A B', {}, { job: { script } });
    await serveOld(sim, source, state);

    const controller = new SimulatedController(sim, { sources: [source] });
    await sim.pass(30 * MINUTE);

    expect([controller.run()?.state, ranOn(sim), controller.reports]).toEqual([state, ran, []]);
  });
});

test("a jobspec's key named Resources is part of the job, and starts no run at the upgrade", async () => {
  const sim = simulation({ nodes: named('A') });
  const using = (Env: object, revision = 'first', MemoryMB = 32) => {
    const Tasks = [
      { Name: 't', Driver: 'raw_exec', Config: { command: '/bin/true' }, Env, Resources: { CPU: 50, MemoryMB } },
    ];
    return maintenance(
      'A',
      {},
      { revision, job: { jobspec: { Type: 'sysbatch', TaskGroups: [{ Name: 'g', Tasks }] } } },
    );
  };
  const verdictOf = async (given: RawManifest) => (await sim.plan(given)).verdict;
  expect(outcome(await sim.finish(startEarlier(built.e321406.library(), sim, using({ Resources: 'a' }))))).toBe('done');
  expect(await verdictOf(using({ Resources: 'a' }))).toBe('nothing-to-do');

  expect(outcome(await sim.apply(using({ Resources: 'a' }, 'second')))).toBe('done');
  expect(await verdictOf(using({ Resources: 'a' }, 'second', 64))).toBe('nothing-to-do');
  expect([await verdictOf(using({ Resources: 'b' }, 'second')), await verdictOf(using({}, 'second'))]).toEqual([
    'ready',
    'ready',
  ]);

  expect(outcome(await sim.apply(using({}, 'third')))).toBe('done');
  expect(await verdictOf(using({ Resources: 'a' }, 'third'))).toBe('ready');
});
