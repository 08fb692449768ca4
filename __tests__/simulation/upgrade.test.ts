// The first release is killed at each of its writes, and today's code takes over.
import { fromFlat, toFlat } from '../../lib/journal/node-format';
import { useFirstRelease } from '../support/first-release';
import { drain, maintenance, MINUTE, named, outcome, ranOn, simulation, watch } from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { startFirstRelease } from '../support/simulator/first-release';
import type { Simulation } from '../support/simulator/simulation';
import { service, system, threeTasks } from '../support/simulator/workloads';

// It is all computing, so its time grows with whatever else runs.
jest.setTimeout(20 * 60_000);

const built = useFirstRelease('library');
const hooks = { beforeDrain: 'detach', afterReturn: 'attach' };
const policy = { surge: 'singletons', consulMaintenance: true, cordon: 'group' };
const rebooting = { script: 'sleep 2', reboot: {}, verify: 'true' };

const RUNS: Record<string, RawManifest> = {
  'a maintenance that reboots': maintenance('A B', policy, { job: rebooting, hooks }),
  'a jobspec in a wave of two': maintenance('A B', { maxUnavailable: 2 }, { job: { jobspec: threeTasks(1) } }),
  'a drain with a grace': drain('A B', { ...policy, grace: '5s' }, { hooks }),
};

const startOld = (sim: Simulation, manifest: RawManifest) => startFirstRelease(built(), sim, manifest, true);

function cluster(seed = 1) {
  const sim = simulation({ consul: true, seed, nodes: named('A', 'B', 'C') });
  sim.deploy(system('logs'));
  const web = watch(sim, sim.deploy(service('web', { count: 2, check: 'nomad', startDelay: 2 }), ['A', 'B']));
  sim.deploy(service('solo'), ['A']);
  return { sim, web };
}

const storedNodes = (sim: Simulation) =>
  [...sim.world.store.variables.values()].flatMap(({ items }) =>
    Object.entries(items).flatMap(([key, json]) => (key.startsWith('node:') ? [JSON.parse(json)] : [])),
  );

async function* killedAtEachWrite(manifest: RawManifest) {
  for (let write = 1; ; write++) {
    const { sim, web } = cluster(write);
    const run = startOld(sim, manifest);
    let writes = 0;
    sim.network.interceptors.push(({ isWrite, link }) =>
      link === run.link && isWrite && ++writes === write ? { kills: true, applies: true } : undefined,
    );
    await sim.until(() => run.over);
    if (!run.link.dead) return expect(write).toBeGreaterThan(40);
    await sim.pass(100);
    yield { sim, web, write };
  }
}

describe.each(Object.keys(RUNS))('%s', (name) => {
  const manifest = RUNS[name]!;
  const stage = manifest.job?.jobspec ? 'install' : 'job';

  test.each([{}, { strategy: 'continuous', overlap: true, cordon: 'brief' }])(
    'resumes, with the policy changed by %j',
    async (change) => {
      for await (const { sim, web, write } of killedAtEachWrite(manifest)) {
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

  test('aborts, and what that leaves is released', async () => {
    for await (const { sim, write } of killedAtEachWrite(manifest)) {
      const acts = sim.world.acts.length;
      await sim.abort(manifest.name);
      await sim.pass(5 * MINUTE);
      if (acts > 0 || sim.world.acts.length > 0 || manifest.kind === 'drain')
        await sim.release(manifest.name, { ignoreMissing: true, keepController: true });
      await sim.pass(MINUTE);

      expect({ write, left: sim.checkers.leftovers() }).toEqual({ write, left: [] });
    }
  });

  test('keeps every field of its records', async () => {
    for await (const { sim } of killedAtEachWrite(manifest)) {
      for (const { graceUntil, ...flat } of storedNodes(sim)) {
        const graceCounts = flat.state === 'begun' || flat.state === 'out';
        const stored = graceCounts ? { ...flat, graceUntil } : flat;
        expect(toFlat(fromFlat(stored))).toEqual(stored);
      }
    }
  });
});

test('a node that it left failed is held until a retry, which goes on at the stage that failed', async () => {
  const { sim } = cluster();
  const manifest = maintenance('A B', policy, { job: rebooting });
  sim.world.scriptOn = (_, stage) => (stage === 'verify' ? 'exit 3' : undefined);
  await sim.finish(startOld(sim, manifest));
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
  for (const manifest of [finished, kept]) await sim.finish(startOld(sim, manifest));

  expect([(await sim.apply(finished)).outcome, (await sim.apply(kept)).outcome]).toEqual(['done', 'paused']);

  expect(ranOn(sim)).toEqual(['C', 'A']);
});
