// The controller on real Nomad, with the shipped jobspec, policies and alert rules.
import { once } from 'node:events';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { execaSync } from 'execa';
import { freePort } from '../../dev/cluster/ports';
import { promtool } from '../../dev/toolchain/promtool';
import { PROJECT_ROOT, toolchain } from '../../dev/toolchain';
import type { Status } from '../../lib/model/status';
import { binary } from '../support/binary';
import { runCli, Running, spawnCli } from '../support/cli';
import { read } from '../support/examples';
import { startProxy } from '../support/proxy';
import { eventually, sleep, useCluster } from '../support/real';
import { apply, command, exits, leftovers, maintenance, NAME, nodeNames, onceEach, QUICK } from '../support/runs';

const real = useCluster({ acl: true, clients: 3 });

const ALERTS = join(PROJECT_ROOT, 'examples/prometheus/alerts.yml');
const LONG_MS = 150_000;
const ALL = { names: ['node-*'] };
const handed = { runBy: 'controller' };
/** The controller's pace follows the lease, so this makes it ten times as quick. */
const HASTE = { NOMAD_MAINTENANCE_LEASE: '3s' };

async function tokenWith(...policies: string[]) {
  const { api } = real.cluster;
  for (const Name of policies) await api(`/v1/acl/policy/${Name}`, { Name, Rules: read(`examples/acl/${Name}.hcl`) });
  const token = { Type: 'client', Name: policies.at(-1), Policies: policies };
  return { NOMAD_TOKEN: (await api<{ SecretID: string }>('/v1/acl/token', token)).SecretID };
}

const asController = () => tokenWith('nomad-apply', 'nomad-controller');
const asDeployer = async () => ({ env: await tokenWith('nomad-plan', 'nomad-hand-over') });

async function serve(args: Parameters<typeof spawnCli>[1] = [], env = {}) {
  const listen = `127.0.0.1:${await freePort()}`;
  const options = { env: { ...(await asController()), ...HASTE, ...env } };
  const running = spawnCli(real.cluster, ['serve', '--listen', listen, ...args], options);
  await running.waitForLine(/this controller leads|standing by/);
  const get = async (path: string) => (await fetch(`http://${listen}${path}`)).text();
  return { running, listen, get };
}

async function startWebhook() {
  const texts: string[] = [];
  const server = createServer((request, response) => {
    void json(request).then((body) => response.end(void texts.push((body as { text: string }).text)));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return { texts, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/hook` };
}

async function statusOf(name = NAME) {
  const { stdout } = await runCli(real.cluster, ['status', name, '--format', 'json']);
  return (JSON.parse(stdout) as Status).runs[0]!;
}

/** By Nomad's own API, which costs less than starting the command again and again. */
async function untilState(state: string, name = NAME) {
  const { api } = real.cluster;
  await eventually(async () => {
    const [found] = await api<{ Path: string }[]>(`/v1/vars?prefix=nomad-maintenance-controller/notes/${name}`);
    const { Items } = await api<{ Items: { note: string } }>(`/v1/var/${found?.Path}`);
    const note = JSON.parse(Items.note) as { state: string; why?: string };
    expect(`${note.state}: ${note.why}`).toMatch(new RegExp(`^${state}:`));
  }, LONG_MS);
}

test('as a Nomad job, it waits for the window and then rolls every node, its own too', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('web', { ...QUICK, count: 2 }));
  const Items = { NOMAD_ADDR: cluster.address, NOMAD_MAINTENANCE_LEASE: '6s', ...(await asController()) };
  await cluster.api('/v1/var/nomad/jobs/maintenance-controller', { Items });
  const jobspec = join(PROJECT_ROOT, 'examples/nomad/maintenance-controller.nomad.hcl');
  const program = JSON.stringify([binary(), 'serve']);
  const run = ['job', 'run', '-var', 'driver=raw_exec', '-var', `command=${program}`, jobspec];
  await exits(0, new Running(cluster, toolchain.nomad(cluster.nomadVersion), run));
  const controllers = async () =>
    (await cluster.allocations()).filter(({ JobID }) => JobID === 'maintenance-controller');
  const first = await controllers();

  const opens = Math.ceil((Date.now() + 15_000) / 60_000) * 60_000;
  const clock = (time: number) => new Date(time).toISOString().slice(11, 16);
  const policy = { window: { start: clock(opens), end: clock(opens + 3_600_000) } };
  const output = await apply(
    cluster,
    maintenance(ALL, { script: work.script() }, { ...handed, policy }),
    0,
    await asDeployer(),
  );
  expect(output).toContain('is stored for the controller');
  expect(output).not.toContain('no controller is running');
  await untilState('waiting');
  await untilState('running');
  expect(Date.now()).toBeGreaterThanOrEqual(opens);
  await untilState('done');

  expect(work.log.runsPerNode()).toEqual(onceEach(nodeNames(3)));
  expect(work.log.aliveDuringScripts()).toEqual([]);
  expect(work.log.fewestServing('web')).toBeGreaterThanOrEqual(1);
  const running = (await controllers()).filter(({ ClientStatus }) => ClientStatus === 'running');
  expect([first.length, running.length]).toEqual([2, 2]);
  expect(running.filter(({ ID }) => first.some((each) => each.ID === ID))).toEqual([]);
  expect(await leftovers(cluster)).toEqual(['gate nomad/jobs/maintenance-controller']);
  expect((await statusOf()).startedBy?.by).toMatchObject({ token: 'nomad-hand-over', controller: expect.any(String) });
}, 400_000);

test('it fires on a schedule, goes on after kill -9, and catches up on a node that joins', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('web', { ...QUICK, count: 2 }));
  const minute = new Date(Date.now() + 70_000).getUTCMinutes();
  const go = join(work.dir, 'go');
  const job = { script: work.script({ waitForFile: go }) };
  const first = await serve();
  await apply(
    cluster,
    maintenance(ALL, job, { ...handed, schedule: { cron: `${minute} * * * *` } }),
    0,
    await asDeployer(),
  );
  const second = await serve();
  await untilState('scheduled');
  expect([await first.get('/healthz'), await second.get('/healthz')]).toEqual(['leading\n', 'standing by\n']);

  await eventually(() => expect(work.log.runs()).toHaveLength(1), LONG_MS);
  expect(await first.get('/')).toMatch(/node-1/);
  first.running.signal('SIGKILL');
  writeFileSync(go, '');
  await untilState('done');
  expect(work.log.runsPerNode()).toEqual(onceEach(nodeNames(3)));
  expect((await statusOf()).run?.revision).toMatch(new RegExp(`:0?${minute}Z$`));

  await cluster.addClient();
  await eventually(() => expect(work.log.runsPerNode()).toEqual(onceEach(nodeNames(4))), LONG_MS);
  await untilState('done');
  await command(cluster, ['forget', NAME, '--history']);
  await second.running.waitForLine(`${NAME}: withdrawn`);
  second.running.signal('SIGTERM');
  await exits(0, second.running);
  expect(await cluster.api('/v1/vars')).toEqual([]);
  expect(await leftovers(cluster)).toEqual([]);
}, 400_000);

test('a failed node halts it and fires the alert in a real Prometheus, and it rests until retry', async () => {
  const { cluster, work } = real;
  const proxy = await startProxy(cluster.address, {});
  const mended = join(work.dir, 'mended');
  const script = work.script({ body: `[ -e ${mended} ] || { echo '<b>no space</b> left'; exit 7; }` });
  const source = maintenance(
    ['node-1'],
    { script },
    { notify: [{ urlEnv: 'CHAT', on: ['halted', 'done'], output: true }] },
  );
  const chat = await startWebhook();
  const { running, listen, get } = await serve([source, '--show-output'], {
    NOMAD_ADDR: proxy.address,
    CHAT: chat.url,
  });
  await untilState('halted');

  expect(chat.texts).toEqual([expect.stringMatching(/no space[^]*retry test-run`, and the controller goes on/)]);
  expect(await get('/')).toMatch(/&lt;b(>|&gt;)no space/);
  expect(running.output).toContain(`nomad-maintenance retry ${NAME} node-1`);
  const metrics = await get('/metrics');
  expect(metrics).toContain(`nomad_maintenance_run_nodes{run="${NAME}",state="failed"} 1`);
  execaSync(promtool(), ['check', 'metrics'], { input: metrics });
  expect(execaSync(promtool(), ['check', 'rules', '--lint-fatal', ALERTS]).stdout).toContain('SUCCESS');

  const cwd = mkdtempSync(join(cluster.dir, 'prometheus-'));
  const config = {
    global: { scrape_interval: '500ms', evaluation_interval: '500ms' },
    rule_files: [ALERTS],
    scrape_configs: [{ job_name: 'controller', static_configs: [{ targets: [listen] }] }],
  };
  writeFileSync(join(cwd, 'prometheus.yml'), JSON.stringify(config));
  const prometheus = `127.0.0.1:${await freePort()}`;
  new Running(cluster, toolchain.program('prometheus'), [`--web.listen-address=${prometheus}`], { cwd });
  const alerts = async () => {
    const { data } = (await (await fetch(`http://${prometheus}/api/v1/alerts`)).json()) as {
      data: { alerts: { labels: object }[] };
    };
    return data.alerts.map(({ labels }) => labels);
  };
  await eventually(
    async () => expect(await alerts()).toEqual([{ alertname: 'MaintenanceHalted', run: NAME, severity: 'page' }]),
    60_000,
  );

  // It checks the nodes every 9 seconds, and looks at the run once more for what its own pass changed.
  await sleep(11_000);
  // At this pace, 12 seconds stand for two minutes.
  const before = proxy.passed.length;
  await sleep(12_000);
  expect((proxy.passed.length - before) / 2).toBeLessThan(12);
  expect(work.log.runs()).toHaveLength(1);

  writeFileSync(mended, '');
  await command(cluster, ['retry', NAME]);
  await untilState('done');
  await eventually(async () => expect(await alerts()).toEqual([]));
  expect(chat.texts).toHaveLength(2);
  expect(await command(cluster, ['forget', NAME], 2)).toContain('from a source on its command line');
  expect(await leftovers(cluster)).toEqual([]);
});

test('a token without the policy for it can neither hand a run over nor be the controller', async () => {
  const { cluster, work } = real;
  const manifest = maintenance(ALL, { script: work.script() }, handed);
  for (const policy of ['nomad-apply', 'nomad-controller']) {
    const env = await tokenWith('nomad-apply', policy);
    expect(await apply(cluster, manifest, 2, { env })).toContain('nomad-hand-over.hcl');
  }
  const args = ['serve', '--listen', `127.0.0.1:${await freePort()}`];
  for (const policy of ['nomad-apply', 'nomad-drain-self'])
    expect(await command(cluster, args, 2, { env: await tokenWith(policy) })).toContain('nomad-controller.hcl');
  expect(await cluster.api('/v1/vars')).toEqual([]);
});
