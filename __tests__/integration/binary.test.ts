// On a machine without Node: the single executable by itself, and under modules from a git source.
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { execaSync } from 'execa';
import { PROGRAMS, PROJECT_ROOT, toolchain } from '../../dev/toolchain';
import { binary, pathWithoutNode } from '../support/binary';
import { Running, writeManifest } from '../support/cli';
import { read } from '../support/examples';
import { eventually, useCluster } from '../support/real';
import { closedNodes, exits, leftovers, maintenance, NAME, nodeNames, onceEach, QUICK } from '../support/runs';
import { exited, installPackage, moduleSource, RootModule } from '../support/stack';

const real = useCluster({ clients: 2 });
const BOTH = nodeNames(2);
const { version } = JSON.parse(read('package.json')) as { version: string };

let bare: string;
let installed: string;
let repository: string;
/** An environment whose PATH has the binary, and no Node. */
let env: { PATH: string };

const folder = (name: string) => mkdtempSync(join(real.cluster.dir, `${name}-`));

beforeAll(() => {
  const bin = folder('with the binary');
  symlinkSync(binary(), join(bin, 'nomad-maintenance'));
  bare = pathWithoutNode(real.cluster.dir);
  env = { PATH: [bin, bare].join(delimiter) };
  installed = installPackage(folder('package'));

  // The modules as they are now, committed or not.
  repository = folder('repository');
  cpSync(join(PROJECT_ROOT, 'terraform'), join(repository, 'terraform'), { recursive: true });
  const git = ['-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Modules']])
    execaSync('git', [...git, ...args], { cwd: repository });
});

const fromGit: typeof moduleSource = (module) => `git::file://${repository}//terraform/${module}`;

const block = (label: string, source: string, body: string) =>
  `module "${label}" {\nsource = "${source}"\nname = "${label}"\n${body}\n}\n`;

describe('the build', () => {
  test('has a checksum and the licences, and stays out of the package', () => {
    const cwd = dirname(binary());
    expect(execaSync('sha256sum', ['-c', 'nomad-maintenance.sha256'], { cwd }).stdout).toBe('nomad-maintenance: OK');
    expect(read('dist/nomad-maintenance.licences.txt')).toMatch(
      /Node\.js is licensed.*OpenSSL.*\nexeca\n.*\nundici\n/s,
    );

    const packed = readdirSync(join(installed, 'dist'));
    expect(packed).toContain('cli.js');
    expect(packed.filter((name) => /^nomad-maintenance($|\.sha|\.lic)/.test(name))).toEqual([]);
  });

  test("refuses conda-forge's Node, which needs shared libraries", async () => {
    const args = ['--import', 'tsx', 'dev/binary.ts'];
    const building = new Running(real.cluster, toolchain.install(PROGRAMS.node, 'bin/node'), args, {
      cwd: PROJECT_ROOT,
    });
    expect(await exits(1, building)).toMatch(/built against shared libraries \(libnode.*official release/);
  });
});

test('by itself it patches the nodes, runs hooks and local scripts, and reports', async () => {
  const { cluster, work } = real;
  const run = (...args: string[]) =>
    exits(0, new Running(cluster, 'nomad-maintenance', args, { env: { ...env, OUT: work.dir }, cwd: work.dir }));
  await work.deploy(work.service('web', { ...QUICK, count: 2 }));
  const hooks = { beforeDrain: 'if command -v node; then exit 1; fi; echo >>"$OUT/hooked"' };
  const patch = writeManifest(cluster, maintenance(BOTH, { script: work.script() }, { hooks }));
  const local = maintenance(['node-1'], { script: 'echo >>"$OUT/scripted"', runOn: 'executor' }, { name: 'local' });

  expect(await run('--version')).toBe(`${version}\n`);
  await run('apply', patch, '--yes', '--report', 'report.html');
  await run('apply', writeManifest(cluster, local), '--yes');

  const written = (file: string) => readFileSync(join(work.dir, file), 'utf8');
  expect([work.log.runsPerNode(), written('hooked'), written('scripted')]).toEqual([onceEach(BOTH), '\n\n', '\n']);
  expect(written('report.html')).toContain('node-2');
  expect(await run('history', NAME)).toContain('node-2');
  expect(await run('exec', 'node-1', '--yes', '--', 'expr', '1200', '+', '34')).toContain('1234');
  expect(await leftovers(cluster)).toEqual([]);
});

test('under a module from git, an interrupted apply cleans up, and the next one finishes the patch', async () => {
  const { cluster, work } = real;
  const root = new RootModule(cluster, folder('nothing'));
  const go = join(work.dir, 'go');
  writeFileSync(join(root.dir, 'patch.sh'), work.script({ waitForFile: go }));
  const body = 'nodes = { all = true }\npolicy = { cordon = "group" }\njob = { script_file = "patch.sh" }';
  await root.write(block('monthly', fromGit('maintenance'), body));
  const interrupted = root.spawnApply([], { env });
  const first = await eventually(() => work.log.runs()[0]?.node ?? false, 90_000);
  expect(await closedNodes(cluster)).toEqual(BOTH);

  interrupted.signalGroup('SIGINT');

  exited(1, await interrupted.done);
  await eventually(async () => {
    expect(await closedNodes(cluster)).toEqual([first]);
    expect(await leftovers(cluster)).not.toContain('lease');
  });
  writeFileSync(go, '');
  exited(0, await root.apply([], { env }));
  expect([work.log.runsPerNode(), await leftovers(cluster)]).toEqual([onceEach(BOTH), []]);
});

test('a plan fails if the command is missing or another version, even when the preview must wait', async () => {
  const root = new RootModule(real.cluster, folder('nothing'), 'tofu');
  const body = 'nodes = { all = true }\nreason = terraform_data.machine.id';
  await root.write(`resource "terraform_data" "machine" {}\n${block('retire', fromGit('node-drain'), body)}`);
  const failure = async (PATH: string) => exited(1, await root.apply([], { env: { PATH } })).replace(/\s+/g, ' ');
  const older = folder('older');
  writeFileSync(join(older, 'nomad-maintenance'), '#!/bin/sh\necho 0.1.0\n', { mode: 0o755 });

  expect(await failure(bare)).toContain(`need nomad-maintenance ${version} on the PATH, but there is none`);
  expect(await failure([older, env.PATH].join(delimiter))).toContain('nomad-maintenance is version 0.1.0');
  expect(existsSync(join(root.dir, 'terraform.tfstate'))).toBe(false);
});

test('a state from node_modules has no diff after a switch to git, and its destroy hooks need the command', async () => {
  const { cluster, work } = real;
  const root = new RootModule(cluster, installed);
  writeFileSync(join(root.dir, 'patch.sh'), work.script());
  const on = (node: string) => `nodes = { names = ["${node}"] }`;
  const write = (source: typeof moduleSource) =>
    root.write(
      block('monthly', source('maintenance'), `${on('node-2')}\njob = { script_file = "patch.sh" }`) +
        block('retire', source('node-drain'), `${on('node-1')}\nafter = [module.monthly.id]`) +
        block('last', source('node-drain'), `${on('node-2')}\ndrain_on = "destroy"`),
    );
  await write(moduleSource);
  exited(0, await root.apply());

  await write(fromGit);
  exited(0, await root.spawn(['init', '-input=false'], { env }).done);
  exited(0, await root.plan([], { env }));

  // Without a refresh Terraform reads no data source, so only the hooks can tell.
  const refused = exited(1, await root.destroy(['-refresh=false'], { env: { PATH: bare } }));
  expect(refused.replace(/\s+/g, ' ')).toMatch(/local-exec provisioner error.*on the PATH, but there is none/);
  expect(await closedNodes(cluster)).toEqual(['node-1']);

  exited(0, await root.destroy([], { env }));
  expect([work.log.runsPerNode(), await closedNodes(cluster)]).toEqual([{ 'node-2': 1 }, ['node-2']]);
});
