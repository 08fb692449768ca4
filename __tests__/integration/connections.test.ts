// The ways to a real Nomad. The hosts under .test exist only for the proxies here, so a request that gets an answer
// has gone through one. `nomad` itself is given the same variables, to show that they mean the same to it.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { toolchain } from '../../dev/toolchain';
import { Running } from '../support/cli';
import { useGateways } from '../support/gateways';
import { type Real, useCluster } from '../support/real';
import { command, exits, leftovers, maintenance } from '../support/runs';

const gateways = useGateways();

const NO_PROXIES = Object.fromEntries(
  ['HTTP_PROXY', 'HTTPS_PROXY', 'NO_PROXY']
    .flatMap((name) => [name, name.toLowerCase()])
    .map((name) => [name, undefined]),
);

/** Has `nomad` list the nodes, then patches one. Gives everything that the run wrote. */
async function patch({ cluster, work }: Real, given: Record<string, string>, more = {}) {
  const env = { ...NO_PROXIES, ...given };
  expect(await exits(0, new Running(cluster, toolchain.nomad(), ['node', 'status'], { env }))).toContain('node-1');

  const events = join(work.dir, 'events');
  const manifest = maintenance(['node-1'], { script: work.script() }, { hooks: { beforeDrain: 'env' }, ...more });
  const output = await command(cluster, ['apply', manifest, '--yes', '--events', events], 0, { env });
  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
  expect(await leftovers(cluster)).toEqual([]);
  return output + readFileSync(events, 'utf8');
}

const eventStream = expect.stringContaining('/v1/event/stream');

describe('without TLS', () => {
  const real = useCluster({ clients: 1, consul: true });

  test('a run goes through HTTP_PROXY and a gateway with a password, and shows neither password', async () => {
    const guard = await gateways.guard(real.cluster.address, 'me:gateway:word');
    const proxy = await gateways.proxy(`http://${guard.address}`, 'you:proxy/word');

    const written = await patch(real, {
      NOMAD_ADDR: 'http://nomad.test:4646',
      NOMAD_HTTP_AUTH: 'me:gateway:word',
      HTTP_PROXY: `http://you:proxy%2Fword@${proxy.address}`,
    });

    expect(guard.passed).toContainEqual(eventStream);
    // Consul is on loopback, which is never proxied.
    expect(proxy.passed.filter((line) => !line.includes(' http://nomad.test:4646/'))).toEqual([]);
    expect(written).toContain('NOMAD_HTTP_AUTH=[redacted]');
    expect(written).not.toMatch(/gateway:word|proxy(\/|%2F)word/);
  });

  test('a wrong password is refused with the remedy, and not shown even if the gateway repeats it', async () => {
    const { address } = await gateways.guard(real.cluster.address, 'me:right');

    const output = await command(real.cluster, ['status'], 2, {
      env: { NOMAD_ADDR: address, NOMAD_HTTP_AUTH: 'me:wrong' },
    });

    expect(output).toContain('Nomad answered 401: not Basic [redacted]');
    expect(output).toContain('set NOMAD_HTTP_AUTH');
  });

  test("a run reaches Nomad and Consul by sockets, and a node's own Consul agent by its port", async () => {
    // A socket's path has room for about 100 characters.
    const dir = mkdtempSync(join(tmpdir(), 'sockets-'));
    const consulAddress = new URL(real.cluster.consul!.server.address);
    const nomad = await gateways.guard(real.cluster.address, 'me:n', join(dir, 'nomad.sock'));
    const consul = await gateways.guard(consulAddress.origin, 'me:c', join(dir, 'consul.sock'));
    const env = { NOMAD_ADDR: nomad.address, NOMAD_HTTP_AUTH: 'me:n', CONSUL_HTTP_AUTH: 'me:c' };
    const cluster = { consul: { address: consul.address, agentPort: Number(consulAddress.port) } };

    const written = await patch(real, env, { cluster, policy: { consulMaintenance: true } }).finally(() =>
      rmSync(dir, { recursive: true }),
    );

    expect(nomad.passed).toContainEqual(eventStream);
    expect(consul.passed).toContain('GET /v1/catalog/node/node-1');
    expect(consul.passed.join()).not.toContain('/v1/agent/');
    expect(written).toContain('node-1');
  });
});

describe('with mutual TLS and ACLs', () => {
  const real = useCluster({ clients: 1, tls: true, acl: true });
  const named = { NOMAD_ADDR: 'https://nomad.test:4646', NOMAD_TLS_SERVER_NAME: 'server.global.nomad' };

  test.each(['http', 'socks5'] as const)('a run is tunnelled through a proxy for %s in HTTPS_PROXY', async (scheme) => {
    const proxy = await gateways[scheme === 'http' ? 'proxy' : 'socks'](real.cluster.address, 'me:proxy-word');

    const written = await patch(real, { ...named, HTTPS_PROXY: `${scheme}://me:proxy-word@${proxy.address}` });

    expect(new Set(proxy.passed)).toEqual(new Set(['CONNECT nomad.test:4646']));
    expect(written).not.toContain('proxy-word');
  });

  test("the server's certificate is checked through the tunnel", async () => {
    const { address } = await gateways.proxy(real.cluster.address);
    const env = { ...NO_PROXIES, ...named, HTTPS_PROXY: address, NOMAD_TLS_SERVER_NAME: undefined };

    expect(await command(real.cluster, ['status'], 2, { env })).toMatch(/nomad\.test.* is not in the cert's altnames/);
  });
});
