// `drain --emptiest`: which nodes it takes, and that it keeps to them.
import { apply } from '../../lib/executor/operations/apply';
import { type Choice, chooseEmptiest } from '../../lib/executor/operations/emptiest';
import { type DrainManifest, parseManifest } from '../../lib/manifest/manifest';
import { findingsOf } from '../../lib/model/finding';
import {
  closedNodes,
  drain,
  expectClean,
  MINUTE,
  named,
  outcome,
  refusals,
  results,
  simulation,
  untilStep,
  writesOf,
} from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { powerOff } from '../support/simulator/hosts/machine';
import { purgeNode, setEligible } from '../support/simulator/nomad/nodes';
import type { Simulation } from '../support/simulator/simulation';
import { OPERATOR } from '../support/simulator/state';
import { service, system } from '../support/simulator/workloads';

const ALL = drain('*');
const parsed = (raw: RawManifest) => parseManifest(raw, 'manifest') as DrainManifest;
const namesOf = (nodes: readonly { name: string }[]) => nodes.map(({ name }) => name).join(' ');

const choose = (sim: Simulation, wanted: number, raw = ALL) =>
  sim.finish(sim.start(raw.name, (services) => chooseEmptiest(services, parsed(raw), wanted)));
const whyNot = (sim: Simulation, wanted: number, raw = ALL) => choose(sim, wanted, raw).then(() => [], findingsOf);

function start(sim: Simulation, { ids, manner }: Choice, raw = ALL) {
  const chosen = { ...raw, nodes: { ids } };
  return sim.start(raw.name, (services) => apply(services, parsed(chosen), { adhoc: true, ...manner }), chosen);
}
const scaleIn = async (sim: Simulation, wanted: number) => sim.finish(start(sim, await choose(sim, wanted)));

/** A has 3 copies, B 1, C 2, D 4 and E 5. */
function fleet() {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D', 'E') });
  sim.deploy(system('logs'));
  sim.deploy(service('web', { count: 15 }), [...'AAABCCDDDDEEEEE']);
  return sim;
}

test('takes the nodes with the least work, and choosing writes nothing', async () => {
  const sim = fleet();
  const choice = await choose(sim, 2);
  expect([namesOf(choice.added), writesOf(sim)]).toEqual(['B C', []]);
  expect(results(await sim.finish(start(sim, choice)))).toEqual({ B: 'drained', C: 'drained' });
});

test('of nodes with as much work, takes the one that has no service go down', async () => {
  const sim = simulation();
  sim.deploy(service('solo'), ['A']);
  sim.deploy(service('web', { count: 3 }), ['B', 'C', 'C']);
  expect(namesOf((await choose(sim, 1)).added)).toBe('B');
});

test('takes no more when it is run again, until its nodes are released', async () => {
  const sim = fleet();
  await scaleIn(sim, 2);
  const again = await scaleIn(sim, 2);
  expect([results(again), again.findings]).toEqual([{ B: 'drained', C: 'drained' }, []]);
  expect(await whyNot(sim, 1)).toMatchObject([{ code: 'already-held' }]);
  expect(await choose(sim, 3)).toMatchObject({ kept: { length: 2 }, added: { length: 1 } });

  await sim.release('retire');
  expect([...sim.world.store.variables.values()].filter(({ path }) => path.includes('/choices/'))).toEqual([]);
  expect((await choose(sim, 1)).kept).toEqual([]);
  await expectClean(sim);
});

test('keeps a node that it had not reached when it was killed, though another is emptier by now', async () => {
  const sim = fleet();
  const raw = drain('*', { cordon: 'wave' });
  const killed = start(sim, await choose(sim, 2, raw), raw);
  await untilStep(sim, killed, 'move');
  killed.link.kill();
  expect(closedNodes(sim)).toHaveLength(1);
  sim.world.addNode({ name: 'F' });
  await sim.pass(MINUTE);

  expect(outcome(await sim.finish(start(sim, await choose(sim, 2, raw), raw)))).toBe('done');
  expect(closedNodes(sim)).toEqual(['B', 'C']);
});

test("an aborted choice is over, and does not come to include somebody's later drain", async () => {
  const sim = fleet();
  const killed = start(sim, await choose(sim, 2));
  await untilStep(sim, killed, 'move');
  killed.link.kill();
  expect([outcome(await sim.abort('retire')), closedNodes(sim)]).toEqual(['done', []]);
  await sim.apply(drain('B'), { adhoc: true });

  const { kept, passedOver } = await choose(sim, 2);
  expect([namesOf(kept), namesOf(passedOver)]).toEqual(['', 'B']);
});

test('counts its nodes after they have drained themselves, gone off and been collected', async () => {
  const sim = fleet();
  await scaleIn(sim, 2);
  for (const name of 'BC') {
    await sim.apply(drain(name), { adhoc: true, outOfTurn: true });
    powerOff(sim.world, sim.world.node(name));
  }
  await sim.pass(5 * MINUTE);
  expect(await choose(sim, 2)).toMatchObject({ ids: [], removed: { length: 2 } });
  for (const name of 'BC') purgeNode(sim.world, sim.world.node(name));
  expect(await choose(sim, 2)).toMatchObject({ ids: [], removed: { length: 2 } });
});

test('is refused if the same command has taken other nodes since it chose', async () => {
  const sim = fleet();
  const stale = await choose(sim, 1);
  sim.world.addNode({ name: 'F' });
  await sim.pass(MINUTE);
  await scaleIn(sim, 1);

  expect(refusals(await sim.finish(start(sim, stale)))).toEqual(['plan-changed']);
  expect(closedNodes(sim)).toEqual(['F']);
});

test('passes over what is down, closed by others, a server, or has data', async () => {
  const nodes = [...named('A', 'B', 'C', 'D'), { name: 'E', server: true }, { name: 'F', hostVolumes: ['data'] }];
  const sim = simulation({ nodes: [...nodes, ...named('G', 'H')] });
  sim.deploy(service('db', { hostVolume: 'data' }), ['F']);
  sim.deploy(service('web', { count: 5 }), [...'GGHHH']);
  await sim.apply(drain('A'), { adhoc: true });
  await sim.apply(drain('B', {}, { name: 'repair' }));
  setEligible(sim.world, sim.world.node('C'), false, OPERATOR);
  powerOff(sim.world, sim.world.node('D'));
  await sim.pass(5 * MINUTE);

  for (const raw of [ALL, drain('*', { allowUnplaced: ['db'] })]) {
    const { added, passedOver } = await choose(sim, 1, raw);
    expect([namesOf(added), namesOf(passedOver).split(' ').sort().join('')]).toEqual(['G', 'ABCDEF']);
  }
});

test('takes only nodes whose work fits elsewhere together, and is refused if there are too few', async () => {
  const sim = simulation({
    nodes: [...named('A', 'B'), ...named('C', 'D').map((each) => ({ ...each, nodePool: 'x' }))],
  });
  sim.deploy(service('web', { count: 2 }), ['A', 'B']);
  sim.deploy(service('api', { count: 5, nodePool: 'x' }), [...'CCDDD']);

  expect(namesOf((await choose(sim, 2)).added)).toBe('A C');
  expect(await whyNot(sim, 3)).toMatchObject([{ code: 'too-few-nodes', details: { length: 2 } }]);
  expect(await whyNot(sim, 9)).toMatchObject([{ code: 'too-few-nodes' }]);
});

test('says so if it gives up before it has tried every node', async () => {
  const alone = Array.from({ length: 50 }, (_, i) => ({ name: `N${i}`, nodePool: `pool-${i}` }));
  const sim = simulation({ nodes: [...alone, ...named('A', 'B')] });
  for (const { name, nodePool } of alone) sim.deploy(service(nodePool, { nodePool }), [name]);
  sim.deploy(service('web', { count: 4 }), [...'AABB']);

  const [finding] = await whyNot(sim, 1);
  expect([finding?.code, finding?.details?.at(-1)]).toEqual(['too-few-nodes', expect.stringMatching(/\b2 nodes/)]);
});
