// No data is left behind unasked, and `allowUnplaced` lowers no floor.
import { isPinned } from '../support/simulator/checkers/rules';
import { ApiAnswer } from '../support/simulator/api';
import { setSick } from '../support/simulator/hosts/health';
import { register } from '../support/simulator/nomad/jobs';
import {
  eventsOf,
  inject,
  results,
  closedNodes,
  drain,
  expectClean,
  refusals,
  homes,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  serving,
  simulation,
  untilActs,
  watch,
  writesOf,
} from '../support/simulator/cases';
import { setEligible } from '../support/simulator/nomad/nodes';
import { OPERATOR } from '../support/simulator/state';
import type { Simulation } from '../support/simulator/simulation';
import { service } from '../support/simulator/workloads';

const withVolumes = () => named('A', 'B', 'C').map((node) => ({ ...node, hostVolumes: ['data'] }));
const listed = { allowUnplaced: ['db'] };
const TRIO = { count: 3, distinctHosts: true };

test('a copy is not moved to an empty volume until that is accepted', async () => {
  const sim = simulation({ nodes: withVolumes() });
  const db = sim.deploy(service('db', { hostVolume: 'data' }), ['A']);

  expect(outcome(await sim.apply(maintenance('A')))).toMatch(/^refused: .* the host volume "data"/);
  expect(writesOf(sim).filter((path) => /node|allocation/.test(path))).toEqual([]);

  expect(outcome(await sim.apply(maintenance('A', {}, { accept: ['disk-left-behind:db'] })))).toBe('done');
  expect(homes(db)).toEqual([expect.stringMatching(/B|C/)]);
});

test('one that is deployed during the run stops it before its node', async () => {
  const sim = simulation({ nodes: withVolumes() });
  const run = sim.startApply(maintenance('A B'));
  await untilActs(sim);
  const db = sim.deploy(service('db', { hostVolume: 'data' }), ['B']);

  expect(outcome(await sim.finish(run))).toMatch(/^halted: .* the host volume "data"/);
  expect([ranOn(sim), homes(db)]).toEqual([['A'], ['B']]);
});

test.each([
  ['A', 'a node that joins'],
  ['A B', 'B'],
])('with a constraint on meta that only %s can meet, it is pinned to keep it off %s', async (meeting, expected) => {
  const meta = (name: string) => ({ role: meeting.includes(name) ? 'db' : 'web' });
  const sim = simulation({ nodes: withVolumes().map((node) => ({ ...node, meta: meta(node.name) })) });
  const constraints = [{ LTarget: '${meta.role}', Operand: '=', RTarget: 'db' }];
  const db = sim.deploy(service('db', { hostVolume: 'data', constraints }), ['A']);

  expect((await sim.plan(maintenance('A', listed))).findings).toContainEqual(
    expect.objectContaining({ code: 'pinned', message: expect.stringMatching(`on ${expected}$`) }),
  );
  expect(outcome(await sim.apply(maintenance('A', listed)))).toBe('done');
  expect(homes(db)).toEqual(['A']);
});

test.each(['waves', 'continuous'] as const)(
  'a copy on every node waits for its own, and a killed run resumes: %s',
  async (strategy) => {
    const sim = simulation({ nodes: withVolumes() });
    const job = sim.deploy(service('db', { ...TRIO, hostVolume: 'data' }), ['A', 'B', 'C']);
    const db = watch(sim, job);
    const manifest = maintenance('*', { ...listed, strategy });
    const first = sim.startApply(manifest);
    await untilActs(sim);
    first.link.kill();

    expect(outcome(await sim.apply(manifest))).toBe('done');
    await sim.pass(MINUTE);
    expect([db.fewest, homes(job)]).toEqual([2, ['A', 'B', 'C']]);
  },
);

test.each([[['A', 'B']], [['A']]])('a listed group of three with copies only on %j is refused', async (on) => {
  const sim = simulation({ nodes: named(...on) });
  const job = sim.deploy(service('db', TRIO), on);

  const { findings } = await sim.apply(maintenance('A', listed));

  expect(findings).toMatchObject([{ code: 'below-floor', message: expect.stringContaining(`${on.length} of 3`) }]);
  expect(serving(job)).toHaveLength(on.length);
});

test('a drain whose waves add up to too few is refused before the first', async () => {
  const sim = simulation();
  const job = sim.deploy(service('db', TRIO), ['A', 'B', 'C']);

  expect(outcome(await sim.apply(drain('A B', listed)))).toMatch(/^refused: .*must keep 2 serving/);
  expect(serving(job)).toHaveLength(3);
  expect(outcome(await sim.apply(drain('A', listed)))).toBe('done');
});

test('a listed group whose copies are all tied to one node is refused', async () => {
  const sim = simulation();
  const constraints = [{ LTarget: '${node.unique.name}', Operand: '=', RTarget: 'A' }];
  sim.deploy(service('db', { count: 2, constraints }), ['A', 'A']);

  expect(outcome(await sim.apply(maintenance('A', listed)))).toMatch(/^refused: .*must keep 1 serving.*leave it 0/);
});

test('a second copy of a node is not stopped while the first has no place', async () => {
  const sim = simulation({ nodes: named('A', 'B') });
  const job = sim.deploy(service('db', { count: 2 }), ['A', 'A']);
  setEligible(sim.world, sim.world.node('B'), false, OPERATOR);
  const db = watch(sim, job);

  expect(outcome(await sim.apply(drain('A', { ...listed, deadline: '2m' })))).toMatch(/^halted/);
  expect(db.fewest).toBe(1);
});

describe('a pinned copy', () => {
  const STAYS = { hostVolume: 'data', meta: { maintenance_stay: 'true' }, update: { AutoRevert: true } };
  function fleet(options = {}, on = ['A']) {
    const sim = simulation({ nodes: withVolumes() });
    const job = sim.deploy(service('db', { ...STAYS, ...options }), on);
    return { sim, job, db: watch(sim, job) };
  }
  const staying = async (sim: Simulation, name: string) => (await sim.status(name)).runs[0]?.staying ?? [];

  test.each(['resume', 'abort'])('finds its node after a kill at any write, and then %s', async (how) => {
    let write = 0;
    for (let killed = true; killed; write++) {
      const { sim, job, db } = fleet();
      const first = sim.startApply(maintenance('A'));
      await sim.until(() => first.over || writesOf(sim, first).length > write);
      if ((killed = !first.over)) first.link.kill();
      await sim.pass(15 * MINUTE);

      const report = how === 'resume' ? await sim.apply(maintenance('A')) : await sim.abort('patch');
      if (closedNodes(sim).length > 0) await sim.release('patch');
      else if (how === 'resume') expect([write, outcome(report)]).toEqual([write, 'done']);
      await expectClean(sim);
      expect([write, homes(job), db.placed.filter((name) => name !== 'A')]).toEqual([write, ['A'], []]);
      expect(JSON.stringify(job.versions[0])).not.toContain('nomad-maintenance-pin');
    }
    expect(write).toBeGreaterThan(15);
  });

  test('keeps off a node that joins while it waits', async () => {
    const sim = simulation({ nodes: [{ name: 'A', hostVolumes: ['data'] }, { name: 'B' }] });
    const job = sim.deploy(service('db', STAYS), ['A']);
    await sim.apply(drain('A'));

    sim.world.addNode({ name: 'C', hostVolumes: ['data'] });
    await sim.pass(MINUTE);
    await sim.release('retire');

    expect(homes(job)).toEqual(['A']);
  });

  test('waits while its failed node is held', async () => {
    const { sim, job } = fleet();
    expect((await sim.apply(maintenance('A', {}, { job: { script: 'exit 1' } }))).outcome).toBe('halted');
    await sim.pass(60 * MINUTE);
    expect([homes(job), await staying(sim, 'patch')]).toMatchObject([[], [{ pinned: true }]]);

    expect(outcome(await sim.release('patch'))).toBe('done');
    expect([homes(job), await staying(sim, 'patch')]).toEqual([['A'], []]);
  });

  test('keeps its pin if a release leaves its node closed, until a later one finds it back', async () => {
    const { sim, job } = fleet();
    await sim.apply(drain('A'));

    expect((await sim.release('retire', { keepIneligible: true })).findings).toMatchObject([{ code: 'still-pinned' }]);
    await sim.pass(MINUTE);
    expect(homes(job)).toEqual([]);
    setEligible(sim.world, sim.world.node('A'), true, OPERATOR);
    await sim.release('retire');

    expect([homes(job), await staying(sim, 'retire')]).toEqual([['A'], []]);
  });

  test('has its pin lifted by the last of two drains that hold its node', async () => {
    const { sim, job } = fleet();
    await sim.apply(drain('A'));
    await sim.apply(drain('A', {}, { name: 'other' }));

    await sim.release('retire');
    await sim.release('other');

    expect([homes(job), await staying(sim, 'retire')]).toEqual([['A'], []]);
  });

  test('is not parted from its data by a deadline that forces', async () => {
    const { sim, job } = fleet({ count: 2, check: 'nomad' }, ['A', 'B']);
    setSick(
      sim.world,
      serving(job).find(({ node }) => node.name === 'B')!,
      true,
    );

    expect(outcome(await sim.apply(maintenance('A', { deadline: '2m', onDeadline: 'force' })))).toBe('done');
    expect([ranOn(sim), homes(job)]).toEqual([['A'], ['A', 'B']]);
  });

  test('leaves no pinned version for an auto-revert to find, however often its pin is changed', async () => {
    const { sim, job } = fleet();
    sim.world.scriptOn = () => 'exit 1';
    await sim.apply(maintenance('A'));
    sim.world.scriptOn = () => undefined;
    await sim.retry('patch');

    expect(outcome(await sim.apply(maintenance('A')))).toBe('done');

    expect(job.versions.filter(isPinned).map(({ Stable }) => Stable)).toEqual([false, false, false]);
  });

  test('is not updated as it starts, even if its health is ignored', async () => {
    const { sim, job } = fleet({ startDelay: 20 });
    sim.world.quirks.updateSpoilsHealth = true;

    expect(outcome(await sim.apply(maintenance('A', { ignoreUnhealthy: ['db'] })))).toBe('done');

    await expectClean(sim);
    expect(job.deployment?.status).toBe('successful');
  });

  test('does not start on its failed node when that is opened to park the job again', async () => {
    const { sim, job, db } = fleet();
    sim.world.scriptOn = () => 'exit 1';
    await sim.apply(maintenance('A'));
    sim.world.scriptOn = () => undefined;
    await sim.retry('patch');
    const run = sim.startApply(maintenance('A'));

    await untilActs(sim, 2);
    expect(db.placed).toEqual([]);
    expect([outcome(await sim.finish(run)), db.placed]).toEqual(['done', ['A']]);
    expect(JSON.stringify(job.versions[0])).not.toContain('nomad-maintenance-pin');
  });

  test.each([[[]], [[{ LTarget: '${node.unique.name}', Operand: '=', RTarget: 'A' }]]])(
    'that fills its node leaves the room to the job, with the constraints %j',
    async (constraints) => {
      const sim = simulation({ nodes: withVolumes().map((node) => ({ ...node, memory: 1000 })) });
      const db = watch(sim, sim.deploy(service('db', { ...STAYS, constraints, memory: 990 }), ['A']));

      expect([outcome(await sim.apply(maintenance('A'))), db.placed]).toEqual(['done', ['A']]);
    },
  );

  test('whose pin a deploy has dropped binds the run until a retry, and is no part of the next pin', async () => {
    const { sim, job } = fleet();
    const run = sim.startApply(maintenance('A', {}, { job: { script: 'sleep 60' } }));
    await untilActs(sim);
    register(sim.world, service('db', STAYS), OPERATOR);

    const report = await sim.finish(run);
    expect([refusals(report), results(report).A]).toEqual([['pin-dropped'], 'held']);
    const [home = ''] = homes(job);
    expect(refusals(await sim.apply(maintenance('A', {}, { job: { script: 'sleep 60' } })))).toEqual(['pin-dropped']);
    expect([outcome(await sim.apply(maintenance(home, {}, { name: 'other' }))), homes(job)]).toEqual(['done', [home]]);

    await sim.retry('patch');
    expect(outcome(await sim.apply(maintenance('A', {}, { job: { script: 'sleep 60' } })))).toBe('done');
    await expectClean(sim);
  });

  test('that does not serve again halts the run before the next node', async () => {
    const { sim, job } = fleet({ check: 'nomad' });
    const run = sim.startApply(maintenance('*', { canaryNodes: 0, deadline: '10m' }));
    sim.world.observers.push(
      (fact) => void (fact.type === 'placed' && fact.alloc.job === job && (fact.alloc.local.sick = true)),
    );

    expect(refusals(await sim.finish(run))).toEqual(['deadline', 'still-pinned']);
    expect(ranOn(sim)).toEqual(['A']);
  });
});

describe('a migrating disk', () => {
  const forcing = { deadline: '2m', onDeadline: 'force' } as const;

  test('holds its node past a deadline that forces, while it is being copied', async () => {
    const sim = simulation();
    sim.deploy(service('db', { disk: 'migrate' }), ['A']);
    sim.world.diskCopyMs = 30 * MINUTE;

    expect([refusals(await sim.apply(maintenance('A', forcing))), ranOn(sim)]).toEqual([['deadline'], []]);
  });

  test.each([listed, forcing])('is not stopped once its place has gone, with %j', async (policy) => {
    const sim = simulation({ nodes: named('A', 'B') });
    const job = sim.deploy(service('db', { disk: 'migrate' }), ['A']);
    sim.onHook = () => (setEligible(sim.world, sim.world.node('B'), false, OPERATOR), 0);

    const report = await sim.apply(drain('A', { deadline: '2m', ...policy }, { hooks: { beforeDrain: 'true' } }));

    expect([refusals(report), homes(job)]).toEqual([['deadline'], ['A']]);
  });
});

test('a copy that could not be pinned, and starts on a node that joins, halts the run whatever its deadline does', async () => {
  const sim = simulation({ nodes: [{ name: 'A', hostVolumes: ['data'] }] });
  sim.deploy(service('db', { hostVolume: 'data' }), ['A']);
  inject(sim, /^POST \/v1\/job\/db$/, { answer: new ApiAnswer(403, 'Permission denied') }, 9);
  const run = sim.startApply(maintenance('A', { ...listed, onDeadline: 'force' }, { job: { script: 'sleep 60' } }));
  await untilActs(sim);

  sim.world.addNode({ name: 'B', hostVolumes: ['data'] });

  expect(refusals(await sim.finish(run))).toEqual(['pin-dropped']);
  expect(sim.checkers.violations.splice(0)).toMatchObject([{ promise: 8 }]);
});

test('a released node gets its copy back while another node of that job is still held', async () => {
  const sim = simulation({ nodes: withVolumes() });
  const job = sim.deploy(service('db', { hostVolume: 'data', groups: { a: {}, b: {} } }), ['A', 'B']);
  const manifest = maintenance('A B', { ...listed, maxUnavailable: 2, canaryNodes: 0 });
  sim.world.scriptOn = () => 'exit 1';
  await sim.apply(manifest);
  await sim.retry('patch');
  await sim.apply(manifest);

  await sim.release('patch', { nodes: ['A'] });
  await sim.pass(MINUTE);

  expect(homes(job)).toEqual(['A']);
});

test('a drain does not wait for a reader that cannot be healthy while its database waits for the node', async () => {
  const sim = simulation({ nodes: withVolumes() });
  sim.deploy(service('db', { hostVolume: 'data', check: 'nomad' }), ['A']);
  const Templates = [{ EmbeddedTmpl: '{{ range nomadService "db" }}{{ .Port }}{{ end }}', DestPath: 'local/db' }];
  const app = sim.deploy(service('app', { check: 'nomad', task: { Templates } }), ['B']);
  sim.world.observers.push((fact) => void (fact.type === 'eviction' && setSick(sim.world, [...app.allocs][0]!, true)));

  const run = sim.startApply(drain('A', listed));

  expect(outcome(await sim.finish(run, 5 * MINUTE))).toBe('done');
  expect([eventsOf(run, 'planned')[0]?.plan.findings.map(({ code }) => code), serving(app)]).toEqual([
    expect.arrayContaining(['restarts-reader']),
    [],
  ]);
});

test("after a kill, a hasty deployment's verdict does not let the next copy stop", async () => {
  const sim = simulation();
  const job = sim.deploy(service('web', { count: 2, minHealthyTime: 100, update: { MinHealthyTime: 1e9 } }), [
    'A',
    'B',
  ]);
  const first = sim.startApply(drain('A B'));
  await sim.until(() => homes(job).includes('C'));
  first.link.kill();
  const since = sim.world.time.now;
  register(sim.world, { ...job.versions[0], Priority: 60 }, OPERATOR);
  await sim.pass(10_000);

  sim.startApply(drain('A B'));
  await sim.until(() => String(homes(job)) === 'C,C');

  expect(sim.world.time.now - since).toBeGreaterThan(100_000);
});

test('a release fails if a copy does not come back to its open node', async () => {
  const sim = simulation({ nodes: withVolumes() });
  const job = sim.deploy(service('db', { hostVolume: 'data', check: 'nomad' }), ['A']);
  await sim.apply(drain('A', listed));
  sim.world.observers.push(
    (fact) => void (fact.type === 'placed' && fact.alloc.job === job && (fact.alloc.local.sick = true)),
  );

  const report = await sim.release('retire');

  expect([report.outcome, refusals(report)]).toEqual(['halted', ['still-pinned']]);
});
