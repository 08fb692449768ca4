// The built command, against servers of the test's own that are not Nomad.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { cleanEnv, PROJECT_ROOT } from '../../dev/toolchain';
import { type Argument, built, runCli, Running, spawnCli } from '../support/cli';
import { killCommands } from '../support/cli-process';
import { eventually } from '../support/real';
import { useFolder, useServers } from './cli-support';
import { samplePlan } from './report-samples';

const { dir, file } = useFolder();
const serve = useServers();
afterEach(killCommands);

const MANIFEST = { version: 1, kind: 'maintenance', name: 'monthly', nodes: { all: true }, job: { script: 'true' } };
const TOKEN = '11111111-2222-3333-4444-555555555555';

/** Without `answer`, the server never replies. */
async function target(answer?: (token: unknown) => [number, string]) {
  const requests: unknown[] = [];
  const address = await serve(({ url, headers }, response) => {
    requests.push(url);
    const [status, body] = answer?.(headers['x-nomad-token']) ?? [];
    if (status) response.writeHead(status).end(body);
  });
  return { dir, requests, env: { ...cleanEnv(), NOMAD_ADDR: address, CONSUL_HTTP_ADDR: address, NOMAD_TOKEN: TOKEN } };
}

const denying = () => target((token) => [403, `Permission denied for ${token}\x1b[2J`]);

test('--help has examples and the exit codes, and --version is that of the package', async () => {
  const nowhere = await denying();
  for (const args of [['--help'], ['drain', '-help']]) {
    const { code, stdout } = await runCli(nowhere, args);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/\nExamples:\n {2}nomad-maintenance [^]*\nExit codes/)]);
  }
  const { version } = JSON.parse(readFileSync(join(PROJECT_ROOT, 'package.json'), 'utf8'));
  expect((await runCli(nowhere, ['-version'])).stdout).toBe(`${version}\n`);
});

test('the file runs alone, away from any node_modules', async () => {
  const copy = file('alone.js', readFileSync(built('cli.js'), 'utf8'));
  const yaml = file('m.yaml', 'version: 1\nkind: drain\nname: a\nnodes: { all: true }\n');
  const { stderr } = await new Running(await denying(), process.execPath, [copy, 'plan', yaml]).done;
  expect(stderr).toContain('403');
});

const refusedPlan = file('refused.json', JSON.stringify(samplePlan({ verdict: 'refused' })));
const manifest = file('manifest.json', JSON.stringify(MANIFEST));

test.each<[Argument[], string]>([
  [[], 'Usage: nomad-maintenance'],
  [['aply', 'x'], 'Did you mean apply?'],
  [['plan', { ...MANIFEST, policy: { surg: 'all' } }], 'did you mean surge?'],
  [['plan', manifest, '--name', 'montly'], 'did you mean monthly?'],
  [['plan', manifest, '--out', manifest], 'would be overwritten'],
  [['apply', manifest, '--yes', '--plan', refusedPlan], 'is a plan that was refused'],
  [['apply', manifest, '--yes', '--report', join(dir, 'gone/r.md')], 'cannot be written'],
  [['apply', manifest, '--yes', '--events', '-', '--format', 'json'], 'both need standard output'],
  [['drain', '--yes'], 'no nodes are given'],
  [['drain', 'a', '--all', '--yes'], 'NODE and --all cannot go together'],
  [['drain', '-disable', '-self', '-force', '-yes'], '--force cannot go with --disable'],
  [['drain', '--all', `-tokn=${TOKEN}`], 'Did you mean --token?'],
  [['release', 'monthly', ''], 'an argument is empty'],
  [['consul-sync', '--action', 'meta', '--surge', 'all'], '--surge works only with --action drain'],
  [['consul-sync', '--action', 'drain', '--max-nodes', '0'], '--max-nodes must be at least 1'],
])('bad input exits 2 before any request (%#)', async (args, message) => {
  const server = await denying();
  const { code, stdout, stderr } = await runCli(server, args);
  expect(stderr).toContain(message);
  expect(stderr).not.toContain(TOKEN);
  expect([code, stdout, server.requests]).toEqual([2, '', []]);
});

test("a server's answer is printed without the token or its escape codes", async () => {
  const { code, output } = await runCli(await denying(), ['apply', manifest, '--yes']);
  expect(code).toBe(2);
  expect(output).toContain('Permission denied for [redacted]\n');
});

test('a closed pipe changes neither the exit code nor the report', async () => {
  const report = join(dir, 'piped.json');
  const script = '{ "$@" 2>&1; echo "exit $?" >&3; } 3>&2 | true';
  const args = [process.execPath, built('cli.js'), 'apply', manifest, '--yes', '--report', report];
  const { stderr } = await new Running(await denying(), 'sh', ['-c', script, 'sh', ...args]).done;
  expect(stderr).toBe('exit 2\n');
  expect(JSON.parse(readFileSync(report, 'utf8')).outcome).toBe('refused');
});

test('the first signal starts the wind-down, and a second exits at once', async () => {
  const silent = await target();
  const running = spawnCli(silent, ['apply', manifest, '--yes']);
  await eventually(() => silent.requests.length > 0);
  running.signal('SIGINT');
  await running.waitForLine('SIGINT: winding down');
  await eventually(() => (running.signal('SIGTERM'), running.output.includes('SIGTERM: exiting at once')));
  expect(await running.done).toMatchObject({ code: 1, signal: null });
});
