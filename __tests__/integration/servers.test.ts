import { isWrite, type Request, startProxy } from '../support/proxy';
import { useCluster } from '../support/real';
import { apply, leftovers, maintenance, nodeNames, onceEach, QUICK, specOf } from '../support/runs';

const real = useCluster({ servers: 3, clients: 2 });

test('a run outlasts the death of the leader', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('web', { ...QUICK, count: 2 }), nodeNames(2));
  let killed: string | undefined;
  const proxy = await startProxy(cluster.address, {
    async before({ path }) {
      if (path.endsWith('/stop')) killed ??= (await cluster.killLeader()).name;
      return undefined;
    },
  });

  await apply(cluster, maintenance(['node-1'], { script: work.script() }), 0, { env: { NOMAD_ADDR: proxy.address } });

  expect(cluster.servers.filter(({ agent }) => !agent.running).map(({ name }) => name)).toEqual([killed]);
  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
  expect(work.log.aliveDuringScripts()).toEqual([]);
  // One copy leaves node-1, and one goes back so that the two end apart.
  expect(work.log.movesPerJob()).toEqual({ web: 2 });
  expect(new Set(work.log.alive('web').map(({ node }) => node))).toEqual(new Set(nodeNames(2)));
  expect(await leftovers(cluster)).toEqual([]);
});

test('a run outlasts a proxy that stalls, and answers 504 though the write has arrived', async () => {
  const { cluster, work } = real;
  const solo = work.service('solo', QUICK);
  await work.deployAll([
    { job: solo, on: ['node-1'] },
    { job: work.service('web', { ...QUICK, count: 2 }), on: ['node-1', 'node-1'] },
  ]);
  const before = await specOf(cluster, solo);
  const spoiled = new Set<string>();
  const isFirst = (kind: string) => !spoiled.has(kind) && Boolean(spoiled.add(kind));
  const proxy = await startProxy(cluster.address, {
    before: ({ path }) => (path.startsWith('/v1/client/fs/logs/') && isFirst('stall') ? 'stall' : undefined),
    after: (request: Request) => (isWrite(request) && isFirst(`${request.method} ${request.path}`) ? 504 : undefined),
  });
  const manifest = maintenance(['node-1'], { script: work.script() }, { policy: { surge: 'singletons' } });

  await apply(cluster, manifest, 0, { env: { NOMAD_ADDR: proxy.address } });

  expect([...spoiled]).toEqual(expect.arrayContaining(['stall', 'POST /v1/job/solo', expect.stringMatching(/stop$/)]));
  expect(work.log.runsPerNode()).toEqual(onceEach(['node-1']));
  expect(work.log.aliveDuringScripts()).toEqual([]);
  expect(work.log.movesPerJob()).toEqual({ solo: 1, web: 2 });
  expect([work.log.fewestServing('solo'), work.log.fewestServing('web')]).toEqual([1, 1]);
  expect(await specOf(cluster, solo)).toEqual(before);
  expect(await leftovers(cluster)).toEqual([]);
});
