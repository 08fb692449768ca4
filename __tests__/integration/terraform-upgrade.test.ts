import type { TerraformStack } from 'cdktf';
import { buildSync } from 'esbuild';
import { copyFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { PROJECT_ROOT } from '../../dev/toolchain';
import * as lib from '../../lib';
import { useRelease } from '../support/earlier-releases';
import { useCluster } from '../support/real';
import {
  exited,
  HOSTILE_TEXT,
  ineligible,
  installPackage,
  moduleSource,
  RootModule,
  TestStack,
} from '../support/stack';

const command = useRelease('fccfb64', 'command');
const real = useCluster({ clients: 3 });

/** Laid out as in its package, where the constructs look for their executor. */
function firstConstructs() {
  const dir = dirname(command());
  const outfile = join(dir, 'dist/lib/constructs/index.js');
  buildSync({
    entryPoints: [join(dir, 'lib/index.ts')],
    bundle: true,
    platform: 'node',
    packages: 'external',
    outfile,
  });
  copyFileSync(command(), join(dir, 'dist/cli.js'));
  symlinkSync(join(PROJECT_ROOT, 'node_modules'), join(dir, 'node_modules'));
  return jest.requireActual<typeof lib>(outfile);
}

test("the first release's stack has no changes after an upgrade, and repeats no node as modules", async () => {
  const { cluster, work } = real;
  const script = work.script({ body: `cat > /dev/null <<'END'\n${HOSTILE_TEXT}\nEND` });
  const define = (from: typeof lib, revision: string) => (s: TerraformStack) => {
    const monthly = new from.Maintenance(s, 'monthly', {
      nodes: new from.NodeGroup(s, 'workers', { names: ['node-1'] }),
      job: new from.MaintenanceJob(s, 'patch', { script, env: { my_key: 'a' }, verify: 'true' }),
      revision,
    });
    const nodes = new from.NodeGroup(s, 'old', { names: ['node-3'] });
    new from.NodeDrain(s, 'retire', { nodes, dependsOn: [monthly] });
  };
  const stack = new TestStack(cluster);
  await stack.synth(define(firstConstructs(), 'a'));
  expect(exited(0, await stack.apply())).not.toContain('"verdict"');
  expect([work.log.runsPerNode(), await ineligible(cluster)]).toEqual([{ 'node-1': 1 }, ['node-3']]);

  await stack.synth(define(lib, 'a'));
  const upgraded = exited(0, await stack.plan());
  expect(upgraded).toContain('No changes.');
  expect(upgraded).not.toContain('Warning');

  // The state has the first release's preview, and none of its lines may stand as a part of the new one.
  await stack.synth(define(lib, 'b'));
  expect(exited(2, await stack.plan())).toMatch(/\+ "previewed at [^"]+" = <<-EOT\n +test\/monthly: ready/);

  const root = new RootModule(cluster, installPackage(join(work.dir, 'package')));
  writeFileSync(join(root.dir, 'patch.sh'), script);
  await root.write(`
    module "monthly" {
      source   = "${moduleSource('maintenance')}"
      name     = "test/monthly"
      nodes    = { names = ["node-1", "node-2"] }
      job      = { script_file = "patch.sh", env = { my_key = "a" }, verify = "true" }
      revision = "a"
    }
    module "retire" {
      source = "${moduleSource('node-drain')}"
      name   = "test/retire"
      nodes  = { names = ["node-3"] }
      after  = [module.monthly.id]
    }`);
  exited(0, await root.apply());
  expect([work.log.runsPerNode(), await ineligible(cluster)]).toEqual([{ 'node-1': 1, 'node-2': 1 }, ['node-3']]);

  exited(0, await root.destroy());
  expect(await ineligible(cluster)).toEqual([]);
});
