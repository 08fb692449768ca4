// Values in a selector or a policy that match nothing.
import { findLiving } from '../../lib/executor/operations/find-nodes';
import type { Finding } from '../../lib/model/finding';
import {
  closedNodes,
  maintenance,
  named,
  outcome,
  ranOn,
  refusals,
  simulation,
  untilActs,
  writesOf,
} from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { purgeNode } from '../support/simulator/nomad/nodes';
import { service, system } from '../support/simulator/workloads';

function fleet() {
  const sim = simulation({
    nodes: [
      { name: 'n1', meta: { role: 'worker' } },
      {
        name: 'n2',
        nodePool: 'data',
        nodeClass: 'large',
        datacenter: 'berlin',
        meta: { role: 'storage', spare: 'true' },
      },
      { name: 'n3', meta: { role: 'worker' } },
    ],
  });
  sim.deploy(service('billing'), ['n1']);
  sim.deploy(service('archive', { count: 0 }));
  sim.deploy(system('logging'));
  return sim;
}

const run = (rest: object) => maintenance('*', {}, rest as Partial<RawManifest>);
const sparing = (exclude: object) => ({ nodes: { all: true, exclude } });
const noMatches = ({ findings }: { findings: readonly Finding[] }) =>
  findings.filter(({ code }) => code === 'no-match').map(({ severity, subject }) => `${severity} ${subject}`);

test.each<[string, (value: string) => object, string]>([
  ['N2', (value) => sparing({ names: [value] }), 'nodes.exclude.names'],
  ['N3', (value) => ({ nodes: { names: ['n1', value] } }), 'nodes.names'],
  ['dat', (value) => sparing({ nodePools: [value] }), 'nodes.exclude.nodePools'],
  ['da*', (value) => sparing({ nodePools: [value] }), 'nodes.exclude.nodePools'],
  ['Berlin', (value) => ({ nodes: { datacenters: ['dc1', value] } }), 'nodes.datacenters'],
  ['lareg', (value) => sparing({ nodeClasses: [value] }), 'nodes.exclude.nodeClasses'],
  ['storgae', (value) => sparing({ meta: { role: value } }), 'nodes.exclude.meta.role'],
  ['spar', (value) => sparing({ meta: { [value]: 'true' } }), 'nodes.exclude.meta'],
  [
    'nomad_version',
    (value) => sparing({ names: ['n2'], attributes: { [value]: '1.11.3' } }),
    'nodes.exclude.attributes',
  ],
  ['biling', (value) => ({ policy: { neverSurge: [value] } }), 'policy.neverSurge'],
  ['default/biling*', (value) => ({ policy: { allowUnplaced: [value] } }), 'policy.allowUnplaced'],
  ['prod/billing', (value) => ({ policy: { ignoreUnhealthy: [value] } }), 'policy.ignoreUnhealthy'],
  ['archiv', (value) => ({ policy: { ignoreOwners: [value] } }), 'policy.ignoreOwners'],
  ['loging', (value) => ({ policy: { ignoreSystemJobs: [value] } }), 'policy.ignoreSystemJobs'],
  ['disk-left-behind:Billing', (value) => ({ accept: [value] }), 'accept'],
])('%s is refused before any change, and the remedy works', async (value, using, field) => {
  const sim = fleet();

  const report = await sim.apply(run(using(value)));
  expect([report.outcome, ...noMatches(report)]).toEqual(['refused', `refusal ${field}`]);
  expect(writesOf(sim).filter((path) => /eligibility|drain|stop/.test(path))).toEqual([]);

  const [, meant = ''] = /^write "([^"]+)"/.exec(report.findings.find(({ code }) => code === 'no-match')!.remedy!)!;
  expect(noMatches(await sim.plan(run(using(meant))))).toEqual([]);
});

test('an ID with one wrong digit is refused', async () => {
  const sim = fleet();
  const id = sim.world
    .node('n2')
    .id.slice(0, 8)
    .replace(/.$/, (last) => (last === '0' ? '1' : '0'));
  expect(noMatches(await sim.plan(run(sparing({ ids: [id] }))))).toEqual(['refusal nodes.exclude.ids']);
});

test('a rare key or value is found in a large fleet', async () => {
  const nodes = Array.from({ length: 300 }, (_, i) => ({
    meta: { role: i === 157 ? 'storage' : 'worker', ...(i === 157 && { keep_up: 'yes' }) },
  }));
  const plan = await simulation({ nodes }).plan(
    run({ nodes: { names: ['node-1'], exclude: { meta: { role: 'Storage', 'keep-up': 'yes' } } } }),
  );
  expect(noMatches(plan)).toEqual(['refusal nodes.exclude.meta.role', 'refusal nodes.exclude.meta']);
});

test('what is retired only warns', async () => {
  const sim = simulation({ nodes: named('node-11', 'node-13') });
  const manifest = run({
    nodes: { names: ['node-12', 'node-13'], exclude: { meta: { hold: 'yes' } } },
    policy: { neverSurge: ['old'] },
  });

  const plan = await sim.plan(manifest);
  expect(noMatches(plan)).toEqual(['warning policy.neverSurge', 'warning nodes.names', 'warning nodes.exclude.meta']);
  expect(outcome(await sim.apply(manifest))).toBe('done');
  expect(ranOn(sim)).toEqual(['node-13']);
});

test('a job that is registered and has no copy is a match', async () => {
  expect(noMatches(await fleet().plan(run({ policy: { neverSurge: ['archive'] } })))).toEqual([]);
});

test('a node that the run has had is no slip once it is gone, however near another is', async () => {
  const sim = simulation({ nodes: named('cache', 'caches', 'web') });
  expect(outcome(await sim.apply(maintenance('cache web')))).toBe('done');
  purgeNode(sim.world, sim.world.node('cache'));

  expect(outcome(await sim.apply(maintenance('cache web')))).toBe('done');
  expect(outcome(await sim.apply(maintenance('cache web', {}, { revision: 'next' })))).toBe('done');
});

test('a finished run is refused only for a slip that leaves a node out', async () => {
  const sim = fleet();
  expect(outcome(await sim.apply(maintenance('n1')))).toBe('done');

  const harmless = run({ nodes: { names: ['n1'], exclude: { names: ['N2'] } }, policy: { neverSurge: ['biling'] } });
  expect(outcome(await sim.apply(harmless))).toBe('done');
  expect(refusals(await sim.apply(maintenance('n1 N3')))).toEqual(['no-match']);
});

test.each([
  ['no-match', { neverSurge: ['biling'] }],
  ['ambiguous', { window: { start: '00:00', end: '00:00', timeZone: 'BST' } }],
])('a run that is refused with %s when it resumes finishes its node, and goes on once mended', async (code, policy) => {
  const sim = fleet();
  const first = sim.startApply(maintenance('*', { overlap: false }));
  await untilActs(sim);
  first.link.kill();

  expect(refusals(await sim.apply(maintenance('*', policy)))).toContain(code);
  expect([ranOn(sim).length, closedNodes(sim)]).toEqual([1, []]);
  expect(outcome(await sim.apply(maintenance('*')))).toBe('done');
  expect(ranOn(sim).sort()).toEqual(['n1', 'n2', 'n3']);
});

test('a wrong topology key is answered with the right one', async () => {
  const report = await fleet().apply(maintenance('*', { topology: 'meta.Role' }));
  expect(report.findings).toMatchObject([{ code: 'bad-input', remedy: expect.stringContaining('meta.role') }]);
});

test("exec's --match keeps the same rule", async () => {
  const sim = fleet();
  const warnings: Finding[] = [];
  const find = (...names: string[]) =>
    sim.finish(sim.start('exec', (services) => findLiving(services, { names }, (each) => warnings.push(each))));

  await expect(find('n1', 'N3')).rejects.toMatchObject({ findings: [{ code: 'no-match', subject: '--match' }] });
  expect(await find('n1', 'n4')).toMatchObject([{ name: 'n1' }]);
  expect(noMatches({ findings: warnings })).toEqual(['warning --match']);
});
