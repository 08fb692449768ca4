// `drain --monitor` succeeds only over nodes that are drained.
import { monitor } from '../../lib/executor/operations/monitor';
import { type DrainManifest, parseManifest } from '../../lib/manifest/manifest';
import {
  drain,
  homes,
  maintenance,
  MINUTE,
  SECOND,
  simulation,
  untilActs,
  untilStep,
} from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { powerOff } from '../support/simulator/hosts/machine';
import { setDrain, setEligible } from '../support/simulator/nomad/nodes';
import { isOfLease, type Simulation } from '../support/simulator/simulation';
import { OPERATOR } from '../support/simulator/state';
import { batch, service } from '../support/simulator/workloads';

const ADHOC = { adhoc: true };

/** `names` are separated by spaces, and `*` stands for `--all`. Gives the outcome, and the codes of the findings. */
function startMonitor(sim: Simulation, names: string, rest: Partial<RawManifest> = {}) {
  const nodes = names === '*' ? undefined : names.split(' ').map((name) => ({ id: sim.world.node(name).id, name }));
  const manifest = parseManifest(drain(names, {}, rest), 'flags') as DrainManifest;
  return sim.start('monitor', async (services) => {
    const { outcome, findings } = await monitor(services, manifest, { nodes, onEvent: () => undefined });
    return [outcome, ...findings.map(({ code }) => code)].join(' ');
  });
}

describe.each(['A B', 'B', '*'])('of %s', (names) => {
  test('waits between the waves', async () => {
    const sim = simulation();
    const web = sim.deploy(service('web'), ['B']);
    const run = sim.startApply(drain('A B', { cordon: 'wave', maxUnavailable: 1, waveInterval: '2m' }), ADHOC);
    await sim.pass(MINUTE);

    expect([await sim.finish(startMonitor(sim, names)), homes(web)]).toEqual(['done', ['C']]);
    await sim.finish(run);
  });

  test('waits while the drain waits for the room that another run has closed', async () => {
    const sim = simulation();
    const web = sim.deploy(service('web'), ['B']);
    sim.startApply(maintenance('C', {}, { job: { script: 'sleep 120' } }));
    await untilActs(sim);
    sim.startApply(drain('A B'), ADHOC);

    expect([await sim.finish(startMonitor(sim, names)), homes(web)]).toEqual(['done', ['C']]);
  });

  test.each([false, true])('halts after an abort, with outOfTurn %s', async (outOfTurn) => {
    const sim = simulation();
    sim.deploy(batch('report', { seconds: 600 }), ['B']);
    await untilStep(sim, sim.startApply(drain('A B'), { ...ADHOC, outOfTurn }), 'empty');
    const watching = startMonitor(sim, names);
    await sim.pass(5 * SECOND);

    await sim.abort('retire');

    expect(await sim.finish(watching)).toBe('halted not-draining');
    expect(await sim.finish(startMonitor(sim, names))).toBe('halted not-draining');
  });

  test('halts if the drain has paused before its second node', async () => {
    const sim = simulation();
    const run = sim.startApply(drain('A B', { cordon: 'wave', maxUnavailable: 1, approval: 'wave' }), ADHOC);
    expect((await sim.finish(run)).outcome).toBe('paused');

    expect(await sim.finish(startMonitor(sim, names))).toBe('halted not-draining');
  });

  test('halts if the drain has another name', async () => {
    const sim = simulation();
    sim.deploy(batch('report', { seconds: 600 }), ['B']);
    await untilStep(sim, sim.startApply(drain('A B'), ADHOC), 'empty');

    expect(await sim.finish(startMonitor(sim, names, { name: 'retrie' }))).toBe('halted no-drain');
  });

  test.each([true, false])('halts if a drained node has been opened since, with closed again %s', async (closed) => {
    const sim = simulation();
    await sim.apply(drain('A B'), ADHOC);
    setDrain(sim.world, sim.world.node('B'), { MarkEligible: true }, OPERATOR);
    if (closed) sim.deploy(service('web'), ['B']);
    if (closed) setEligible(sim.world, sim.world.node('B'), false, OPERATOR);

    expect(await sim.finish(startMonitor(sim, names))).toBe('halted not-draining');
  });

  test('halts where there is no drain, or it has been ended', async () => {
    const sim = simulation();
    expect(await sim.finish(startMonitor(sim, names))).toBe('halted no-drain');
    await sim.apply(drain('A B'), ADHOC);
    await sim.release('retire');
    expect(await sim.finish(startMonitor(sim, names))).toBe('halted no-drain');
  });
});

test('of all nodes halts if a drain gives up waiting for its node, though an earlier one has finished', async () => {
  const sim = simulation();
  await sim.apply(drain('A'), ADHOC);
  sim.startApply(maintenance('B', {}, { job: { script: 'sleep 120' } }));
  await untilActs(sim);
  const run = sim.startApply(drain('B'), ADHOC);
  await sim.pass(10 * SECOND);
  const watching = startMonitor(sim, '*');
  await sim.pass(10 * SECOND);

  run.cancel();

  expect(await sim.finish(watching)).toBe('halted not-draining');
});

test('of all nodes succeeds after a drain that was killed as it gave up its lease', async () => {
  const sim = simulation();
  sim.network.interceptors.push((exchange) =>
    exchange.method === 'DELETE' && isOfLease(exchange) ? { kills: true } : undefined,
  );
  const run = sim.startApply(drain('A'), ADHOC);
  await sim.until(() => run.link.dead);

  expect(await sim.finish(startMonitor(sim, '*'))).toBe('done');
});

test('a dead node that a finished drain has skipped is missed only if named, and a live one that it never had always', async () => {
  const sim = simulation();
  powerOff(sim.world, sim.world.node('B'));
  await sim.pass(MINUTE);
  await sim.apply(drain('A* B*'), ADHOC);

  expect(await sim.finish(startMonitor(sim, 'A B', { nodes: { names: ['A*', 'B*'] } }))).toBe('done');
  expect(await sim.finish(startMonitor(sim, 'A B'))).toBe('halted skipped');
  expect(await sim.finish(startMonitor(sim, 'A C'))).toBe('halted not-draining');
});

test("it lists and reads no other run's records", async () => {
  const sim = simulation();
  await sim.apply(maintenance('C'));
  sim.deploy(batch('report', { seconds: 60 }), ['A']);
  await untilStep(sim, sim.startApply(drain('A'), ADHOC), 'empty');
  const watching = startMonitor(sim, 'A');

  expect(await sim.finish(watching)).toBe('done');
  const asked = sim.network.exchanges.filter(({ link }) => link === watching.link);
  const folders = asked.flatMap(({ url }) => /\/runs\/([a-z]*)/.exec(decodeURIComponent(url))?.[1] ?? []);
  expect(new Set(folders)).toEqual(new Set(['retire']));
});
