import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../../dev/cluster/wait';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { Consul } from '../../lib/clients/consul';
import { UndiciTransport } from '../../lib/clients/undici-transport';
import { systemClock } from '../../lib/model/clock';
import { releasedFile } from '../support/earlier-releases';
import { eventually, useCluster } from '../support/real';
import {
  apply,
  closedNodes,
  command,
  drain,
  exits,
  leftovers,
  maintenance,
  NAME,
  nodeNames,
  QUICK,
  specOf,
  startApply,
} from '../support/runs';

const REGION = 'north';
const POOL = { nodePool: 'workers' };

const real = useCluster({
  acl: true,
  tls: true,
  consul: true,
  region: REGION,
  clients: 2,
  clientDefaults: POOL,
  serverConfig: 'acl { token_min_expiration_ttl = "5s" }',
});

/** Tokens made from these must keep working, so most tests run with them. */
const released = (name: string) => releasedFile('fccfb64', `examples/acl/${name}.hcl`);
const shipped = (name: string) => readFileSync(join(PROJECT_ROOT, 'examples/acl', `${name}.hcl`), 'utf8');

/** In place of the cluster's management tokens. */
async function tokens(nomad: string, consul = released('consul-read')) {
  return {
    NOMAD_TOKEN: await real.cluster.createToken(nomad),
    CONSUL_HTTP_TOKEN: await real.cluster.createConsulToken(consul),
  };
}

async function deployInShop(options = {}) {
  const job = real.work.service('solo', { ...QUICK, ...POOL, namespace: 'shop', ...options });
  await real.work.deploy(job, ['node-1']);
  return job;
}

test("a Consul token that hides a service's checks is refused, until that is accepted", async () => {
  const { cluster, work } = real;
  await deployInShop({ check: 'consul' });
  const narrow = 'node_prefix "" { policy = "read" }\nservice "consul" { policy = "read" }';
  const env = await tokens(shipped('nomad-apply'), narrow);
  const args = ['drain', 'node-1', '--yes'];

  expect(await command(cluster, args, 2, { env })).toContain('--accept consul-unseen:shop/solo');
  expect(await leftovers(cluster)).toEqual([]);

  await command(cluster, [...args, '--accept', 'consul-unseen:shop/solo'], 0, { env });
  expect(work.log.movesPerJob()).toEqual({ 'shop/solo': 1 });
});

test("a whole run passes with the first release's policies, and no token gets into its output or journal", async () => {
  const { cluster, work } = real;
  await cluster.api('/v1/namespace/ops', { Name: 'ops' });
  await work.deploy(work.system('agent', POOL));
  const solo = await deployInShop({ check: 'consul' });
  const before = await specOf(cluster, solo);
  const secrets = await tokens(released('nomad-apply'), released('consul-apply'));
  const env = { ...secrets, NOMAD_REGION: REGION, NOMAD_TLS_SERVER_NAME: `server.${REGION}.nomad` };
  const probe = work.probe('shop/solo');
  const job = { script: work.script({ body: 'env' }), namespace: 'ops' };
  const policy = { surge: 'singletons', consulMaintenance: true };
  const manifest = maintenance({ nodePools: ['workers'], names: ['node-1'] }, job, { policy });
  const events = join(work.dir, 'events');

  const output = await command(cluster, ['apply', manifest, '--yes', '--events', events], 0, { env });

  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
  expect(work.log.aliveDuringScripts()).toEqual([]);
  expect(work.log.alive('agent')).toHaveLength(2);
  expect((await probe.stop()).fewestServing).toBe(1);
  expect(await specOf(cluster, solo)).toEqual(before);
  expect(await leftovers(cluster)).toEqual([]);

  const paths = await cluster.api<{ Path: string }[]>('/v1/vars');
  const journal = JSON.stringify(await Promise.all(paths.map(({ Path }) => cluster.api(`/v1/var/${Path}`))));
  const written = [output, readFileSync(events, 'utf8'), journal, JSON.stringify(await cluster.nodes())];
  for (const text of written) {
    expect(text).toContain(NAME);
    expect(Object.values(secrets).filter((secret) => text.includes(secret))).toEqual([]);
  }
  expect(output).toContain('NOMAD_NAMESPACE=ops');
  expect(output).not.toContain('[redacted]');

  const readOnly = { env: await tokens(shipped('nomad-plan')) };
  for (const source of [[], ['--source', manifest]])
    await command(cluster, ['status', NAME, '--exit-code', ...source], 0, readOnly);
  expect(await command(cluster, ['history'], 0, readOnly)).toContain('node-1');
});

test('the read-only token plans, and a token that lacks anything is refused before any change', async () => {
  const { cluster, work } = real;
  await deployInShop();
  const jobspec = `job "x" {
    type = "batch"
    group "x" {
      task "x" {
        driver = "raw_exec"
        config { command = "true" }
      }
    }
  }`;
  const readOnly = { env: await tokens(released('nomad-plan')) };

  const plan = await command(cluster, ['plan', maintenance(['node-1'], { jobspec })], 0, readOnly);
  expect(plan).toContain('shop/solo');
  expect(plan).toContain('the token may not ask the scheduler');
  await command(cluster, ['status'], 0, readOnly);

  const full = released('nomad-apply');
  const lacks = {
    'node write': released('nomad-plan'),
    'read-job in namespace "shop"': `${full}\nnamespace "shop" { policy = "deny" }`,
    'read-job in namespace "*"': full.replace('namespace "*"', 'namespace "ops"'),
    'submit-job in namespace "shop"': full.replace('"submit-job", ', ''),
    'alloc-lifecycle in namespace "shop"': full.replace('"alloc-lifecycle", ', ''),
    'read-logs in namespace "shop"': full.replace(', "read-logs"', ''),
    'write and destroy on the variables nomad/jobs/': full.replace('nomad/jobs/', 'elsewhere/'),
  };
  const manifest = maintenance(['node-1'], { script: work.script(), namespace: 'shop' });
  const watch = work.watchEligibility();
  for (const [permission, policy] of Object.entries(lacks)) {
    expect(await apply(cluster, manifest, 2, { env: await tokens(policy) })).toContain(`the token lacks ${permission}`);
  }
  const blind = await tokens(full, 'key_prefix "" { policy = "read" }');
  expect(await apply(cluster, manifest, 2, { env: blind })).toContain('Consul shows no node');
  const inMaintenance = { ...manifest, policy: { consulMaintenance: true } };
  const reading = await tokens(full, released('consul-apply').replace('"write"', '"read"'));
  expect(await apply(cluster, inMaintenance, 2, { env: reading })).toContain('lacks write on the Consul node');
  await apply(cluster, manifest, 2, { env: { NOMAD_CLIENT_CERT: undefined, NOMAD_CLIENT_KEY: undefined } });

  expect((await watch.stop()).everIneligible).toEqual([]);
  expect(work.log.movesPerJob()).toEqual({ 'shop/solo': 0 });
  expect(await cluster.api('/v1/vars?namespace=*')).toEqual([]);
  expect(await leftovers(cluster)).toEqual([]);
});

test('a client drains and returns itself with its shipped policy', async () => {
  const { cluster, work } = real;
  await work.deploy(work.system('agent', POOL));
  await deployInShop();
  const env = { ...(await tokens(released('nomad-drain-self'))), NOMAD_ADDR: cluster.client('node-1').address };

  await command(cluster, ['drain', '--self', '--yes'], 0, { env });

  expect(work.log.alive()).toMatchObject([{ node: 'node-2' }, { node: 'node-2' }]);
  expect(await closedNodes(cluster)).toEqual(['node-1']);

  await command(cluster, ['drain', '--disable', '--self', '--yes'], 0, { env });
  expect(await leftovers(cluster)).toEqual([]);
  await eventually(() => expect(work.log.alive('agent')).toHaveLength(2));
});

test('the apply policy also serves to retry, abort and release', async () => {
  const { cluster, work } = real;
  const options = { env: await tokens(shipped('nomad-apply')) };
  const manifest = maintenance(['node-1'], { script: work.script({ exitCode: 3 }) });
  await apply(cluster, manifest, 1, options);

  for (const name of ['retry', 'abort', 'release']) await command(cluster, [name, NAME], 0, options);

  expect(await leftovers(cluster)).toEqual([]);
});

test('a token with plan-job gets dry runs, and can still change nothing', async () => {
  const { cluster } = real;
  await deployInShop();
  const env = await tokens(released('nomad-plan').replaceAll('"parse-job"]', '"parse-job", "plan-job"]'));
  const manifest = drain(['node-1']);

  expect(await command(cluster, ['plan', manifest], 0, { env })).toContain('fits (dry run)');
  await apply(cluster, manifest, 2, { env });
});

test.each(['consul-read', 'consul-apply'])("%s may ask autopilot about Consul's servers", async (name) => {
  const { env } = real.cluster;
  const [ca, cert, key] = [env.CONSUL_CACERT, env.CONSUL_CLIENT_CERT, env.CONSUL_CLIENT_KEY].map((file) =>
    readFileSync(file!, 'utf8'),
  );
  const transport = new UndiciTransport({ ca: [ca!], cert, key });
  const autopilotWith = async (policy: string) => {
    const token = await real.cluster.createConsulToken(policy);
    return (await new Consul({ address: env.CONSUL_HTTP_ADDR!, token, transport }, systemClock).raft.read()).autopilot;
  };

  const [before, now] = [await autopilotWith(released(name)), await autopilotWith(shipped(name))];
  await transport.close();

  expect([before, now?.size]).toEqual([undefined, 1]);
});

test('a token file is read again when its token is refused', async () => {
  const { cluster, work } = real;
  const [file, go] = [join(work.dir, 'token'), join(work.dir, 'go')];
  const first = await cluster.createToken(released('nomad-apply'));
  writeFileSync(file, first);
  const manifest = maintenance(
    nodeNames(2),
    { script: work.script({ waitForFile: go }) },
    { cluster: { tokenFile: file } },
  );
  const running = startApply(cluster, manifest);
  await waitFor('the script', () => work.log.runs().length === 1);

  writeFileSync(file, await cluster.createToken(released('nomad-apply')));
  await expire(first);
  writeFileSync(go, '');

  await exits(0, running);
  expect(await leftovers(cluster)).toEqual([]);
});

test('a run pauses and cleans up before its token expires', async () => {
  const { cluster, work } = real;
  await work.deploy(work.batch('report', { ...POOL, seconds: 600 }), ['node-1']);
  const { SecretID } = await cluster.api<{ SecretID: string }>('/v1/acl/token', {
    Type: 'management',
    ExpirationTTL: '12s',
  });

  const output = await apply(cluster, maintenance(['node-1'], { script: work.script() }), 3, {
    env: { NOMAD_TOKEN: SecretID },
  });

  expect(output).toContain('the Nomad token is about to expire');
  expect(await leftovers(cluster)).toEqual([]);
});

test('the shipped policies add only optional reads, and what data and sets need, to those that these tests run with', () => {
  const rules = (policy: string) => policy.replace(/^\s*#.*\n/gm, '').replace(/\s+/g, ' ');
  const operator = 'operator { policy = "read" } ';
  const controller = ['leader', 'notes/*'].map(
    (path) => `path "nomad-maintenance-controller/${path}" { capabilities = ["read"] } `,
  );
  const inBothNamespaces = (capability: string) => Array<string>(2).fill(`, "${capability}"`);
  const [sets, disks] = [inBothNamespaces('list-jobs'), inBothNamespaces('read-fs')];
  const additions = {
    'nomad-apply': [operator, ...controller, ...sets, ...disks, 'host_volume "*" { policy = "write" } '],
    'nomad-plan': [...controller, ...sets],
    'nomad-drain-self': sets,
    'consul-read': ['operator = "read" '],
    'consul-apply': ['operator = "read" '],
  };
  for (const [name, added] of Object.entries(additions)) {
    for (const rule of added) expect(rules(shipped(name))).toContain(rule);
    expect(added.reduce((rest, rule) => rest.replace(rule, ''), rules(shipped(name)))).toBe(rules(released(name)));
  }
});

async function expire(secret: string) {
  const all = await real.cluster.api<{ AccessorID: string }[]>('/v1/acl/tokens');
  for (const { AccessorID } of all) {
    const path = `/v1/acl/token/${AccessorID}`;
    if ((await real.cluster.api<{ SecretID: string }>(path)).SecretID === secret)
      await real.cluster.api(path, undefined, 'DELETE');
  }
}
