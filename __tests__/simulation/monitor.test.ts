// `drain --monitor` succeeds only over nodes that are drained.
import { monitor } from '../../lib/executor/operations/monitor';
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
import { powerOff } from '../support/simulator/hosts/machine';
import { isOfLease, type Simulation } from '../support/simulator/simulation';
import { batch, service } from '../support/simulator/workloads';

const ADHOC = { adhoc: true };

/** `names` are separated by spaces, and `*` stands for `--all`. Gives the outcome, and the codes of the findings. */
function startMonitor(sim: Simulation, names: string) {
  const nodes = names === '*' ? undefined : names.split(' ').map((name) => ({ id: sim.world.node(name).id, name }));
  return sim.start('monitor', async (services) => {
    const { outcome, findings } = await monitor(services, 'retire', { nodes, onEvent: () => undefined });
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

  test('succeeds where there is no drain, or it has been ended', async () => {
    const sim = simulation();
    expect(await sim.finish(startMonitor(sim, names))).toBe('done no-drain');
    await sim.apply(drain('A B'), ADHOC);
    await sim.release('retire');
    expect(await sim.finish(startMonitor(sim, names))).toBe('done no-drain');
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

test('a dead node that a finished drain has skipped is not missed, and a live one that it never had is', async () => {
  const sim = simulation();
  powerOff(sim.world, sim.world.node('B'));
  await sim.pass(MINUTE);
  await sim.apply(drain('A* B*'), ADHOC);

  expect(await sim.finish(startMonitor(sim, 'A B'))).toBe('done');
  expect(await sim.finish(startMonitor(sim, 'A C'))).toBe('halted not-draining');
});
