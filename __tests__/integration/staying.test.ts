import { eventually, NOMAD_VERSIONS, useCluster, waitFor } from '../support/real';
import {
  apply,
  command,
  exits,
  leftovers,
  maintenance,
  NAME,
  nodeNames,
  onceEach,
  QUICK,
  specOf,
  startApply,
} from '../support/runs';
import { join } from 'node:path';
import { writeFileSync } from 'node:fs';

// No task mounts it, so nothing is written there.
const HAS_DATA = { config: 'client { host_volume "data" { path = "/tmp" } }' };
const STAYS = { ...QUICK, hostVolume: 'data', meta: { maintenance_stay: 'yes' } };

describe.each(NOMAD_VERSIONS)('a copy that stays, on Nomad %s', (nomadVersion) => {
  const real = useCluster({ nomadVersion, clients: 3, clientDefaults: HAS_DATA });
  const hostsOf = (job: string) => real.work.log.instances(job).map(({ node }) => node);

  test('waits for its node beyond its progress deadline, and its job ends as it was', async () => {
    const { cluster, work } = real;
    const job = work.service('db', {
      ...STAYS,
      healthyDeadline: 3,
      killTimeout: 1,
      update: { AutoRevert: true, ProgressDeadline: 4e9 },
    });
    await work.deploy(job, ['node-1']);
    const before = await specOf(cluster, job);

    await apply(cluster, maintenance(['node-1'], { script: work.script({ seconds: 7 }) }));

    expect(hostsOf('db')).toEqual(['node-1', 'node-1']);
    expect([await specOf(cluster, job), await leftovers(cluster)]).toEqual([before, []]);
    const { Versions } = await cluster.api<{ Versions: { Stable: boolean }[] }>('/v1/job/db/versions');
    expect(Versions.slice(1).map(({ Stable }) => Stable)).toEqual([false, true]);
    const deployments = await cluster.api<{ JobVersion: number; Status: string }[]>('/v1/job/db/deployments');
    const ofPin = deployments.filter(({ JobVersion }) => JobVersion === 1);
    expect(ofPin.map(({ Status }) => Status)).toEqual(ofPin.map(() => 'successful'));
    expect(ofPin).not.toEqual([]);
  });

  test('keeps off the nodes of its fellows too, with one edit for the whole roll', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('db', { ...QUICK, count: 2, hostVolume: 'data' }), ['node-1', 'node-2']);

    await apply(cluster, maintenance({ all: true }, { script: work.script() }, { policy: { allowUnplaced: ['db'] } }));

    expect(hostsOf('db').sort()).toEqual(['node-1', 'node-1', 'node-2', 'node-2']);
    expect([work.log.runsPerNode(), work.log.fewestServing('db')]).toEqual([onceEach(nodeNames(3)), 1]);
    expect([await cluster.api('/v1/job/db'), await leftovers(cluster)]).toMatchObject([{ Version: 2 }, []]);
  });

  test('keeps off its failed node while that is opened for another try', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('db', STAYS), ['node-1']);
    const placed = async () => (await cluster.allocations()).filter(({ JobID }) => JobID === 'db').length;
    const before = await placed();
    await apply(cluster, maintenance(['node-1'], { script: work.script({ exitCode: 1 }) }), 1);

    await apply(cluster, maintenance(['node-1'], { script: work.script() }));

    expect([await placed(), hostsOf('db'), await leftovers(cluster)]).toEqual([before + 1, ['node-1', 'node-1'], []]);
  });

  test('is pinned for as long as a drain holds its node', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('db', STAYS), ['node-1']);

    await command(cluster, ['drain', 'node-1', '--yes']);
    await cluster.api('/v1/job/db/evaluate', { JobID: 'db' });
    expect(await command(cluster, ['status', 'adhoc'])).toContain('stays with node-1, pinned');
    expect([work.log.alive('db'), await leftovers(cluster)]).toEqual([[], expect.arrayContaining(['constraint db'])]);

    await command(cluster, ['drain', '-disable', 'node-1', '--yes']);
    expect([hostsOf('db'), await leftovers(cluster)]).toEqual([['node-1', 'node-1'], []]);
  });
});

describe('while a copy waits for its node', () => {
  const real = useCluster({ clients: 2, clientDefaults: HAS_DATA });
  async function untilItWaits() {
    const { cluster, work } = real;
    const job = work.service('db', STAYS);
    await work.deploy(job, ['node-1']);
    const go = join(work.dir, 'go');
    const manifest = maintenance(
      { all: true },
      { script: work.script({ waitForFile: go }) },
      { nodes: { names: ['node-1'] } },
    );
    const running = startApply(cluster, manifest, { env: { NOMAD_MAINTENANCE_LEASE: '6s' } });
    await waitFor('the script', () => work.log.runs().length > 0);
    return { job, running, endScript: () => writeFileSync(go, '') };
  }

  test('each group of a job returns with its own node, after Nomad has collected all that it can', async () => {
    const { cluster, work } = real;
    const on = (node: string) => ({
      constraints: [{ LTarget: '${node.unique.name}', Operand: 'regexp', RTarget: node }],
    });
    await work.deploy(
      work.service('two', { ...STAYS, minHealthyTime: 2, groups: { a: on('node-1'), b: on('node-2') } }),
    );
    await command(cluster, ['drain', 'node-1', 'node-2', '--yes']);
    const deployments = await cluster.api<{ Status: string }[]>('/v1/job/two/deployments');
    expect(deployments.map(({ Status }) => Status)).not.toContain('failed');
    await cluster.api('/v1/system/gc', {});

    await command(cluster, ['release', 'adhoc', 'node-1']);
    expect(work.log.alive('two')).toMatchObject([{ group: 'a', node: 'node-1' }]);
    await command(cluster, ['release', 'adhoc', 'node-2']);
    expect([work.log.alive('two').length, await leftovers(cluster)]).toEqual([2, []]);
  });

  test('the pin outlives a kill, and abort lifts it once the copy is back', async () => {
    const { cluster, work } = real;
    const { running, endScript } = await untilItWaits();
    await running.killAll();
    endScript();
    await eventually(() => work.log.runs()[0]?.end !== undefined);

    await command(cluster, ['abort', NAME]);

    expect([work.log.instances('db').map(({ node }) => node), await leftovers(cluster)]).toEqual([
      ['node-1', 'node-1'],
      [],
    ]);
  });

  test("an owner's deploy drops the pin, so the run says so at once, and halts", async () => {
    const { cluster } = real;
    const { job, running, endScript } = await untilItWaits();

    await cluster.api('/v1/jobs', { Job: job });
    await running.waitForLine('has dropped the pin', 10_000);
    endScript();

    await exits(1, running);
    await command(cluster, ['release', NAME]);
    expect(await leftovers(cluster)).toEqual([]);
  });
});
