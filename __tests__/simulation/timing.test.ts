// The options that decide when things happen.
import {
  closedNodes,
  drain,
  eventsOf,
  expectClean,
  homes,
  leases,
  maintenance,
  MINUTE,
  outcome,
  ranOn,
  record,
  SECOND,
  simulation,
  wavesOf,
} from '../support/simulator/cases';
import { setSick } from '../support/simulator/hosts/health';
import { register } from '../support/simulator/nomad/jobs';
import { OPERATOR } from '../support/simulator/state';
import { batch, service } from '../support/simulator/workloads';

const HOUR = 60 * MINUTE;

test.each(['none', 'nomad', 'consul'] as const)(
  "with %s checks, the next copy stops only after migrate's min_healthy_time, though update's is shorter",
  async (check) => {
    const sim = simulation({ consul: true });
    sim.deploy(service('web', { count: 2, check, minHealthyTime: 30, update: { MinHealthyTime: 1e9 } }), ['A', 'A']);
    const stops = record(sim, 'eviction');

    expect(outcome(await sim.apply(drain('A')))).toBe('done');

    expect(stops[1]!.at - stops[0]!.at).toBeGreaterThan(30 * SECOND);
  },
);

describe('window', () => {
  const berlin = { days: ['sat'], start: '22:00', end: '04:00', timeZone: 'Europe/Berlin' };

  test.each([
    ['just before it opens, in winter', '2026-01-10T20:59:00Z', 'paused'],
    ['as it opens, in winter', '2026-01-10T21:00:00Z', 'done'],
    ['as it opens, in summer', '2026-07-11T20:00:00Z', 'done'],
    ['after midnight, which still belongs to Saturday', '2026-01-11T02:30:00Z', 'done'],
    ["after Friday's midnight", '2026-01-10T02:30:00Z', 'paused'],
    ['at 03:59 on the night that loses an hour', '2026-03-29T01:59:00Z', 'done'],
    ['at 04:00 on the night that loses an hour', '2026-03-29T02:00:00Z', 'paused'],
    ['at 03:59 on the night that gains an hour', '2026-10-25T02:59:00Z', 'done'],
    ['at 04:00 on the night that gains an hour', '2026-10-25T03:00:00Z', 'paused'],
  ])('a run that starts %s', async (_, time, ending) => {
    const sim = simulation({ startTime: Date.parse(time) });

    expect((await sim.apply(maintenance('A', { window: berlin }))).outcome).toBe(ending);

    expect(ranOn(sim)).toEqual(ending === 'done' ? ['A'] : []);
  });

  test('a wave that is under way when it closes is finished, and a week later the rest', async () => {
    const sim = simulation({ startTime: Date.parse('2026-01-11T02:58:00Z') });
    const manifest = maintenance('A B', { window: berlin, cordon: 'group' }, { job: { script: 'sleep 300' } });

    expect((await sim.apply(manifest)).outcome).toBe('paused');
    expect(sim.world.acts).toMatchObject([{ outcome: 0 }]);
    await expectClean(sim);

    await sim.pass((7 * 24 - 2) * HOUR);
    expect(outcome(await sim.apply(manifest))).toBe('done');
    expect(ranOn(sim)).toEqual(['A', 'B']);
  });
});

test('maxDuration starts no wave after it is over, and pauses with nothing held', async () => {
  const sim = simulation({ nodes: 5 });
  const manifest = maintenance('node-*', { maxDuration: '90s', cordon: 'group' }, { job: { script: 'sleep 60' } });

  for (const [ending, done] of [
    ['paused', 2],
    ['paused', 4],
    ['done', 5],
  ] as const) {
    expect((await sim.apply(manifest)).outcome).toBe(ending);
    expect(ranOn(sim)).toHaveLength(done);
    await expectClean(sim);
  }
});

describe('waveInterval', () => {
  test('passes between waves, and not after the last', async () => {
    const sim = simulation();

    const report = await sim.apply(maintenance('A B', { waveInterval: '10m' }));

    const [first, second] = sim.world.acts;
    expect(second!.startedAt - first!.endedAt!).toBeGreaterThan(10 * MINUTE);
    expect(report.endedAt - second!.endedAt!).toBeLessThan(MINUTE);
  });

  test('catches a moved service that breaks during it', async () => {
    const sim = simulation();
    const web = sim.deploy(service('web', { check: 'nomad' }), ['A']);
    const run = sim.startApply(maintenance('A B', { waveInterval: '10m', deadline: '2m', cordon: 'group' }));
    await sim.pass(5 * MINUTE);

    setSick(sim.world, [...web.allocs].at(-1)!, true);

    expect(outcome(await sim.finish(run))).toMatch(/^halted: .*default\/web/);
    expect(ranOn(sim)).toEqual(['A']);
  });
});

describe('grace', () => {
  test('closes the node, evicts nothing until it is over, and has its lease on offer', async () => {
    const sim = simulation();
    const web = sim.deploy(service('web'), ['A']);
    const run = sim.startApply(drain('A', { grace: '30m', deadline: '1m' }));

    await sim.pass(29 * MINUTE);
    expect([homes(web), closedNodes(sim), leases(sim)]).toEqual([['A'], ['A'], ['retire, on offer']]);

    expect(outcome(await sim.finish(run))).toBe('done');
    expect(homes(web)).not.toContain('A');
  });

  test('ends as soon as the node is empty', async () => {
    const sim = simulation();
    sim.deploy(batch('report', { seconds: 60 }), ['A']);

    expect(outcome(await sim.finish(sim.startApply(maintenance('A', { grace: '10h' })), 5 * MINUTE))).toBe('done');
  });

  test("'forever' waits for the owner to move the work", async () => {
    const sim = simulation();
    sim.deploy(service('web'), ['A']);
    const evicted = record(sim, 'eviction');
    const run = sim.startApply(drain('A', { grace: 'forever' }));
    await sim.pass(2 * HOUR);
    expect(run.over).toBe(false);

    register(sim.world, service('web', { meta: { release: '2' } }), OPERATOR);

    expect(outcome(await sim.finish(run))).toBe('done');
    expect(evicted.length).toBe(0);
  });

  test('does not start afresh after a crash', async () => {
    const sim = simulation();
    sim.deploy(service('web'), ['A']);
    const first = sim.startApply(drain('A', { grace: '30m' }));
    await sim.pass(25 * MINUTE);
    first.link.kill();

    expect(outcome(await sim.finish(sim.startApply(drain('A', { grace: '30m' })), 7 * MINUTE))).toBe('done');
  });

  test('lets a second process of the same run finish the node, which is no release', async () => {
    const sim = simulation();
    sim.deploy(service('web'), ['A']);
    const patient = sim.startApply(maintenance('A', { grace: '30m' }));
    await sim.pass(MINUTE);

    expect(outcome(await sim.apply(maintenance('A')))).toBe('done');

    expect(outcome(await sim.finish(patient))).toBe('done');
    expect(ranOn(sim)).toEqual(['A']);
  });
});

test("deadline: 'none' outwaits the default", async () => {
  const sim = simulation();
  sim.deploy(batch('report', { seconds: 2 * 3600 }), ['A']);

  expect(outcome(await sim.apply(drain('A', { deadline: 'none' })))).toBe('done');
});

describe('waitFor', () => {
  const waitFor = { nodes: { meta: { image: 'new' } }, count: 2, timeout: '10m' };

  test('touches nothing until the new nodes are there', async () => {
    const sim = simulation({ nodes: [{ name: 'A' }] });
    const web = sim.deploy(service('web'), ['A']);
    const run = sim.startApply(drain('A', {}, { waitFor }));
    sim.world.addNode({ meta: { image: 'new' } });
    await sim.pass(5 * MINUTE);
    expect([closedNodes(sim), eventsOf(run, 'wave')]).toEqual([[], []]);

    sim.world.addNode({ meta: { image: 'new' } });

    expect(outcome(await sim.finish(run, 30 * SECOND))).toBe('done');
    expect(homes(web)).not.toContain('A');
  });

  test('gives up at its time-out', async () => {
    const sim = simulation();
    const run = sim.startApply(drain('A', {}, { waitFor }));

    const report = await sim.finish(run, 11 * MINUTE);

    expect(report.findings).toContainEqual(expect.objectContaining({ code: 'no-capacity' }));
    expect([wavesOf(run), closedNodes(sim)]).toEqual([[], []]);
  });
});

test('timeout fails the node, and does not kill the task', async () => {
  const sim = simulation();

  const report = await sim.apply(maintenance('A B', {}, { job: { script: 'sleep 600', timeout: '1m' } }));

  expect(outcome(report)).toMatch(/^halted: A failed/);
  await sim.pass(10 * MINUTE);
  expect(sim.world.acts).toMatchObject([{ outcome: 0 }]);
  expect(closedNodes(sim)).toEqual(['A']);
});
