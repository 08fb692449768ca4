// The other tests run on the machine's own Node, which in CI is the oldest that the package supports.
import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { toolchain } from '../../dev/toolchain';
import { terraformEnv } from '../../dev/toolchain/terraform';
import { built, Running } from '../support/cli';
import { useCluster } from '../support/real';
import { exits, leftovers, nodeNames, onceEach, QUICK } from '../support/runs';
import { CdktfProject } from '../support/stack';

const real = useCluster({ clients: 2 });

test('on the newest long-term release of Node, the constructs patch a cluster and the command reads it', async () => {
  const { cluster, work } = real;
  const PATH = [dirname(toolchain.program('node')), ...toolchain.searchPath].join(delimiter);
  const project = new CdktfProject(cluster);
  const run = (cwd: string, command: string, ...args: string[]) =>
    exits(0, new Running(cluster, command, args, { cwd, env: { ...terraformEnv(), PATH } }));
  await work.deploy(work.service('web', { ...QUICK, count: 2 }));
  writeFileSync(join(project.dir, 'patch.sh'), work.script());
  project.write(`
    require('node:fs').writeFileSync('versions', process.version + '\\n');
    new lib.Maintenance(stack, 'monthly', {
      nodes: new lib.NodeGroup(stack, 'all', { all: true }),
      job: new lib.MaintenanceJob(stack, 'patch', { scriptFile: 'patch.sh' }),
      hooks: { beforeDrain: 'node --version >>versions' },
    });`);

  // Not by cdktf's command, whose native module works only on the Node that installed it.
  await run(project.dir, 'node', 'main.js');
  await run(project.stackDir, toolchain.program('terraform'), 'init');
  const deployed = await run(project.stackDir, toolchain.program('terraform'), 'apply', '-auto-approve');

  expect([work.log.runsPerNode(), await leftovers(cluster)]).toEqual([onceEach(nodeNames(2)), []]);
  expect(readFileSync(join(project.dir, 'versions'), 'utf8')).toMatch(/^(v24\.\S+\n){3}$/);
  const planned = await run(project.dir, built('cli.js'), 'plan', 'cdktf.out', '--format', 'json');
  // A warning from Node would spoil the JSON.
  expect(JSON.parse(planned)).toMatchObject({ verdict: 'nothing-to-do' });
  expect(deployed).not.toMatch(/\(node:\d+\)/);
});
