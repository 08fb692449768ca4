import { ApiAnswer } from '../support/simulator/api';
import {
  closedNodes,
  drain,
  expectClean,
  inject,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  SECOND,
  serving,
  simulation,
  untilStep,
  watch,
  writesOf,
} from '../support/simulator/cases';
import type { Fault } from '../support/simulator/network';
import { evict } from '../support/simulator/nomad/drainer';
import { scale } from '../support/simulator/nomad/jobs';
import { OPERATOR } from '../support/simulator/state';
import { service, system } from '../support/simulator/workloads';

function busyCluster() {
  const sim = simulation({ consul: true });
  sim.deploy(system('logs'));
  sim.deploy(service('one', { check: 'nomad', startDelay: 3 }), ['A']);
  const web = watch(sim, sim.deploy(service('web', { count: 2, check: 'consul', startDelay: 3 }), ['A', 'B']));
  return { sim, web };
}

const MANIFEST = maintenance('A B', { surge: 'singletons', consulMaintenance: true, cordon: 'group' });

async function expectWholeRun({ sim, web }: ReturnType<typeof busyCluster>) {
  expect(outcome(await sim.finish(sim.startApply(MANIFEST), 30 * MINUTE))).toBe('done');
  expect(ranOn(sim)).toEqual(['A', 'B']);
  expect(web).toMatchObject({ fewest: 1, placed: { length: 2 } });
  await expectClean(sim);
}

test.each<[string, Fault]>([
  ['a proxy answers 504 (nomad-autoscaler 571)', { answer: new ApiAnswer(504, 'Gateway Timeout') }],
  ['a proxy answers 504 after passing it on', { applies: true, answer: new ApiAnswer(504, 'Gateway Timeout') }],
  ['a proxy stalls (nomad-autoscaler 879)', { answer: 'silence' }],
  ['there is no leader', { answer: new ApiAnswer(500, 'No cluster leader') }],
  ['the answer is lost', { applies: true, answer: 'reset' }],
])('a run goes on when, for the first request of each kind, %s', async (_, fault) => {
  const cluster = busyCluster();
  const kinds = new Set<string>();
  cluster.sim.network.interceptors.push(({ method, path }) => {
    const kind = `${method} ${path.replace(/[0-9a-f-]{36}|maintenance-patch[\w-]+/g, '')}`;
    return kinds.has(kind) ? undefined : (kinds.add(kind), fault);
  });

  await expectWholeRun(cluster);

  expect(kinds.size).toBeGreaterThan(25);
});

test('every other write may lose its answer', async () => {
  const cluster = busyCluster();
  let writes = 0;
  cluster.sim.network.interceptors.push(({ isWrite }) =>
    isWrite && ++writes % 2 ? { applies: true, answer: 'reset' } : undefined,
  );

  await expectWholeRun(cluster);
});

test('429 is tried again no sooner than it asks', async () => {
  const sim = simulation();
  const refused = inject(
    sim,
    /^POST .*\/drain$/,
    { answer: new ApiAnswer(429, 'Too Many Requests', { 'retry-after': '7' }) },
    3,
  );

  expect(outcome(await sim.apply(drain('A')))).toBe('done');

  expect(refused[2]!.at - refused[0]!.at).toBeGreaterThanOrEqual(14 * SECOND);
});

test('lists are read to their last page', async () => {
  const cluster = busyCluster();
  cluster.sim.world.largestPage = 1;

  await expectWholeRun(cluster);
});

test('an index that goes backwards, and events that come again, change nothing', async () => {
  const cluster = busyCluster();
  const { network, world } = cluster.sim;
  const behind = (real: ApiAnswer) => new ApiAnswer(real.status, real.text, { ...real.headers, 'x-nomad-index': '1' });
  inject(cluster.sim, /^GET \/v1\/(nodes|allocations)$/, { applies: true, answer: behind }, Infinity);
  network.replaysEvents = true;
  for (let second = 2; second < 60; second += 3) world.time.after(second * SECOND, () => network.breakStreams('reset'));

  await expectWholeRun(cluster);
});

test.each(['reset', 'silence'] as const)('a run needs no event stream, if a proxy gives it only %s', async (answer) => {
  const cluster = busyCluster();
  inject(cluster.sim, /event\/stream/, { answer }, Infinity);

  await expectWholeRun(cluster);
});

test('a stream that has fallen silent is not trusted for a stop', async () => {
  const sim = simulation();
  const web = sim.deploy(service('web', { count: 3, check: 'nomad', startDelay: 10 }), ['A', 'A', 'B']);
  const seen = watch(sim, web);
  const run = sim.startApply(drain('A'));
  await sim.until(() => [...web.allocs][3]?.healthy);
  // The event that makes room for the next stop is still on its way. This one is never sent.
  sim.network.breakStreams('silence');
  evict(sim.world, [[...web.allocs][2]!], OPERATOR, 'stop');

  expect(outcome(await sim.finish(run))).toBe('done');

  expect(seen.fewest).toBe(2);
});

test('a count that was raised while the stream was silent still sets the pace', async () => {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'spare') });
  const web = sim.deploy(service('web', { count: 3, maxParallel: 2, startDelay: 2 }), ['A', 'A', 'A']);
  const run = sim.startApply(drain('A', { grace: '25s' }));
  await untilStep(sim, run, 'grace');
  sim.network.breakStreams('silence');
  scale(sim.world, web, 'main', 4, OPERATOR);
  await sim.until(() => serving(web).length === 4);
  const seen = watch(sim, web);

  expect(outcome(await sim.finish(run))).toBe('done');

  expect(seen.fewest).toBe(2);
});

test('an outage that outlasts all patience halts the run, and the same command resumes it', async () => {
  const { sim } = busyCluster();
  const run = sim.startApply(MANIFEST);
  await untilStep(sim, run, 'move');
  sim.network.interceptors.push(({ link }) => (link === run.link ? { answer: 'reset' } : undefined));
  sim.network.breakStreams('reset');

  expect((await sim.finish(run, 30 * MINUTE)).outcome).toBe('halted');

  expect(outcome(await sim.apply(MANIFEST))).toBe('done');
  await expectClean(sim);
});

test('an unreachable Consul halts the run rather than being taken for "not in maintenance"', async () => {
  const { sim } = busyCluster();
  const run = sim.startApply(MANIFEST);
  await untilStep(sim, run, 'job');
  sim.network.interceptors.push(({ url }) => (url.includes(':8500') ? { answer: 'reset' } : undefined));

  expect(outcome(await sim.finish(run))).toMatch(/^halted: cannot reach Consul/);

  expect(closedNodes(sim)).toContain('A');
  expect(ranOn(sim)).toEqual(['A']);
});

test('if one cordon of a wave fails, the others are undone and nothing has moved', async () => {
  const { sim, web } = busyCluster();
  inject(
    sim,
    new RegExp(`${sim.world.node('B').id}/eligibility`),
    { answer: new ApiAnswer(500, 'disk full') },
    Infinity,
  );

  expect(outcome(await sim.apply(maintenance('A B', { maxUnavailable: 2 })))).toMatch(/^halted: .*disk full/);

  expect(web.placed).toEqual([]);
  expect(closedNodes(sim)).toEqual([]);
});

test('9655: a token that cannot read every namespace is refused', async () => {
  const { sim } = busyCluster();
  const json = (body: unknown) => ({ answer: new ApiAnswer(200, JSON.stringify(body)) });
  inject(sim, /acl\/policies/, json([{ Name: 'drain' }]), Infinity);
  inject(sim, /acl\/token/, json({ Type: 'client' }), Infinity);
  inject(
    sim,
    /acl\/policy\//,
    json({ Rules: 'namespace "*" { policy = "write" }\nnamespace "secret" { policy = "deny" }' }),
    Infinity,
  );
  sim.network.interceptors.push(({ url }) =>
    url.includes('namespace=secret') ? { answer: new ApiAnswer(403, 'Permission denied') } : undefined,
  );

  expect(outcome(await sim.apply(MANIFEST))).toMatch(/^refused: .*secret/);

  expect(writesOf(sim)).toEqual([]);
});
