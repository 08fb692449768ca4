// Each earlier release is killed at each of its writes, and today's code takes over.
import { nodeRecord } from '../../lib/journal/formats';
import { migratePage } from '../../lib/journal/migrations';
import { toFlat } from '../../lib/model/flat-record';
import { useRelease, type Release } from '../support/earlier-releases';
import {
  drain,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  simulation,
  untilActs,
  watch,
} from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { startEarlier } from '../support/simulator/earlier-releases';
import type { Process, Simulation } from '../support/simulator/simulation';
import { service, system, threeTasks } from '../support/simulator/workloads';

// It is all computing, so its time grows with whatever else runs.
jest.setTimeout(20 * 60_000);

const built = { fccfb64: useRelease('fccfb64', 'library'), e321406: useRelease('e321406', 'library') };
const hooks = { beforeDrain: 'detach', afterReturn: 'attach' };
const policy = { surge: 'singletons', consulMaintenance: true, cordon: 'group' };
const flowing = { strategy: 'continuous', overlap: true, cordon: 'brief' };
const rebooting = { script: 'sleep 2', reboot: {}, verify: 'true' };

const OF_BOTH: Record<string, RawManifest> = {
  'a maintenance that reboots': maintenance('A B', policy, { job: rebooting, hooks }),
  'a jobspec in a wave of two': maintenance('A B', { maxUnavailable: 2 }, { job: { jobspec: threeTasks(1) } }),
  'a drain with a grace': drain('A B', { ...policy, grace: '5s' }, { hooks }),
};
const RUNS: Record<Release, Record<string, RawManifest>> = {
  fccfb64: OF_BOTH,
  e321406: {
    ...OF_BOTH,
    'a continuous run with overlap and brief cordons': maintenance('A B', flowing),
    'a job with unless and prepare': maintenance(
      'A B',
      {},
      { job: { script: 'sleep 2', unless: 'false', prepare: 'sleep 1' } },
    ),
  },
};

const startOld = (release: Release, sim: Simulation, manifest: RawManifest, command?: 'abort' | 'pause') =>
  startEarlier(built[release](), sim, manifest, true, command);

function cluster(seed = 1) {
  const sim = simulation({ consul: true, seed, nodes: named('A', 'B', 'C') });
  sim.deploy(system('logs'));
  const web = watch(sim, sim.deploy(service('web', { count: 2, check: 'nomad', startDelay: 2 }), ['A', 'B']));
  sim.deploy(service('solo'), ['A']);
  return { sim, web };
}

const pagesOf = (sim: Simulation) =>
  [...sim.world.store.variables.values()].filter(({ path }) => path.includes('/runs/'));

function expectEveryFieldKept(sim: Simulation) {
  for (const page of pagesOf(sim)) {
    const migrated = migratePage(page, page.items);
    for (const [key, json] of Object.entries(page.items).filter(([key]) => key.startsWith('node:'))) {
      const { graceUntil, ...flat } = JSON.parse(json);
      const graceCounts = flat.state === 'begun' || flat.state === 'out';
      expect(toFlat(nodeRecord.parse(JSON.parse(migrated[key]!)))).toEqual(
        graceCounts ? { ...flat, graceUntil } : flat,
      );
    }
  }
}

interface Sweep {
  /** The run must take more writes than this, or the sweep proves little. */
  readonly writes?: number;
  readonly meanwhile?: (sim: Simulation, run: Process) => Promise<void>;
}

async function* killedAtEachWrite(release: Release, manifest: RawManifest, sweep: Sweep = {}) {
  for (let write = 1; ; write++) {
    const { sim, web } = cluster(write);
    const run = startOld(release, sim, manifest);
    let writes = 0;
    sim.network.interceptors.push(({ isWrite, link }) =>
      link === run.link && isWrite && ++writes === write ? { kills: true, applies: true } : undefined,
    );
    await sweep.meanwhile?.(sim, run);
    await sim.until(() => run.over);
    if (!run.link.dead) return expect(write).toBeGreaterThan(sweep.writes ?? 40);
    await sim.pass(100);
    expectEveryFieldKept(sim);
    yield { sim, web, write };
  }
}

async function expectEachToAbort(release: Release, manifest: RawManifest, sweep?: Sweep) {
  for await (const { sim, write } of killedAtEachWrite(release, manifest, sweep)) {
    const { nodes } = await sim.abort(manifest.name);
    await sim.pass(5 * MINUTE);
    // No gate tells whether a script on the executor began, so one that was about to is held as unknown.
    const inDoubt = manifest.job?.runOn === 'executor' && nodes.some(({ result }) => result === 'unknown');
    if (sim.world.acts.length > 0 || inDoubt || manifest.kind === 'drain')
      await sim.release(manifest.name, { ignoreMissing: true, keepController: true });
    await sim.pass(MINUTE);

    expect({ write, left: sim.checkers.leftovers() }).toEqual({ write, left: [] });
  }
}

describe.each(['fccfb64', 'e321406'] as const)('%s', (release) => {
  describe.each(Object.entries(RUNS[release]))('%s', (_, manifest) => {
    const stage = manifest.job?.jobspec ? 'install' : 'job';

    test.each(release === 'fccfb64' ? [{}, flowing] : [{}])(
      'resumes, with the policy changed by %j',
      async (change) => {
        for await (const { sim, web, write } of killedAtEachWrite(release, manifest)) {
          const report = await sim.apply({ ...manifest, policy: { ...manifest.policy, ...change } });
          if (manifest.kind === 'drain') await sim.release(manifest.name);
          await sim.pass(MINUTE);

          const found = {
            write,
            outcome: outcome(report),
            ran: ranOn(sim, stage).sort(),
            fewest: web.fewest,
            left: sim.checkers.leftovers(),
          };
          expect(found).toEqual({ write, outcome: 'done', ran: manifest.job ? ['A', 'B'] : [], fewest: 1, left: [] });
        }
      },
    );

    test('aborts, and what that leaves is released', () => expectEachToAbort(release, manifest));
  });

  test('a node that it left failed is held until a retry, which goes on at the stage that failed', async () => {
    const { sim } = cluster();
    const manifest = maintenance('A B', policy, { job: rebooting });
    sim.world.scriptOn = (_, stage) => (stage === 'verify' ? 'exit 3' : undefined);
    await sim.finish(startOld(release, sim, manifest));
    sim.world.scriptOn = () => undefined;

    expect(outcome(await sim.apply(manifest))).toMatch(/^halted: A failed and is held out: verify exited with code 3/);
    await sim.retry('patch');

    expect(outcome(await sim.apply(manifest))).toBe('done');
    expect([ranOn(sim), ranOn(sim, 'verify')]).toEqual([
      ['A', 'B'],
      ['A', 'A', 'B'],
    ]);
  });

  test('a run that it finished, or paused with a node kept, starts nothing', async () => {
    const { sim } = cluster();
    const [finished, kept] = [
      maintenance('C', {}, { name: 'finished' }),
      maintenance('A B', {}, { keepIneligible: true }),
    ];
    for (const manifest of [finished, kept]) await sim.finish(startOld(release, sim, manifest));

    expect([(await sim.apply(finished)).outcome, (await sim.apply(kept)).outcome]).toEqual(['done', 'paused']);

    expect(ranOn(sim)).toEqual(['C', 'A']);
  });

  test.each(['apply', 'abort'] as const)(
    'its %s refuses a journal of format 3, and changes nothing',
    async (command) => {
      const { sim } = cluster();
      const manifest = maintenance('A B', policy);
      sim.world.scriptOn = () => 'exit 3';
      await sim.apply(manifest);
      // With no lease left, only the pages can make it refuse.
      expect(new Set(pagesOf(sim).map(({ items }) => items.format))).toEqual(new Set(['3']));
      const stored = () => [...sim.world.store.variables.values()].map(({ path, items }) => ({ path, items }));
      const before = stored();

      const old = startOld(release, sim, manifest, command === 'abort' ? command : undefined);

      expect((await sim.finish(old)).findings).toMatchObject([{ code: 'journal-format' }]);
      expect(sim.network.exchanges.filter(({ link, isWrite }) => link === old.link && isWrite)).toEqual([]);
      expect(stored()).toEqual(before);
    },
  );

  test('its apply refuses a run that is under way in format 3, which goes on', async () => {
    const { sim } = cluster();
    const manifest = maintenance('A B', policy);
    const run = sim.startApply(manifest);
    await untilActs(sim);

    const { findings } = await sim.finish(startOld(release, sim, manifest));

    expect(findings).toMatchObject([{ code: 'journal-format' }]);
    expect([outcome(await sim.finish(run)), ranOn(sim).sort()]).toEqual(['done', ['A', 'B']]);
  });
});

describe('e321406, with a run that is paused in its first job', () => {
  const manifest = maintenance('A B');
  const sweep: Sweep = {
    writes: 20,
    meanwhile: async (sim, run) => {
      await sim.until(() => run.over || sim.world.acts.length > 0);
      await sim.finish(startOld('e321406', sim, manifest, 'pause'));
    },
  };

  test('stays paused until it is resumed', async () => {
    let pauses = 0;
    for await (const { sim, write } of killedAtEachWrite('e321406', manifest, sweep)) {
      // A run that has recorded nothing cannot be paused.
      if (pagesOf(sim).some(({ items }) => items.pause)) {
        pauses++;
        expect([write, (await sim.apply(manifest)).outcome]).toEqual([write, 'paused']);
        expect(ranOn(sim).length).toBeLessThan(2);
        await sim.resume(manifest.name);
      }
      const ending = outcome(await sim.apply(manifest));
      await sim.pass(MINUTE);

      expect([write, ending, ranOn(sim).sort(), sim.checkers.leftovers()]).toEqual([write, 'done', ['A', 'B'], []]);
    }
    expect(pauses).toBeGreaterThan(15);
  });

  test('aborts, and what that leaves is released', () => expectEachToAbort('e321406', manifest, sweep));
});

describe('e321406, with a script on the executor', () => {
  const manifest = maintenance('A B', {}, { job: { runOn: 'executor', script: 'sleep 2', timeout: '1m' } });
  const sweep = { writes: 20 };

  test('resumes, and runs a script whose outcome is lost again only after a retry', async () => {
    let retries = 0;
    for await (const { sim, write } of killedAtEachWrite('e321406', manifest, sweep)) {
      const ran = () => sim.world.localActs.map(({ node }) => node.name).sort();
      let report = await sim.apply(manifest);
      expect(ran()).toEqual([...new Set(ran())]);
      const lost = report.nodes.filter(({ result }) => result === 'unknown').map(({ name }) => name);
      const twice = ran().filter((name) => lost.includes(name));
      if (lost.length > 0) {
        retries++;
        await sim.retry(manifest.name);
        report = await sim.apply(manifest);
      }
      await sim.pass(MINUTE);

      const found = [write, outcome(report), ran(), sim.checkers.leftovers()];
      expect(found).toEqual([write, 'done', ['A', 'B', ...twice].sort(), []]);
    }
    expect(retries).toBeGreaterThan(0);
  });

  test('aborts, and what that leaves is released', () => expectEachToAbort('e321406', manifest, sweep));
});
