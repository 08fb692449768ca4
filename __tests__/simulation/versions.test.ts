// Whole runs against what Nomad's versions, and Consul, do awkwardly.
import { Nomad } from '../../lib/clients/nomad';
import { View } from '../../lib/cluster/view';
import { Batching } from '../../lib/model/batching';
import { ApiAnswer } from '../support/simulator/api';
import {
  drain,
  expectClean,
  homes,
  inject,
  maintenance,
  MINUTE,
  outcome,
  ranOn,
  SECOND,
  simulation,
  untilActs,
  untilStep,
  watch,
} from '../support/simulator/cases';
import { Link } from '../support/simulator/network';
import { OPERATOR } from '../support/simulator/state';
import { batch, service } from '../support/simulator/workloads';
import { NOMAD_ADDRESS } from '../support/simulator/world';

test('a drain sees all work where page tokens compare as text', async () => {
  const sim = simulation({ version: '1.9.7' });
  sim.world.largestPage = 2;
  const jobs = [50, 950, 102_000].map((index) => {
    sim.world.store.index = index;
    return sim.deploy(service(`web-${index}`, { count: 2 }), ['A', 'B']);
  });
  const seen = jobs.map((job) => watch(sim, job));

  expect(outcome(await sim.apply(drain('A')))).toBe('done');

  expect(jobs.flatMap(homes)).not.toContain('A');
  expect(seen.map(({ fewest }) => fewest)).toEqual([1, 1, 1]);
});

test.each([
  ['is seen', false],
  ['is seen though a proxy hides the list of namespaces', true],
])('in a large wave, work in a namespace that is newer than the stream %s', async (_, hidden) => {
  const sim = simulation({ nodes: 30 });
  if (hidden) inject(sim, /\/v1\/namespaces/, { answer: new ApiAnswer(404, 'not found') }, Infinity);
  const run = sim.startApply(maintenance('*', { maxUnavailable: 'all' }));
  await untilStep(sim, run, 'park');
  const report = sim.deploy(batch('report', { namespace: 'later', seconds: 60 }), ['node-7']);

  await untilActs(sim, 29);
  expect([homes(report), ranOn(sim).includes('node-7')]).toEqual([['node-7'], false]);

  expect(outcome(await sim.finish(run))).toBe('done');
  expect(ranOn(sim)).toHaveLength(30);
});

test('each node of a large wave is read itself before its script', async () => {
  const sim = simulation({ nodes: 30 });

  expect(outcome(await sim.apply(maintenance('*', { maxUnavailable: 'all' })))).toBe('done');

  const unread = [...sim.world.machines.values()].filter(({ id }) => {
    const requests = sim.network.exchanges.filter(({ path }) => path.includes(id)).map(({ path }) => path);
    return !requests.slice(requests.indexOf(`/v1/node/${id}/drain`)).includes(`/v1/node/${id}/allocations`);
  });
  expect(unread.map(({ name }) => name)).toEqual([]);
});

test.each([
  ['1.9.7', true],
  ['1.11.3', true],
  ['1.11.2', false],
])('without events on %s, a run warns once and backs off', async (version, denied) => {
  const sim = simulation({ version });
  if (denied) sim.world.denied.add('events');
  const count = (wanted: string) => sim.network.exchanges.filter(({ path }) => path === wanted).length;

  const report = await sim.apply(maintenance('A', {}, { job: { script: 'sleep 300' } }));

  expect([outcome(report), report.findings.map(({ code }) => code)]).toEqual(['done', ['no-events']]);
  expect(count('/v1/event/stream')).toBeLessThanOrEqual(8);
  // At the rate of a mere break it would be about 300.
  expect(count('/v1/allocations')).toBeLessThan(130);
});

test.each([
  ['Consul', ':8500', 'No known Consul servers'],
  ['Nomad', ':4646', 'No path to region'],
])('a run outwaits a reboot of the servers of %s, and does not blame the stream', async (_, port, text) => {
  const sim = simulation({ consul: true });
  sim.deploy(service('web', { count: 2, check: 'consul' }), ['A', 'B']);
  const run = sim.startApply(maintenance('A', { consulMaintenance: true }));
  await untilActs(sim);
  const back = sim.world.time.now + 20 * SECOND;
  sim.network.interceptors.push(({ url, at }) =>
    at < back && url.includes(port) ? { answer: new ApiAnswer(500, text) } : undefined,
  );
  sim.network.breakStreams('reset');

  const report = await sim.finish(run, 10 * MINUTE);

  expect([outcome(report), report.findings]).toEqual(['done', []]);
  await expectClean(sim);
});

test('a job whose read has failed is read again', async () => {
  const sim = simulation();
  sim.deploy(service('web'), ['A']);
  const link = new Link(sim.network, OPERATOR);
  const view = new View(new Nomad({ address: NOMAD_ADDRESS, transport: link }, link), link, new Batching(link));
  inject(sim, /job\/web$/, { answer: new ApiAnswer(500, 'out of memory') });
  const load = () => view.loadJobs(['default/web']);
  const failed = jest.fn();

  void load().catch(failed).then(load).catch(failed);
  await sim.pass(SECOND);

  expect(failed).toHaveBeenCalledTimes(1);
  expect(view.job('default/web')).toBeDefined();
});
