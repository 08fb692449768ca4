import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { LocalCluster } from '../../dev/cluster';
import { freePort } from '../../dev/cluster/ports';
import { spawnCli } from '../support/cli';
import { startProxy } from '../support/proxy';
import { eventually, NOMAD_VERSIONS, useCluster, waitFor } from '../support/real';
import {
  apply,
  closedNodes,
  command,
  consulMaintenance,
  exits,
  leftovers,
  maintenance,
  nodeNames,
  onceEach,
  QUICK,
} from '../support/runs';

const REASON = 'replacing a disk, ask Sam';

/** As an operator does, on the node's own agent. */
async function setMaintenance(cluster: LocalCluster, node: string, enable: boolean) {
  const path = `/v1/agent/maintenance?enable=${enable}&reason=${encodeURIComponent(REASON)}`;
  await cluster.client(node).consul?.api(path, undefined, 'PUT');
  await waitFor('the catalog', async () => node in (await consulMaintenance(cluster)) === enable);
}

describe.each(NOMAD_VERSIONS)('Consul beside Nomad %s', (nomadVersion) => {
  const real = useCluster({ nomadVersion, clients: 3, consul: true });

  test("each node is in maintenance for its script, and an operator's own survives and gets no work", async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('solo', { ...QUICK, check: 'consul' }), ['node-1']);
    await setMaintenance(cluster, 'node-3', true);
    const probe = work.probe('solo');
    const critical = `${cluster.consul?.server.address}/v1/health/state/critical`;
    const look = `fetch("${critical}").then((reply) => reply.text()).then(console.log)`;
    const script = work.script({ body: `${process.execPath} -e '${look}' > ${work.dir}/$MAINTENANCE_NODE_NAME` });
    const manifest = maintenance(
      { all: true },
      { script },
      { policy: { consulMaintenance: true, surge: 'singletons' } },
    );

    const output = await apply(cluster, manifest);

    const seenBy = (node: string) => {
      const checks: Record<string, string>[] = JSON.parse(readFileSync(join(work.dir, node), 'utf8'));
      return Object.fromEntries(checks.filter((c) => c.CheckID === '_node_maintenance').map((c) => [c.Node, c.Notes]));
    };
    const ours = expect.stringMatching(/^nomad-maintenance: /);
    expect(nodeNames(3).map(seenBy)).toEqual([
      { 'node-1': ours, 'node-3': REASON },
      { 'node-2': ours, 'node-3': REASON },
      { 'node-3': REASON },
    ]);
    expect(work.log.runsPerNode()).toEqual(onceEach(nodeNames(3)));
    expect(work.log.instances('solo').map(({ node }) => node)).toEqual(['node-1', 'node-2', 'node-1']);
    expect((await probe.stop()).fewestServing).toBe(1);
    expect(await consulMaintenance(cluster)).toEqual({ 'node-3': REASON });
    expect(await closedNodes(cluster)).toEqual(['node-3']);
    expect(output).toContain('node-3 stays cordoned while it is in Consul maintenance');

    await setMaintenance(cluster, 'node-3', false);
    await apply(cluster, manifest);
    expect(work.log.runs()).toHaveLength(3);
    expect(await leftovers(cluster)).toEqual([]);
  });

  // What follows does not depend on Nomad's version.
  if (nomadVersion !== NOMAD_VERSIONS[0]) return;

  test('a Consul that cannot be read refuses or halts the run, and nothing is evicted', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('solo', QUICK), ['node-1']);
    const manifest = maintenance(['node-1'], { script: work.script() });

    const nobody = { CONSUL_HTTP_ADDR: `127.0.0.1:${await freePort()}` };
    expect(await apply(cluster, manifest, 2, { env: nobody })).toContain('cannot reach Consul');
    expect(await leftovers(cluster)).toEqual([]);

    const cut = join(work.dir, 'cut');
    const proxy = await startProxy(cluster.consul!.server.address, {
      before: () => (existsSync(cut) ? 500 : undefined),
    });
    // An answer from Consul is trusted for a second.
    const cutting = { ...manifest, hooks: { beforeDrain: `touch ${cut}; sleep 1.1` } };
    const output = await apply(cluster, cutting, 1, { env: { CONSUL_HTTP_ADDR: proxy.address } });
    expect(output).toContain('Consul answered 500');
    expect(work.log.records().map(({ event }) => event)).toEqual(['start', 'ready', 'deployed']);

    await apply(cluster, manifest);
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('the only good copy is not stopped by a run that is not told of Consul, until that is accepted', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('pair', { ...QUICK, count: 2, check: 'consul' }), nodeNames(2));
    work.inject('pair', 'sick-on-node-2');
    await waitFor(
      'the check to fail',
      async () => (await cluster.consulApi<unknown[]>('/v1/health/state/critical')).length > 0,
    );
    const env = { CONSUL_HTTP_ADDR: undefined };
    const args = ['drain', 'node-1', '--yes'];

    const refused = await command(cluster, args, 2, { env });

    expect(await leftovers(cluster)).toEqual([]);
    await command(cluster, [...args, '--deadline', '2s'], 1);
    expect(work.log.movesPerJob()).toEqual({ pair: 0 });
    const remedy = /`(--accept consul-unseen:.*?)`/.exec(refused)![1]!;
    work.cure('pair', 'sick-on-node-2');
    await command(cluster, [...args, ...remedy.split(' ')], 0, { env });
    expect(work.log.movesPerJob()).toEqual({ pair: 1 });
  });

  test('consul-sync cordons up to its cap, and undoes only its own cordons', async () => {
    const { cluster } = real;
    const sync = (cap: string, code = 0) =>
      command(cluster, ['consul-sync', '--action', 'cordon', '--max-nodes', cap], code);
    await cluster.setEligible('node-1', false);
    await Promise.all(nodeNames(2).map((node) => setMaintenance(cluster, node, true)));

    expect(await sync('1', 2)).toContain('above the cap of 1');
    expect(await closedNodes(cluster)).toEqual(['node-1']);
    await sync('2');
    expect(await closedNodes(cluster)).toEqual(['node-1', 'node-2']);

    await Promise.all(nodeNames(2).map((node) => setMaintenance(cluster, node, false)));
    await sync('2');
    expect(await leftovers(cluster)).toEqual(['cordon node-1']);
  });

  test('consul-sync drains a node, and returns it when its maintenance ends', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('solo', QUICK), ['node-1']);
    await setMaintenance(cluster, 'node-1', true);

    await command(cluster, ['consul-sync', '--action', 'drain']);

    expect(work.log.alive().map(({ node }) => node)).toEqual([expect.stringMatching(/^node-[23]$/)]);
    expect(await closedNodes(cluster)).toEqual(['node-1']);
    expect(await consulMaintenance(cluster)).toEqual({ 'node-1': REASON });

    await setMaintenance(cluster, 'node-1', false);
    await command(cluster, ['consul-sync', '--action', 'drain']);
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('consul-sync publishes meta while it watches', async () => {
    const { cluster } = real;
    // Each agent is asked, since it tells the servers only several seconds later.
    const flags = () =>
      Promise.all(
        cluster.clients.map(async ({ api }) => {
          return (await api<{ Meta: Record<string, string> }>('/v1/client/metadata')).Meta.consul_maintenance;
        }),
      );
    await setMaintenance(cluster, 'node-2', true);

    const watching = spawnCli(cluster, ['consul-sync', '--action', 'meta', '--watch']);

    await eventually(async () => expect(await flags()).toEqual([undefined, 'true', undefined]));
    expect(await closedNodes(cluster)).toEqual([]);
    await setMaintenance(cluster, 'node-2', false);
    await eventually(async () => expect(await flags()).toEqual([undefined, undefined, undefined]));
    watching.signal('SIGTERM');
    await exits(0, watching);
  });
});
