import { signal } from '../../dev/cluster/processes';
import { NOMAD_VERSIONS, useCluster, waitFor } from '../support/real';
import {
  apply,
  closedNodes,
  command,
  drain,
  exits,
  followApply,
  leftovers,
  maintenance,
  onceEach,
  QUICK,
  startApply,
} from '../support/runs';

describe.each(NOMAD_VERSIONS)('moving work on Nomad %s', (nomadVersion) => {
  const real = useCluster({
    nomadVersion,
    clients: [{ name: 'a', memory: 8192 }, { name: 'b' }, { name: 'c' }],
    // A frozen agent must not count as down.
    serverConfig: 'server { heartbeat_grace = "2m" }',
  });

  test('a wave of two moves each copy once, keeps one of a pair, and waits for batch work and disks', async () => {
    const { cluster, work } = real;
    await work.deployAll([
      { job: work.service('pair', { minHealthyTime: 0.5, count: 2, startDelay: 0.2 }), on: ['a', 'b'] },
      { job: work.service('store', { ...QUICK, disk: 'migrate', stopDelay: 1 }), on: ['a'] },
    ]);
    await work.deploy(work.batch('report', { seconds: 4 }), ['b']);
    const policy = { maxUnavailable: 2, strategy: 'waves', canaryNodes: 0, surge: 'singletons', rebalance: false };

    // With a shorter script, one node could be back before the other's last copy has left.
    const output = await apply(cluster, maintenance(['a', 'b'], { script: work.script({ seconds: 4 }) }, { policy }));

    expect(work.log.movesPerJob()).toEqual({ pair: 2, store: 1, report: 0 });
    expect(work.log.alive().map(({ node }) => node)).toEqual(['c', 'c', 'c']);
    expect(work.log.fewestServing('pair')).toBe(1);
    expect(work.log.instances('report')).toMatchObject([{ finished: true }]);
    expect(work.log.aliveDuringScripts()).toEqual([]);
    expect(work.log.runsPerNode()).toEqual(onceEach(['a', 'b']));

    const [, moved] = work.log.instances('store');
    expect(moved?.visited).toEqual(['a', 'c']);
    expect(moved?.start).toBeLessThan(work.log.runs().find(({ node }) => node === 'a')!.start);
    expect(output).toMatch(/default\/store.* has one copy, and will be down while it moves\s+it cannot be surged/);
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('a disk whose source freezes halts the drain, and arrives when it thaws', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('store', { ...QUICK, disk: 'migrate', stopDelay: 2 }), ['a']);
    const source = cluster.client('a').agent.pid!;

    const running = startApply(cluster, drain(['a'], { policy: { deadline: '2s' } }));
    await waitFor('the stop', () => work.log.records().some(({ event }) => event === 'stopping'));
    signal(source, 'SIGSTOP');
    try {
      expect(await exits(1, running)).toMatch(/deadline .* default\/store.*\s+its disk is being copied/);
      expect(work.log.instances('store')).toHaveLength(1);
    } finally {
      signal(source, 'SIGCONT');
    }

    await apply(cluster, drain(['a']));
    expect(work.log.alive('store')).toMatchObject([{ visited: ['a', expect.stringMatching(/^[bc]$/)] }]);
  });

  test('work that does not fit is refused with nothing stopped, unless it may run short', async () => {
    const { cluster, work } = real;
    const rivals = ['one', 'two', 'three'].map((id) => work.service(id, { ...QUICK, memory: 2500 }));
    await work.deployAll([
      ...rivals.map((job) => ({ job, on: ['a'] })),
      { job: work.service('spread', { ...QUICK, count: 3, distinctHosts: true }) },
    ]);
    const watch = work.watchEligibility();
    const script = work.script();
    const allowing = (...jobs: string[]) => maintenance(['a'], { script }, { policy: { allowUnplaced: jobs } });

    const together = await apply(cluster, allowing('spread'), 2);
    expect(together.match(/no room for default\/\w+/g)).toEqual([expect.stringMatching(/one|two|three/)]);
    expect(together).toMatch(/2500 MB/);
    expect(await apply(cluster, allowing('one', 'two', 'three'), 2)).toContain('no room for default/spread');

    expect((await watch.stop()).everIneligible).toEqual([]);
    expect(work.log.instances().filter(({ end }) => end)).toEqual([]);
    expect(work.log.runs()).toEqual([]);
    expect(await leftovers(cluster)).toEqual([]);

    // Any two of the three do fit.
    await cluster.api('/v1/job/three', undefined, 'DELETE');
    await waitFor('three to end', () => work.log.alive('three').length === 0);
    await command(cluster, ['plan', allowing('spread')]);

    await apply(cluster, maintenance(['b', 'c'], { script }, { policy: { allowUnplaced: ['spread'] } }));

    // Two would be out if the second wave had not waited for the copy of the first.
    expect(work.log.fewestServing('spread')).toBe(2);
    expect(work.log.alive('spread')).toHaveLength(3);
    expect(work.log.runsPerNode()).toEqual(onceEach(['b', 'c']));
    expect(work.log.aliveDuringScripts()).toEqual([]);
  });

  test('a service that fits only where it is gets a refusal that names it and the resource', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('huge', { ...QUICK, memory: 6000 }));

    const output = await command(cluster, ['plan', drain(['a'])], 2);

    expect(output).toMatch(/no room for default\/huge .*6000 MB/);
    expect(output).toMatch(/memory|MB free/);
  });

  test('a replacement that never reports health halts the run at the deadline, by name', async () => {
    const { cluster, work } = real;
    const never = { Migrate: { MaxParallel: 1, HealthCheck: 'task_states', MinHealthyTime: 240e9 } };
    await work.deploy(work.service('mute', { ...QUICK, group: never }), ['a']);

    const output = await apply(
      cluster,
      maintenance(['a'], { script: work.script() }, { policy: { overlap: false, deadline: '2s' } }),
      1,
    );

    const replacement = (await cluster.allocations()).find((a) => a.JobID === 'mute' && a.DesiredStatus === 'run');
    expect(output).toMatch(new RegExp(`deadline .* default/mute.*\\s+.*allocation ${replacement?.ID.slice(0, 8)}`));
    expect(work.log.runs()).toEqual([]);
  });

  test('unpromoted canaries are waited for, up to the deadline', async () => {
    const { cluster, work } = real;
    const release = (version: string) => work.service('web', { ...QUICK, update: { Canary: 1 }, meta: { version } });
    await work.deploy(release('1'), ['b']);
    await Promise.all(['b', 'c'].map((name) => cluster.setEligible(name, false)));
    await cluster.api('/v1/jobs', { Job: release('2') });
    await waitFor('the canary', () => work.log.alive('web').some(({ node }) => node === 'a'));
    await Promise.all(['b', 'c'].map((name) => cluster.setEligible(name, true)));
    const { ID } = await cluster.api<{ ID: string }>('/v1/job/web/deployment');

    const output = await apply(cluster, drain(['a'], { policy: { deadline: '500ms' } }), 1);
    expect(output).toMatch(new RegExp(`deadline .* default/web\\s+its deployment ${ID.slice(0, 8)}`));

    const running = followApply(cluster, drain(['a']));
    await running.waitForLine(`its deployment ${ID.slice(0, 8)} is running`);
    expect(work.log.alive('web')).toHaveLength(2);
    await waitFor('the promotion', () => cluster.api(`/v1/deployment/promote/${ID}`, { DeploymentID: ID, All: true }));
    await exits(0, running);
    expect(work.log.alive('web').map(({ node }) => node)).toEqual([expect.stringMatching(/^[bc]$/)]);
    expect(await closedNodes(cluster)).toEqual(['a']);
  });

  test('only force kills batch work, and the script still waits for a task that stops slowly', async () => {
    const { cluster, work } = real;
    await work.deploy(work.batch('report', { seconds: 600, stopDelay: 2 }), ['a']);
    const until = (onDeadline: string) =>
      maintenance(['a'], { script: work.script() }, { policy: { deadline: '500ms', onDeadline } });

    expect(await apply(cluster, until('halt'), 1)).toMatch(/default\/report.* is batch work that has not finished/);
    expect(work.log.records().map(({ event }) => event)).toEqual(['start', 'ready', 'deployed']);

    expect(await apply(cluster, until('force'))).toMatch(/stopped by force: .*default\/report/);
    expect(work.log.instances('report')[0]).toMatchObject({ node: 'a', finished: false, end: expect.any(Number) });
    expect(work.log.runsPerNode()).toEqual({ a: 1 });
    expect(work.log.aliveDuringScripts()).toEqual([]);
  });
});
