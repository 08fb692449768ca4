// What a run does when a group is stuck, a check depends on its own nodes, or another run has one of its nodes.
import {
  closedNodes,
  drain,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  results,
  SECOND,
  simulation,
  untilActs,
  untilStep,
  watch,
} from '../support/simulator/cases';
import { abort } from '../../lib/executor/operations/abort';
import { reviewOf } from '../../lib/model/plan';
import { setEligible } from '../support/simulator/nomad/nodes';
import { batch, service, system } from '../support/simulator/workloads';
import { OPERATOR } from '../support/simulator/state';

const ADHOC = { adhoc: true };

test('a stuck group that moves first leaves the others time to move with care', async () => {
  const sim = simulation();
  const constraints = [{ LTarget: '${node.datacenter}', Operand: '!=', RTarget: 'elsewhere' }];
  sim.deploy(service('slow', { count: 2, constraints, check: 'nomad', startDelay: 900 }), ['A', 'A']);
  const web = watch(sim, sim.deploy(service('web', { count: 2, check: 'nomad', startDelay: 5 }), ['A', 'A']));

  const report = await sim.apply(drain('A', { deadline: '5m', onDeadline: 'force' }));

  expect([outcome(report), web.fewest]).toEqual(['done', 1]);
});

test('a release that waits for one drain leaves alone another that began meanwhile', async () => {
  // C has no room, so its drain evicts nothing. The checker of the budget cannot tell two drains of one name apart.
  const sim = simulation({ nodes: [{ name: 'A' }, { name: 'B' }, { name: 'C', memory: 1 }] });
  sim.deploy(service('web', { count: 2, check: 'nomad', startDelay: 60 }), ['A', 'A']);
  await untilStep(sim, sim.startApply(drain('A'), ADHOC), 'move');
  sim.world.time.after(5 * SECOND, () => sim.startApply(drain('C'), ADHOC), true);

  expect(results(await sim.release('retire'))).toEqual({ A: 'released' });
  expect(closedNodes(sim)).toEqual(['C']);
});

test('a check that fails whenever a node is closed does not hold the canary up', async () => {
  const sim = simulation();
  sim.deploy(system('logs', { minHealthyTime: 10 }));
  sim.world.observers.push((fact) => {
    if (fact.type !== 'drain' && fact.type !== 'eligibility') return;
    const draining = [...sim.world.machines.values()].some((node) => node.drain);
    if (!draining && closedNodes(sim).length === 0) sim.world.failingChecks.clear();
    else if (draining) sim.world.failingChecks.set('none-out', sim.world.time.now);
  });

  const report = await sim.apply(maintenance('*', { checks: [{ name: 'none-out', command: 'true', timeout: '1m' }] }));

  expect([outcome(report), ranOn(sim)]).toEqual(['done', ['A', 'B', 'C']]);
});

test('a check that the canary trips keeps the job from nodes that an earlier revision left out', async () => {
  const sim = simulation();
  const failing = { job: { script: 'sleep 5; exit 1' } };
  await sim.apply(maintenance('*', { maxUnavailable: 3, canaryNodes: 0 }, failing));
  const before = sim.world.acts.length;
  sim.world.observers.push(() => {
    if (sim.world.acts.length > before) sim.world.failingChecks.set('alerts', sim.world.time.now);
  });
  const checks = [{ name: 'alerts', command: 'true', timeout: '1m' }];

  const report = await sim.apply(maintenance('*', { maxUnavailable: 3, checks }, { revision: 'next' }));

  expect([before, sim.world.acts.length, report.outcome]).toEqual([3, 4, 'halted']);
});

test("the wait for another run's room ends at the deadline, though two nodes may start", async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C') });
  for (const name of ['A', 'B']) sim.deploy(service(`on-${name}`, { memory: 3000 }), [name]);
  const stalled = sim.startApply(maintenance('C', {}, { name: 'other', job: { script: 'sleep 3000' } }));
  await untilActs(sim, 1);

  const report = await sim.apply(maintenance('A B', { maxUnavailable: 2, canaryNodes: 0, deadline: '5m' }));

  expect([report.outcome, report.findings.map(({ code }) => code), stalled.over]).toEqual([
    'halted',
    expect.arrayContaining(['no-room']),
    false,
  ]);
});

test('a node that somebody cordons after its turn is warned of, though another run is at work', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C') });
  sim.deploy(system('logs', { minHealthyTime: 1 }));
  sim.startApply(maintenance('C', {}, { name: 'other', job: { script: 'sleep 3000' } }));
  await untilActs(sim, 1);
  const run = sim.startApply(maintenance('A B', {}, { job: { script: 'sleep 60' } }));
  await untilActs(sim, 3);
  setEligible(sim.world, sim.world.node(ranOn(sim)[1]!), false, OPERATOR);

  expect((await sim.finish(run)).findings).toContainEqual(
    expect.objectContaining({ code: 'not-watched', subject: ranOn(sim)[1] }),
  );
});

test("a node in another run's turn keeps no other node from unless and its job", async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
  sim.startApply(maintenance('A', {}, { name: 'other', job: { script: 'sleep 900' } }));
  await untilActs(sim);
  const run = sim.startApply(maintenance('*', { maxUnavailable: 3 }, { job: { script: 'sleep 5', unless: 'exit 1' } }));

  await sim.pass(5 * MINUTE);
  expect(ranOn(sim).sort()).toEqual(['A', 'B', 'C', 'D']);

  expect(results(await sim.finish(run))).toEqual({ A: 'done', B: 'done', C: 'done', D: 'done' });
});

test('drain --now calls no node empty while a script is at work on it', async () => {
  const sim = simulation();
  sim.startApply(maintenance('A', {}, { job: { script: 'sleep 120' } }));
  await untilActs(sim);

  const report = await sim.apply(drain('A'), { ...ADHOC, outOfTurn: true });

  expect([results(report), sim.world.acts[0]!.outcome]).toEqual([{ A: 'drained' }, 0]);
});

test.each([false, true])('the node that a dead drain left out counts, with outOfTurn %s', async (outOfTurn) => {
  const sim = simulation();
  sim.deploy(service('web', { count: 2, check: 'nomad', startDelay: 20 }), ['A', 'A']);
  const dead = sim.startApply(drain('A'), { ...ADHOC, outOfTurn });
  await untilStep(sim, dead, 'move');
  dead.link.kill();

  const report = await sim.apply(maintenance('A B'));

  expect([report.findings.map(({ code }) => code), ranOn(sim)]).toEqual([expect.arrayContaining(['budget-spent']), []]);
});

test.each([
  [false, 'done', 'gap'],
  [true, 'halted', 'new-risk'],
])('a singleton that another run puts on a waiting node, with a review %s', async (reviewed, ending, code) => {
  const sim = simulation({ nodes: named('A', 'B', 'C') });
  const constraints = [{ LTarget: '${node.unique.name}', Operand: '!=', RTarget: 'B' }];
  sim.deploy(service('solo', { constraints }), ['A']);
  const manifest = maintenance('B C', { cordon: 'wave' }, { job: { script: 'sleep 120' } });
  const run = sim.startApply(manifest, { review: reviewed ? reviewOf(await sim.plan(manifest)) : undefined });
  await untilActs(sim);

  expect(outcome(await sim.apply(maintenance('A', {}, { name: 'other' })))).toBe('done');

  const report = await sim.finish(run);
  expect([report.outcome, report.findings.map((each) => each.code)]).toEqual([ending, [code]]);
});

test('abort stops the drains of several people only with --all', async () => {
  const sim = simulation();
  sim.deploy(batch('report', { count: 2, seconds: 600 }), ['A', 'B']);
  const drains = ['A', 'B'].map((name) => sim.startApply(drain(name), ADHOC));
  await sim.pass(10 * SECOND);

  const refused = await sim.abort('retire');
  expect([refused.outcome, refused.findings[0]?.code, drains.map(({ over }) => over)]).toEqual([
    'refused',
    'bad-input',
    [false, false],
  ]);

  await sim.finish(sim.start('retire', (services) => abort(services, 'retire', { all: true })));
  expect([drains.map(({ over }) => over), closedNodes(sim)]).toEqual([[true, true], []]);
});

test('a drain says so if one release would end an earlier one too', async () => {
  const sim = simulation();
  const first = await sim.apply(drain('A'), ADHOC);
  const second = await sim.apply(drain('A B'), ADHOC);

  expect([first, second].map(({ findings }) => findings.map(({ code }) => code))).toEqual([[], ['already-held']]);
});

test('a lack of room names the run that holds the missing node', async () => {
  const sim = simulation();
  sim.deploy(service('shop', { count: 2, distinctHosts: true }), ['A', 'B']);
  await sim.apply(drain('C'));

  const [finding] = (await sim.plan(maintenance('A'))).findings;

  expect(finding).toMatchObject({ code: 'no-room', details: expect.arrayContaining(['other runs hold C (retire)']) });
});
