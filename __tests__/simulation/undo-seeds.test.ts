// Jobs and their undos in any order, with kills, retries and releases between them.
import { maintenance, MINUTE, named, outcome, simulation } from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { Random } from '../support/simulator/random';
import type { Simulation } from '../support/simulator/simulation';
import { service } from '../support/simulator/workloads';

jest.setTimeout(MINUTE);

const NODES = ['A', 'B', 'C', 'D'];
const PAST_THE_GATE = ['running', 'returning', 'proving', 'failed', 'unknown'];
const SEEDS = Array.from({ length: 60 }, (_, i) => i + 1);

/** For each node, what has started there: `+` for the job and `-` for its undo. */
function scriptsRun({ world, checkers }: Simulation): string[] {
  const signOf = (act: (typeof world.acts)[number]) => (checkers.orderBehind(act.alloc)?.manifest.state ? '-' : '+');
  const on = (name: string) => world.acts.filter(({ node, stage }) => node.name === name && stage === 'job');
  return NODES.map((name) => on(name).map(signOf).join(''));
}

test.each(SEEDS)('seed %i: in the end the job is undone wherever it began, and nowhere else', async (seed) => {
  const random = new Random(seed);
  const nodes = named(...NODES).map((node) => ({ ...node, meta: { ...(random.chance(0.8) && { fit: 'yes' }) } }));
  const sim = simulation({ seed, nodes });
  sim.deploy(service('web', { count: 3 }), ['A', 'B', 'C']);
  const job = { script: 'has-meta fit; sleep 2', undo: 'sleep 2', ...(random.chance(0.3) && { reboot: {} }) };
  const applied = maintenance('*', { maxUnavailable: random.between(1, 2) }, { revision: '1', job });
  const undone: RawManifest = { ...applied, state: 'undone' };
  // A turn that the other direction takes over proves nothing: its script may not have started, and may run again.
  const takenOver = new Set<string>();
  let last = applied;
  const start = async (manifest: RawManifest) => {
    const records = manifest === last ? [] : (await sim.status()).runs.flatMap((each) => each.nodes);
    const names = records.filter(({ state }) => PAST_THE_GATE.includes(state)).map(({ name }) => name);
    for (const name of names) takenOver.add(name);
    sim.checkers.once.ask('patch', names);
    return sim.startApply((last = manifest));
  };

  for (let round = 0; round < 4; round++) {
    const run = await start(round === 0 || random.chance(0.5) ? applied : undone);
    let writesLeft = random.between(1, 90);
    sim.network.interceptors.push(({ isWrite, link }) =>
      link === run.link && isWrite && --writesLeft === 0 ? { kills: true, applies: true } : undefined,
    );
    await sim.until(() => run.over);
    await sim.pass(MINUTE);
    if (!run.link.dead && random.chance(0.6)) await (random.chance(0.5) ? sim.retry('patch') : sim.release('patch'));
  }
  await sim.retry('patch');

  expect(outcome(await sim.finish(await start(undone)))).toBe('done');
  await sim.pass(MINUTE);
  expect(scriptsRun(sim)).toEqual(
    NODES.map((name) => expect.stringMatching(takenOver.has(name) ? /^(.*-)?$/ : /^(\++-)*$/)),
  );
  expect(sim.checkers.leftovers()).toEqual([]);
});
