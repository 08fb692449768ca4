import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { request } from 'undici';
import { announce } from '../../lib/cli/notify';
import { allowancesOf, readSources } from '../../lib/cli/serve/settings';
import { openSite } from '../../lib/cli/serve/site';
import { parseManifest } from '../../lib/manifest/manifest';
import type { Overview } from '../../lib/model/controller';

describe('the site', () => {
  const overview: Overview = {
    leads: true,
    lastContact: 5000,
    runs: [{ name: 'a"b\\c', state: 'scheduled', nextFiring: 9000 }],
  };
  const servers: Server[] = [];
  afterEach(() => servers.splice(0).forEach((server) => server.close().closeAllConnections()));

  async function open(listen = '127.0.0.1:0', controller = { overview, healthy: true }) {
    const { server, url } = await openSite(listen, {
      controller,
      page: async () => ({ overview: controller.overview, timelines: new Map() }),
    });
    servers.push(server);
    const ask = async (path: string, options: Parameters<typeof request>[1] = {}) => {
      const { statusCode, body } = await request(new URL(path, url), options);
      return `${statusCode} ${await body.text()}`;
    };
    return { ask, host: new URL(url).host };
  }

  test.each(['POST', 'PUT', 'DELETE'] as const)('takes no %s', async (method) => {
    expect(await (await open()).ask('/', { method })).toMatch(/^405/);
  });

  test('on loopback, answers no name that somebody else could point at it', async () => {
    const { ask } = await open();
    expect(await ask('/', { headers: { host: 'rebound.invalid:4649' } })).toMatch(/^403/);
    expect(await ask('/', { headers: { host: 'localhost:4649' } })).toMatch(/^200 <!doctype html>/i);
  });

  test.each(['/', '/?refresh'])('%s keeps itself current', async (path) => {
    expect(await (await open()).ask(path)).toContain('Idiomorph.morph(');
  });

  test('has metrics in seconds, with names as text, and none for what is not known', async () => {
    const metrics = await (await open()).ask('/metrics');
    expect(metrics).toContain('nomad_maintenance_run_next_firing_timestamp_seconds{run="a\\"b\\\\c"} 9\n');
    expect(metrics).toContain('nomad_maintenance_controller_last_contact_timestamp_seconds 5\n');
    expect(metrics).not.toContain('last_done');
  });

  test('is unhealthy, with the reason, while Nomad does not answer', async () => {
    const { ask } = await open(undefined, { overview: { ...overview, trouble: 'cannot reach Nomad' }, healthy: false });
    expect(await ask('/healthz')).toBe('503 cannot reach Nomad\n');
  });

  test.each(['4649', ':4649', '127.0.0.1', '127.0.0.1:99999', 'http://127.0.0.1:4649'])(
    'rejects --listen %s',
    async (listen) => {
      await expect(open(listen)).rejects.toThrow('--listen must be HOST:PORT');
    },
  );

  test('says so if its port is taken', async () => {
    await expect(open((await open()).host)).rejects.toThrow(/cannot listen on .*EADDRINUSE/);
  });
});

describe('the flags', () => {
  test('an address is allowed by its origin', () => {
    expect(allowancesOf({ allowAddress: ['HTTPS://Prom.invalid:443/'] }).addresses).toEqual(['https://prom.invalid']);
  });

  test.each(['prom.invalid', 'https://prom.invalid/only/this', 'file:///'])(
    '--allow-address %s is rejected',
    (address) => {
      expect(() => allowancesOf({ allowAddress: [address] })).toThrow('--allow-address must be');
    },
  );

  test('a variable that is not set is rejected', () => {
    expect(() => allowancesOf({ allowEnv: ['NO_SUCH_WEBHOOK'] })).toThrow('which is not set');
  });
});

describe('sources', () => {
  const dir = mkdtempSync(join(tmpdir(), 'serve-'));
  afterAll(() => rmSync(dir, { recursive: true }));
  const read = (...all: object[]) =>
    readSources(
      all.map((fields, i) => {
        const manifest = {
          version: 1,
          kind: 'maintenance',
          name: `run-${i}`,
          nodes: { names: ['a'] },
          job: { script: 'true' },
        };
        writeFileSync(join(dir, `${i}.json`), JSON.stringify({ ...manifest, ...fields }));
        return join(dir, `${i}.json`);
      }),
    );

  test.each([
    [[{ name: 'same' }, { name: 'same' }], 'two sources have a run named same'],
    [[{}, { cluster: { region: 'north' } }], 'differ in `cluster`'],
    [[{ retryFailed: true }], 'retryFailed cannot go with the controller'],
  ])('%j are rejected', (all, message) => {
    expect(() => read(...all)).toThrow(message);
  });

  test('one counts as changed only if what it does has changed', () => {
    const digests = [{}, { job: { script: 'true\n' } }, { revision: '2' }].map((each) => read(each)[0]?.digest);
    expect([digests[0] === digests[1], digests[0] === digests[2]]).toEqual([true, false]);
  });
});

test('a notice outside a pass goes to the webhooks that take its occasion, and an unset one is only reported', async () => {
  const posts: unknown[] = [];
  const server = createServer(
    (request, response) => void json(request).then((body) => response.end(void posts.push(body))),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  process.env.SERVE_TEST_CHAT = `http://127.0.0.1:${(server.address() as AddressInfo).port}/hook`;
  const notifying = (urlEnv: string) =>
    parseManifest(
      { version: 1, kind: 'drain', name: 'weekly', nodes: { names: ['a'] }, notify: [{ urlEnv, on: ['paused'] }] },
      'test',
    );

  await announce(notifying('SERVE_TEST_CHAT'), 'paused', 'skipped, @all');
  await announce(notifying('SERVE_TEST_CHAT'), 'halted', 'not wanted');
  server.close();

  expect(posts).toEqual([{ name: 'weekly', occasion: 'paused', text: 'weekly: skipped, @\u200ball' }]);
  expect(await announce(notifying('NO_SUCH_WEBHOOK'), 'paused', '')).toMatchObject([{ code: 'bad-input' }]);
});

test("a webhook's URL that is given in place of its variable is not repeated", () => {
  const manifest = {
    version: 1,
    kind: 'drain',
    name: 'a',
    nodes: { names: ['a'] },
    notify: [{ urlEnv: 'https://chat.invalid/s3cret' }],
  };
  expect(() => parseManifest(manifest, 'test')).toThrow(/^(?![^]*s3cret).*urlEnv must be the name/);
});
