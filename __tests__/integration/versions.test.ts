// Contract tests for what Nomad's API does differently by version, on a version from each side of each difference.
import { once } from 'node:events';
import { connect } from 'node:net';
import { LocalCluster, sleep, waitFor } from '../../dev/cluster';
import { Nomad } from '../../lib/clients/nomad';
import { Probes } from '../../lib/clients/probes';
import { UndiciTransport } from '../../lib/clients/undici-transport';
import { systemClock } from '../../lib/model/clock';
import type { Plan } from '../../lib/model/plan';
import { runCli } from '../support/cli';
import { useCluster } from '../support/real';
import { drain } from '../support/runs';
import { simulate } from '../support/simulator/contract/stage';
import {
  type ApiCase,
  deniedStream,
  followsLaterNamespace,
  laterNamespace,
  pageTokens,
  staleScaling,
  unknownRegion,
} from '../support/simulator/contract/versions';
import { traitsOf } from '../support/simulator/nomad/versions';
import { service } from '../support/simulator/workloads';

const CASES: [string, ApiCase][] = [
  ['page tokens compare as numbers, or as text', pageTokens],
  ['a stream may miss a namespace that comes later', laterNamespace],
  ['the mirror hears of that namespace all the same, or says that it has no events', followsLaterNamespace],
  ['a denied stream is an error, or a 200 that stays empty', deniedStream],
  ['scaling heeds a stale index, or ignores it', staleScaling],
  ['a region without servers is a 500 that may pass', unknownRegion],
];

const transport = new UndiciTransport({});
afterAll(() => transport.close());

describe.each(['1.6.3', '1.9.7', '1.11.2', '1.11.3'])('Nomad %s', (nomadVersion) => {
  const traits = traitsOf(nomadVersion);

  describe('simulated', () => {
    test.each(CASES)('%s', (_, play) =>
      simulate(nomadVersion, (stage, { world, link }) => {
        const withoutEvents = async () => (world.denied.add('events'), stage.nomad);
        return play({ ...stage, clock: link, withoutEvents });
      }),
    );
  });

  describe('real', () => {
    let cluster: LocalCluster;
    const client = (token = cluster.env.NOMAD_TOKEN) =>
      new Nomad({ address: cluster.address, token, transport }, systemClock);
    beforeAll(async () => void (cluster = await LocalCluster.start({ nomadVersion, clients: 0, acl: true })));
    afterAll(() => cluster?.stop());

    test.each(CASES)('%s', (_, play) => {
      const withoutEvents = async () => client(await cluster.createToken('node { policy = "read" }'));
      return play({ traits, nomad: client(), api: cluster.api, service, sleep, clock: systemClock, withoutEvents });
    });

    // The benchmark's server counts its traffic by this.
    test('replies are compressed, and the stream only if it is not answered first', async () => {
      const isCompressed = async (path: string) => {
        const { hostname, port } = new URL(cluster.address);
        const socket = connect(Number(port), hostname);
        const headers = `Host: nomad\r\nAccept-Encoding: gzip\r\nX-Nomad-Token: ${cluster.env.NOMAD_TOKEN}`;
        socket.write(`GET ${path} HTTP/1.1\r\n${headers}\r\n\r\n`);
        let head = '';
        while (!head.includes('\r\n\r\n')) head += String(await once(socket, 'data'));
        socket.destroy();
        return head.includes('Content-Encoding: gzip');
      };

      expect(await isCompressed('/v1/nodes')).toBe(true);
      expect(await isCompressed('/v1/event/stream')).toBe(!traits.has('answersStreamFirst'));
    });

    test('a token that has been deleted has expired', async () => {
      const token = await cluster.api<{ SecretID: string; AccessorID: string }>('/v1/acl/token', {
        Type: 'management',
      });
      const probes = new Probes(client(token.SecretID).http);
      expect((await probes.token()).expiresAt).toBe(Infinity);

      await cluster.api(`/v1/acl/token/${token.AccessorID}`, undefined, 'DELETE');

      expect((await probes.token()).expiresAt).toBe(0);
    });

    if (nomadVersion.startsWith('1.11.'))
      test('the parts of submit-job stand for it only together', async () => {
        const parts = ['evaluate-job', 'register-job', 'plan-job', 'revert-job', 'stable-job', 'purge-job'];
        const submits = async (capabilities: string[]) => {
          const policy = `namespace "*" { capabilities = ${JSON.stringify(capabilities)} }`;
          const probes = new Probes(client(await cluster.createToken(policy)).http);
          await probes.policies();
          return probes.submitsJobs('default');
        };

        for (const lacking of parts)
          expect([lacking, await submits(parts.filter((each) => each !== lacking))]).toEqual([lacking, false]);
        expect(await submits(parts)).toBe(true);
        expect(await submits(['submit-job', 'evaluate-job'])).toBe(true);
        expect(await cluster.api('/v1/jobs?prefix=nomad-maintenance')).toEqual([]);
      });
  });
});

describe('more than a page of allocations on Nomad 1.6.3', () => {
  const crowded = { name: 'crowded', cpu: 100_000, memory: 100_000, config: 'client { disk_free_mb = 100000 }' };
  const real = useCluster({
    nomadVersion: '1.6.3',
    clients: [{ name: 'a' }, { name: 'b' }, { ...crowded, datacenter: 'crowd' }],
    serverConfig: 'server { heartbeat_grace = "10m" }',
  });

  test('is listed once, and a plan sees what is on the last page', async () => {
    const { cluster, work } = real;
    // Without its agent, nothing that is placed there starts.
    await cluster.stopAgent('crowded', { graceful: false });
    const place = async (id: string, count: number) => {
      const group = { EphemeralDisk: { SizeMB: 10 } };
      const options = { count, cpu: 1, memory: 10, group, task: { LogConfig: { MaxFiles: 1, MaxFileSizeMB: 1 } } };
      await cluster.api('/v1/jobs', { Job: { ...work.batch(id, options), Datacenters: ['crowd'] } });
      const placed = async () => (await cluster.api<unknown[]>(`/v1/job/${id}/allocations`)).length === count;
      await waitFor(`${id} to be placed`, placed);
    };
    await place('early', 1);
    // As text, an index of three digits now comes before that of two.
    for (let index = 0; index < 100;)
      ({ ModifyIndex: index } = await cluster.api<{ ModifyIndex: number }>('/v1/var/n', { Items: { n: `${index}` } }));
    await place('crowd', 2050);
    await work.deploy({ ...work.service('web'), Datacenters: ['dc1'] }, ['a']);
    const nomad = new Nomad({ address: cluster.address, transport }, systemClock);
    const page = (next_token?: string | string[]) =>
      nomad.http.send({ path: '/v1/allocations', query: { per_page: 2000, next_token } });
    const token = (await page()).headers['x-nomad-nexttoken'];
    expect(token).toBeDefined();
    expect((await page(token)).headers['x-nomad-nexttoken']).toBe(token);

    const listed: string[] = [];
    await nomad.forEachAllocation(({ id }) => listed.push(id));
    const { code, stdout } = await runCli(cluster, ['plan', drain(['a']), '--format', 'json']);

    expect(listed.sort()).toEqual((await cluster.allocations()).map(({ ID }) => ID).sort());
    expect(listed).toHaveLength(2052);
    expect(code).toBe(0);
    expect((JSON.parse(stdout) as Plan).waves[0]?.moves).toMatchObject([{ job: 'default/web' }]);
  });
});
