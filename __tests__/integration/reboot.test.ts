import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { LocalCluster } from '../../dev/cluster';
import { Maintenance, MaintenanceJob, NodeGroup } from '../../lib';
import { startProxy } from '../support/proxy';
import { NOMAD_VERSIONS, useCluster, waitFor } from '../support/real';
import { Reboots } from '../support/reboots';
import {
  apply,
  closedNodes,
  command,
  exits,
  followApply,
  leftovers,
  maintenance,
  NAME,
  nodeNames,
  onceEach,
  QUICK,
  startApply,
} from '../support/runs';
import { TestStack } from '../support/stack';

const TWO = nodeNames(2);
const DRAINS_ON_SHUTDOWN = { config: 'client { drain_on_shutdown { deadline = "2s" } }' };

function untilLost(cluster: LocalCluster, ...names: string[]) {
  return waitFor(`Nomad to miss ${names.join(' and ')}`, async () => {
    return (await cluster.nodes()).every(({ Name, Status }) => !names.includes(Name) || Status !== 'ready');
  });
}

describe.each(NOMAD_VERSIONS)('nodes of Nomad %s that go away', (nomadVersion) => {
  const real = useCluster({ nomadVersion, clients: [{}, DRAINS_ON_SHUTDOWN] });

  test('a reboot may outlast the heartbeat, only a new boot ID ends it, and a node lost meanwhile is skipped', async () => {
    const { cluster, work } = real;
    const reboots = new Reboots(work.dir);
    const running = followApply(cluster, maintenance(TWO, { script: work.script(), ...reboots.job() }));
    await waitFor('the reboot command', () => reboots.count('asked', 'node-1'));

    await Promise.all(TWO.map((name) => cluster.powerCut(name)));
    await untilLost(cluster, ...TWO);
    await running.waitForLine('"it is rebooting"');
    await cluster.startAgent('node-1');

    // Ready again, but as far as anyone can tell it has not booted.
    await waitFor('the run to see it ready', () =>
      /"it is rebooting"[^]*"it has no new boot ID yet"/.test(running.output),
    );
    expect(reboots.count('verified', 'node-1')).toBe(0);
    expect(await closedNodes(cluster)).toContain('node-1');

    reboots.boot('node-1');
    expect(await exits(1, running)).toMatch(/"name":"node-2","result":"skipped"[^]*"code":"skipped"/);
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
    expect([reboots.count('asked', 'node-1'), reboots.count('verified', 'node-1')]).toEqual([1, 1]);
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('Terraform reboots an emptied node, and ends when it is verified and open', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web', QUICK), ['node-1']);
    const reboots = new Reboots(work.dir);
    const stack = new TestStack(cluster);
    await stack.synth(
      (scope) =>
        new Maintenance(scope, 'monthly', {
          nodes: new NodeGroup(scope, 'first', { names: ['node-1'] }),
          job: new MaintenanceJob(scope, 'patch', { script: work.script(), ...reboots.job() }),
        }),
    );
    const running = stack.spawnApply();
    await waitFor('the reboot command', () => reboots.count('asked', 'node-1'));

    await cluster.powerCut('node-1');
    expect([await closedNodes(cluster), reboots.count('verified', 'node-1')]).toEqual([['node-1'], 0]);
    reboots.boot('node-1');
    await cluster.startAgent('node-1');

    await exits(0, running);
    expect([work.log.runsPerNode(), work.log.aliveDuringScripts()]).toEqual([{ 'node-1': 1 }, []]);
    expect([reboots.count('asked', 'node-1'), reboots.count('verified', 'node-1')]).toEqual([1, 1]);
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('abort returns a node whose gate was about to open only when its client says that nothing began', async () => {
    const { cluster, work } = real;
    const { address } = await startProxy(cluster.address, {
      before: ({ method, path }) => {
        if (path.startsWith('/v1/client/')) return 404;
        if (method !== 'PUT' || !path.endsWith('/maintenance-script')) return undefined;
        running.signal('SIGKILL');
        return 'stall';
      },
    });
    const noClient = { env: { NOMAD_ADDR: address, NOMAD_MAINTENANCE_LEASE: '1s' } };
    const running = startApply(cluster, maintenance(['node-1'], { script: work.script() }), noClient);
    await running.done;

    expect(await command(cluster, ['abort', NAME], 0, noClient)).toContain('node-1 stays out');
    expect(await closedNodes(cluster)).toEqual(['node-1']);

    await command(cluster, ['abort', NAME]);
    expect([await leftovers(cluster), work.log.runs()]).toEqual([[], []]);
  });

  // What follows does not depend on Nomad's version.
  if (nomadVersion !== NOMAD_VERSIONS[0]) return;

  test.each(['script', 'jobspec'])(
    'a %s runs once while nodes join and its agent restarts, with drain_on_shutdown or without',
    async (kind) => {
      const { cluster, work } = real;
      const go = join(work.dir, 'go');
      const file = join(work.dir, 'script');
      const script = work.script({ waitForFile: go });
      writeFileSync(file, script);
      const task = { Name: 'upgrade', Driver: 'raw_exec', Config: { command: '/bin/sh', args: [file] } };
      const jobspec = {
        ID: 'upgrade',
        Type: 'batch',
        ParameterizedJob: { MetaRequired: ['ticket'] },
        TaskGroups: [{ Name: 'upgrade', Tasks: [task] }],
      };
      const job = kind === 'script' ? { script } : { jobspec, meta: { ticket: '7' } };
      const manifest = maintenance({ all: true }, job, { policy: { maxUnavailable: 2, canaryNodes: 0 } });
      const running = startApply(cluster, manifest);
      await waitFor('both scripts', () => work.log.runs().length === 2);
      await waitFor('the gates to close', async () => !(await leftovers(cluster)).some((each) => /^gate/.test(each)));

      await Promise.all([...TWO.map((name) => cluster.restartAgent(name)), cluster.addClient()]);
      expect(await closedNodes(cluster)).toEqual(TWO);
      writeFileSync(go, '');

      await exits(0, running);
      await apply(cluster, manifest);
      expect(work.log.runsPerNode()).toEqual(onceEach(cluster.clients.map(({ name }) => name)));
      expect(work.log.runs().filter(({ exitCode }) => exitCode !== 0)).toEqual([]);
      expect(await leftovers(cluster)).toEqual([]);
    },
  );

  test('a reboot that nobody announced leaves the outcome unknown and the node held', async () => {
    const { cluster, work } = real;
    const manifest = maintenance(['node-1'], { script: work.script({ seconds: 600 }) });
    const running = startApply(cluster, manifest);
    await waitFor('the script', () => work.log.runs().length === 1);

    await cluster.powerCut('node-1');
    await cluster.startAgent('node-1');

    expect(await exits(1, running)).toContain('node-1 has an unknown outcome and is held out');
    await apply(cluster, manifest, 1);
    expect(await closedNodes(cluster)).toEqual(['node-1']);

    await command(cluster, ['release', NAME, 'node-1', '--done']);
    await apply(cluster, manifest);
    expect(work.log.runs()).toHaveLength(1);
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('a node that returns with a new ID is followed by its name', async () => {
    const { cluster, work } = real;
    const reboots = new Reboots(work.dir);
    const before = cluster.client('node-1').id;
    const manifest = maintenance(['node-1'], { script: work.script(), ...reboots.job() });
    const running = startApply(cluster, manifest);
    await waitFor('the reboot command', () => reboots.count('asked', 'node-1'));

    await cluster.startAgent('node-1', { wipe: true });

    const output = await exits(0, running);
    expect(cluster.client('node-1').id).not.toBe(before);
    expect(output).toContain(`node-1 is back with the new ID ${cluster.client('node-1').id}`);
    await apply(cluster, manifest);
    expect(work.log.runs()).toHaveLength(1);
    expect([reboots.count('asked', 'node-1'), reboots.count('verified', 'node-1')]).toEqual([1, 1]);
    expect(await leftovers(cluster)).toEqual([]);
  });
});
