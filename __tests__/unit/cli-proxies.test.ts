import { join } from 'node:path';
import { consulConnection, type Env } from '../../lib/cli/connection';
import { proxiesIn } from '../../lib/cli/proxies';
import { redact } from '../../lib/cli/secrets';
import { withServices } from '../../lib/cli/wiring';
import type { Services } from '../../lib/executor/services';
import { useGateways } from '../support/gateways';
import { useFolder, useServers } from './cli-support';

describe('the choice of a proxy', () => {
  const chosen = (env: Env, origin: string) => proxiesIn(env).proxyFor?.(new URL(origin));
  const BOTH = { HTTP_PROXY: 'plain:1', HTTPS_PROXY: 'https://secure:2/' };

  test('goes by the scheme, and capitals win unless they are empty', () => {
    expect(chosen(BOTH, 'http://nomad')).toMatchObject({ address: 'http://plain:1', from: 'HTTP_PROXY' });
    expect(chosen({ ...BOTH, https_proxy: 'other:3' }, 'https://nomad')?.address).toBe('https://secure:2');
    expect(chosen({ HTTPS_PROXY: '', https_proxy: 'other:3' }, 'https://nomad')?.from).toBe('https_proxy');
    expect(chosen({ HTTP_PROXY: 'plain:1' }, 'https://nomad')).toBeUndefined();
    expect(chosen({ HTTPS_PROXY: 'secure:2' }, 'http://nomad')).toBeUndefined();
    expect(chosen({ ...BOTH, no_proxy: 'nomad' }, 'http://nomad')).toBeUndefined();
  });

  test.each<[string, string[], string[]]>([
    ['', ['localhost', '127.0.0.1', '127.9.9.9:1', '[::1]', '[::ffff:127.0.0.1]'], ['a.localhost', '192.0.2.1', 'a.']],
    ['*', ['a.test', '192.0.2.1'], []],
    ['b.test, ,A.test', ['a.test', 'x.y.a.test:1', 'b.test'], ['xa.test', 'a.test.x']],
    ['.a.test,*.b.test', ['x.a.test', 'x.b.test'], ['a.test', 'b.test']],
    ['a.test:4646,b.test:443', ['a.test:4646', 'b.test'], ['a.test', 'b.test:80']],
    ['192.0.2.0/25,198.51.100.7:1', ['192.0.2.127:4646', '198.51.100.7:1'], ['192.0.2.128', '198.51.100.7']],
    [
      '2001:db8:1::/48,2001:DB8::0:7,[2001:db8::8]:1',
      ['[2001:db8:1::5]', '[2001:db8::7]', '[2001:db8::8]:1'],
      ['[2001:db8::8]'],
    ],
    ['2.1,192.0.2.0/99,192.0.2.*,:443', [], ['192.0.2.1', 'a.test']],
  ])('with NO_PROXY=%j skips %j, and not %j', (NO_PROXY, direct, proxied) => {
    const isProxied = (host: string) => chosen({ ...BOTH, NO_PROXY }, `https://${host}`);
    expect([...direct, ...proxied].filter(isProxied)).toEqual(proxied);
  });

  test.each(['ftp://proxy', 'http://', 'http://me:12#word-of-mine@proxy', 'me:a/word-of-mine@proxy:1'])(
    'refuses %j where it is needed, and does not repeat it',
    (HTTP_PROXY) => {
      expect(chosen({ HTTP_PROXY }, 'http://localhost')).toBeUndefined();
      expect(() => chosen({ HTTP_PROXY }, 'http://nomad')).toThrow(/^(?![^]*word-of-mine).*HTTP_PROXY is no address/);
    },
  );

  test('makes a password secret in each of its spellings', () => {
    proxiesIn({ HTTP_PROXY: 'http://me:open%2Fsesame@proxy' });
    const spellings = ['http://me:open%2Fsesame@proxy', 'open/sesame', btoa('me:open/sesame')];
    expect(spellings.map(redact)).toEqual(['http://[redacted]@proxy', '[redacted]', '[redacted]']);
  });
});

describe('a request', () => {
  const { dir } = useFolder();
  const serve = useServers();
  const gateways = useGateways();
  afterEach(() => jest.restoreAllMocks());

  const NOMAD_ADDR = 'http://nomad.test:4646';
  const agent = async () => `http://${await serve((_, response) => response.end('[]'))}`;

  function using<T>(env: Env, use: (services: Services) => Promise<T>, cluster = {}) {
    jest.replaceProperty(process, 'env', env);
    return withServices({ signal: new AbortController().signal, emit: () => undefined, cluster }, use);
  }
  const nodes = (env: Env) => using(env, ({ nomad }) => nomad.nodes());

  test('in plain HTTP is handed to the proxy whole, with its password', async () => {
    const { address, passed } = await gateways.proxy(await agent(), 'me:a@b/c');
    await nodes({ NOMAD_ADDR, HTTP_PROXY: `http://me:a%40b%2Fc@${address}` });
    expect(passed).toEqual([expect.stringMatching(/^GET http:\/\/nomad.test:4646\/v1\/nodes\?/)]);
  });

  test.each(['socks5', 'socks5h'])('goes through a %s proxy', async (scheme) => {
    jest.spyOn(process, 'emitWarning').mockReturnValue();
    const { address, passed } = await gateways.socks(await agent(), 'me:a@b');
    await nodes({ NOMAD_ADDR, HTTP_PROXY: `${scheme}://me:a%40b@${address}` });
    expect(passed).toEqual(['CONNECT nomad.test:4646']);
  });

  test.each(['http', 'https'])('in %s that the proxy turns away names the proxy and the remedy', async (scheme) => {
    const { address } = await gateways.proxy(await agent(), 'me:right');
    const env = { NOMAD_ADDR: `${scheme}://nomad.test`, [`${scheme}_proxy`]: `me:wrong@${address}` };
    await expect(nodes(env)).rejects.toMatchObject({
      findings: [
        {
          message: expect.stringContaining('407'),
          details: [`GET ${scheme}://nomad.test/v1/nodes, through the proxy http://${address} from ${scheme}_proxy`],
          remedy: expect.stringContaining("give the proxy's user and password"),
        },
      ],
    });
  });

  test('for the event stream fails if the proxy turns it away', async () => {
    const { address } = await gateways.proxy(await agent(), 'me:right');
    const first = ({ nomad, signal }: Services) =>
      nomad.http.stream({ path: '/v1/event/stream' }, signal)[Symbol.asyncIterator]().next();
    await expect(using({ NOMAD_ADDR, HTTP_PROXY: address }, first)).rejects.toThrow('407');
  });

  test('with an unusable proxy is refused', async () => {
    await expect(nodes({ NOMAD_ADDR, HTTP_PROXY: 'ftp://127.0.0.1' })).rejects.toMatchObject({
      findings: [{ subject: 'HTTP_PROXY' }],
    });
  });

  test("of a check takes the proxy, and none of Nomad's credentials", async () => {
    const seen: unknown[] = [];
    const upstream = await serve(
      ({ headers }, response) => (seen.push(headers.authorization, headers['x-nomad-token']), response.end()),
    );
    const { address, passed } = await gateways.proxy(`http://${upstream}`);
    const env = { NOMAD_ADDR, HTTP_PROXY: address, NOMAD_HTTP_AUTH: 'me:word', NOMAD_TOKEN: 't' };
    const check = { name: 'shop', http: 'http://shop.test/up', timeout: 5000 };
    expect(await using(env, ({ askCheck, signal }) => askCheck(check, signal))).toEqual({});
    expect([passed, seen]).toEqual([['GET http://shop.test/up'], [undefined, undefined]]);
  });

  test.each([
    ['me:a:b ü', 'me:a:b ü'],
    ['me', 'me:'],
  ])('carries NOMAD_HTTP_AUTH=%j to Nomad, and CONSUL_HTTP_AUTH to Consul', async (NOMAD_HTTP_AUTH, sent) => {
    const [nomad, consul] = [await gateways.guard(await agent(), sent), await gateways.guard(await agent(), 'you:c')];
    const env = {
      NOMAD_ADDR: nomad.address,
      NOMAD_HTTP_AUTH,
      CONSUL_HTTP_ADDR: consul.address,
      CONSUL_HTTP_AUTH: 'you:c',
    };
    await using(env, (services) => Promise.all([services.nomad.nodes(), services.consul?.nodeNames()]));
    expect([nomad.passed.length, consul.passed.length]).toEqual([1, 1]);
    await expect(nodes({ NOMAD_ADDR: nomad.address })).rejects.toThrow('set NOMAD_HTTP_AUTH to user:password');
  });

  test('to a socket that is not there says so', async () => {
    await expect(nodes({ NOMAD_ADDR: `unix://${dir}/absent` })).rejects.toThrow(/ENOENT[^]*check the socket's path/);
  });

  test('to the agent of a node leaves the socket for the network, with TLS if Consul is to have it', () => {
    const like = (env: Env) => consulConnection({ flags: {}, props: {}, env, baseDir: dir }).agentsLike;
    const CONSUL_HTTP_ADDR = `unix://${join(dir, 'consul.sock')}`;
    expect(like({ CONSUL_HTTP_ADDR })).toMatch(/^http:.*:8500$/);
    expect(like({ CONSUL_HTTP_ADDR, CONSUL_HTTP_SSL: 'true' })).toMatch(/^https:/);
    expect(like({ CONSUL_HTTP_ADDR: 'consul.test:1' })).toBeUndefined();
  });
});
