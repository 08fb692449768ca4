import { checkJob, checkNodes } from '../../lib/executor/operations/check';
import type { Check } from '../../lib/model/check';
import { checkLines, checkMarkdown } from '../../lib/report/check';
import { render } from '../../lib/report/lines';
import { COMMENT_BYTES } from '../../lib/report/markdown';
import { checkPage } from '../../lib/report/page';
import { drain, maintenance, named, simulation, writesOf } from '../support/simulator/cases';
import { buildFleet } from '../support/simulator/fleet';
import { crash } from '../support/simulator/hosts/harms';
import { setEligible } from '../support/simulator/nomad/nodes';
import { compareCheck } from '../support/simulator/seeded/agreement';
import { scenarioOf } from '../support/simulator/seeded/scenario';
import type { Simulation } from '../support/simulator/simulation';
import { OPERATOR } from '../support/simulator/state';
import { batch, halfDeploy, type JobInput, service, system } from '../support/simulator/workloads';

const check = (sim: Simulation) => sim.finish(sim.start('check', (services) => checkNodes(services, { all: true })));
const checkFile = (sim: Simulation, job: JobInput) =>
  sim.finish(sim.start('check', (services) => checkJob(services, { name: 'job.json', text: JSON.stringify(job) })));

const states = ({ nodes }: Check) => Object.fromEntries(nodes.map(({ name, state }) => [name, state]));
const fixes = ({ jobs }: Check) =>
  Object.fromEntries(
    jobs.map(({ job, fix }) => [
      job,
      fix?.lines
        .filter((line) => line.includes('=') && !/^ +(attribute|operator|value) /.test(line))
        .join()
        .trim(),
    ]),
  );
const onNode = (name: string) => [{ LTarget: '${node.unique.name}', Operand: '=', RTarget: name }];
const withVolumes = () => named('A', 'B', 'C').map((node) => ({ ...node, hostVolumes: ['data'] }));
const STAY = 'maintenance_stay = "true"';

test('each node is told apart: refused, waiting, skipped or ready', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D', 'E', 'F') });
  sim.deploy(service('tied', { constraints: onNode('A') }), ['A']);
  sim.deploy(batch('report', { seconds: 600 }), ['B']);
  const [copy] = sim.deploy(service('short', { count: 2 }), ['E', 'C']).allocs;
  crash(sim.world, copy!);
  setEligible(sim.world, sim.world.node('D'), false, OPERATOR);
  await sim.pass(5000);

  const found = await check(sim);

  expect(states(found)).toEqual({ A: 'refused', B: 'waits', C: 'waits', D: 'skipped', E: 'ready', F: 'ready' });
  expect(found.jobs).toMatchObject([
    { job: 'default/tied', trouble: 'blocks', nodes: ['A'], codes: expect.arrayContaining(['no-room']) },
    { job: 'default/short', trouble: 'waits', nodes: ['C'], codes: ['ailing'] },
  ]);
  expect(writesOf(sim)).toEqual([]);
});

test('a group is blamed only on the nodes where it has no room', async () => {
  const sim = simulation({
    nodes: [
      { name: 'A', memory: 4096 },
      { name: 'B', memory: 2200 },
    ],
  });
  sim.deploy(service('big', { count: 2, memory: 2000 }), ['A', 'B']);

  expect(states(await check(sim))).toEqual({ A: 'refused', B: 'ready' });
});

test('a node that somebody has cordoned fails it, since a run would not end as done', async () => {
  const sim = simulation({ nodes: named('A', 'B') });
  setEligible(sim.world, sim.world.node('A'), false, OPERATOR);

  expect(await check(sim)).toMatchObject({ verdict: 'refused', findings: [{ code: 'skipped' }] });
});

test('unseen Consul checks and a failed deployment are put down to their jobs', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
  sim.deploy(service('unseen', { check: 'consul' }), ['A']);
  await halfDeploy(sim, sim.deploy(service('stuck'), ['B']), 'failed');

  const found = await check(sim);

  expect(states(found)).toEqual({ A: 'refused', B: 'refused', C: 'ready', D: 'ready' });
  expect(found.jobs.map(({ job, trouble }) => `${job} ${trouble}`)).toEqual([
    'default/stuck blocks',
    'default/unseen blocks',
  ]);
});

test('a tied job is found beyond the nodes that the scheduler is asked about, by a plan too', async () => {
  const names = Array.from({ length: 40 }, (_, i) => `n${i}`);
  const sim = simulation({ nodes: named(...names) });
  for (const name of names) sim.deploy(service(`tied-${name}`, { constraints: onNode(name) }), [name]);

  expect(new Set(Object.values(states(await check(sim))))).toEqual(new Set(['refused']));
  const { findings } = await sim.plan(maintenance(names.join(' ')));
  expect(findings.filter(({ code }) => code === 'no-room')).toHaveLength(40);
});

test('lines are given only where they would help', async () => {
  const sim = simulation({ nodes: withVolumes() });
  sim.deploy(service('db', { hostVolume: 'data' }), ['A']);
  sim.deploy(service('crowded', { hostVolume: 'data', count: 2 }), ['A', 'A']);
  sim.deploy(service('both', { hostVolume: 'data', disk: 'sticky' }), ['B']);
  sim.deploy(service('cache', { disk: 'sticky' }), ['B']);
  sim.deploy(service('everywhere', { count: 3, distinctHosts: true }), ['A', 'B', 'C']);
  sim.deploy(service('solo'), ['C']);
  sim.deploy(service('never-twice', { meta: { maintenance_surge: 'false' } }), ['C']);

  expect(fixes(await check(sim))).toStrictEqual({
    'default/db': STAY,
    'default/crowded': undefined,
    'default/both': undefined,
    'default/cache': 'migrate = true',
    'default/everywhere': STAY,
    'default/solo': 'maintenance_surge = "true"',
    'default/never-twice': undefined,
  });
});

test('lines for a group with data tie it to the nodes that have the data, once it has any', async () => {
  const sim = simulation({ nodes: withVolumes() });
  sim.deploy(service('pair', { hostVolume: 'data', count: 2 }), ['A', 'C']);
  sim.deploy(service('solo'), ['B']);
  const linesOf = ({ jobs }: Check, i = 0) => jobs[i]?.fix?.lines.join('\n');
  const ids = ['A', 'C'].map((name) => sim.world.node(name).id).sort();

  const found = await check(sim);

  expect(linesOf(found)).toMatch(new RegExp(`value += "${ids.join()}".*distinct_hosts = true`, 's'));
  expect(linesOf(found, 1)).not.toContain('constraint');
  expect(linesOf(await checkFile(sim, service('pair', { hostVolume: 'data', count: 2 })))).toBe(linesOf(found));
  expect(linesOf(await checkFile(sim, service('new', { hostVolume: 'data' })))).not.toContain('constraint');
});

test('a down time counts as measured only where a check says when a copy serves', async () => {
  const sim = simulation({ nodes: named('A', 'B') });
  sim.deploy(service('checked', { check: 'nomad' }), ['A']);
  sim.deploy(service('unchecked', { check: 'none' }), ['A']);
  await sim.apply(maintenance('A'));

  const { jobs } = await check(sim);

  expect(jobs.filter(({ down }) => down?.measured).map(({ job }) => job)).toEqual(['default/checked']);
});

test('it says for how long each service is down, the longest first', async () => {
  const sim = simulation({ nodes: withVolumes() });
  sim.deploy(service('quick'), ['A']);
  sim.deploy(service('slow', { shutdownDelay: 20 }), ['A']);
  sim.deploy(service('waits', { hostVolume: 'data', meta: { maintenance_stay: 'true' } }), ['B']);
  sim.deploy(system('ingress', { constraints: onNode('C') }));

  const { verdict, jobs } = await check(sim);

  expect(verdict).toBe('ready');
  expect(
    jobs.map(({ job, down }) => [job, down?.untilNodeReturns, Math.floor((down?.duration ?? 0) / 10_000)]),
  ).toEqual([
    ['default/ingress', true, 0],
    ['default/waits', true, 0],
    ['default/slow', false, 2],
    ['default/quick', false, 0],
  ]);
});

describe('with a jobspec', () => {
  test("the file is judged, and neither the registered version nor others' faults", async () => {
    const sim = simulation({ nodes: withVolumes() });
    sim.deploy(service('other', { hostVolume: 'data' }), ['B']);
    sim.deploy(service('app', { hostVolume: 'data' }), ['B']);

    expect(await checkFile(sim, service('app', { count: 2 }))).toMatchObject({
      ...{ verdict: 'ready', jobs: [], findings: [] },
      jobspec: { job: 'default/app', registered: true },
    });
    expect(await checkFile(sim, service('app', { disk: 'sticky' }))).toMatchObject({
      verdict: 'refused',
      jobs: [{ job: 'default/app', trouble: 'loses-data', nodes: ['B'] }],
    });
  });

  test.each([
    ['data', { hostVolume: 'data' }, 'disk-left-behind'],
    ['a copy on every node', { count: 3, distinctHosts: true }, 'no-room'],
    [
      'a port on every node',
      { count: 3, group: { Networks: [{ ReservedPorts: [{ Label: 'a', Value: 80 }] }] } },
      'no-room',
    ],
    ['a copy that fills every node', { count: 3, memory: 3000 }, 'no-room'],
    ['no node', { hostVolume: 'nowhere' }, 'no-room'],
    ['no pace', { count: 2, maxParallel: 0 }, 'immovable'],
    ['a bad window', { count: 2, meta: { maintenance_window: 'weekends' } }, 'bad-terms'],
  ])('one that is not registered is refused for %s', async (_, options, code) => {
    const found = await checkFile(simulation({ nodes: withVolumes() }), service('new', options));

    expect(found).toMatchObject({ verdict: 'refused', jobspec: { registered: false } });
    expect(found.findings[0]).toMatchObject({ severity: 'refusal', code });
  });

  test('a node that a run holds does not hide its fault', async () => {
    const sim = simulation({ nodes: [{ name: 'A', hostVolumes: ['data'] }, { name: 'B' }] });
    await sim.apply(drain('A'));

    expect(fixes(await checkFile(sim, service('db', { hostVolume: 'data' })))).toEqual({ 'default/db': STAY });
  });
});

test('a large fleet in trouble is short to read, and names stay text', async () => {
  const sim = simulation({ nodes: 0 });
  buildFleet(sim.world, { nodes: 300, jobs: 600, perNode: 2, options: { disk: 'sticky' } });
  sim.deploy(service('<img src=x>@all'));

  const found = await check(sim);

  expect(found.jobs).toHaveLength(601);
  const [text, markdown] = [render(checkLines(found)), checkMarkdown(found)];
  expect(text.split('\n').length).toBeLessThan(100);
  expect(text).toMatch(/goes down: +default\/<img src=x>@all/);
  expect(Buffer.byteLength(markdown)).toBeLessThan(COMMENT_BYTES);
  expect(markdown + checkPage(found)).not.toContain('<img');
});

test("the seeds' comparison catches a check that passes everything, or one node too many", async () => {
  const caught = async (lie: (found: Check) => Check) => {
    const texts: string[] = [];
    for (let seed = 1; seed <= 10; seed++) {
      const { violations } = await compareCheck(scenarioOf(seed), seed, async (...given) =>
        lie(await checkNodes(...given)),
      );
      texts.push(...violations.map(({ text }) => text));
    }
    return texts.join('\n');
  };

  expect(await caught((found) => found)).toBe('');
  expect(await caught((found) => ({ ...found, verdict: 'ready' }))).toContain('check passes, but the plan is refused');
  expect(
    await caught((found) => ({ ...found, nodes: found.nodes.map((node) => ({ ...node, state: 'ready' })) })),
  ).toContain('but its plan is refused');
});
