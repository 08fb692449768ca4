// Fleets on which something is wrong already, or goes wrong, on real Nomad.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execaSync } from 'execa';
import { freePort } from '../../dev/cluster/ports';
import { signal } from '../../dev/cluster/processes';
import { toolchain } from '../../dev/toolchain';
import type { Job } from '../../dev/workloads';
import { built, spawnCli } from '../support/cli';
import { eventually, useCluster, waitFor } from '../support/real';
import { Reboots } from '../support/reboots';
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
  onceEach,
  QUICK,
  specOf,
  startApply,
  VERBOSE,
} from '../support/runs';

const THREE = nodeNames(3);
const HAS_CACHE = { config: 'client { host_volume "cache" { path = "/tmp" } }' };
const real = useCluster({
  clients: [{ meta: { rack: 'a' } }, { ...HAS_CACHE, meta: { rack: 'b' } }, { ...HAS_CACHE, meta: { rack: 'a' } }],
});

const on = (name: string) => ({ constraints: [{ LTarget: '${node.unique.name}', Operand: '=', RTarget: name }] });
const planOf = (source: object, code = 0) => command(real.cluster, ['plan', source], code);
const latestDeployment = (job: string) =>
  real.cluster.api<{ ID: string; JobVersion: number; Status: string }>(`/v1/job/${job}/deployment`);
const statusOf = async (name: string) => (await real.cluster.nodes()).find(({ Name }) => Name === name)?.Status;

/** Runs the commands in a message as a reader would: by pasting them into a shell. */
function paste(output: string, pattern: RegExp) {
  const line = [...output.matchAll(/`([^`]+)`/g)].map(([, each]) => each!).find((each) => pattern.test(each));
  const programs = `nomad() { '${toolchain.nomad()}' "$@"; }; cli() { '${process.execPath}' '${built('cli.js')}' "$@"; }`;
  const result = execaSync('sh', ['-c', `${programs}; ${line?.replace(/^nomad-maintenance/, 'cli') ?? 'false'}`], {
    env: real.cluster.env,
    extendEnv: false,
    reject: false,
  });
  expect([line, result.exitCode, result.exitCode === 0 ? '' : result.stdout + result.stderr]).toEqual([
    expect.any(String),
    0,
    '',
  ]);
}

/** The owner deploys a new version behind a canary. Gives its deployment once the canary runs. */
async function deployCanary(job: Job, Canary = 1) {
  const before = real.work.log.instances(job.ID).length;
  const TaskGroups = job.TaskGroups.map((group) => ({ ...group, Update: { ...(group.Update as object), Canary } }));
  await real.cluster.api('/v1/jobs', { Job: { ...job, TaskGroups, Meta: { release: '2' } } });
  await waitFor('the canary', () => real.work.log.instances(job.ID).length > before);
  return (await latestDeployment(job.ID)).ID;
}

describe('no success over a harmed node', () => {
  test('a patch that makes a system job exit after 3 s halts at the first node, and retry proves it again', async () => {
    const { cluster, work } = real;
    const broken = join(work.dir, 'broken-');
    const Config = {
      command: '/bin/sh',
      args: ['-c', `if [ -e ${broken}$NODE ]; then sleep 3; exit 1; fi; exec sleep 9999`],
    };
    await cluster.api('/v1/jobs', { Job: work.system('logs', { minHealthyTime: 5, task: { Config } }) });
    await waitFor('the system job', async () => (await latestDeployment('logs'))?.Status === 'successful');
    const manifest = maintenance(nodeNames(2), {
      script: work.script({ body: `[ $MAINTENANCE_NODE_NAME = node-2 ] || touch ${broken}node-1` }),
    });

    const output = await apply(cluster, manifest, 1);

    expect(output).toMatch(/node-1 failed and is held out: it passed, but its system job default\/logs .* has failed/);
    expect([work.log.runsPerNode(), await closedNodes(cluster)]).toEqual([{ 'node-1': 1 }, ['node-1']]);
    rmSync(`${broken}node-1`);
    paste(output, /retry/);
    await apply(cluster, manifest);
    expect(work.log.runsPerNode()).toEqual(onceEach(nodeNames(2)));
  });

  test('a node that loses power just after it is done halts the run before the next', async () => {
    const { cluster, work } = real;
    const manifest = maintenance(THREE, { script: work.script() }, { policy: { deadline: '10s', waveInterval: '1s' } });
    const running = startApply(cluster, manifest);
    await running.waitForLine('node-1: done');
    await cluster.powerCut('node-1');

    const output = await exits(1, running);

    expect(output).toContain('node-1 was done, but after 10s it is down');
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
    paste(output, /release/);
    await apply(cluster, manifest);
    expect(work.log.runsPerNode()).toEqual(onceEach(THREE));
  });

  test('a node that loses power as its script passes is not done, and the next does not start', async () => {
    const { cluster, work } = real;
    await work.deploy(work.system('logs', { minHealthyTime: 5 }));
    const running = startApply(
      cluster,
      maintenance(nodeNames(2), { script: work.script() }, { policy: { deadline: '10s' } }),
      VERBOSE,
    );
    await running.waitForLine(/node-1: returning/);
    await cluster.powerCut('node-1');

    expect(await exits(1, running)).toContain('node-1 failed and is held out: it passed, but');
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
  });

  test('a `when` that is killed fails the node', async () => {
    const job = { script: 'true', reboot: { command: 'false', when: 'kill -KILL $$' } };
    expect(await apply(real.cluster, maintenance(['node-1'], job), 1)).toContain('reboot.when exited with code 137');
  });

  test('a shebang after a blank line is honoured, a revision stays text, and a missing `when` fails the node', async () => {
    const { cluster, work } = real;
    const seen = join(work.dir, 'seen');
    const script = `\n    #!${process.execPath}\n    require('fs').writeFileSync('${seen}', process.env.MAINTENANCE_REVISION);\n  `;
    const revision = '${node.datacenter} "é" \\ # {{ x }}';

    const output = await apply(
      cluster,
      maintenance(['node-1'], { script, reboot: { command: 'false', when: 'no-such-program' } }, { revision }),
      1,
    );

    expect(readFileSync(seen, 'utf8')).toBe(revision);
    expect(output).toContain('reboot.when exited with code 127 (a program was not found)');
  });

  test('a node that is reopened while its drain waits for batch work is closed again', async () => {
    const { cluster, work } = real;
    await work.deploy(work.batch('report', { seconds: 5 }), ['node-1']);
    const running = spawnCli(cluster, ['drain', 'node-1', '--yes']);
    await waitFor('the drain', async () => (await cluster.nodes()).some(({ Drain }) => Drain));

    await cluster.api(`/v1/node/${cluster.client('node-1').id}/drain`, { DrainSpec: null, MarkEligible: true });

    expect(await exits(0, running)).toContain('somebody reopened node-1');
    expect(await closedNodes(cluster)).toEqual(['node-1']);
  });

  test('a drain of a disconnected node is no success', async () => {
    const { cluster, work } = real;
    await work.deploy(
      work.service('edge', { ...QUICK, group: { Disconnect: { LostAfter: 3600e9, Replace: false } } }),
      ['node-1'],
    );
    await cluster.stopAgent('node-1', { graceful: false });
    await waitFor('Nomad to miss it', async () => (await statusOf('node-1')) === 'disconnected');

    expect(await command(cluster, ['drain', 'node-1', '--yes'], 1)).toContain(
      'it has skipped 1 node: node-1 (it is disconnected)',
    );
  });
});

describe('no harm of our own', () => {
  test.each([
    ['a singleton that is surged', 1, 'singletons'],
    ['two copies', 2, 'none'],
  ])('a rejected version of %s is refused, until the remedy is pasted', async (_, count, surge) => {
    const { cluster, work } = real;
    const web = work.service('web', { ...QUICK, count });
    await work.deploy(web, nodeNames(count));
    const id = await deployCanary(web);
    await cluster.api(`/v1/deployment/fail/${id}`, { DeploymentID: id });
    await waitFor('the canary to end', () => work.log.alive('web').length === count);
    const manifest = drain(['node-1'], { policy: { surge } });

    const output = await apply(cluster, manifest, 2);

    expect(output).toContain(`the deployment ${id.slice(0, 8)} of default/web has failed`);
    paste(output, /revert/);
    await apply(cluster, manifest);
    expect((await specOf(cluster, web)).Meta).toBeNull();
  });

  test.each([false, true])(
    "a singleton whose node dies while it stops is replaced, as under Nomad's own drain (overlap: %s)",
    async (overlap) => {
      const { cluster, work } = real;
      await work.deploy(work.service('solo', { ...QUICK, stopDelay: 20 }), ['node-1']);
      const running = startApply(cluster, maintenance(['node-1'], { script: work.script() }, { policy: { overlap } }));
      await waitFor('the stop', () => work.log.records().some(({ event }) => event === 'stopping'));
      await cluster.powerCut('node-1');

      expect(await exits(1, running)).toContain('node-1 failed and is held out: it is down');
      // With overlap, a halt does not wait for the replacement to start.
      if (overlap) await waitFor('its replacement', () => work.log.alive('solo').length);
      expect(work.log.alive('solo').map(({ node }) => node)).toEqual([expect.stringMatching(/node-[23]/)]);
    },
  );

  test('a singleton whose node dies just before its turn is replaced', async () => {
    const { cluster, work } = real;
    // With as much to move as the other, node-1 goes first.
    await work.deployAll([
      { job: work.service('first', QUICK), on: ['node-1'] },
      { job: work.service('solo', QUICK), on: ['node-2'] },
    ]);
    const go = join(work.dir, 'go');
    const running = startApply(cluster, maintenance(nodeNames(2), { script: work.script({ waitForFile: go }) }));
    await waitFor('the first script', () => work.log.runs().length);
    await cluster.powerCut('node-2');

    await waitFor('its replacement', () => work.log.instances('solo').some(({ node }) => node === 'node-3'));
    writeFileSync(go, '');
    expect(await exits(1, running)).toContain('skipped 1 node: node-2');
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
  });

  test('a system job whose deployment has failed is named, and keeps waiting nodes open', async () => {
    const { cluster, work } = real;
    const logs = work.system('logs', QUICK);
    await work.deploy(logs);
    await cluster.api(`/v1/deployment/fail/${await deployCanary(logs, 10)}`, {});

    expect(await planOf(drain(THREE))).toContain('default/logs is half deployed');
  });

  test('a half deployed system job stays on each node for as long as its services do', async () => {
    const { cluster, work } = real;
    await cluster.addClient();
    const logs = work.system('logs', QUICK);
    await work.deploy(logs);
    await work.deployAll(
      nodeNames(4).map((node, i) => ({ job: work.service(`app-${i}`, { ...QUICK, stopDelay: i }), on: [node] })),
    );
    await deployCanary(logs, 10);
    // Nomad would give the place of a drained canary to another node, and restart the copy there.
    const canary = work.log.instances('logs').sort((a, b) => b.start - a.start)[0]!;
    const others = nodeNames(4).filter((node) => node !== canary.node);
    // It also evaluates the job when the canary gets its verdict.
    await waitFor("the canary's verdict", async () =>
      (
        await cluster.api<{ JobVersion: number; DeploymentStatus?: { Healthy?: boolean } }[]>(
          '/v1/job/logs/allocations',
        )
      ).some((each) => each.JobVersion > 0 && each.DeploymentStatus?.Healthy),
    );
    await sleep(2000);
    const since = Date.now();

    expect(await apply(cluster, drain(others, { policy: { maxUnavailable: 3 } }))).toContain(
      'default/logs is half deployed',
    );

    const ended = work.log.instances().filter(({ end = 0, node }) => end > since && others.includes(node));
    const lastApp = (node: string) =>
      Math.max(...ended.filter((each) => each.node === node && each.job !== 'logs').map(({ end }) => end!));
    expect(ended.filter(({ job }) => job === 'logs').map(({ node, end }) => end! >= lastApp(node))).toEqual([
      true,
      true,
      true,
    ]);
  });

  test('a node whose task folders do not survive the boot is rebooted once', async () => {
    const { cluster, work } = real;
    const reboots = new Reboots(work.dir);
    const running = startApply(cluster, maintenance(['node-1'], { script: work.script(), ...reboots.job() }));
    await waitFor('the reboot command', () => reboots.count('asked', 'node-1'));
    await cluster.powerCut('node-1');
    execaSync('find', [join(cluster.client('node-1').dir, 'data/alloc'), '-type', 'f', '-delete']);
    reboots.boot('node-1');
    await cluster.startAgent('node-1');

    await exits(0, running);
    expect([reboots.count('asked', 'node-1'), reboots.count('verified', 'node-1'), work.log.runs().length]).toEqual([
      1, 1, 1,
    ]);
  });

  test('a pinned job of two groups may run short, and serves nothing from its node while that has failed', async () => {
    const { cluster, work } = real;
    const slow = { startDelay: 2, minHealthyTime: 0.1 };
    await work.deployAll([
      { job: work.service('pinned', { ...slow, ...on('node-1'), groups: { front: {}, back: {} } }) },
      { job: work.system('logs', slow) },
    ]);
    const revision = (exitCode: number) =>
      maintenance(
        ['node-1'],
        { script: work.script({ exitCode }) },
        { policy: { allowUnplaced: ['pinned'], deadline: '20s' } },
      );
    expect(await apply(cluster, revision(1), 1)).toContain('the job exited with code 1');

    await apply(cluster, revision(0));

    const [failed, passed] = work.log.runs();
    expect(
      work.log.records().filter(({ event, time }) => event === 'ready' && time > failed!.start && time < passed!.end!),
    ).toEqual([]);
    expect(work.log.alive('pinned')).toHaveLength(2);
  });

  test("forced batch work does not start again, as under Nomad's own drain", async () => {
    const { cluster, work } = real;
    await work.deploy(work.batch('report', { seconds: 600 }), ['node-1']);

    expect(await command(cluster, ['drain', 'node-1', '--force', '--yes'])).toContain(
      'stopped by force: default/report',
    );

    expect((await cluster.allocations()).filter(({ JobID }) => JobID === 'report')).toMatchObject([
      { ClientStatus: 'complete' },
    ]);
  });

  test('a job that is purged in mid-wave is given its whole shutdown_delay', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('slow', { ...QUICK, shutdownDelay: 38, killTimeout: 1, check: 'nomad' }), [
      'node-1',
    ]);
    const running = startApply(cluster, maintenance(['node-1'], { script: work.script() }));
    await waitFor('the stop', async () =>
      (await cluster.allocations()).some(({ DesiredStatus }) => DesiredStatus === 'stop'),
    );
    await cluster.api('/v1/job/slow?purge=true', undefined, 'DELETE');

    await exits(0, running);
    expect(work.log.aliveDuringScripts()).toEqual([]);
  });

  test('a service whose name starts like our jobs is moved like any other', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('nomad-maintenance-controller', QUICK), ['node-1']);

    await apply(cluster, maintenance(['node-1'], { script: work.script() }));

    expect([work.log.movesPerJob(), work.log.aliveDuringScripts()]).toEqual([
      { 'nomad-maintenance-controller': 1 },
      [],
    ]);
  });
});

describe('a plan that holds', () => {
  test('it gives the range of a singleton that a roll may move again, and the roll stays within it', async () => {
    const { cluster, work } = real;
    await work.deployAll([{ job: work.service('solo', QUICK), on: ['node-1'] }, { job: work.system('logs', QUICK) }]);

    const manifest = maintenance(THREE, { script: work.script() }, { policy: { cordon: 'wave' } });

    expect(await apply(cluster, manifest)).toMatch(/it is down 1 to 3 times.*cordon: 'brief'/);

    expect([2, 3]).toContain(work.log.movesPerJob().solo);
  });

  test("it warns of grace: 'forever' over services, and has one verdict on a job that may run short", async () => {
    const { work } = real;
    await work.deploy(work.service('pinned', { ...QUICK, ...on('node-1') }));

    const plan = await planOf(drain(['node-1'], { policy: { grace: 'forever', allowUnplaced: ['pinned'] } }));

    expect(plan).toContain('services never leave by themselves');
    expect(plan).not.toMatch(/no room|no limit|batch job/);
  });

  test('what binds across groups or jobs is refused', async () => {
    const { cluster, work } = real;
    const pair = work.service('pair', {
      ...QUICK,
      groups: { front: {}, back: {} },
      job: { Constraints: [{ Operand: 'distinct_hosts', RTarget: 'true' }] },
    });
    const group = { Networks: [{ ReservedPorts: [{ Label: 'fixed', Value: await freePort() }] }] };
    await work.deploy(pair, nodeNames(2));
    await work.deploy(work.service('one', { ...QUICK, group, datacenters: ['dc1'] }), ['node-1']);
    await work.deploy(work.service('two', { ...QUICK, group, namespace: 'shop' }), ['node-2']);
    // A port is free once for each of the loopback's two addresses.
    await work.deploy(work.service('three', { ...QUICK, group }), ['node-3']);

    const output = await apply(cluster, drain(nodeNames(2), { policy: { maxUnavailable: 2 } }), 2);

    expect(output).toContain('no room for default/pair');
    expect(output).toMatch(/no room for (default\/one|shop\/two)/);
  });

  test('a job with a copy on each rack is moved without a surge, as the plan says', async () => {
    const { cluster, work } = real;
    const constraints = [{ LTarget: '${meta.rack}', Operand: 'distinct_property' }];
    await work.deploy(work.service('web', { ...QUICK, count: 2, constraints }), nodeNames(2));

    expect(await apply(cluster, drain(['node-1'], { policy: { surge: 'all' } }))).toContain('instead of being surged');

    expect(
      work.log
        .alive('web')
        .map(({ node }) => node)
        .sort(),
    ).toEqual(['node-2', 'node-3']);
  });

  test('a jobspec that needs a host volume is refused for the node that lacks it', async () => {
    const task = { Name: 'x', Driver: 'raw_exec', Config: { command: '/bin/true' } };
    const jobspec = {
      ID: 'x',
      Type: 'batch',
      TaskGroups: [{ Name: 'x', Tasks: [task], Volumes: { cache: { Name: 'cache', Type: 'host', Source: 'cache' } } }],
    };

    expect((await planOf(maintenance(THREE, { jobspec }), 2)).match(/cannot be placed on .*/g)).toEqual([
      expect.stringMatching(/node-1: .*host volume/),
    ]);
    await planOf(maintenance(['node-2', 'node-3'], { jobspec }));
  });
});

describe('no wait for what cannot come', () => {
  test('a group that gets no verdict is judged by its tasks', async () => {
    const { cluster, work } = real;
    const groups = { front: {}, back: { count: 2, update: { MaxParallel: 0 } } };
    await cluster.setEligible('node-3', false);
    await cluster.api('/v1/jobs', { Job: work.service('mixed', { ...QUICK, groups, distinctHosts: true }) });
    await waitFor(
      'the deployment',
      async () => (await latestDeployment('mixed'))?.Status === 'successful' && work.log.alive().length === 3,
    );
    await cluster.setEligible('node-3', true);

    await apply(cluster, drain(['node-1'], { policy: { deadline: '30s' } }));

    expect(work.log.alive().map(({ node }) => node)).toEqual(Array(3).fill(expect.stringMatching(/node-[23]/)));
  });

  test('an agent with drain_on_shutdown stops at once for a reboot', async () => {
    const { cluster, work } = real;
    const { name } = await cluster.addClient({ config: 'client { drain_on_shutdown { deadline = "10m" } }' });
    const reboots = new Reboots(work.dir);
    const running = startApply(cluster, maintenance([name], { script: work.script(), ...reboots.job() }));
    await waitFor('the reboot command', () => reboots.count('asked', name));

    await cluster.stopAgent(name);
    await cluster.powerCut(name);
    reboots.boot(name);
    await cluster.startAgent(name);

    await exits(0, running);
    expect(await leftovers(cluster)).toEqual([]);
  });

  test.each([/retry/, /release/])('after a time-out, the remedies work as they are printed: %s', async (remedy) => {
    const { cluster, work } = real;
    const go = join(work.dir, 'go');
    const manifest = maintenance(['node-1'], { script: work.script({ waitForFile: go }), timeout: '2s' });
    const output = await apply(cluster, manifest, 1);

    paste(output, /job stop/);
    paste(output, remedy);

    await waitFor('the first script to end', () => !signal(work.log.runs()[0]!.pid, 0));
    writeFileSync(go, '');
    await apply(cluster, manifest);
    expect(await leftovers(cluster)).toEqual([]);
  });
});

describe('races', () => {
  test('a new revision takes over from a process in its grace, and beforeDrain runs once', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web', { ...QUICK, count: 2 }), nodeNames(2));
    const hooks = { beforeDrain: `echo ran >> ${work.dir}/hook` };
    const revision = (revision: string) =>
      maintenance(['node-1'], { script: work.script() }, { revision, hooks, policy: { grace: '5s' } });
    const old = startApply(cluster, revision('old'));
    await old.waitForLine('may leave unforced');

    await apply(cluster, revision('new'));

    expect(await exits(1, old)).toContain('another revision');
    expect([work.log.runs().map((run) => run.revision), readFileSync(`${work.dir}/hook`, 'utf8')]).toEqual([
      ['new'],
      'ran\n',
    ]);
  });

  test('a kill in the grace leaves the waiting nodes open, and nothing is evicted once the window has closed', async () => {
    const { cluster, work } = real;
    const env = { NOMAD_MAINTENANCE_LEASE: '2s' };
    await work.deploy(work.service('web', QUICK), ['node-1']);
    const hour = (offset: number) => `${new Date(Date.now() + offset * 3600_000).toISOString().slice(11, 13)}:00`;
    const within = (from: number) =>
      maintenance(
        nodeNames(2),
        { script: work.script() },
        { policy: { grace: '4s', cordon: 'group', window: { start: hour(from), end: hour(from + 3) } } },
      );
    const running = startApply(cluster, within(-1), { env });
    await running.waitForLine('may leave unforced');
    await eventually(async () => expect(await closedNodes(cluster)).toEqual(['node-1']));
    await running.killAll();

    await apply(cluster, within(5), 3, { env });

    expect([work.log.runs(), work.log.instances('web').length]).toEqual([[], 1]);
  });

  test('abort reaches a run that waits for another, and --monitor ends when its drainer is killed', async () => {
    const { cluster, work } = real;
    const env = { NOMAD_MAINTENANCE_LEASE: '2s' };
    await work.deploy(work.batch('report', { seconds: 600 }), ['node-1']);
    const drainer = spawnCli(cluster, ['drain', 'node-1', '--yes', '--verbose'], { env });
    await drainer.waitForLine('has not finished');
    const queued = startApply(cluster, maintenance(nodeNames(2), { script: work.script() }), { env });
    const monitor = spawnCli(cluster, ['drain', 'node-1', '--monitor'], { env });
    await queued.waitForLine('that many nodes are out, counting those of adhoc');

    await command(cluster, ['abort', NAME]);
    await drainer.killAll();

    expect(await exits(1, queued)).toContain('was aborted');
    expect(await exits(1, monitor)).toContain('nothing is emptying node-1');
    expect(work.log.runs()).toEqual([]);
  });
});
