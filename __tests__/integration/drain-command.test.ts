import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { RunReport } from '../../lib/model/events';
import { runCli, spawnCli } from '../support/cli';
import { eventually, useCluster } from '../support/real';

describe('drain', () => {
  const real = useCluster({ clients: [{}, {}, { meta: { rack: 'c' } }] });

  const drain = (words: string) => runCli(real.cluster, ['drain', ...words.split(' ')]);
  const drainSelf = (name: string, words: string) =>
    runCli(real.cluster, ['drain', ...words.split(' '), '-self', '-yes'], {
      env: { NOMAD_ADDR: real.cluster.client(name).address },
    });
  const closed = async () =>
    (await real.cluster.nodes()).flatMap((node) => (node.SchedulingEligibility === 'eligible' ? [] : node.Name)).sort();
  const hostsOf = (job: string) => real.work.log.alive(job).map((instance) => instance.node);
  const succeeded = { code: 0, output: expect.any(String) };

  test('-enable -self returns only after a slow replacement serves, and -disable returns the node', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web', { check: 'nomad', startDelay: 2 }), ['node-1']);

    expect(await drainSelf('node-1', '-enable -deadline 5m -m kernel -meta ticket=42')).toMatchObject(succeeded);
    const served = work.log.records().filter((record) => record.event === 'ready');
    expect(served.map((record) => record.node)).toEqual(['node-1', ...hostsOf('web')]);
    expect(hostsOf('web')).toEqual([expect.stringMatching(/node-[23]/)]);
    expect(await closed()).toEqual(['node-1']);
    expect(await cluster.api(`/v1/node/${cluster.client('node-1').id}`)).toMatchObject({
      LastDrain: { Meta: { message: 'kernel', ticket: '42' } },
    });

    expect(await drainSelf('node-1', '-disable')).toMatchObject(succeeded);
    expect(await closed()).toEqual([]);
  });

  test('during a maintenance, --self and --now do not wait, and -disable leaves its node closed', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web'), ['node-2']);
    const go = join(work.dir, 'go');
    const job = { script: work.script({ waitForFile: go }) };
    const manifest = { version: 1, kind: 'maintenance', name: 'monthly', nodes: { names: ['node-1'] }, job };
    const maintenance = spawnCli(cluster, ['apply', manifest, '--yes']);
    await eventually(() => work.log.runs().length === 1);

    // As the units in examples/systemd do when the maintenance reboots the node.
    expect(await drainSelf('node-1', '-enable')).toMatchObject(succeeded);
    expect(await drainSelf('node-1', '-disable')).toMatchObject(succeeded);
    expect(await drainSelf('node-1', '-disable --name monthly')).toMatchObject({ code: 2 });
    expect(await closed()).toEqual(['node-1']);

    expect(await drain('node-2 --now --yes')).toMatchObject(succeeded);
    expect(hostsOf('web')).toEqual(['node-3']);

    expect(work.log.runs()).toMatchObject([{ end: undefined }]);
    writeFileSync(go, '');
    expect(await maintenance.done).toMatchObject(succeeded);
    expect(await closed()).toEqual(['node-2']);
  });

  test('-detach only cordons, and -monitor follows the drain that finishes it', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web', { stopDelay: 2 }), ['node-1']);

    expect(await drain('-enable -detach -yes node-1')).toMatchObject(succeeded);
    expect([await closed(), hostsOf('web')]).toEqual([['node-1'], ['node-1']]);
    expect(await drain('-monitor node-1')).toMatchObject({ code: 1, stdout: expect.stringContaining('nothing is') });

    const draining = spawnCli(cluster, ['drain', cluster.client('node-1').id.slice(0, 8), '--now', '-yes']);
    await draining.waitForLine('node-1: moving 1 copy');
    expect(await drain('-monitor node-1')).toMatchObject(succeeded);
    expect(hostsOf('web')).toEqual([expect.stringMatching(/node-[23]/)]);
    expect(await draining.done).toMatchObject(succeeded);
  });

  test('--emptiest takes the node with the least work, and no other after a kill or when run again', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web', { count: 2, check: 'nomad', startDelay: 1 }), ['node-1', 'node-2']);
    await work.deploy(work.service('api'), ['node-1']);
    // Somebody's empty node, which a script must not be told to remove.
    expect(await drain('node-3 --yes')).toMatchObject(succeeded);
    for (const count of ['2', '9', '0', '1.5', 'two', '1 --self'])
      expect(await drain(`--yes --emptiest ${count}`)).toMatchObject({ code: 2 });
    expect(await closed()).toEqual(['node-3']);

    const env = { NOMAD_MAINTENANCE_LEASE: '2s' };
    const killed = spawnCli(cluster, ['drain', '--emptiest', '1', '--yes'], { env });
    await killed.waitForLine('node-2: moving 1 copy');
    await killed.killAll();
    for (let again = 0; again < 2; again++) {
      const { code, stdout } = await drain('--emptiest 1 --yes --format json');
      const nodes = [{ id: cluster.client('node-2').id, result: 'drained' }];
      expect([code, JSON.parse(stdout)]).toMatchObject([0, { nodes }]);
      expect([await closed(), hostsOf('web')]).toEqual([
        ['node-2', 'node-3'],
        ['node-1', 'node-1'],
      ]);
    }
  });

  test('selects by --match, acts on the given nodes only, and can keep a node closed', async () => {
    const { cluster } = real;
    const drained = async (words: string) => {
      const report: RunReport = JSON.parse((await drain(`${words} --yes --format json`)).stdout);
      return report.nodes.map((node) => `${node.name} ${node.result}`);
    };
    expect(await drained('--match meta.rack=c')).toEqual(['node-3 drained']);
    expect(await drained('node-1')).toEqual(['node-1 drained']);
    expect(await drain('node-9 --yes')).toMatchObject({ code: 2, stderr: expect.stringContaining('node-9') });
    expect((await runCli(cluster, ['status'])).stdout).toMatch(
      /node-1 .* held +`.* release \S+ node-1`\n +node-3 .* held +`.* release \S+ node-3`\n/,
    );

    expect(await drained('-disable -keep-ineligible --match meta.rack=c')).toEqual(['node-3 released']);
    expect(await closed()).toEqual(['node-1', 'node-3']);
    expect(await drained('-disable --all')).toEqual(['node-1 released']);
    expect(await closed()).toEqual(['node-3']);
  });
});
