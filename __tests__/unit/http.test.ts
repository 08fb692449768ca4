import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { constants, createGzip, gzipSync } from 'node:zlib';
import { freePort } from '../../dev/cluster/ports';
import { askCheck } from '../../lib/cli/checks';
import { Consul } from '../../lib/clients/consul';
import { changes, type Change } from '../../lib/clients/event-stream';
import { literal } from '../../lib/clients/filter';
import { Nomad } from '../../lib/clients/nomad';
import { Probes } from '../../lib/clients/probes';
import { MB, type Transport } from '../../lib/clients/transport';
import { UndiciTransport } from '../../lib/clients/undici-transport';
import type { Check } from '../../lib/manifest/checks';
import { systemClock } from '../../lib/model/clock';
import type { Allocation } from '../../lib/model/cluster';

type Handler = (request: IncomingMessage, response: ServerResponse, nth: number) => unknown;

const servers: Server[] = [];
let transport: UndiciTransport;
let slept: number[];
const clock = {
  now: () => slept.reduce((a, b) => a + b, 0),
  date: Date.now,
  after: systemClock.after,
  sleep: async (ms: number) => void slept.push(ms),
  random: () => 1,
};

beforeEach(() => {
  slept = [];
  transport = new UndiciTransport({});
});
afterEach(async () => {
  await transport.close();
  for (const server of servers.splice(0)) server.close().closeAllConnections();
});

async function serve(handler: Handler) {
  const requests: IncomingMessage[] = [];
  const server = createServer((request, response) => handler(request, response, requests.push(request)));
  servers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const endpoint = { address, token: 'secret', transport };
  return { address, requests, nomad: new Nomad(endpoint, clock), consul: new Consul(endpoint, clock) };
}

test('a request that was cancelled beforehand is not sent', async () => {
  const { address, requests } = await serve((_, response) => response.end());
  const request = { method: 'GET', url: address, headers: {}, timeoutMs: 1000, signal: AbortSignal.abort() } as const;
  await expect(transport.send(request)).rejects.toThrow('it was cancelled');
  expect(requests).toEqual([]);
});

test('a redirect is not followed, so the token goes nowhere else', async () => {
  const elsewhere = await serve((_, response) => response.end('[]'));
  const { nomad } = await serve((_, response) => response.writeHead(307, { location: elsewhere.address }).end());
  await expect(nomad.nodes()).rejects.toThrow('redirects are not followed');
  expect(elsewhere.requests).toEqual([]);
});

test.each<[string, Handler]>([
  ['504', (_, response) => response.writeHead(504).end()],
  ['an election', (_, response) => response.writeHead(500).end('rpc error: No cluster leader')],
  ['a closed RPC connection', (_, response) => response.writeHead(500).end('rpc error: session shutdown')],
  ['a dropped connection', (request) => request.socket.destroy()],
])('%s is tried again, after longer and longer', async (_, fault) => {
  const { nomad } = await serve((request, response, nth) =>
    nth < 3 ? fault(request, response, nth) : response.end('[]'),
  );
  expect(await nomad.nodes()).toEqual([]);
  expect(slept).toEqual([200, 400]);
});

test('429 is tried again when the server says', async () => {
  const { nomad } = await serve((_, response, nth) =>
    nth === 1 ? response.writeHead(429, { 'retry-after': '7' }).end() : response.end('[]'),
  );
  await nomad.nodes();
  expect(slept).toEqual([7000]);
});

test('a server that stalls is given up on, and asked again', async () => {
  const { nomad, requests } = await serve((_, response, nth) => nth > 1 && response.end('fine'));
  expect((await nomad.http.send({ path: '/v1/nodes', timeoutMs: 500 })).body.toString()).toBe('fine');
  expect(requests.length).toBeGreaterThan(1);
});

test('retries end after two minutes, and a 500 that blames the request gets none', async () => {
  const down = await serve((_, response) => response.writeHead(503).end('away'));
  await expect(down.nomad.nodes()).rejects.toThrow('Nomad answered 503: away');
  expect(Math.floor(clock.now() / 10_000)).toBe(12);
  const picky = await serve((_, response) => response.writeHead(500).end('1 error occurred: bad job'));
  await expect(picky.nomad.nodes()).rejects.toThrow('bad job');
  expect(picky.requests).toHaveLength(1);
});

test('each attempt at a change passes the fence first', async () => {
  const { nomad, requests } = await serve((_, response) => response.writeHead(503).end());
  nomad.http.fence = async () => {
    if (requests.length > 0) throw new Error('the lease is lost');
  };
  await expect(nomad.setEligible('n1', false)).rejects.toThrow('the lease is lost');
  expect(requests).toHaveLength(1);
});

test('something other than Nomad at the address is named as such', async () => {
  const { nomad } = await serve((_, response) => response.end('<html>'));
  await expect(nomad.nodes()).rejects.toThrow("check that the address is that of Nomad's HTTP API");
});

test('a job ID or a namespace cannot alter the URL', async () => {
  const { nomad, requests } = await serve((_, response) => response.writeHead(404).end());
  await nomad.job({ jobId: '../acl/tokens?x=#', namespace: 'a&purge=true' });
  expect(requests[0]!.url).toBe('/v1/job/..%2Facl%2Ftokens%3Fx%3D%23?namespace=a%26purge%3Dtrue');
});

test('a value cannot alter a filter', () => {
  expect(literal('a" or Name != "é')).toBe('"a\\x22 or Name \\x21\\x3d \\x22\\xc3\\xa9"');
});

test("Consul's maintenance is not set through another node's agent", async () => {
  const { consul, requests } = await serve((request, response) =>
    response.end(
      JSON.stringify(
        request.url!.includes('catalog') ? { Node: { Address: '127.0.0.1' } } : { Config: { NodeName: 'server' } },
      ),
    ),
  );
  await expect(consul.agentOf('node-1')).rejects.toThrow(/the agent at .* is server/);
  expect(requests.map(({ method }) => method)).toEqual(['GET', 'GET']);
});

test('a passing error is tried again, whatever words its text holds', async () => {
  const { nomad, requests } = await serve((_, response, nth) =>
    nth === 1
      ? response.writeHead(500).end('rpc error: dial tcp nomad-tls.internal: connection refused')
      : response.end('[]'),
  );
  await nomad.nodes();
  expect(requests).toHaveLength(2);

  const send = jest
    .fn()
    .mockRejectedValueOnce(Object.assign(new Error('getaddrinfo EAI_AGAIN tls.invalid'), { code: 'EAI_AGAIN' }));
  send.mockResolvedValue({ status: 200, headers: {}, body: Buffer.from('[]') });
  await new Nomad({ address: 'http://tls.invalid', transport: { send } as unknown as Transport }, clock).nodes();
  expect(send).toHaveBeenCalledTimes(2);
});

test('a Consul agent that does not listen on its catalog address is told of with client_addr', async () => {
  const { address } = await serve((_, response) => response.end('{"Node":{"Address":"127.0.0.1"}}'));
  const consul = new Consul({ address, transport, agentPort: await freePort() }, clock);

  await expect(consul.agentOf('a', { impatient: true })).rejects.toMatchObject({
    findings: [{ code: 'consul-agent', remedy: expect.stringContaining('client_addr') }],
  });
});

test('after Ctrl-C, a Consul agent that does not answer is not blamed on its address', async () => {
  const { address } = await serve((_, response) => response.end('{"Node":{"Address":"127.0.0.1"}}'));
  const consul = new Consul({ address, transport, agentPort: await freePort() }, clock);
  consul.http.patience.cancel();

  await expect(consul.agentOf('a')).rejects.toMatchObject({ findings: [{ code: 'unreachable' }] });
});

test.each([
  'Raft leader not found in server lookup mapping',
  'No known Consul servers',
  'rpc error making call: No path to datacenter',
  'Remote DC has no server currently reachable',
  'No path to region',
  'rpc error: dial tcp 10.0.0.1:4647: connect: no route to host',
])('the 500 "%s" is outwaited, as when a server reboots', async (text) => {
  const { consul } = await serve((_, response, nth) =>
    nth > 1 && nth < 12 ? response.writeHead(500).end(text) : response.end('[]'),
  );
  await consul.nodeNames();
  expect(await consul.nodeNames()).toEqual([]);
  expect(slept).toHaveLength(10);
});

test('a region that has never answered is taken for a wrong name', async () => {
  const { nomad, requests } = await serve((_, response) => response.writeHead(500).end('No path to region'));
  await expect(nomad.nodes()).rejects.toMatchObject({
    findings: [{ remedy: expect.stringContaining('NOMAD_REGION') }],
  });
  expect(requests).toHaveLength(4);
});

test.each([
  ['that Nomad rejects has expired', 403, 403, 0],
  ["that is a workload's identity is not known to expire", 404, 200, Infinity],
])('a token %s', async (_, self, other, expiresAt) => {
  const { nomad } = await serve(({ url }, response) => response.writeHead(url!.includes('self') ? self : other).end());
  expect(await new Probes(nomad.http).token()).toMatchObject({ expiresAt });
});

test.each<[string, Record<string, [ids: string, next?: string]>]>([
  ['goes back', { '': ['a b', '102.c'], '102.c': ['a b', '102.c'] }],
  ['skips ahead', { '': ['a b', '99.c'], '99.c': ['e'] }],
  ['is empty', { '': ['a b', '99.c'], '99.c': [''] }],
  ['names its own start', { '': ['a b', '99.a'], '99.a': ['a b', '99.a'] }],
])('a list whose second page %s is read whole, and gives each item once', async (_, pages) => {
  const { nomad } = await serve(({ url }, response) => {
    const query = new URL(url!, 'http://nomad.invalid').searchParams;
    const [ids, next] = query.has('per_page') ? pages[query.get('next_token') ?? '']! : ['a b c d e'];
    const items = (ids.match(/\w/g) ?? []).map((ID) => ({ ID }));
    response.writeHead(200, next ? { 'x-nomad-nexttoken': next } : {}).end(JSON.stringify(items));
  });
  expect(await nomad.nodeIds('')).toEqual(['a', 'b', 'c', 'd', 'e']);
});

describe('what comes from outside is bounded', () => {
  const GZIP = { 'content-encoding': 'gzip' };
  /** Writes for as long as anybody reads. */
  const endless =
    (status: number, chunk = Buffer.alloc(MB, 'x'), headers = {}): Handler =>
    (_, response) => {
      const more = (): void => void (response.destroyed || response.write(chunk, more));
      response.writeHead(status, headers);
      more();
    };
  const ask = (check: Partial<Check>) =>
    askCheck(
      { env: {}, baseDir: '.', transport },
      { timeout: 30_000, ...check } as Check,
      new AbortController().signal,
    );

  test('an HTTP check goes by its status, and an endless answer of Prometheus fails', async () => {
    const { address } = await serve(endless(200));
    expect(await ask({ http: address })).toEqual({});
    expect(await ask({ prometheus: { address, query: 'up' } })).toEqual({ failure: expect.stringMatching(/too much/) });
  });

  test.each([
    [400, 'query'],
    [422, undefined],
  ])("Prometheus's %d fails the check, and blames %s", async (status, wrong) => {
    const { address } = await serve((_, response) =>
      response.writeHead(status).end('{"status":"error","error":"why"}'),
    );
    expect(await ask({ prometheus: { address, query: 'up' } })).toEqual({
      failure: expect.stringMatching(/why/),
      wrong,
    });
  });

  test('an endless error keeps its status and its start', async () => {
    const { nomad } = await serve(endless(403));
    const refusal = { denied: true, text: 'x'.repeat(65_536) };
    await expect(nomad.nodes()).rejects.toMatchObject(refusal);
    await expect(changes(nomad.http, 0, new AbortController().signal).next()).rejects.toMatchObject(refusal);
  });

  test('answers are asked for compressed, and one that unpacks to too much is refused', async () => {
    const bomb = Buffer.concat(Array<Buffer>(800).fill(gzipSync(Buffer.alloc(MB, ' '))));
    const { nomad, requests } = await serve((_, response, nth) =>
      response.writeHead(200, GZIP).end(nth === 1 ? gzipSync('[{"ID":"a"}]') : bomb),
    );
    expect(await nomad.nodeIds('')).toEqual(['a']);
    await expect(nomad.nodes()).rejects.toMatchObject({ findings: [{ code: 'api-error' }] });
    expect(requests.map(({ headers }) => headers['accept-encoding'])).toEqual(['gzip', 'gzip']);
  });

  test.each([
    ['plain', endless(200)],
    ['compressed', endless(200, gzipSync(Buffer.alloc(MB, 'x')), GZIP)],
  ])('an endless line ends a stream that is %s', async (_, handler) => {
    const { nomad } = await serve(handler);
    await expect(changes(nomad.http, 0, new AbortController().signal).next()).rejects.toThrow('more than 64 MB');
  });

  test('only the start of an endless log is read', async () => {
    const { nomad } = await serve(endless(200));
    expect(await nomad.log({ id: 'a', namespace: 'default' } as Allocation, 'task', 'stdout', 0, 5000)).toHaveLength(
      5000,
    );
  });
});

describe('the event stream', () => {
  const line = (Index: number, JobID: string) =>
    `${JSON.stringify({ Events: [{ Type: '', Index, Payload: { Evaluation: { Namespace: 'default', JobID } } }] })}\n`;
  const jobsIn = (batch: IteratorResult<Iterable<Change>>) =>
    [...(batch.value as Iterable<Change>)].map((each) => each.evaluation?.job);

  async function open() {
    const packer = createGzip({ flush: constants.Z_SYNC_FLUSH });
    const { nomad } = await serve((_, response) =>
      packer.pipe(response.writeHead(200, { 'content-encoding': 'gzip' })),
    );
    const stream = changes(nomad.http, 0, new AbortController().signal);
    packer.write('{}\n');
    expect(jobsIn(await stream.next())).toEqual([]);
    const send = async (text: string | Buffer) => (packer.write(text), pause(30));
    return { stream, send };
  }

  test('may be cut anywhere, even inside a character', async () => {
    const { stream, send } = await open();
    const bytes = Buffer.from(`\n${line(1, 'café')}`);
    const cut = bytes.indexOf('é') + 1;
    await send(bytes.subarray(0, cut));
    expect(jobsIn(await stream.next())).toEqual([]);
    await send(bytes.subarray(cut));
    expect(jobsIn(await stream.next())).toEqual(['default/café']);
  });

  test('gives a reader that has rested all that came meanwhile', async () => {
    const { stream, send } = await open();
    for (let index = 1; index <= 5; index++) await send(line(index, 'web').repeat(500));
    await pause(500);
    expect(jobsIn(await stream.next())).toHaveLength(2500);
  });
});
