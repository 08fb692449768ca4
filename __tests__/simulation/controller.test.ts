// The controller on virtual time, which starts on a Monday at noon.
import { withdraw } from '../../lib/executor/operations/hand-over';
import { handoverPlace } from '../../lib/journal/controller-places';
import { packHandover } from '../../lib/journal/handovers';
import { ApiAnswer } from '../support/simulator/api';
import {
  closedNodes,
  drain,
  expectClean,
  inject,
  maintenance,
  MINUTE,
  outcome,
  ranOn,
  SECOND,
  simulation,
  untilActs,
} from '../support/simulator/cases';
import { hand, SimulatedController } from '../support/simulator/controller';
import { writeVariable } from '../support/simulator/nomad/variables';
import type { Simulation } from '../support/simulator/simulation';
import { OPERATOR } from '../support/simulator/state';
import { service } from '../support/simulator/workloads';

const HOUR = 60 * MINUTE;
const ALL = ['A', 'B', 'C'];
const hourly = { schedule: { cron: '0 * * * *' } };

const failOn = (sim: Simulation, name: string) =>
  (sim.world.scriptOn = (node) => (node.name === name ? 'echo no space left; exit 7' : undefined));

async function leading(sim: Simulation, options?: ConstructorParameters<typeof SimulatedController>[1]) {
  const controller = new SimulatedController(sim, options);
  await sim.until(() => controller.overview.leads);
  return controller;
}

const takeBack = (sim: Simulation, name = 'patch') =>
  sim.finish(sim.start(name, (services) => withdraw(services, name)));

describe('a run that is handed over', () => {
  test('waits for its window, runs once on each node, and names who deployed it', async () => {
    const sim = simulation();
    sim.deploy(service('web', { count: 2 }));
    const controller = await leading(sim);

    expect(outcome(await hand(sim, maintenance('*', { window: { start: '14:00', end: '16:00' } })))).toBe('done');
    await sim.pass(HOUR);

    expect(controller.run()).toMatchObject({ state: 'waiting', nodes: { done: 0, left: 3 } });
    expect(controller.run()?.why).toMatch(/it goes on at 2026-01-05T14:00:00Z$/);
    expect([ranOn(sim), closedNodes(sim), controller.reports]).toEqual([[], [], []]);
    await controller.until('done');
    expect([ranOn(sim).sort(), controller.news]).toEqual([ALL, ['done']]);
    expect((await sim.status('patch')).runs[0]).toMatchObject({
      controller: { state: 'done' },
      startedBy: { by: { user: 'ada', controller: 'controller#1' } },
    });
    await expectClean(sim);
  });

  test('does the reviewed nodes first, and then those that have joined', async () => {
    const sim = simulation();
    expect((await hand(sim, maintenance('*'))).findings).toMatchObject([{ code: 'no-controller' }]);
    sim.world.addNode({ name: '0-early' });
    const controller = await leading(sim);

    await controller.until('done');
    expect(ranOn(sim)).toEqual([...ALL, '0-early']);

    sim.world.addNode({ name: 'late' });
    await sim.pass(5 * MINUTE);
    expect([ranOn(sim).slice(4), controller.run()?.state]).toEqual([['late'], 'done']);
  });

  test('is refused for a risk that the review did not show, says so once, and goes on when it is gone', async () => {
    const sim = simulation();
    await hand(sim, maintenance('*'));
    const solo = sim.deploy(service('solo', { count: 1 }), ['B']);
    const controller = await leading(sim);
    await sim.pass(HOUR);

    expect(controller.run()).toMatchObject({
      state: 'refused',
      why: expect.stringMatching(/did not show that .*solo/),
    });
    expect([ranOn(sim), controller.news, controller.reports.length, solo.allocs.size]).toEqual([[], ['refused'], 1, 1]);

    await hand(sim, maintenance('*'));
    await controller.until('done');
    expect(ranOn(sim).sort()).toEqual(ALL);
  });

  test('is refused while its token may not read the nodes, says so once, and then goes on', async () => {
    const sim = simulation();
    await hand(sim, maintenance('*'));
    inject(sim, /GET \/v1\/nodes/, { answer: new ApiAnswer(403, 'Permission denied') }, Infinity);
    const controller = await leading(sim);
    await sim.pass(30 * MINUTE);
    expect([controller.run()?.state, controller.news]).toEqual(['refused', [expect.stringContaining('403')]]);

    sim.network.interceptors.length = 0;
    await controller.until('done');
    expect(ranOn(sim)).toEqual(ALL);
  });

  test('stays halted by a failed node, under the next leader too, until a person acts', async () => {
    const sim = simulation();
    failOn(sim, 'B');
    const first = await leading(sim);
    await hand(sim, maintenance('*'));
    await first.until('halted');
    first.kill();
    const second = await leading(sim);
    await sim.pass(HOUR);

    expect([ranOn(sim), second.reports]).toEqual([['A', 'B'], []]);
    expect(second.run()).toMatchObject({
      state: 'halted',
      remedy: expect.stringContaining('retry patch B'),
      nodes: { done: 1, failed: 1, left: 1 },
    });

    failOn(sim, 'nobody');
    await sim.retry('patch');
    await second.until('running', 'patch', 10 * SECOND);
    await second.until('done');
    expect(ranOn(sim)).toEqual(['A', 'B', 'B', 'C']);
  });

  test('stays halted by a check, though no node has failed', async () => {
    const sim = simulation();
    const controller = await leading(sim, { allowances: { addresses: ['http://alerts.invalid'] } });
    await hand(sim, maintenance('*', { checks: [{ name: 'alerts', http: 'http://alerts.invalid/', timeout: '1m' }] }));
    await untilActs(sim);
    sim.world.failingChecks.set('alerts', sim.world.time.now);
    await controller.until('halted');
    sim.world.failingChecks.clear();
    await sim.pass(HOUR);
    expect([ranOn(sim), controller.run()?.state]).toEqual([['A'], 'halted']);

    await sim.retry('patch');
    await controller.until('done');
    expect(ranOn(sim)).toEqual(ALL);
  });

  test('waits for an approval and for a pause without making passes', async () => {
    const sim = simulation();
    const controller = await leading(sim);
    await hand(sim, maintenance('*', { canaryNodes: 1, approval: 'canary' }));
    await controller.until('paused');
    await sim.pass(HOUR);
    expect([ranOn(sim), controller.reports.length]).toEqual([['A'], 1]);
    expect(controller.run()?.remedy).toBe('run `nomad-maintenance resume patch`, and the controller goes on');

    await sim.resume('patch');
    await untilActs(sim, 2);
    await sim.pause('patch');
    await sim.pass(HOUR);
    expect([ranOn(sim), controller.run()?.why]).toEqual([['A', 'B'], 'ada@deployer has paused it']);

    await sim.resume('patch');
    await controller.until('done');
    expect([ranOn(sim), controller.reports.length]).toEqual([ALL, 3]);
  });

  test('spends maxDuration once in each window', async () => {
    const sim = simulation();
    const controller = await leading(sim);
    const manifest = maintenance('A B', {
      maxDuration: '2s',
      window: [
        { start: '11:00', end: '13:00' },
        { start: '13:30', end: '15:00' },
      ],
    });
    await hand(sim, manifest);
    await sim.pass(10 * MINUTE);
    await hand(sim, manifest);
    await sim.pass(10 * MINUTE);
    expect([ranOn(sim), controller.run()?.why]).toEqual([
      ['A'],
      'maxDuration is spent; it goes on at 2026-01-05T13:30:00Z',
    ]);
    await controller.until('done');
    expect(ranOn(sim)).toEqual(['A', 'B']);
  });

  test('keeps no more nodes out than its budget', async () => {
    const sim = simulation();
    const controller = await leading(sim);
    await hand(sim, maintenance('A B', {}, { keepIneligible: true }));
    await sim.pass(HOUR);
    expect([ranOn(sim), controller.run()?.state, controller.reports.length]).toEqual([['A'], 'paused', 1]);
    await sim.release('patch');
    await controller.until('done');
    expect([ranOn(sim), closedNodes(sim)]).toEqual([['A', 'B'], ['B']]);
  });

  test.each(['before it begins', 'in mid-roll'])('stays aborted %s', async (when) => {
    const sim = simulation();
    const controller = await leading(sim);
    const window = { start: when === 'in mid-roll' ? '11:00' : '12:30', end: '16:00' };
    await hand(sim, maintenance('*', { window }));
    if (when === 'in mid-roll') await untilActs(sim);
    await sim.abort('patch');
    await sim.pass(HOUR);
    expect([ranOn(sim), controller.run()?.state]).toEqual([when === 'in mid-roll' ? ['A'] : [], 'halted']);

    await sim.retry('patch');
    await controller.until('done');
    expect(ranOn(sim)).toEqual(ALL);
  });

  test.each([
    ['maintenance', maintenance],
    ['drain', drain],
  ])('an aborted %s stays so after a release that has nothing to release', async (_, kind) => {
    const sim = simulation();
    const controller = await leading(sim);
    await hand(sim, kind('A', { window: { start: '12:30', end: '16:00' } }, { name: 'patch' }));
    await sim.abort('patch');

    await sim.release('patch');
    await sim.pass(HOUR);

    expect([ranOn(sim), closedNodes(sim), controller.run()?.state]).toEqual([[], [], 'halted']);
  });

  test('is not called a drain by release --done before it has begun', async () => {
    const sim = simulation();
    await hand(sim, maintenance('*'));

    expect((await sim.release('patch', { done: true })).summary).toBe('it holds no node, so nothing was changed');
  });

  test('when withdrawn, finishes the node in flight and starts no other', async () => {
    const sim = simulation();
    const controller = await leading(sim);
    await hand(sim, maintenance('*'));
    await untilActs(sim);
    expect([outcome(await takeBack(sim)), closedNodes(sim)]).toEqual(['done', []]);
    await sim.pass(10 * MINUTE);

    expect([ranOn(sim), controller.overview.runs]).toEqual([['A'], []]);
    expect([...sim.world.store.variables.keys()].filter((key) => key.includes('-controller/'))).toEqual([
      'default:nomad-maintenance-controller/leader',
    ]);
    await expectClean(sim);
  });

  test('a withdrawal fails, and names the node, if the leader dies before it has returned it', async () => {
    const sim = simulation();
    const controller = await leading(sim);
    await hand(sim, maintenance('*'));
    await untilActs(sim);
    controller.kill();

    expect(outcome(await takeBack(sim))).toMatch(/^halted: patch is withdrawn, but the controller has not returned A/);
    expect(outcome(await takeBack(sim))).toMatch(/^halted/);
    await sim.abort('patch');
    expect([outcome(await takeBack(sim)), closedNodes(sim)]).toEqual(['done', []]);
  });

  test('an apply that carries it out itself stops the roll first', async () => {
    const sim = simulation();
    await leading(sim);
    await hand(sim, maintenance('*', {}, { revision: 'bad' }));
    await untilActs(sim);
    expect(outcome(await sim.apply(maintenance('*', {}, { revision: 'good' })))).toBe('done');
    await sim.pass(10 * MINUTE);
    expect(sim.world.acts.map(({ node, revision }) => `${node.name} ${revision}`)).toEqual([
      'A bad',
      'A good',
      'B good',
      'C good',
    ]);
  });

  test('a halt outlives a leader that is killed while a script still runs, and an unchanged deploy', async () => {
    const sim = simulation();
    const options = { allowances: { addresses: ['http://alerts.invalid'] } };
    const first = await leading(sim, options);
    sim.world.scriptOn = (node) => (node.name === 'A' ? 'sleep 600' : undefined);
    const checks = [{ name: 'alerts', http: 'http://alerts.invalid/', timeout: '1m' }];
    const manifest = maintenance('*', { strategy: 'continuous', maxUnavailable: 2, canaryNodes: 0, checks });
    await hand(sim, manifest);
    await untilActs(sim, 2);
    sim.world.failingChecks.set('alerts', sim.world.time.now);
    await sim.pass(3 * MINUTE);
    sim.world.failingChecks.clear();
    first.kill();
    const second = await leading(sim, options);
    await second.until('halted');
    await hand(sim, manifest);
    await sim.pass(10 * MINUTE);

    expect([ranOn(sim).sort(), closedNodes(sim), second.news]).toEqual([['A', 'B'], [], ['halted']]);
    expect(second.run()).toMatchObject({ state: 'halted', why: expect.stringContaining('alerts') });
    await sim.retry('patch');
    await second.until('done');
    expect(ranOn(sim).sort()).toEqual(ALL);
  });

  test('a reviewed node that no longer matches does not halt it', async () => {
    const sim = simulation({ nodes: ['A', 'B'].map((name) => ({ name, meta: { role: 'worker' } })) });
    await hand(sim, maintenance('*', {}, { nodes: { meta: { role: 'worker' } }, onSkipped: 'fail' }));
    sim.world.setMeta(sim.world.node('B'), { role: 'other' });
    await sim.until(() => sim.world.node('B').meta.role === 'other');
    const controller = await leading(sim);
    await controller.until('done');
    expect(ranOn(sim)).toEqual(['A']);
  });

  test('when withdrawn in its grace, evicts nothing', async () => {
    const sim = simulation();
    const web = sim.deploy(service('web', { count: 2 }), ['A', 'B']);
    const controller = await leading(sim);
    await hand(sim, maintenance('A', { grace: '30m' }));
    await sim.pass(5 * MINUTE);
    expect(closedNodes(sim)).toEqual(['A']);
    await takeBack(sim);
    await sim.pass(HOUR);

    expect([ranOn(sim), web.allocs.size, controller.overview.runs]).toEqual([[], 2, []]);
    await expectClean(sim);
  });

  test('when deployed anew in mid-roll, goes over to the new revision', async () => {
    const sim = simulation();
    const controller = await leading(sim);
    await hand(sim, maintenance('*', {}, { revision: 'one' }));
    await untilActs(sim);
    await hand(sim, maintenance('*', {}, { revision: 'two' }));
    await sim.pass(HOUR);
    expect([ranOn(sim), controller.run()]).toMatchObject([['A', ...ALL], { state: 'done', revision: 'two' }]);
  });

  test('a drain that a person has released is not made again until resume', async () => {
    const sim = simulation();
    const controller = await leading(sim);
    await hand(sim, drain('A'));
    await controller.until('done', 'retire');
    await sim.release('retire');
    await sim.pass(HOUR);
    expect([closedNodes(sim), controller.run('retire')?.state]).toEqual([[], 'paused']);

    await sim.resume('retire');
    await controller.until('done', 'retire');
    expect(closedNodes(sim)).toEqual(['A']);
  });
});

describe('a schedule', () => {
  test('makes each firing a revision, and runs nothing before the first', async () => {
    const sim = simulation();
    const controller = await leading(sim);
    await sim.pass(MINUTE);
    await hand(sim, maintenance('*', {}, hourly));
    await sim.pass(50 * MINUTE);
    expect([ranOn(sim), controller.run()]).toMatchObject([
      [],
      { state: 'scheduled', nextFiring: Date.UTC(2026, 0, 5, 13) },
    ]);

    await sim.pass(100 * MINUTE);
    expect(ranOn(sim)).toEqual([...ALL, ...ALL]);
    expect(controller.reports.map(({ revision }) => revision)).toEqual(['2026-01-05T13:00Z', '2026-01-05T14:00Z']);
  });

  test('counts missed firings as one', async () => {
    const sim = simulation();
    await hand(sim, maintenance('*', {}, hourly));
    const first = await leading(sim);
    await first.until('scheduled');
    first.kill();
    await sim.pass(5.5 * HOUR);
    await hand(sim, maintenance('*', {}, hourly));
    const controller = await leading(sim);
    await sim.pass(20 * MINUTE);
    expect([ranOn(sim), controller.run()?.revision]).toEqual([ALL, '2026-01-05T17:00Z']);
  });

  test('skips and reports firings while a node has failed, and a mended job finishes that firing', async () => {
    const sim = simulation();
    failOn(sim, 'B');
    const controller = await leading(sim);
    await hand(sim, maintenance('*', {}, hourly));
    await sim.pass(3.5 * HOUR);

    expect([ranOn(sim), controller.run()]).toMatchObject([['A', 'B'], { state: 'halted', skipped: { inARow: 2 } }]);
    expect(controller.news).toEqual([
      'halted',
      ...['14', '15'].map((hour) =>
        expect.stringMatching(`^the firing of 2026-01-05T${hour}:00:00Z is skipped, since .*B failed.*retry patch B`),
      ),
    ]);

    failOn(sim, 'nobody');
    // A changed job asks for another try.
    sim.checkers.once.ask('patch', ['B']);
    await hand(sim, maintenance('*', {}, { ...hourly, job: { script: 'sleep 4' } }));
    await controller.until('done');
    expect([ranOn(sim).slice(2).sort(), controller.run()?.revision]).toEqual([ALL, '2026-01-05T13:00Z']);
  });

  test('skips a firing that comes while the last is still running, or while it is paused', async () => {
    const sim = simulation();
    const controller = await leading(sim);
    await hand(sim, maintenance('*', { waveInterval: '40m' }, hourly));
    await sim.pass(2.5 * HOUR);
    expect([ranOn(sim), controller.run()]).toMatchObject([
      ALL,
      { state: 'done', skipped: { at: Date.UTC(2026, 0, 5, 14) } },
    ]);

    await sim.pause('patch');
    await sim.pass(HOUR);
    expect([ranOn(sim), controller.run()?.skipped?.inARow]).toEqual([ALL, 2]);
  });

  test('does not take added nodes before its next firing', async () => {
    const sim = simulation();
    const controller = await leading(sim);
    await hand(sim, maintenance('A', {}, hourly));
    await controller.until('done');
    await hand(sim, maintenance('*', {}, hourly));
    await sim.pass(10 * MINUTE);
    expect([ranOn(sim), controller.run()?.state]).toEqual([['A'], 'scheduled']);
  });

  test('is halted, and not merely scheduled, while an earlier revision has a failed node', async () => {
    const sim = simulation();
    failOn(sim, 'A');
    await sim.apply(maintenance('*'));
    const controller = await leading(sim);
    await hand(sim, maintenance('*', {}, hourly));
    await sim.pass(70 * MINUTE);
    expect([ranOn(sim), controller.run()]).toMatchObject([['A'], { state: 'halted', skipped: { inARow: 1 } }]);
    await sim.release('patch');
    await controller.until('scheduled');
  });

  test('does not run a changed job before its next firing', async () => {
    const sim = simulation();
    const controller = await leading(sim);
    await hand(sim, maintenance('*', {}, hourly));
    await controller.until('done');
    await hand(sim, maintenance('*', {}, { ...hourly, job: { script: 'sleep 4' } }));
    await sim.pass(30 * MINUTE);
    expect([ranOn(sim), controller.run()?.state]).toEqual([ALL, 'scheduled']);
    await controller.until('done');
    expect(ranOn(sim)).toEqual([...ALL, ...ALL]);
  });
});

describe('a source', () => {
  test('does not go on with a run that halted in the hands of a person', async () => {
    const sim = simulation();
    const source = maintenance('*', { checks: [{ name: 'alerts', http: 'http://alerts.invalid/', timeout: '1m' }] });
    const byHand = sim.startApply(source);
    await untilActs(sim);
    const controller = await leading(sim, { sources: [source] });
    sim.world.failingChecks.set('alerts', sim.world.time.now);
    expect((await sim.finish(byHand)).outcome).toBe('halted');
    sim.world.failingChecks.clear();
    await sim.pass(10 * MINUTE);
    expect([ranOn(sim), controller.run()?.state]).toEqual([['A'], 'halted']);
  });

  test('does not undo a rollback to the revision that it found', async () => {
    const sim = simulation();
    const good = maintenance('A', {}, { revision: 'good' });
    await sim.apply(good);
    const controller = await leading(sim, { sources: [{ ...good, revision: 'bad' }] });
    await controller.until('done');
    sim.checkers.once.ask('patch');
    await sim.apply(good);
    await sim.pass(10 * MINUTE);
    expect([sim.world.acts.map(({ revision }) => revision), controller.run()?.state]).toEqual([
      ['good', 'bad', 'good'],
      'halted',
    ]);
  });

  test.each([
    ['pause', 'paused'],
    ['abort', 'halted'],
  ] as const)('that has never run obeys %s', async (order, state) => {
    const sim = simulation();
    const controller = await leading(sim, {
      sources: [maintenance('*', { window: { start: '12:10', end: '16:00' } })],
    });
    await sim.pass(MINUTE);
    expect(outcome(await sim[order]('patch'))).toBe('done');
    await sim.pass(20 * MINUTE);
    expect([ranOn(sim), controller.run()?.state]).toEqual([[], state]);
  });

  test('may use the machine, cannot be handed over, and does not undo a later revision that a person ran', async () => {
    const sim = simulation();
    const source = maintenance('*', {}, { revision: 'one', hooks: { afterReturn: 'true' } });
    const controller = await leading(sim, { sources: [source] });
    await controller.until('done');
    expect(outcome(await hand(sim, maintenance('*')))).toMatch(/^refused: the controller has patch from a source/);

    expect(outcome(await sim.apply({ ...source, revision: 'two' }))).toBe('done');
    await sim.pass(HOUR);
    expect(ranOn(sim)).toEqual([...ALL, ...ALL]);
    expect(controller.run()).toMatchObject({
      state: 'halted',
      why: expect.stringMatching(/^ada@deployer has run another revision/),
    });

    controller.process.cancel();
    const next = await leading(sim, { sources: [{ ...source, revision: 'three' }] });
    await next.until('done');
    expect(ranOn(sim)).toHaveLength(9);
  });
});

describe('what is stored by hand', () => {
  const store = (sim: Simulation, name: string, items: Record<string, string>) =>
    writeVariable(sim.world, { ...handoverPlace(name), items }, undefined, OPERATOR);
  const forged = (name: string, more: object) =>
    packHandover(name, {
      ...{ by: { host: 'elsewhere' }, at: 0, review: { nodes: [], risks: [] } },
      manifest: { ...maintenance('*'), name, runBy: 'controller', ...more },
    });

  test('is never run if it is damaged or asks too much, and stops no other run', async () => {
    const sim = simulation();
    store(sim, 'garbled', { format: '1', name: 'garbled', run: 'not base64' });
    store(sim, 'hooked', forged('hooked', { hooks: { beforeDrain: 'cat /etc/shadow' } }));
    store(sim, 'nosy', forged('nosy', { notify: [{ urlEnv: 'NOMAD_TOKEN' }] }));
    store(sim, 'reader', forged('reader', { job: { scriptFile: '/etc/shadow' } }));
    store(sim, 'renamed', forged('renamed', { name: 'patch' }));
    const controller = await leading(sim);
    await hand(sim, maintenance('*'));
    await controller.until('done');

    expect(
      Object.fromEntries(controller.overview.runs.map(({ name, state, why }) => [name, `${state}: ${why}`])),
    ).toEqual({
      garbled: expect.stringMatching(/^invalid: .* cannot be read/),
      hooked: expect.stringMatching(/^invalid: hooks runs a command/),
      nosy: expect.stringMatching(/^invalid: notify reads the controller's variable NOMAD_TOKEN/),
      patch: 'done: undefined',
      reader: expect.stringMatching(/^invalid: .* names a file/),
      renamed: expect.stringMatching(/^invalid: .* is named patch/),
    });
    expect([ranOn(sim), controller.reports.length]).toEqual([ALL, 1]);
  });

  test('a deploy is refused for what the controller does not allow', async () => {
    const sim = simulation();
    await leading(sim);
    const report = await hand(sim, maintenance('*', {}, { hooks: { beforeDrain: 'true' } }));
    expect([report.outcome, report.findings[0]?.remedy]).toEqual([
      'refused',
      expect.stringContaining('--allow-local-commands'),
    ]);
  });
});

describe('several controllers', () => {
  test.each([5, 9, 14, 20, 27, 35])('the other goes on when the leader is killed %d s into a run', async (seconds) => {
    const sim = simulation({ seed: seconds });
    sim.deploy(service('web', { count: 2 }));
    const first = await leading(sim);
    const second = new SimulatedController(sim);
    await hand(sim, maintenance('*', { overlap: false }, { job: { script: 'sleep 10' } }));
    await sim.pass(seconds * SECOND);
    expect([first.run()?.state, second.overview.leader, second.healthy]).toEqual(['running', 'controller#1', true]);
    first.kill();

    await second.until('done');
    expect(ranOn(sim).sort()).toEqual(ALL);
    await expectClean(sim);
  });

  test('one that is stopped hands over within seconds, and tells no webhook of it', async () => {
    const sim = simulation();
    const first = await leading(sim);
    const second = new SimulatedController(sim);
    await hand(sim, maintenance('*'));
    await untilActs(sim);
    first.process.cancel();
    await sim.finish(first.process);

    await second.until('running', 'patch', 15 * SECOND);
    await second.until('done');
    expect([ranOn(sim), first.news, second.news]).toEqual([ALL, [], ['done']]);
  });

  test('a leader that was frozen stands down', async () => {
    const sim = simulation();
    const first = await leading(sim);
    const second = new SimulatedController(sim);
    first.process.link.freeze(5 * MINUTE);
    await sim.pass(7 * MINUTE);
    expect([first.overview.leads, second.overview.leads]).toEqual([false, true]);
  });
});

test('it outlasts an outage of Nomad, and is unhealthy during it', async () => {
  const sim = simulation();
  const controller = await leading(sim);
  await hand(sim, maintenance('*'));
  await untilActs(sim);
  sim.network.interceptors.push(() => ({ answer: 'reset' }));
  sim.network.breakStreams('reset');
  await sim.pass(20 * MINUTE);
  expect([controller.healthy, controller.overview.trouble]).toEqual([
    false,
    expect.stringMatching(/^cannot reach Nomad/),
  ]);

  sim.network.interceptors.length = 0;
  await controller.until('done');
  expect([ranOn(sim), controller.healthy]).toEqual([ALL, true]);
  await expectClean(sim);
});

test('a list that comes back empty withdraws nothing', async () => {
  const sim = simulation();
  const controller = await leading(sim);
  await hand(sim, maintenance('*', {}, hourly));
  await controller.until('scheduled');
  const emptied = inject(
    sim,
    /GET \/v1\/vars/,
    { applies: true, answer: (real) => new ApiAnswer(200, '[]', real.headers) },
    8,
  );
  await sim.pass(10 * MINUTE);
  expect([emptied.length, controller.log.filter((line) => line.includes('withdrawn'))]).toEqual([8, []]);
});

test('idle, it makes a few requests a minute however many runs it has', async () => {
  const sim = simulation();
  const controller = await leading(sim);
  for (const name of ['one', 'two', 'three']) await hand(sim, maintenance('*', {}, { name }));
  await hand(sim, maintenance('*', { window: { start: '02:00', end: '04:00' } }));
  await sim.pass(30 * MINUTE);
  expect(controller.overview.runs.map(({ state }) => state)).toEqual(['done', 'waiting', 'done', 'done']);

  const before = sim.network.exchanges.length;
  await sim.pass(HOUR);
  expect((sim.network.exchanges.length - before) / 60).toBeLessThan(10);
});
