import { consulSync } from '../../lib/executor/operations/consul-sync';
import { policySchema } from '../../lib/manifest/policy';
import { ApiAnswer } from '../support/simulator/api';
import {
  closedNodes,
  expectClean,
  homes,
  inject,
  maintenance,
  MINUTE,
  outcome,
  record,
  refusals,
  SECOND,
  simulation,
  untilActs,
  untilStep,
} from '../support/simulator/cases';
import { setMaintenance } from '../support/simulator/consul';
import { powerOff, powerOn } from '../support/simulator/hosts/machine';
import { setDrain, setEligible } from '../support/simulator/nomad/nodes';
import type { Simulation } from '../support/simulator/simulation';
import { OPERATOR } from '../support/simulator/state';
import { batch, service } from '../support/simulator/workloads';

async function operatorSets(sim: Simulation, reason: string | undefined, ...names: string[]) {
  for (const name of names) setMaintenance(sim.world, sim.world.node(name), reason, OPERATOR);
  await sim.pass(10 * SECOND);
}

describe('consulMaintenance', () => {
  test('is ended when a node is back that was down at the time', async () => {
    const sim = simulation({ consul: true });
    const [node, manifest] = [sim.world.node('A'), maintenance('A', { consulMaintenance: true })];
    const run = sim.startApply(manifest);
    await untilActs(sim);
    // Its last look at the node is answered, and then nothing until the node is down.
    await untilStep(sim, run, 'return');
    await sim.until(() =>
      sim.network.exchanges.some(({ method, path }) => method === 'DELETE' && path.startsWith('/v1/job/')),
    );
    run.link.freeze(25 * SECOND);
    powerOff(sim.world, node);
    await sim.pass(MINUTE);
    powerOn(sim.world, node);

    const report = await sim.finish(run);

    expect(report.findings.map(({ code }) => code)).toContain('consul-agent');
    expect([report.outcome, node.host.maintenance]).toEqual(['done', undefined]);
  });

  test('is on from when the node is empty until just before it reopens', async () => {
    const sim = simulation({ consul: true });
    sim.deploy(service('web', { check: 'consul', stopDelay: 5 }), ['A']);
    const story: string[] = [];
    sim.world.observers.push(
      ({ type }) => void (/^(workload-end|maintenance|act-\w+|eligibility)$/.test(type) && story.push(type)),
    );

    expect(outcome(await sim.apply(maintenance('A', { consulMaintenance: true })))).toBe('done');

    expect(story.slice(story.indexOf('workload-end'))).toEqual([
      'workload-end',
      'maintenance',
      'act-start',
      'act-end',
      'maintenance',
      'eligibility',
    ]);
  });

  test("leaves an operator's that began during the run, and its node closed", async () => {
    const sim = simulation({ consul: true });
    const run = sim.startApply(maintenance('A', { consulMaintenance: true }, { job: { script: 'sleep 60' } }));
    await untilActs(sim);
    await operatorSets(sim, undefined, 'A');
    await operatorSets(sim, 'disk swap', 'A');

    await sim.finish(run);

    expect([sim.world.node('A').host.maintenance, closedNodes(sim)]).toEqual(['disk swap', ['A']]);
  });
});

describe('consul-sync', () => {
  type Action = Parameters<typeof consulSync>[1]['action'];
  const start = (sim: Simulation, action: Action, options = {}) =>
    sim.start('consul-sync', (services) =>
      consulSync(services, { action, watch: false, policy: policySchema.parse({}), ...options }),
    );
  const sync = async (...args: Parameters<typeof start>) => {
    const report = await args[0].finish(start(...args));
    await args[0].pass(5 * SECOND);
    return outcome(report);
  };

  test('meta publishes maintenance, and takes it back', async () => {
    const sim = simulation({ consul: true });
    await operatorSets(sim, 'disk swap', 'A');

    expect(await sync(sim, 'meta')).toBe('done');
    expect([Object.keys(sim.world.node('A').meta), closedNodes(sim)]).toEqual([['consul_maintenance'], []]);

    await operatorSets(sim, undefined, 'A');
    expect(await sync(sim, 'meta')).toBe('done');
    expect(sim.world.node('A').meta).toEqual({});
  });

  test('drain is no success while its node has failed, and drains one again that was opened', async () => {
    const sim = simulation({ consul: true });
    sim.deploy(batch('report', { seconds: 600 }), ['A']);
    await operatorSets(sim, 'disk swap', 'A');
    const first = start(sim, 'drain');
    await untilStep(sim, first, 'empty');
    powerOff(sim.world, sim.world.node('A'));
    expect(refusals(await sim.finish(first))).toEqual(['node-failed']);
    powerOn(sim.world, sim.world.node('A'));
    await sim.pass(5 * MINUTE);
    await operatorSets(sim, 'disk swap', 'A');

    expect(refusals(await sim.finish(start(sim, 'drain')))).toEqual(['node-failed']);
    await sim.retry('consul-sync');
    expect(await sync(sim, 'drain')).toBe('done');

    setDrain(sim.world, sim.world.node('A'), { MarkEligible: true }, OPERATOR);
    expect([await sync(sim, 'drain'), closedNodes(sim)]).toEqual(['done', ['A']]);
  });

  test('meta names each node whose agent fails in the same way', async () => {
    const sim = simulation({ consul: true });
    await operatorSets(sim, 'disk swap', 'A', 'B');
    inject(sim, /^POST \/v1\/client\/metadata/, { answer: new ApiAnswer(500, 'no path to node') }, 2);

    const { findings } = await sim.finish(start(sim, 'meta', { maxNodes: 2 }));

    expect(findings.map(({ message }) => message).sort()).toEqual([
      'A: Nomad answered 500: no path to node',
      'B: Nomad answered 500: no path to node',
    ]);
  });

  test('cordon undoes only its own cordons', async () => {
    const sim = simulation({ consul: true });
    setEligible(sim.world, sim.world.node('B'), false, OPERATOR);
    await operatorSets(sim, 'disk swap', 'A', 'B');

    expect(await sync(sim, 'cordon', { maxNodes: 2 })).toBe('done');
    expect(closedNodes(sim)).toEqual(['A', 'B']);

    await operatorSets(sim, undefined, 'A', 'B');
    expect(await sync(sim, 'cordon', { maxNodes: 2 })).toBe('done');
    expect(closedNodes(sim)).toEqual(['B']);
  });

  test('a mishap that puts every node in maintenance does not get past the cap', async () => {
    const sim = simulation({ consul: true, nodes: 6 });
    const changes = record(sim, 'eligibility');
    await operatorSets(sim, 'oops', ...sim.world.machines.keys());

    expect(await sync(sim, 'drain', { maxNodes: 2 })).toMatch(/^(halted|refused): .*\b6\b/);

    expect(new Set(changes.map(({ node }) => node)).size).toBeLessThanOrEqual(2);
  });

  test('drain with --watch follows maintenance both ways, and holds no lease while idle', async () => {
    const sim = simulation({ consul: true });
    const web = sim.deploy(service('web', { check: 'consul' }), ['A']);
    const watcher = start(sim, 'drain', { watch: true });
    await sim.pass(MINUTE);

    await operatorSets(sim, 'disk swap', 'A');
    await sim.pass(MINUTE);
    expect(homes(web)).not.toContain('A');
    expect(closedNodes(sim)).toEqual(['A']);

    await operatorSets(sim, undefined, 'A');
    await expectClean(sim);
    watcher.cancel();
    expect(outcome(await sim.finish(watcher))).toBe('done');
  });
});
