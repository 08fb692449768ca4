import { existsSync, mkdirSync, readFileSync, realpathSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import os from 'node:os';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { consulConnection, nomadConnection, type ConnectionInputs } from '../../lib/cli/connection';
import { runHook } from '../../lib/cli/hooks';
import { withServices } from '../../lib/cli/wiring';
import { eventually } from '../support/real';
import { useFolder, useServers } from './cli-support';

const { dir, file } = useFolder();
const sources = (given: Partial<ConnectionInputs>): ConnectionInputs => ({
  flags: {},
  props: {},
  env: {},
  baseDir: dir,
  ...given,
});
const nomad = (given: Partial<ConnectionInputs>) => nomadConnection(sources(given));
const consul = (given: Partial<ConnectionInputs>) => consulConnection(sources(given));

const [firstCa = '', secondCa = ''] = rootCertificates;
const ca = file('ca.pem', firstCa);

describe('the connection', () => {
  const env = { NOMAD_ADDR: 'env:1/', NOMAD_TOKEN: 'from-env', OTHER: ' from-other\n' };

  test('comes from flags, then the manifest, then the environment', () => {
    const props = { address: 'manifest:2', tokenEnv: 'OTHER' };
    const flags = { address: 'https://flag:3/', token: 'from-flag' };
    expect(nomad({ env })).toMatchObject({ address: 'http://env:1', token: 'from-env' });
    expect(nomad({ env, props })).toMatchObject({ address: 'http://manifest:2', token: 'from-other' });
    expect(nomad({ env, props, flags })).toMatchObject({ address: 'https://flag:3', token: 'from-flag' });
  });

  test('takes empty variables for unset ones', () => {
    expect(nomad({ env: { NOMAD_ADDR: '', NOMAD_TOKEN: '', NOMAD_CACERT: '' } })).toEqual({
      address: 'http://127.0.0.1:4646',
      rereadToken: expect.any(Function),
      tls: {},
    });
  });

  test('reads a token file as an editor saves it, beside the manifest', () => {
    const path = file('token', '\ufefffrom-file\r\n');
    expect(nomad({ env, props: { tokenFile: 'token' } }).token).toBe('from-file');
    expect(consul({ env: { CONSUL_HTTP_TOKEN: 'from-env', CONSUL_HTTP_TOKEN_FILE: path } }).token).toBe('from-file');
  });

  test('uses TLS for Nomad if any of it is configured, and for Consul as its own command does', () => {
    const tlsEnv = { NOMAD_CACERT: ca, NOMAD_TLS_SERVER_NAME: 'server.eu.nomad', NOMAD_SKIP_VERIFY: '1' };
    expect(nomad({ env: { ...env, ...tlsEnv } })).toMatchObject({
      address: 'https://env:1',
      tls: { ca: [firstCa], serverName: 'server.eu.nomad', skipVerify: true },
    });
    expect(nomad({ env: { ...env, NOMAD_SKIP_VERIFY: 'false' } }).tls.skipVerify).toBe(false);
    expect(consul({ env: { CONSUL_HTTP_ADDR: 'c:1', CONSUL_CACERT: ca } }).address).toBe('http://c:1');
    expect(
      consul({ env: { CONSUL_HTTP_ADDR: 'http://c:1', CONSUL_HTTP_SSL: 'true', CONSUL_HTTP_SSL_VERIFY: 'false' } }),
    ).toMatchObject({ address: 'https://c:1', tls: { skipVerify: true } });
  });

  test("trusts the manifest's folder of authorities over the environment's file", () => {
    mkdirSync(join(dir, 'cas/old'), { recursive: true });
    file('cas/a.pem', secondCa);
    file('cas/README', 'not a certificate');
    expect(nomad({ env: { NOMAD_CACERT: ca }, props: { caPath: 'cas' } }).tls.ca).toEqual([secondCa]);
  });

  test.each<[Partial<ConnectionInputs>, string]>([
    [{ env, props: { tokenEnv: 'ABSENT' } }, 'cluster.tokenEnv names ABSENT, which is not set'],
    [{ props: { tokenFile: 'absent' } }, `cluster.tokenFile: ${dir}/absent cannot be read`],
    [{ flags: { tokenFile: file('empty', '\n') } }, 'empty is empty'],
    [{ flags: { tokenFile: file('long', 'Secret ID = x') } }, 'long holds more than a token'],
    [{ env: { NOMAD_ADDR: 'ftp://nomad' } }, 'NOMAD_ADDR must be an HTTP address'],
    [{ env: { NOMAD_ADDR: 'unix://run/nomad.sock' } }, "a socket such as 'unix:///run/nomad.sock'"],
    [{ env: { NOMAD_ADDR: 'https://me:word@nomad' } }, 'put user:password in NOMAD_HTTP_AUTH'],
    [{ env: { NOMAD_CACERT: file('text', 'hello') } }, 'text holds no PEM certificate'],
    [{ env: { NOMAD_CACERT: firstCa } }, 'NOMAD_CACERT must be the path of a file, not its content'],
    [{ env: { NOMAD_CAPATH: ca } }, 'give a folder of PEM files'],
    [{ env: { NOMAD_CLIENT_CERT: ca } }, 'NOMAD_CLIENT_CERT is set, but no client key'],
    [{ flags: { clientCert: ca, clientKey: ca } }, '--client-cert and --client-key are no usable pair'],
    [{ env: { NOMAD_SKIP_VERIFY: 'no' } }, 'NOMAD_SKIP_VERIFY must be true or false'],
  ])('is refused with the cause (%#)', (given, message) => {
    expect(() => nomad(given)).toThrow(message);
  });
});

describe('the services', () => {
  const serve = useServers();
  const wiring = { signal: new AbortController().signal, emit: () => undefined };
  afterEach(() => jest.restoreAllMocks());

  test('send each token to its own service, and the region to Nomad', async () => {
    const seen: [string, unknown, unknown][] = [];
    const record = ({ url = '', headers }: IncomingMessage) =>
      seen.push([url, headers['x-nomad-token'], headers['x-consul-token']]);
    const address = await serve((request, response) => (record(request), response.end('[]')));
    const env = { NOMAD_TOKEN: 'n', NOMAD_REGION: 'eu', CONSUL_HTTP_TOKEN: 'c' };
    jest.replaceProperty(process, 'env', { ...env, NOMAD_ADDR: address, CONSUL_HTTP_ADDR: address });
    await withServices({ ...wiring, cluster: {} }, async (services) => {
      await services.nomad.nodes();
      await services.consul?.nodeNames();
    });
    expect(seen).toEqual([
      [expect.stringMatching(/^\/v1\/nodes\?region=eu&/), 'n', undefined],
      ['/v1/catalog/nodes', undefined, 'c'],
    ]);
  });

  test('name the account if the environment names no user, and only the host if the account has no name', async () => {
    jest.replaceProperty(process, 'env', { NOMAD_ADDR: await serve((_, response) => response.end()) });
    const named = () => withServices({ ...wiring, cluster: {} }, async ({ who, holder }) => [who?.user, holder]);
    const holder = `${os.hostname()}, process ${process.pid}`;
    const userInfo = jest.spyOn(os, 'userInfo');
    try {
      userInfo.mockReturnValue({ username: 'ops', uid: 7, gid: 7, shell: null, homedir: '/' });
      expect(await named()).toEqual(['ops', `ops@${holder}`]);
      userInfo.mockImplementation(() => {
        throw new Error('uv_os_get_passwd returned ENOENT');
      });
      expect(await named()).toEqual([undefined, holder]);
    } finally {
      userInfo.mockRestore();
    }
  });

  test('take the lease from the manifest, the environment or the default, and Consul only if it is wanted', async () => {
    const address = await serve((_, response) => response.end());
    const settings = (cluster: object, lease?: string) => {
      jest.replaceProperty(process, 'env', { NOMAD_ADDR: address, NOMAD_MAINTENANCE_LEASE: lease });
      return withServices({ ...wiring, cluster }, async ({ leaseMs, consul }) => [leaseMs, Boolean(consul)]);
    };
    expect(await settings({})).toEqual([30_000, false]);
    expect(await settings({ consul: { address } }, '5s')).toEqual([5000, true]);
    expect(await settings({ lease: 2000 }, '5s')).toEqual([2000, false]);
    await expect(settings({}, '5')).rejects.toThrow('NOMAD_MAINTENANCE_LEASE: has no unit');
  });
});

describe('a hook', () => {
  function start(command: string, env = {}) {
    const lines: string[] = [];
    const cancel = new AbortController();
    const code = runHook({ command, env, signal: cancel.signal, onLine: (line) => lines.push(line) }, dir);
    return { lines, cancel, code };
  }

  test('gets its variables as text, and gives its lines and its exit code', async () => {
    const { lines, code } = start('echo "$NODE"; pwd -P; printf partial >&2; exit 7', { NODE: '$(touch owned); a' });
    expect(await code).toBe(7);
    expect(lines.sort()).toEqual(['$(touch owned); a', realpathSync(dir), 'partial']);
    expect(existsSync(join(dir, 'owned'))).toBe(false);
  });

  test('is ended on the signal, with what it started', async () => {
    const { lines, cancel, code } = start(
      `(trap 'echo ended > child; exit' TERM; echo ready; while :; do sleep 1; done) & trap 'wait; exit 143' TERM; wait`,
    );
    await eventually(() => lines.includes('ready'));
    cancel.abort();
    expect(await code).toBe(143);
    expect(readFileSync(join(dir, 'child'), 'utf8')).toBe('ended\n');
  });

  test('is over when its shell is, whatever it leaves in the background', async () => {
    const { lines, code } = start('sleep 600 & echo $!');
    expect(await code).toBe(0);
    expect(process.kill(Number(lines[0]))).toBe(true);
  });

  test.each([
    ['true', 'a\0b'],
    ['printf a\0b', 'a'],
  ])('that cannot start, as %j with %j, fails with the reason', async (command, NODE) => {
    const { lines, code } = start(command, { NODE });
    expect(await code).toBe(126);
    expect(lines).toEqual([expect.stringContaining('cannot start sh')]);
  });
});
