import { cpSync, mkdirSync, mkdtempSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { terraformEnv } from '../../dev/toolchain/terraform';
import { Running } from '../support/cli';
import { useCluster } from '../support/real';
import { exited, ineligible } from '../support/stack';

const real = useCluster({ clients: 1 });

const NOT_IN_A_CLONE = new Set(['.git', '.toolchain', 'node_modules', 'dist', 'cdktf.out', 'coverage']);

async function run(cwd: string, command: string, ...args: string[]) {
  const env = { ...terraformEnv(), CDKTF_HOME: join(cwd, '.cdktf'), npm_config_prefer_offline: 'true' };
  return exited(0, await new Running(real.cluster, command, args, { cwd, env }).done);
}

async function packed(dir: string) {
  // The tests run on a fresh build already.
  await run(PROJECT_ROOT, 'npm', 'pack', '--ignore-scripts', '--pack-destination', dir);
  return join(dir, readdirSync(dir)[0]!);
}

/** A repository of the sources as they are now, committed or not. */
async function committed(dir: string) {
  for (const entry of readdirSync(PROJECT_ROOT).filter((name) => !NOT_IN_A_CLONE.has(name))) {
    cpSync(join(PROJECT_ROOT, entry), join(dir, entry), { recursive: true });
  }
  const git = ['-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Sources']]) await run(dir, 'git', ...git, ...args);
  return `git+file://${dir}`;
}

/** Returns what the installed command then plans. */
async function installAndDeploy(name: string, source: (dir: string) => Promise<string>) {
  const { work } = real;
  const project = join(work.dir, `a ${name} project`);
  mkdirSync(project);
  const files = {
    'package.json': JSON.stringify({ name: 'user', private: true, type: 'module' }),
    'cdktf.json': JSON.stringify({
      language: 'typescript',
      app: 'node main.js',
      projectId: 'a',
      sendCrashReports: 'false',
    }),
    'patch.sh': work.script(),
    'main.js': `
      import { App, TerraformStack } from 'cdktf';
      import { Maintenance, MaintenanceJob, NodeGroup } from 'cdktf-nomad-maintenance';
      const app = new App();
      const stack = new TerraformStack(app, '${name}');
      const job = new MaintenanceJob(stack, 'patch', { scriptFile: 'patch.sh' });
      new Maintenance(stack, 'monthly', { nodes: new NodeGroup(stack, 'all', { all: true }), job, revision: '${name}' });
      app.synth();`,
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(project, name), content);
  await run(project, 'npm', 'install', '--no-audit', '--no-fund', await source(mkdtempSync(join(work.dir, 'source-'))));

  const cdktf = join(PROJECT_ROOT, 'node_modules/.bin/cdktf');
  await run(project, cdktf, 'deploy', '--auto-approve', '--skip-provider-lock');
  return run(project, 'node_modules/.bin/nomad-maintenance', 'plan', 'cdktf.out', '--format', 'json');
}

test('installed into a project of ES modules, from npm pack and from a git URL, it deploys', async () => {
  const plans = await Promise.all([installAndDeploy('pack', packed), installAndDeploy('git', committed)]);
  for (const plan of plans) expect(plan).toMatch(/"verdict": ?"nothing-to-do"/);
  for (const name of ['pack', 'git']) expect(real.work.log.runsPerNode(name)).toEqual({ 'node-1': 1 });
  expect(await ineligible(real.cluster)).toEqual([]);
}, 600_000);
