// A report, and any controller's page, is true of the whole revision.
import { pageOf } from '../../lib/cli/serve/pages';
import { Onlooker } from '../../lib/controller/onlooker';
import { forget } from '../../lib/executor/operations/forget';
import type { RunReport } from '../../lib/model/events';
import { isRefusal } from '../../lib/model/finding';
import type { PastTurn } from '../../lib/model/history';
import { downMsOf, gapCountOf, lowestOf, type Story } from '../../lib/model/story';
import { render } from '../../lib/report/lines';
import { controllerPage, type Timeline } from '../../lib/report/page';
import { reportMarkdown } from '../../lib/report/run-markdown';
import { reportLines } from '../../lib/report/run-text';
import { statusLines } from '../../lib/report/status';
import { reportPageOf, timelineOf } from '../support/pages';
import {
  countMoves,
  eventsOf,
  maintenance,
  MINUTE,
  outcome,
  SECOND,
  serving,
  simulation,
  untilActs,
  untilStep,
} from '../support/simulator/cases';
import { hand, SimulatedController } from '../support/simulator/controller';
import { setSick } from '../support/simulator/hosts/health';
import type { Simulation } from '../support/simulator/simulation';
import { service } from '../support/simulator/workloads';

const PATCH = maintenance('*', { surge: 'none', rebalance: false }, { revision: 'one', job: { script: 'sleep 20' } });

const failOn = (sim: Simulation, name?: string) =>
  (sim.world.scriptOn = (node) => (node.name === name ? 'sleep 20; exit 7' : undefined));
const told = ({ turns }: Story) => turns.map(({ name, result, byHand }) => `${name} ${byHand ? 'by hand' : result}`);
const movesIn = ({ turns, inFlight }: Story) => [...turns, ...inFlight].reduce((n, { moves = 0 }) => n + moves, 0);
const textsOf = (report: RunReport) => [render(reportLines(report)), reportMarkdown(report)];
const secondsIn = ({ steps = [] }: PastTurn, name: string) =>
  steps.reduce((ms, { step, startedAt, endedAt = NaN }) => ms + (step === name ? endedAt - startedAt : 0), 0) / SECOND;

function fleet() {
  const sim = simulation();
  const web = sim.deploy(service('web', { count: 3, check: 'nomad' }), ['A', 'B', 'C']);
  sim.deploy(service('solo', { startDelay: 4 }), ['A']);
  return { sim, web, moves: countMoves(sim) };
}

test('after a retry, the report has the failure, every move, and the times and reboots of earlier nodes', async () => {
  const { sim, moves } = fleet();
  const manifest = { ...PATCH, job: { script: 'sleep 20', reboot: {} } };
  failOn(sim, 'B');
  const halted = await sim.apply(manifest);
  expect(halted.findings.find(({ code }) => code === 'node-failed')?.remedy).toContain('then apply again');
  failOn(sim);
  await sim.retry('patch');

  const process = sim.startApply(manifest);
  const report = await sim.finish(process);

  const story = report.story!;
  expect(told(story).sort()).toEqual(['A done', 'B done', 'B failed', 'C done']);
  expect([movesIn(story), story.failed]).toEqual([moves(), []]);
  for (const turn of story.turns) {
    expect(secondsIn(turn, 'job')).toBeGreaterThanOrEqual(20);
    expect(secondsIn(turn, 'job')).toBeLessThan(30);
    expect([turn.rebooted, turn.exitCode]).toEqual(turn.result === 'done' ? [true, undefined] : [false, 7]);
  }
  for (const text of textsOf(report)) expect(text).toContain(`3 reboots, ${moves()} moves, 1 failure in all`);
  for (const text of textsOf(report)) expect(text).toContain('an earlier try');
  expect(reportPageOf(process.events)).toContain('failed once before');
});

test.each(['move', 'settle', 'job', 'return'] as const)('a kill at %s loses no move and no gap', async (step) => {
  const { sim, moves } = fleet();
  const manifest = { ...PATCH, nodes: { names: ['A'] } };
  const first = sim.startApply(manifest);
  await untilStep(sim, first, step);
  if (step === 'move') await sim.until(() => moves() > 0);
  await sim.pass(400);
  first.link.kill();

  const { story } = await sim.apply(manifest);

  expect([told(story!), movesIn(story!), moves()]).toEqual([['A done'], 2, 2]);
  expect(story!.turns[0]!.steps!.map((each) => each.step)).toEqual(expect.arrayContaining(['move', 'job', 'return']));
  const solo = story!.services.find(({ job }) => job === 'default/solo')!;
  expect([gapCountOf(solo), solo.gaps[0]?.endedAt]).toEqual([1, expect.any(Number)]);
});

test('a gap that ends while no process runs is as long as it was, however late the next one comes', async () => {
  const sim = simulation();
  const solo = sim.deploy(service('solo', { check: 'nomad', startDelay: 30, minHealthyTime: 10 }), ['A']);
  const manifest = { ...PATCH, policy: { ...PATCH.policy, overlap: false }, nodes: { names: ['A'] } };
  const first = sim.startApply(manifest);
  await untilStep(sim, first, 'settle');
  await sim.pass(2 * SECOND);
  first.link.kill();
  await sim.until(() => serving(solo).length === 1);
  await sim.pass(30 * MINUTE);

  const { story, endedAt } = await sim.apply(manifest);

  const seconds = downMsOf(story!.services[0]!, endedAt) / SECOND;
  expect(seconds).toBeGreaterThanOrEqual(39);
  expect(seconds).toBeLessThan(50);
});

test('the gaps of every process count, and so do the moves of a node that was put back', async () => {
  const sim = simulation();
  const solo = sim.deploy(service('solo', { startDelay: 30 }), ['A']);
  const moves = countMoves(sim);
  const manifest = { ...PATCH, policy: { ...PATCH.policy, overlap: false, cordon: 'wave' }, nodes: { names: ['A'] } };
  const first = sim.startApply(manifest);
  await untilStep(sim, first, 'settle');
  await sim.pass(2 * SECOND);
  first.cancel();
  await sim.finish(first);
  await sim.until(() => serving(solo).length === 1);
  await sim.pass(MINUTE);

  const report = await sim.apply({ ...manifest, nodes: { names: ['*'] } });

  expect([outcome(report), movesIn(report.story!)]).toEqual(['done', moves()]);
  expect(moves()).toBeGreaterThan(1);
  expect(gapCountOf(report.story!.services[0]!)).toBe(moves());
  for (const text of textsOf(report)) expect(text).toContain(`no healthy copy ${moves()} times`);
});

test.each([true, false])('with drain %s, a service that fails its checks for 31 s is drawn as down', async (drain) => {
  const sim = simulation();
  const web = sim.deploy(service('web', { count: 3, check: 'nomad', startDelay: 5, minHealthyTime: 10 }), [
    'A',
    'B',
    'C',
  ]);
  const process = sim.startApply(maintenance('*', { overlap: false }, { drain, job: { script: 'sleep 1' } }));
  await untilStep(sim, process, drain ? 'settle' : 'job');
  if (drain) await sim.until(() => serving(web).filter(({ node }) => node.name !== 'A').length === 3);
  const copies = serving(web);
  for (const copy of copies) setSick(sim.world, copy, true);
  await sim.pass(31 * SECOND);
  for (const copy of copies) setSick(sim.world, copy, false);

  const report = await sim.finish(process);

  const [seen] = report.story!.services;
  expect([outcome(report), lowestOf(seen!.points).healthy, seen!.points.at(-1)?.healthy]).toEqual(['done', 0, 3]);
  expect(Math.abs(downMsOf(seen!, report.endedAt) - 31 * SECOND)).toBeLessThan(10 * SECOND);
  expect(reportPageOf(process.events)).toMatch(/none healthy for \d+s/);
});

test('a node that is released as done reads as mended by hand, after its failure', async () => {
  const { sim } = fleet();
  failOn(sim, 'B');
  await sim.apply(PATCH);
  await sim.release('patch', { done: true });

  const report = await sim.apply(PATCH);

  expect(told(report.story!).filter((each) => each.startsWith('B'))).toEqual(['B failed', 'B by hand']);
  expect(report.earlier?.find(({ name }) => name === 'B')).toMatchObject({ byHand: true });
  for (const text of textsOf(report)) expect(text).toMatch(/1 node mended by hand.*done by hand/s);
  const rows = render(statusLines(await sim.status('patch'), Date.now(), true)).split('\n');
  const hasTime = (name: string) => /\d\d:\d\d/.test(rows.find((row) => row.trim().startsWith(`${name} `))!);
  expect(['A', 'B'].map(hasTime)).toEqual([true, false]);
});

test.each(['a new revision', 'a name that is forgotten and used again'])('%s starts a new story', async (how) => {
  const { sim } = fleet();
  failOn(sim, 'B');
  await sim.apply({ ...PATCH, nodes: { names: ['B'] } });
  await sim.release('patch');
  failOn(sim);
  if (how !== 'a new revision') await sim.finish(sim.start('patch', (services) => forget(services, 'patch')));
  const moves = countMoves(sim);

  const { story, startedAt } = await sim.apply({ ...PATCH, revision: how === 'a new revision' ? 'two' : 'one' });

  expect([told(story!).sort(), movesIn(story!)]).toEqual([['A done', 'B done', 'C done'], moves()]);
  expect(story!.services.flatMap(({ points }) => points).filter(({ time }) => time < startedAt)).toEqual([]);
});

test('the moves of rebalancing count too, also in a later report', async () => {
  const sim = simulation({ nodes: [{ name: 'A' }, { name: 'B' }] });
  sim.deploy(service('web', { count: 2 }), ['A', 'B']);
  const moves = countMoves(sim);
  const reports = [await sim.apply(maintenance('*')), await sim.apply(maintenance('*'))];
  expect(reports.map(({ story }) => story?.otherMoves)).toEqual([1, 1]);
  for (const text of reports.flatMap(textsOf)) expect(text).toContain(`${moves()} moves`);
});

test('afterReturn is a step of its own', async () => {
  const sim = simulation();
  const process = sim.startApply(maintenance('A', {}, { hooks: { afterReturn: 'true' } }));
  const { story } = await sim.finish(process);
  expect(eventsOf(process, 'step').at(-1)?.step).toBe('after-return');
  expect(secondsIn(story!.turns[0]!, 'after-return')).toBeGreaterThanOrEqual(0.9);
});

test('status calls a run queued while its process waits to begin', async () => {
  const sim = simulation();
  sim.startApply(maintenance('*', {}, { waitFor: { nodes: { names: ['later'] } } }));
  await sim.pass(5 * SECOND);
  expect(render(statusLines(await sim.status('patch'), Date.now(), false))).toContain('queued');
});

describe("a controller's page", () => {
  /** `passes` is what the controller's own process would hold. */
  async function look(sim: Simulation, controller: SimulatedController, passes = new Map<string, Timeline>()) {
    const seen = await sim.finish(sim.start('page', (services) => new Onlooker(services, controller).look()));
    const { overview, timelines } = await pageOf({ controller, onlooker: { look: async () => seen }, passes });
    const tracks = [...(timelines.get('patch')?.tracks.values() ?? [])];
    return {
      overview,
      story: seen.stories.get('patch')?.story,
      rows: tracks.map(({ name, result }) => `${name} ${result?.result ?? 'open'}`).sort(),
      refusals:
        timelines
          .get('patch')
          ?.findings.filter(isRefusal)
          .map(({ code }) => code) ?? [],
      html: controllerPage(overview, timelines, { now: overview.lastContact ?? 0 }),
    };
  }

  async function halted() {
    const { sim } = fleet();
    failOn(sim, 'A');
    const controller = new SimulatedController(sim);
    await hand(sim, { ...PATCH, nodes: { names: ['A'] } });
    await controller.until('halted');
    const pass = sim.processes.findLast((process) => eventsOf(process, 'node').length > 0)!;
    const passes = new Map([['patch', timelineOf(pass.events)]]);
    expect((await look(sim, controller, passes)).refusals).toEqual(['node-failed']);
    return { sim, controller, passes };
  }

  test('has the rows of a halted run on standby, and after a restart', async () => {
    const { sim, controller } = await halted();
    const other = new SimulatedController(sim);
    await sim.pass(MINUTE);
    const run = { name: 'patch', state: 'halted', revision: 'one', nodes: { failed: 1, done: 0 } };
    expect(await look(sim, other)).toMatchObject({ rows: ['A failed'], overview: { leads: false, runs: [run] } });

    controller.kill();
    await other.until('halted');

    expect(await look(sim, other)).toMatchObject({ rows: ['A failed'], overview: { leads: true, runs: [run] } });
  });

  test('keeps the moves and the time of a turn whose controller was killed during the script', async () => {
    const { sim, moves } = fleet();
    const [first, second] = [
      new SimulatedController(sim),
      await sim.pass(SECOND).then(() => new SimulatedController(sim)),
    ];
    await hand(sim, { ...PATCH, nodes: { names: ['A'] } });
    await untilActs(sim);
    await sim.pause('patch');
    first.kill();
    expect(await look(sim, second)).toMatchObject({ rows: ['A open'], overview: { runs: [{ pausing: {} }] } });
    await sim.resume('patch');
    await second.until('done');

    const { story, rows } = await look(sim, second);

    expect([rows, movesIn(story!), moves()]).toEqual([['A done'], 2, 2]);
    expect(secondsIn(story!.turns[0]!, 'job')).toBeGreaterThanOrEqual(20);
  });

  test('does not ask a person to resume a pass whose controller was stopped', async () => {
    const { sim } = fleet();
    const controller = new SimulatedController(sim);
    await hand(sim, { ...PATCH, nodes: { names: ['A'] } });
    await untilActs(sim);

    controller.process.cancel();
    await sim.finish(controller.process);

    const cancelled = controller.reports.at(-1)?.findings.find(({ code }) => code === 'cancelled');
    expect(cancelled?.remedy).toMatch(/controller .* goes on/);
    await new SimulatedController(sim).until('done');
  });

  test('drops the last pass once its failed node is released', async () => {
    const { sim, controller, passes } = await halted();
    await sim.pause('patch');
    await sim.release('patch');
    await sim.pass(MINUTE);
    const { refusals, rows } = await look(sim, controller, passes);
    expect([rows, refusals]).toEqual([['A released'], []]);
  });

  test.each(['two', 'one'])('has nothing of it while revision %s waits in its place', async (revision) => {
    const { sim, controller, passes } = await halted();
    if (revision === 'one') {
      await sim.pause('patch');
      await sim.release('patch');
      expect(outcome(await sim.finish(sim.start('patch', (services) => forget(services, 'patch'))))).toBe('done');
    }
    await hand(sim, maintenance('B', { window: { start: '20:00', end: '21:00' } }, { revision }));
    await sim.pass(MINUTE);
    const { html, refusals, rows } = await look(sim, controller, passes);
    expect([rows, refusals, html.includes('sleep 20')]).toEqual([[], [], false]);
  });
});
