// What tells a person how a run goes, on real Nomad: the plan, `status`, `history`, `notify`, `logs` and `forget`.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { shellQuote } from '../../dev/workloads/tasks';
import type { HistoryReport } from '../../lib/model/history';
import type { Notice } from '../../lib/report/notices';
import { built as builtFile, Running, spawnCli, writeManifest } from '../support/cli';
import { useRelease } from '../support/earlier-releases';
import { eventually, useCluster, waitFor } from '../support/real';
import { apply, command, drain, exits, maintenance, NAME, nodeNames, QUICK, startApply } from '../support/runs';

const TWO = nodeNames(2);
const real = useCluster({ clients: 2 });

const posts: Notice[] = [];
const webhook = createServer((request, response) => {
  void json(request).then((body) => {
    if (request.url === '/hooks/s3cret-path') posts.push(body as Notice);
    response.writeHead(request.url === '/hooks/s3cret-path' ? 200 : 500).end();
  });
});
const urlOf = (path: string) => `http://127.0.0.1:${(webhook.address() as AddressInfo).port}${path}`;
beforeAll(() => once(webhook.listen(0, '127.0.0.1'), 'listening'));
beforeEach(() => void posts.splice(0));
afterAll(() => void webhook.close());

test('after a failure in mid-roll, the notice alone leads to the cause and to the command that goes on', async () => {
  const { cluster, work } = real;
  const mended = join(work.dir, 'mended');
  const script = `[ $MAINTENANCE_NODE_NAME = node-1 ] || [ -e ${mended} ] || {
    seq 1 50; printf '%0700d\\n' 7; echo 'E: <!channel> could not get the lock' >&2; exit 100; }`;
  const manifest = maintenance(TWO, { script }, { revision: '2026-12', notify: [{ urlEnv: 'CHAT', output: true }] });
  const options = { env: { CHAT: urlOf('/hooks/s3cret-path') } };

  await apply(cluster, manifest, 1, options);

  expect(posts.map(({ occasion }) => occasion)).toEqual(['started', 'node-failed', 'halted']);
  expect(posts[0]?.text).toMatch(/^test-run \(revision 2026-12\): started on 2 nodes \(node-1, node-2\), by /);
  for (const { text } of posts.slice(1)) {
    expect(text).toMatch(/node-2 failed.*code 100.*could not get the lock/s);
    expect(text).toContain('`nomad-maintenance retry test-run node-2`');
    expect(text).toMatch(/, then the same apply or deploy again\.$/);
    expect(text).not.toContain('<!channel>');
  }
  const [, ...words] = /`(nomad-maintenance logs [^`]+)`/.exec(posts[1]!.text)![1]!.split(' ');
  const lines = (await command(cluster, words)).trimEnd().split('\n');
  expect([lines.length, lines[0], lines[50]?.length]).toEqual([
    52,
    'node-2 script | 1',
    'node-2 script | '.length + 700,
  ]);
  expect(await command(cluster, ['logs', NAME, 'node-1'])).toContain('node-1 has no output to show');
  expect(await command(cluster, ['logs', NAME, 'node-9'], 2)).toContain('has no node named node-9');
  expect(await command(cluster, ['forget', NAME], 2)).toMatch(/it holds node-2.*release test-run/s);

  writeFileSync(mended, '');
  expect(await command(cluster, ['retry', NAME, 'node-2'])).toMatch(/test-run: retry starts nothing itself; .*\n$/);
  await apply(cluster, manifest, 0, options);
  await apply(cluster, manifest, 0, options);
  expect(posts.slice(3).map(({ occasion }) => occasion)).toEqual(['started', 'done']);
});

test('a verify that fails in silence says so, and logs tells of a node that the run has not reached', async () => {
  const { cluster } = real;

  const output = await apply(cluster, maintenance(TWO, { script: 'echo all is well', verify: 'false' }), 1);

  expect(output).toMatch(/\| all is well\n +\| \[verify printed nothing\]\n/);
  await command(cluster, ['release', NAME]);
  await command(cluster, ['forget', NAME]);
  await apply(cluster, maintenance(['node-1'], { script: 'true' }), 0);
  expect(await command(cluster, ['logs', NAME, 'node-2'])).toContain('test-run has run nothing on it');
});

test('a webhook that fails only warns, and one that is not set changes nothing', async () => {
  const { cluster } = real;
  const manifest = drain(['node-1'], { notify: [{ urlEnv: 'BROKEN' }, { urlEnv: 'CHAT', on: ['done'] }] });
  const env = { CHAT: urlOf('/hooks/s3cret-path'), BROKEN: urlOf('/hooks/s3cret-gone') };
  expect(await apply(cluster, manifest, 2, { env: { CHAT: env.CHAT } })).toContain('names BROKEN, which is not set');
  expect(await cluster.api('/v1/vars')).toEqual([]);

  const output = await apply(cluster, manifest, 0, { env });

  expect(output).toContain("the webhook in BROKEN was not told of 'done': it answered 500");
  expect([output.includes('s3cret'), posts.map(({ occasion }) => occasion)]).toEqual([false, ['done']]);
});

test('logs follows a run that goes on elsewhere, and forget waits for its end', async () => {
  const { cluster, work } = real;
  const gate = (node: string) => join(work.dir, `go-${node}`);
  const script = `echo "busy on $MAINTENANCE_NODE_NAME"; until [ -e ${gate('$MAINTENANCE_NODE_NAME')} ]; do sleep 0.2; done`;
  const manifest = maintenance(TWO, { script });
  const running = startApply(cluster, manifest);
  await running.waitForLine('busy on node-1');
  const following = spawnCli(cluster, ['logs', NAME, '--follow']);
  expect(await command(cluster, ['forget', NAME], 2)).toContain('it is under way');

  for (const node of TWO) {
    await following.waitForLine(`${node} script | busy on ${node}`);
    writeFileSync(gate(node), '');
  }

  await exits(0, running);
  expect((await exits(0, following)).match(/busy/g)).toHaveLength(2);
  await command(cluster, ['forget', NAME, '--history']);
  await waitFor('no record', async () => (await cluster.api<unknown[]>('/v1/vars')).length === 0);
  expect(await command(cluster, ['plan', manifest])).toContain('ready to maintain 2 nodes');
});

test('a plan shows the jobspec and the names of its inputs, and no format shows their values', async () => {
  const jobspec = `variable "key" {}
job "patch" {
  type = "sysbatch"
  group "patch" {
    task "patch" {
      driver = "raw_exec"
      env { KEY = var.key }
      config { command = "/bin/true" }
    }
  }
}`;
  const manifest = maintenance(TWO, { jobspec, variables: { key: 's3cret-1' }, env: { OTHER: 's3cret-2' } });
  for (const format of ['text', 'markdown', 'json', 'html']) {
    const plan = await command(real.cluster, ['plan', manifest, '--format', format]);
    expect(plan).toMatch(/\/bin\/true[^]*env\.OTHER[^]*variables\.key/);
    expect(plan).not.toContain('s3cret');
  }
});

test('status and --watch tell what a run elsewhere waits for, and the history tells who ran it', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('web', { ...QUICK, count: 2, check: 'nomad' }), TWO);
  work.inject('web', 'sick-new');
  const env = { USER: 'deployer', GITHUB_ACTOR: undefined, GITHUB_RUN_ID: undefined, GITHUB_SHA: undefined };
  const pipeline = { CI_PIPELINE_URL: 'https://ci.example.com/7', CI_COMMIT_SHA: 'abc123' };
  const policy = { deadline: '3m', strategy: 'waves', overlap: false };
  const manifest = maintenance(TWO, { script: 'true' }, { revision: '2026-12', policy });
  const running = startApply(cluster, manifest, { env: { ...env, ...pipeline } });
  await running.waitForLine('node-1: moving 1 copy');
  const watching = spawnCli(cluster, ['status', NAME, '--watch']);

  await watching.waitForLine(/node-1 .* 2026-12 +held +waits for default\/web.*1 of 2 copies healthy/);
  await eventually(async () =>
    expect(await command(cluster, ['status', NAME])).toMatch(
      /2 nodes: 1 being emptied, 1 to do; \d held\n +in wave 1 of 2\n +started by deployer@[^]*waiting \w+ for default\/web/,
    ),
  );
  const watch = [process.execPath, builtFile('cli.js'), 'status', NAME, '--watch'].map(shellQuote).join(' ');
  const terminal = new Running(cluster, 'script', ['-qefc', watch, '/dev/null'], { env: { CI: '', TERM: 'xterm' } });
  await terminal.waitForLine(/0\/2 nodes +wave 1\/2/);
  await terminal.waitForLine(/waiting \w+ for default\/web/);
  work.cure('web', 'sick-new');

  await exits(0, running);
  expect(await exits(0, watching)).toMatch(/^test-run: running[^]*^test-run: done.*\n +2 nodes: 2 done; none held/m);
  expect(await exits(0, terminal)).toContain('2 nodes: 2 done');
  const { turns }: HistoryReport = JSON.parse(await command(cluster, ['history', NAME, '--format', 'json']));
  const by = { user: 'deployer', pipeline: pipeline.CI_PIPELINE_URL, commit: 'abc123' };
  expect(turns).toMatchObject(TWO.map((name) => ({ name, by, revision: '2026-12', result: 'done', rebooted: false })));
  expect(JSON.stringify(await cluster.api('/v1/vars'))).not.toContain('/live/');
});

test('status is right about a node that is gone, and one that was opened by hand', async () => {
  const { cluster } = real;
  const { name, id } = await cluster.addClient();
  await apply(cluster, drain(['node-1', name], { policy: { maxUnavailable: 2 } }));
  await cluster.setEligible('node-1', true);
  await cluster.powerCut(name);
  await cluster.api(`/v1/node/${id}/purge`, {});

  expect(await command(cluster, ['status', NAME])).toMatch(
    /2 nodes: 1 open again, 1 gone; none held[^]*node-1 .*open, though this run holds it[^]*node-3 .*Nomad no longer has it/,
  );
});

describe('a journal of the first release', () => {
  const built = useRelease('fccfb64', 'command');

  test('shows in status and history, with nobody named and no word on reboots', async () => {
    const { cluster } = real;
    const manifest = writeManifest(cluster, maintenance(['node-1'], { script: 'true' }, { revision: '2026-11' }));
    await exits(0, new Running(cluster, process.execPath, [built(), 'apply', manifest, '--yes']));

    expect(await command(cluster, ['status', NAME])).toMatch(/none held\n +Node .*\n +node-1 .* done +\S+ +2026-11\n/);
    expect(await command(cluster, ['history'])).toMatch(/\n\S+ +test-run +2026-11 +[\da-f]{16} +node-1 +done +\w+\n$/);
  });
});

test.each([
  ['node-1 --yes --namespace nope -- true', /Nomad has no namespace named nope\n.*nomad namespace list/],
  ['node-1 --driver docker -- true', /--driver cannot run a command on the node itself; use 'raw_exec' \(/],
  ['node-1 uptime', /no command is given\n.*`nomad-maintenance exec node-1 -- uptime`/],
  ['--match meta.rack=a df /', /`nomad-maintenance exec --match meta.rack=a -- df '\/'`/],
])('exec %s is refused with the cause and the fix', async (words, expected) => {
  expect(await command(real.cluster, ['exec', ...words.split(' ')], 2)).toMatch(expected);
});
