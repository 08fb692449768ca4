// strategy 'continuous', overlap and cordon 'brief' together.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { applyAndKill, type Step } from '../support/kills';
import { eventually, NOMAD_VERSIONS, useCluster, waitFor } from '../support/real';
import {
  apply,
  closedNodes,
  command,
  exits,
  leftovers,
  maintenance,
  NAME,
  nodeNames,
  onceEach,
  QUICK,
  startApply,
  VERBOSE,
} from '../support/runs';

const FAST = { strategy: 'continuous', overlap: true, cordon: 'brief' };
const ALL = nodeNames(4);

describe.each(NOMAD_VERSIONS)('four nodes of Nomad %s', (nomadVersion) => {
  const real = useCluster({ nomadVersion, clients: 4 });

  test('scripts run while replacements start, waiting nodes stay open, and work moves once', async () => {
    const { cluster, work } = real;
    await work.deployAll([
      { job: work.service('web', { ...QUICK, count: 2, check: 'nomad', startDelay: 4 }), on: ['node-1', 'node-2'] },
      { job: work.system('agent') },
    ]);
    const go = join(work.dir, 'go');
    const running = startApply(
      cluster,
      maintenance(nodeNames(3), { script: work.script({ waitForFile: go }) }, { policy: FAST }),
    );

    await waitFor('the first script', () => work.log.runs().length === 1);
    expect(work.log.records().filter(({ job, event }) => job === 'web' && event === 'ready')).toHaveLength(2);
    expect(await closedNodes(cluster)).toEqual(['node-1']);
    await eventually(async () =>
      expect(await command(cluster, ['status'])).toContain('the next node waits: maxUnavailable is 1'),
    );
    writeFileSync(go, '');
    await exits(0, running);

    expect(work.log.runsPerNode()).toEqual(onceEach(nodeNames(3)));
    expect(work.log.aliveDuringScripts()).toEqual([]);
    expect([work.log.movesPerJob().web, work.log.fewestServing('web')]).toEqual([2, 1]);
    expect(work.log.records().filter(({ job, event }) => job === 'web' && event === 'ready')).toHaveLength(4);
    expect(work.log.alive('agent')).toHaveLength(4);
    expect(await leftovers(cluster)).toEqual([]);
  });
});

describe('on a fleet where something is wrong', () => {
  const real = useCluster({ clients: 4, consul: true });

  test('a system job with an unpromoted canary is waited for, with no node closed', async () => {
    const { cluster, work } = real;
    const agent = (version: string) => work.system('agent', { meta: { version }, update: { Canary: 25 } });
    await work.deployAll([{ job: work.service('web', { ...QUICK, count: 3 }), on: nodeNames(3) }, { job: agent('1') }]);
    await cluster.api('/v1/jobs', { Job: agent('2') });
    await waitFor('the canary', () => work.log.instances('agent').length === 5 && work.log.alive('agent').length === 4);
    const watch = work.watchEligibility();

    // The canary's own node must wait as well.
    const canary = work.log.instances('agent').sort((a, b) => b.start - a.start)[0]!.node;

    const running = startApply(cluster, maintenance([canary], { script: work.script() }, { policy: FAST }), VERBOSE);

    await running.waitForLine('requires manual promotion');
    expect([(await watch.stop()).mostIneligible, work.log.alive('agent').length, work.log.runs()]).toEqual([0, 4, []]);
    const { ID } = await cluster.api<{ ID: string }>('/v1/job/agent/deployment');
    await cluster.api(`/v1/deployment/promote/${ID}`, { DeploymentID: ID, All: true });
    await exits(0, running);
    expect(work.log.runsPerNode()).toEqual(onceEach([canary]));
  });

  test('a replacement that cannot become healthy halts the run with the other copies serving', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web', { ...QUICK, count: 3, check: 'nomad' }), nodeNames(3));
    work.inject('web', 'sick-new');
    const policy = { ...FAST, maxUnavailable: 3, deadline: '5s' };

    const output = await apply(cluster, maintenance(nodeNames(3), { script: work.script() }, { policy }), 1);

    expect(output).toMatch(/deadline .* default\/web/);
    expect([work.log.runs().length, work.log.fewestServing('web')]).toEqual([1, 2]);
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('after a kill at each step, the same command runs everything once', async () => {
    const { cluster, work } = real;
    await work.deployAll([
      { job: work.service('web', { ...QUICK, count: 4 }), on: ALL },
      { job: work.system('agent') },
    ]);
    const manifest = maintenance(ALL, { script: work.script() }, { policy: FAST });

    const steps: Step[] = ['park', 'cordon', 'move', 'empty', 'job', 'purge', 'return'];
    for (const step of steps) await applyAndKill(cluster, manifest, step, 'node-1');
    expect(await apply(cluster, manifest)).toContain(`took over from ${NAME}`);

    expect(work.log.runsPerNode()).toEqual(onceEach(ALL));
    expect(work.log.aliveDuringScripts()).toEqual([]);
    expect([work.log.fewestServing('web'), work.log.alive('agent').length]).toEqual([3, 4]);
    expect(await leftovers(cluster)).toEqual([]);
  });
});
