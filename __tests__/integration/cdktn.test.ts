import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { CDKTN_VERSION, cdktn } from '../../dev/toolchain/cdktn';
import { terraformEnv } from '../../dev/toolchain/terraform';
import { Running } from '../support/cli';
import { useCluster } from '../support/real';
import { closedNodes, exits, leftovers } from '../support/runs';

const real = useCluster({ clients: 2 });

const MAIN = `
const { App, TerraformStack } = require('cdktf');
const { Maintenance, MaintenanceJob, NodeDrain, NodeGroup } = require('cdktf-nomad-maintenance');
const app = new App();
const stack = new TerraformStack(app, 'fleet');
const group = (name) => new NodeGroup(stack, name, { names: [name] });
const job = new MaintenanceJob(stack, 'patch', { scriptFile: 'patch.sh' });
const monthly = new Maintenance(stack, 'monthly', { nodes: group('node-1'), job });
new NodeDrain(stack, 'retire', { nodes: group('node-2'), dependsOn: [monthly] });
app.synth();`;

test("with cdktn under cdktf's name, diff shows the runs, deploy does them once, and destroy releases", async () => {
  const { cluster, work } = real;
  const tool = cdktn();
  const project = join(work.dir, 'project');
  const env = {
    ...terraformEnv(),
    ...tool.env,
    CDKTF_HOME: join(project, '.cdktf'),
    npm_config_prefer_offline: 'true',
  };
  const run = (command: string, args: string[], cwd = project) =>
    exits(0, new Running(cluster, command, args, { cwd, env }));
  const cli = (...args: string[]) => run(tool.command, [...args, '--skip-provider-lock', '--no-color']);

  mkdirSync(project);
  await run('npm', ['pack', '--ignore-scripts', '--pack-destination', project], PROJECT_ROOT);
  const tarball = `./${readdirSync(project).find((name) => name.endsWith('.tgz'))}`;
  const config = { language: 'typescript', app: 'node main.js', projectId: 'a', sendCrashReports: 'false' };
  const files = {
    'package.json': '{}',
    'cdktf.json': JSON.stringify(config),
    'patch.sh': work.script(),
    'main.js': MAIN,
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(project, name), content);
  const packages = [tarball, `cdktf@npm:cdktn@${CDKTN_VERSION}`, 'constructs@~10.7'];
  await run('npm', ['install', '--no-audit', '--no-fund', '--legacy-peer-deps', ...packages]);
  expect(JSON.parse(readFileSync(join(project, 'node_modules/cdktf/package.json'), 'utf8')).name).toBe('cdktn');

  expect(await cli('diff')).toMatch(/step 1: node-1/);
  expect(await cluster.api('/v1/vars')).toEqual([]);

  await cli('deploy', '--auto-approve');
  expect(await closedNodes(cluster)).toEqual(['node-2']);
  expect(await cli('deploy', '--auto-approve')).toContain('No changes.');

  await cli('destroy', '--auto-approve');
  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
  expect(await leftovers(cluster)).toEqual([]);
}, 600_000);
