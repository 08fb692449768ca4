import { isLive, type LocalCluster } from '../../dev/cluster';
import { Nomad } from '../../lib/clients/nomad';
import { UndiciTransport } from '../../lib/clients/undici-transport';
import { systemClock } from '../../lib/model/clock';
import { startProxy } from '../support/proxy';
import { NOMAD_VERSIONS, useCluster, waitFor } from '../support/real';
import {
  apply,
  command,
  drain,
  exits,
  followApply,
  leftovers,
  maintenance,
  nodeNames,
  onceEach,
  QUICK,
  specOf,
  startApply,
} from '../support/runs';

const singletons = { policy: { surge: 'singletons' } };

const placements = async (cluster: LocalCluster, job: string) =>
  (await cluster.allocations()).filter(({ JobID }) => JobID === job).length;

describe.each(NOMAD_VERSIONS)('surge on Nomad %s', (nomadVersion) => {
  const real = useCluster({ nomadVersion, clients: 3 });

  test('a singleton answers throughout a roll of every node, at one placement a move', async () => {
    const { cluster, work } = real;
    const job = work.service('solo', { ...QUICK, check: 'nomad', startDelay: 0.3, update: { AutoRevert: true } });
    await work.deploy(job, ['node-1']);
    const before = await specOf(cluster, job);
    const probe = work.probe('solo');
    const policy = { surge: 'singletons', cordon: 'group' };

    await apply(cluster, maintenance({ all: true }, { script: work.script() }, { policy }));

    expect((await probe.stop()).fewestServing).toBe(1);
    expect(work.log.runsPerNode()).toEqual(onceEach(nodeNames(3)));
    expect(work.log.aliveDuringScripts()).toEqual([]);
    // It leaves the first node for the last in line, and that for one that is done.
    expect(work.log.movesPerJob()).toEqual({ solo: 2 });
    expect(await placements(cluster, 'solo')).toBe(3);
    expect(await specOf(cluster, job)).toEqual(before);
    expect(await leftovers(cluster)).toEqual([]);

    const { Versions } = await cluster.api<{ Versions: { Stable: boolean }[] }>('/v1/job/solo/versions');
    const edited = Versions.filter((version) => JSON.stringify(version).includes('node.unique.id'));
    expect(edited.map(({ Stable }) => Stable)).toEqual([false, false]);
  });

  test("with 'all', no group of a job falls below its count in a wave of two nodes", async () => {
    const { cluster, work } = real;
    const shop = work.service('shop', { minHealthyTime: 0.4, startDelay: 0.1, groups: { web: { count: 3 }, api: {} } });
    await work.deployAll([
      { job: shop, on: nodeNames(2) },
      { job: work.service('listed', QUICK), on: ['node-1'] },
      { job: work.service('opted-out', { ...QUICK, meta: { maintenance_surge: 'false' } }), on: ['node-2'] },
    ]);
    const before = await specOf(cluster, shop);

    await apply(cluster, drain(nodeNames(2), { policy: { surge: 'all', maxUnavailable: 2, neverSurge: ['list*'] } }));

    expect(work.log.fewestServing('shop', { group: 'web' })).toBe(3);
    expect(work.log.fewestServing('shop', { group: 'api' })).toBe(1);
    expect(work.log.movesPerJob()).toEqual({ shop: 4, listed: 1, 'opted-out': 1 });
    expect(work.log.alive().map(({ node }) => node)).toEqual(Array(6).fill('node-3'));
    expect(await specOf(cluster, shop)).toEqual(before);
    for (const id of ['listed', 'opted-out']) expect(await cluster.api(`/v1/job/${id}`)).toMatchObject({ Version: 0 });
  });

  test('the old copy serves on when its canary is sick, and when the owner deploys in the middle', async () => {
    const { cluster, work } = real;
    const job = work.service('solo', { ...QUICK, check: 'nomad' });
    await work.deploy(job, ['node-1']);
    const before = await specOf(cluster, job);
    const [old] = work.log.alive('solo');
    const probe = work.probe('solo');
    work.inject('solo', 'sick-new');

    const output = await apply(cluster, drain(['node-1'], { policy: { surge: 'singletons', deadline: '2s' } }), 1);

    expect(output).toMatch(/deadline .* default\/solo[^]*the old copy still serves/);
    expect(await specOf(cluster, job)).toEqual(before);
    await waitFor('the canary to end', async () => (await cluster.allocations()).filter(isLive).length === 1);
    expect(work.log.alive('solo')).toEqual([old]);

    const running = startApply(cluster, drain(['node-1'], singletons));
    await waitFor('another canary', () => work.log.alive('solo').length === 2);
    await cluster.api('/v1/jobs', { Job: { ...job, Priority: 70 } });
    await running.waitForLine('their change stands');
    expect(work.log.alive('solo')).toContainEqual(old);

    work.cure('solo', 'sick-new');
    await exits(0, running);
    expect((await probe.stop()).fewestServing).toBe(1);
    expect(await specOf(cluster, job)).toEqual({ ...before, Priority: 70 });
    expect(await leftovers(cluster)).toEqual(['cordon node-1']);
  });

  test('a job whose other group lacks a node is not edited, and the plan shows the gap', async () => {
    const { cluster, work } = real;
    const not = (RTarget: string) => [{ LTarget: '${node.unique.name}', Operand: '!=', RTarget }];
    const solo = { group: { Affinities: [{ ...not('node-1')[0], Weight: -100 }] } };
    const groups = { solo, wide: { count: 2, distinctHosts: true, constraints: not('node-1') } };
    await work.deploy(work.service('shop', { ...QUICK, groups }));
    await apply(cluster, drain(['node-3'], { name: 'first', policy: { allowUnplaced: ['shop'] } }));
    const manifest = drain(['node-1'], singletons);

    const { findings } = JSON.parse(await command(cluster, ['plan', manifest, '--format', 'json']));
    await apply(cluster, manifest);

    expect(findings).toMatchObject([{ code: 'gap' }]);
    expect(await cluster.api('/v1/job/shop')).toMatchObject({ Version: 0 });
    expect(await cluster.api('/v1/job/shop/deployments')).toMatchObject([{ Status: 'successful' }]);
  });

  test('a group that Nomad gives no verdict is surged without a wait for one', async () => {
    const { cluster, work } = real;
    const groups = { solo: { update: { MaxParallel: 0 } }, other: { count: 2 } };
    // Nomad 1.6 goes on counting the copies of a group that is gone.
    await work.deploy(work.service('shop', { ...QUICK, groups: { gone: {} } }));
    await cluster.api('/v1/jobs', { Job: work.service('shop', { ...QUICK, groups }) });
    await waitFor('its deployment', async () => (await cluster.api<{ Stable: boolean }>('/v1/job/shop')).Stable);
    const solo = async () => (await cluster.allocations()).find((each) => each.TaskGroup === 'solo' && isLive(each))!;
    const before = await waitFor('its copy', async () => (await solo()).ClientStatus === 'running' && solo());
    const policy = { surge: 'singletons' };

    const events = await exits(0, followApply(cluster, drain([before.NodeName], { policy })));

    expect(before.DeploymentStatus?.Healthy ?? undefined).toBeUndefined();
    expect(events).not.toMatch(new RegExp(`allocation ${before.ID.slice(0, 8)} on \\S+ is not yet healthy`));
    expect((await solo()).NodeName).not.toBe(before.NodeName);
  });

  test('Nomad says why a job is invalid, and does not scale one that has changed since it was read', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('solo', QUICK));
    const transport = new UndiciTransport({});
    const nomad = new Nomad({ address: cluster.address, transport }, systemClock);
    const ref = { namespace: 'default', jobId: 'solo' };
    const job = (await nomad.job(ref))!;
    const invalid = { ...job, TaskGroups: [{ ...job.TaskGroups[0]!, Count: -1 }] };

    expect([await nomad.whyInvalid(job), await nomad.whyInvalid(invalid)]).toEqual([undefined, expect.any(String)]);
    await expect(nomad.dryRun(invalid)).rejects.toMatchObject({ transient: false, denied: false });
    await nomad.scale(ref, 'main', 2, job.JobModifyIndex! - 1);

    // Nomad 1.6 does not know the field.
    expect((await nomad.job(ref))!.Version).toBe(nomadVersion.startsWith('1.6.') ? 1 : 0);
    await transport.close();
  });

  test('scaling in the middle stands, without the edits that it copied', async () => {
    const { cluster, work } = real;
    const job = work.service('solo', QUICK);
    await work.deploy(job, ['node-1']);
    const before = await specOf(cluster, job);
    // Nomad refuses to scale during a deployment, which leaves the moment before the job is put back.
    let copied: string | undefined;
    const proxy = await startProxy(cluster.address, {
      async before({ path }) {
        if (copied || path !== '/v1/job/solo/revert') return undefined;
        await cluster.api('/v1/job/solo/scale', { Count: 2, Target: { Group: 'main' } });
        copied = JSON.stringify(await specOf(cluster, job));
        return undefined;
      },
    });

    await apply(cluster, drain(['node-1'], singletons), 0, { env: { NOMAD_ADDR: proxy.address } });

    expect(copied).toContain(cluster.client('node-1').id);
    expect(await specOf(cluster, job)).toEqual({ ...before, TaskGroups: [{ ...before.TaskGroups[0], Count: 2 }] });
    expect(work.log.fewestServing('solo')).toBe(1);
    await waitFor('two copies', () => work.log.alive('solo').length === 2);
  });
});
