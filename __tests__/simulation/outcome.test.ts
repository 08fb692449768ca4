// Exit 0 needs evidence for every selected node. The checker of that must catch the release that lacked the rule.
import { findLiving } from '../../lib/executor/operations/find-nodes';
import { plan } from '../../lib/executor/operations/plan';
import { isDone } from '../../lib/executor/operations/status';
import { parseManifest } from '../../lib/manifest/manifest';
import type { RunReport } from '../../lib/model/events';
import { reviewOf } from '../../lib/model/plan';
import { useRelease } from '../support/earlier-releases';
import {
  drain,
  homes,
  maintenance,
  MINUTE,
  ranOn,
  refusals,
  results,
  simulation,
  untilActs,
} from '../support/simulator/cases';
import { checkDone } from '../support/simulator/checkers/done';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { hand, SimulatedController } from '../support/simulator/controller';
import { startEarlier } from '../support/simulator/earlier-releases';
import { powerOff } from '../support/simulator/hosts/machine';
import { setDrain, setEligible } from '../support/simulator/nomad/nodes';
import type { Simulation } from '../support/simulator/simulation';
import { OPERATOR } from '../support/simulator/state';
import { service } from '../support/simulator/workloads';

type Apply = (manifest: RawManifest) => Promise<RunReport>;

const ending = (report: RunReport): string => [report.outcome, ...refusals(report)].join(' ');
const cordon = (sim: Simulation, name: string) => setEligible(sim.world, sim.world.node(name), false, OPERATOR);
const open = (sim: Simulation, name: string) =>
  setDrain(sim.world, sim.world.node(name), { MarkEligible: true }, OPERATOR);
const down = (sim: Simulation, ...names: string[]) => {
  for (const name of names) powerOff(sim.world, sim.world.node(name));
  return sim.pass(2 * MINUTE);
};

const built = useRelease('e321406', 'library');

describe.each<[string, (sim: Simulation, apply: Apply) => unknown, RawManifest, RegExp, string]>([
  [
    'both named nodes are down',
    (sim) => down(sim, 'A', 'B'),
    maintenance('A B'),
    /A never.*B never/s,
    'halted skipped',
  ],
  [
    'both named nodes are cordoned',
    (sim) => ['A', 'B'].map((name) => cordon(sim, name)),
    maintenance('A B'),
    /A never.*B never/s,
    'halted skipped',
  ],
  ['one of two named nodes is down', (sim) => down(sim, 'B'), maintenance('A B'), /B never/, 'halted skipped'],
  ['a node that only matches is cordoned', (sim) => cordon(sim, 'B'), maintenance('*'), /B never/, 'halted skipped'],
  ['all that a drain matches is down', (sim) => down(sim, 'A'), drain('A*'), /A is open/, 'halted skipped'],
  ['another run holds the only node', (_, apply) => apply(drain('A')), maintenance('A'), /A never/, 'halted skipped'],
  [
    'a new revision has a typo in its selector',
    (_, apply) => apply(maintenance('A', {}, { revision: '1' })),
    maintenance('Z*', {}, { revision: '2' }),
    /matches no node/,
    'refused no-nodes',
  ],
  [
    'a drained node was opened, got work, and was cordoned again',
    async (sim, apply) => {
      await apply(drain('A'));
      open(sim, 'A');
      sim.deploy(service('web'), ['A']);
      cordon(sim, 'A');
      await sim.pass(MINUTE);
    },
    drain('A'),
    /A runs default\/web/,
    'done',
  ],
])('when %s', (_, prepare, manifest, caught, today) => {
  test('the checker catches the earlier release', async () => {
    const sim = simulation();
    const apply: Apply = (each) => sim.finish(startEarlier(built(), sim, each));
    checkDone(sim);
    await prepare(sim, apply);

    await apply(manifest);

    const violations = sim.checkers.violations.splice(0);
    expect(violations.map(({ text }) => text).join('\n')).toMatch(caught);
  });

  test(`this one ends as ${today}, also when it is run again`, async () => {
    const sim = simulation();
    checkDone(sim);
    await prepare(sim, (each) => sim.apply(each));

    expect([ending(await sim.apply(manifest)), ending(await sim.apply(manifest))]).toEqual([today, today]);
  });
});

test.each<[string, RawManifest]>([
  ['a node that is down and only matches', maintenance('*')],
  ['what onSkipped accepts', maintenance('B', {}, { onSkipped: 'warn' })],
  ['an empty group with allowEmpty', maintenance('', {}, { nodes: { names: ['Z*'], allowEmpty: true } })],
])('neither the run nor the checker minds %s', async (_, manifest) => {
  const sim = simulation();
  checkDone(sim);
  await down(sim, 'B');
  expect(ending(await sim.apply(manifest))).toBe('done');
});

test('a group may be empty once its revision has begun, or while a failed node has left it', async () => {
  const sim = simulation({ nodes: [{ name: 'A', meta: { image: 'old' } }] });
  const upgrade = (script: string) => maintenance('', {}, { nodes: { meta: { image: 'old' } }, job: { script } });
  expect((await sim.apply(upgrade('exit 1'))).outcome).toBe('halted');
  sim.world.setMeta(sim.world.node('A'), { image: 'new' });
  await sim.pass(MINUTE);
  sim.checkers.once.ask('patch', ['A']);

  expect(results(await sim.apply(upgrade('true')))).toEqual({ A: 'done' });
  expect(ending(await sim.apply(upgrade('true')))).toBe('done');
  expect(ending(await sim.apply(upgrade('sleep 1')))).toBe('refused no-nodes');
});

test('a node that another run lets go of, at any moment of the end, is taken or fails the run', async () => {
  const seen = new Set<string>();
  for (let later = 0; ; later++) {
    const sim = simulation();
    await sim.apply(drain('B'));
    const run = sim.startApply(maintenance('A B', { maxUnavailable: 2 }, { onSkipped: 'warn' }));
    await sim.until(() => run.events.some(({ type }) => type === 'node'));
    const asked = () => sim.network.exchanges.filter(({ link }) => link === run.link).length;
    const from = asked();
    await sim.until(() => run.over || asked() > from + later);
    if (run.over) break;
    run.link.freeze(5000);
    await sim.release('retire');

    const report = await sim.finish(run);
    seen.add(`${ending(report)}: ${results(report).B}`);
  }
  expect([...seen].sort()).toEqual(['done: done', 'done: skipped', 'halted unfinished: not-reached']);
});

test('a drain is not done if somebody has released one of its nodes meanwhile', async () => {
  const sim = simulation();
  const run = sim.startApply(drain('A B', { cordon: 'wave', waveInterval: '5m' }));
  await sim.until(() => run.events.some(({ type }) => type === 'node'));
  await sim.release('retire', { nodes: ['A'] });

  expect(ending(await sim.finish(run))).toBe('halted unfinished');
});

test.each(['A B', '*'])('a node of %s that the review had to skip, and that is free now, is missed', async (names) => {
  const sim = simulation();
  cordon(sim, 'B');
  const review = reviewOf(await sim.plan(maintenance(names)));
  open(sim, 'B');

  const report = await sim.apply(maintenance(names), { review });

  expect([ending(report), results(report).B]).toEqual(['halted skipped', 'skipped']);
});

test("Terraform's last hook does not take a plan with nothing to do for a run that is done", async () => {
  const sim = simulation();
  const manifest = parseManifest(maintenance('A'), 'manifest');
  const ask = () => sim.finish(sim.start('patch', (services) => isDone(services, manifest)));
  cordon(sim, 'A');
  const { verdict } = await sim.finish(sim.start('patch', (services) => plan(services, manifest)));
  expect([verdict, await ask()]).toEqual(['nothing-to-do', false]);

  open(sim, 'A');
  await sim.apply(maintenance('A'));
  expect(await ask()).toBe(true);
});

test('the old ID of a machine is not passed over in silence, if its new one is not selected', async () => {
  const sim = simulation();
  const nodes = { ids: [sim.world.node('A').id] };
  await down(sim, 'A');
  sim.world.addNode({ name: 'A' });

  expect(ending(await sim.apply(maintenance('', {}, { nodes })))).toBe('halted skipped');
  // `exec` would otherwise succeed on no node at all.
  expect(await sim.finish(sim.start('exec', (services) => findLiving(services, nodes, () => undefined)))).toHaveLength(
    1,
  );
});

describe('the controller', () => {
  const checks = [{ name: 'alerts', http: 'http://alerts.invalid/' }];
  const start = (sim: Simulation) =>
    new SimulatedController(sim, { allowances: { addresses: ['http://alerts.invalid'] } });

  test.each([undefined, 'fail'])('with onSkipped %s waits for a skipped node, and catches up', async (onSkipped) => {
    const sim = simulation();
    cordon(sim, 'B');
    await hand(sim, maintenance('*', { checks }, { onSkipped }));
    const controller = start(sim);
    await sim.pass(60 * MINUTE);
    expect(controller.run()).toMatchObject({ state: 'waiting', doneAt: undefined, nodes: { done: 2, skipped: 1 } });
    expect([controller.reports.length, controller.log.filter((line) => /: (halted|done)/.test(line))]).toEqual([1, []]);

    open(sim, 'B');
    await controller.until('done', 'patch', 5 * MINUTE);
    expect(ranOn(sim)).toEqual(['A', 'C', 'B']);
  });

  test('takes the next firing, though a node stays cordoned', async () => {
    const sim = simulation();
    cordon(sim, 'B');
    await hand(sim, maintenance('*', {}, { schedule: { cron: '@hourly' } }));
    const controller = start(sim);
    await sim.pass(150 * MINUTE);

    expect([ranOn(sim).sort(), controller.run()]).toMatchObject([['A', 'A', 'C', 'C'], { state: 'waiting' }]);
  });

  test('refuses a source that matches nothing, until a node does', async () => {
    const sim = simulation();
    const controller = new SimulatedController(sim, { sources: [maintenance('Z*')] });
    await controller.until('refused');
    sim.world.addNode({ name: 'Z' });
    await untilActs(sim);
    await controller.until('done');
  });

  test('drains a node again that got work while it was open', async () => {
    const sim = simulation();
    const controller = new SimulatedController(sim, { sources: [drain('A')] });
    await controller.until('done', 'retire');
    open(sim, 'A');
    const web = sim.deploy(service('web'), ['A']);
    cordon(sim, 'A');
    await sim.pass(5 * MINUTE);

    expect([homes(web).includes('A'), controller.run('retire')?.state]).toEqual([false, 'done']);
  });
});
