// What goes wrong for people who drain nodes. The numbers are issues of hashicorp/nomad.
import {
  closedNodes,
  drain,
  expectClean,
  homes,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  record,
  SECOND,
  simulation,
  waits,
  watch,
  writesOf,
} from '../support/simulator/cases';
import { setMaintenance } from '../support/simulator/consul';
import { stopAgent } from '../support/simulator/hosts/machine';
import { promote } from '../support/simulator/nomad/deployments';
import { purge, register } from '../support/simulator/nomad/jobs';
import { setEligible } from '../support/simulator/nomad/nodes';
import { OPERATOR } from '../support/simulator/state';
import { batch, csiPlugin, service, singleWriter, system } from '../support/simulator/workloads';

const SLOW = { check: 'nomad', startDelay: 8 } as const;

test('1037: nothing lands on a node that is still to be drained', async () => {
  const sim = simulation();
  const web = watch(sim, sim.deploy(service('web', { count: 4 }), ['A', 'A', 'B', 'B']));

  expect(outcome(await sim.apply(drain('A B')))).toBe('done');

  expect(web.placed).toEqual(['C', 'C', 'C', 'C']);
});

test('11879, 19197: a slow singleton stays up with surge, and the plan warns without', async () => {
  const sim = simulation();
  const web = watch(sim, sim.deploy(service('web', SLOW), ['A']));

  expect((await sim.plan(drain('A'))).findings).toMatchObject([{ code: 'gap', severity: 'warning' }]);
  expect(outcome(await sim.apply(drain('A', { surge: 'singletons' })))).toBe('done');

  expect(web).toMatchObject({ fewest: 1, placed: { length: 1 } });
});

test('25979: one copy stays healthy when both are in one wave', async () => {
  const sim = simulation();
  const web = watch(sim, sim.deploy(service('web', { count: 2, ...SLOW }), ['A', 'B']));

  expect(outcome(await sim.apply(drain('A B', { maxUnavailable: 2 })))).toBe('done');

  expect(web).toEqual({ fewest: 1, placed: ['C', 'C'] });
});

test('7432: replacements that never get healthy halt the run at the deadline, naming the job', async () => {
  const sim = simulation();
  const web = watch(sim, sim.deploy(service('web', { count: 3, check: 'nomad' }), ['A', 'A', 'A']));
  sim.world.startsSick = () => true;

  const report = await sim.apply(maintenance('A', { deadline: '10m' }));

  expect(outcome(report)).toMatch(/^halted: .*default\/web/);
  expect(web.fewest).toBe(2);
  expect(ranOn(sim)).toEqual([]);
});

test('2558: a service that fits only where it is gets the run refused', async () => {
  const sim = simulation({ nodes: [{ name: 'A', memory: 8192 }, ...named('B', 'C')] });
  sim.deploy(service('large', { memory: 6000 }), ['A']);

  expect(outcome(await sim.apply(drain('A')))).toMatch(/^refused: no room for default\/large.*memory/);

  expect(writesOf(sim)).toEqual([]);
});

test('jobs that each fit elsewhere, but not together, are refused', async () => {
  const sim = simulation({ nodes: [{ name: 'A', memory: 8192 }, ...named('B', 'C')] });
  for (const id of ['one', 'two', 'three']) sim.deploy(service(id, { memory: 2500 }), ['A']);

  expect(outcome(await sim.apply(drain('A')))).toMatch(/^refused: no room/);
  expect(closedNodes(sim)).toEqual([]);
});

test('7244, 17318: distinct_hosts on every node is refused, and with allowUnplaced is one short at a time', async () => {
  const sim = simulation();
  const job = sim.deploy(service('db', { count: 3, distinctHosts: true, ...SLOW }), ['A', 'B', 'C']);
  const db = watch(sim, job);

  expect(outcome(await sim.apply(maintenance('*')))).toMatch(/^refused: no room for default\/db/);
  expect(outcome(await sim.apply(maintenance('*', { allowUnplaced: ['db'], maxUnavailable: 2 })))).toBe('done');

  expect(db.fewest).toBe(2);
  expect(homes(job)).toEqual(['A', 'B', 'C']);
});

test("17842: somebody's unpromoted canaries are waited for", async () => {
  const sim = simulation({ nodes: named('A') });
  const options = { update: { Canary: 1 } };
  const web = sim.deploy(service('web', options), ['A']);
  register(sim.world, service('web', { ...options, meta: { release: '2' } }), OPERATOR);
  await sim.pass(MINUTE);
  sim.world.addNode({ name: 'B' });

  const run = sim.startApply(maintenance('A'));
  await sim.pass(10 * MINUTE);
  expect(waits(run)).toMatch(/default\/web.*deploy|deploy.*default\/web/);
  expect(homes(web)).toEqual(['A', 'A']);
  promote(sim.world, web.deployment!, OPERATOR);

  expect(outcome(await sim.finish(run))).toBe('done');
});

describe('1523, 17563: long batch work', () => {
  test('finishes where it is', async () => {
    const sim = simulation();
    const report = sim.deploy(batch('report', { seconds: 1200 }), ['A']);

    expect(outcome(await sim.apply(maintenance('A')))).toBe('done');

    expect([...report.allocs]).toMatchObject([{ status: 'complete', desired: 'run' }]);
  });

  test('is killed only by force, and is then listed', async () => {
    const sim = simulation();
    const job = sim.deploy(batch('report', { seconds: 1200 }), ['A']);

    expect(outcome(await sim.apply(maintenance('A', { deadline: '1m' })))).toMatch(/^halted: .*default\/report/);
    expect(homes(job)).toEqual(['A']);
    const forced = await sim.apply(maintenance('A', { force: true }));

    expect(outcome(forced)).toBe('done');
    expect(JSON.stringify(forced.findings)).toContain('default/report');
    expect(homes(job)).not.toContain('A');
  });
});

test('9902: no script starts until a slow task has really ended, even past the deadline', async () => {
  const sim = simulation();
  sim.deploy(service('slow', { stopDelay: 25 }), ['A']);
  const ended = record(sim, 'workload-end');

  expect(outcome(await sim.apply(maintenance('A', { deadline: '5s', onDeadline: 'force' })))).toBe('done');

  expect(sim.world.acts[0]!.startedAt).toBeGreaterThan(ended[0]!.at);
});

describe('16708, 20587: a migrating disk', () => {
  test('has arrived before its node is rebooted', async () => {
    const sim = simulation();
    const db = sim.deploy(service('db', { disk: 'migrate' }), ['A']);
    sim.world.diskCopyMs = 5 * MINUTE;

    const job = { script: 'true', reboot: {} };
    expect(outcome(await sim.apply(maintenance('A', { ignoreUnhealthy: ['db'] }, { job })))).toBe('done');

    expect([...db.allocs].map(({ local }) => local.disk)).toEqual([undefined, 'copied']);
  });

  test('whose source freezes stops the run', async () => {
    const sim = simulation();
    const db = sim.deploy(service('db', { disk: 'migrate' }), ['A']);
    sim.world.diskCopyMs = MINUTE;
    const run = sim.startApply(maintenance('A', { deadline: '5m' }));
    await sim.until(() => [...db.allocs].some(({ local }) => local.phase === 'copying'));

    stopAgent(sim.world, sim.world.node('A'), 'frozen');

    expect((await sim.finish(run)).outcome).toBe('halted');
    expect(ranOn(sim)).toEqual([]);
  });
});

test('8232: a single-writer volume is never surged, and its plugin stops last', async () => {
  const sim = simulation();
  sim.deploy(csiPlugin('plugin'));
  const constraints = [{ LTarget: '${node.unique.name}', Operand: '=', RTarget: 'A' }];
  sim.deploy(system('backup', { ...singleWriter('backups'), stopDelay: 10, constraints }), ['A']);
  const db = sim.deploy(service('db', { ...singleWriter('data'), stopDelay: 5 }), ['A']);
  const [ended, evicted] = [record(sim, 'workload-end'), record(sim, 'eviction')];
  const manifest = maintenance('A', { surge: 'all' });

  expect((await sim.plan(manifest)).findings).toMatchObject([
    { code: 'system-job-down' },
    { code: 'gap', details: [expect.stringContaining('volume')] },
  ]);
  expect(outcome(await sim.apply(manifest))).toBe('done');

  expect(db.versions).toHaveLength(1);
  expect(homes(db)).toHaveLength(1);
  expect(ended.map(({ alloc }) => alloc.spec.ID)).toEqual(['db', 'backup', 'plugin']);
  expect(evicted.at(-1)!.at).toBeGreaterThan(ended[1]!.at);
});

describe('2283, consul 11761: a node in Consul maintenance', () => {
  test('gets no work, and is reopened only when that has ended', async () => {
    const sim = simulation({ consul: true });
    const web = watch(sim, sim.deploy(service('web', { count: 4, check: 'consul' }), ['A', 'A', 'A', 'A']));
    setMaintenance(sim.world, sim.world.node('C'), 'disk swap', OPERATOR);
    await sim.pass(10 * SECOND);

    expect(outcome(await sim.apply(maintenance('A')))).toBe('done');
    expect(web.placed).toEqual(['B', 'B', 'B', 'B']);
    expect(closedNodes(sim)).toEqual(['C']);

    setMaintenance(sim.world, sim.world.node('C'), undefined, OPERATOR);
    await sim.pass(10 * SECOND);
    expect(outcome(await sim.release('patch', { nodes: ['C'] }))).toBe('done');
    await expectClean(sim);
  });

  test('is no room', async () => {
    const sim = simulation({ consul: true });
    sim.deploy(service('web', { check: 'consul' }), ['A']);
    setEligible(sim.world, sim.world.node('B'), false, OPERATOR);
    setMaintenance(sim.world, sim.world.node('C'), 'disk swap', OPERATOR);
    await sim.pass(10 * SECOND);

    expect(outcome(await sim.apply(maintenance('A')))).toMatch(/^refused: no room/);
  });
});

test('a node too full to park on is emptied first, and whatever slips in is moved again', async () => {
  const sim = simulation({ nodes: [{ name: 'A', memory: 1000 }, ...named('B')] });
  sim.deploy(system('logs'));
  const web = sim.deploy(service('web', { memory: 900 }), ['A']);

  expect(outcome(await sim.apply(maintenance('A')))).toBe('done');

  expect(ranOn(sim)).toEqual(['A']);
  expect(homes(web)).toEqual(['B']);
  await expectClean(sim);
});

test('the scheduler is not asked to park on a node that plainly lacks the memory', async () => {
  const sim = simulation({ nodes: [{ name: 'A', memory: 1000 }, ...named('B')] });
  sim.deploy(service('web', { memory: 900 }), ['A']);
  const jobs = record(sim, 'job');

  expect(outcome(await sim.apply(maintenance('A')))).toBe('done');

  expect(jobs.filter(({ how }) => how === 'register')).toHaveLength(1);
});

test('a purged job that the event stream replays does not make a node too full', async () => {
  // In a large wave no node is read by itself, which would put the mirror right.
  const sim = simulation({ nodes: [{ name: 'A', memory: 1000 }, ...Array.from({ length: 24 }, () => ({}))] });
  await sim.finish(sim.startExec(['A'], 'sleep 1', { memory: 600 }));

  expect(outcome(await sim.apply(maintenance('*', { maxUnavailable: 'all' })))).toBe('done');
});

test.each(['1.11.3', '1.6.3'])(
  'on Nomad %s, a job that its owner purges in the middle is not waited for',
  async (version) => {
    const sim = simulation({ version });
    const web = sim.deploy(service('web', { count: 2, ...SLOW }), ['A', 'A']);
    const run = sim.startApply(maintenance('A'));
    await sim.until(() => web.allocs.size === 3);

    purge(sim.world, web, OPERATOR);

    expect(outcome(await sim.finish(run, MINUTE))).toBe('done');
  },
);

test('no script starts beside the tasks of a purged job, which Nomad forgets while they are still stopping', async () => {
  const sim = simulation();
  const web = sim.deploy(service('web', { stopDelay: 25 }), ['A']);
  const ended = record(sim, 'workload-end');
  const run = sim.startApply(maintenance('A'));
  await sim.until(() => web.allocs.size === 2);

  purge(sim.world, web, OPERATOR);

  expect(outcome(await sim.finish(run))).toBe('done');
  expect(sim.world.acts[0]!.startedAt).toBeGreaterThan(ended[0]!.at);
});

test('nor does a drain call such a node empty', async () => {
  const sim = simulation();
  const web = sim.deploy(service('web', { stopDelay: 25 }), ['A']);
  const ended = record(sim, 'workload-end');
  const run = sim.startApply(drain('A'));
  await sim.until(() => web.allocs.size === 2);

  purge(sim.world, web, OPERATOR);

  const report = await sim.finish(run);
  expect(outcome(report)).toBe('done');
  expect(report.endedAt).toBeGreaterThan(ended[0]?.at ?? Infinity);
});
