// Promise 6 on real Nomad: harm binds the next process, and a node is not blamed for what was so before.
import { appendFileSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { RunReport } from '../../lib/model/events';
import type { HistoryReport } from '../../lib/model/history';
import { spawnCli } from '../support/cli';
import { useCluster, waitFor } from '../support/real';
import { closedNodes, command, maintenance, NAME, nodeNames, onceEach, QUICK } from '../support/runs';

const THREE = nodeNames(3);
const real = useCluster({ clients: 3 });

async function apply(manifest: object) {
  const { code, stdout } = await spawnCli(real.cluster, ['apply', manifest, '--yes', '--events', '-']).done;
  const { findings, nodes }: RunReport = JSON.parse(stdout.trim().split('\n').at(-1)!).report;
  const refusals = findings.filter(({ severity }) => severity === 'refusal').map((each) => each.code);
  return { code, refusals, results: Object.fromEntries(nodes.map(({ name, result }) => [name, result])) };
}

/** A system job that is this shell script. */
async function deployAgent(script: string, more: object = {}) {
  const { cluster, work } = real;
  const task = { Config: { command: '/bin/sh', args: ['-c', script] } };
  await cluster.api('/v1/jobs', { Job: work.system('agent', { ...QUICK, task, ...more }) });
  await waitFor('the system job', async () => {
    return (await cluster.api<{ Status: string } | null>('/v1/job/agent/deployment'))?.Status === 'successful';
  });
}

const RESTARTS = { group: { RestartPolicy: { Attempts: 100, Interval: 3600e9, Delay: 0.5e9, Mode: 'delay' } } };

test('a patch that makes a system job die 6 s after each start goes no further, however often it is applied', async () => {
  const { cluster, work } = real;
  const broken = join(work.dir, 'broken-');
  await deployAgent(`if [ -e ${broken}$NODE ]; then sleep 6; exit 1; fi; exec sleep 9999`);
  const script = work.script({ body: `touch ${broken}$MAINTENANCE_NODE_NAME` });
  const manifest = maintenance(THREE, { script }, { policy: { waveInterval: '1m' } });

  for (let i = 0; i < 3; i++) expect(await apply(manifest)).toMatchObject({ code: 1, refusals: ['node-harmed'] });

  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
  await command(cluster, ['retry', NAME]);
  expect(await apply(manifest)).toMatchObject({ code: 1, results: { 'node-1': 'failed' } });
  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
  rmSync(`${broken}node-1`);
});

test('a system job that kept exiting with 0 before the run fails no node', async () => {
  const { work } = real;
  const starts = join(work.dir, 'starts-');
  await deployAgent(`printf x >>${starts}$NODE; sleep 3`, RESTARTS);
  await waitFor('its restarts', () => THREE.every((node) => readFileSync(starts + node, 'utf8').length > 1));
  const script = work.script({ body: '[ $MAINTENANCE_NODE_NAME = node-1 ] || sleep 9' });

  expect(await apply(maintenance(nodeNames(2), { script }))).toMatchObject({ code: 0 });
  expect(work.log.runsPerNode()).toEqual(onceEach(nodeNames(2)));
});

test('unless is not asked after a script that wrote its version and failed was released', async () => {
  const { cluster, work } = real;
  const version = join(work.dir, 'version');
  const job = { unless: `test -e ${version}`, script: work.script({ body: `touch ${version}`, exitCode: 1 }) };
  const manifest = maintenance(['node-1'], job);
  expect((await apply(manifest)).code).toBe(1);
  await command(cluster, ['release', NAME]);

  expect(await apply(manifest)).toMatchObject({ code: 1, results: { 'node-1': 'failed' } });
  expect(work.log.runsPerNode()).toEqual({ 'node-1': 2 });
});

test('without a drain, a script that breaks a check which runs every 10 s halts at the first node', async () => {
  const { work } = real;
  const Checks = [{ Name: 'http', Type: 'http', Path: '/', Interval: 10e9, Timeout: 1e9 }];
  const Services = [{ Name: 'web', Provider: 'nomad', PortLabel: 'http', Checks }];
  const options = { ...QUICK, count: 2, check: 'nomad', distinctHosts: true, group: { Services } } as const;
  await work.deploy(work.service('web', options), nodeNames(2));
  const broken = join(work.dir, 'web-is-broken');
  const script = work.script({ waitForFile: broken });
  const applied = apply(maintenance(nodeNames(2), { script }, { drain: false, policy: { deadline: '2s' } }));
  await waitFor('the script', () => work.log.runsPerNode()['node-1']);
  work.inject('web', 'sick-on-node-1');
  appendFileSync(broken, '');

  expect(await applied).toMatchObject({ code: 1, refusals: ['node-harmed'] });
  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
});

test('a successor whose system job fails is cordoned, and failed', async () => {
  const { cluster, work } = real;
  await deployAgent('[ $NODE != new-1 ] && exec sleep 9999', { minHealthyTime: 4 });
  const called = join(work.dir, 'called');
  const job = { runOn: 'executor', script: `touch ${called}`, replacedBy: { names: ['new-*'] } };
  const applied = apply(maintenance(['node-3'], job));
  await waitFor('the script', () => existsSync(called));
  await cluster.powerCut('node-3');
  await cluster.addClient({ name: 'new-1' });

  expect(await applied).toMatchObject({ code: 1, results: { 'new-1': 'failed' } });
  expect(await closedNodes(cluster)).toEqual(['new-1']);
  const { turns }: HistoryReport = JSON.parse(await command(cluster, ['history', NAME, '--format', 'json']));
  expect(turns.filter(({ name }) => name === 'new-1').map(({ result }) => result)).toEqual(['failed']);
});
