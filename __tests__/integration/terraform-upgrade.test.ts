import type { TerraformStack } from 'cdktf';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as lib from '../../lib';
import { constructsOf, useRelease } from '../support/earlier-releases';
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

test("the first release's stack starts no run after an upgrade, and repeats no node as modules", async () => {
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
  await stack.synth(define(constructsOf(command()), 'a'));
  expect(exited(0, await stack.apply())).not.toContain('"verdict"');
  expect([work.log.runsPerNode(), await ineligible(cluster)]).toEqual([{ 'node-1': 1 }, ['node-3']]);

  await stack.synth(define(lib, 'a'));
  // Only the resource that shows the job's settings changes, since it now hides the values of env.
  const upgraded = exited(2, await stack.plan());
  expect(upgraded.match(/# \S+ (must|will) be \w+/g)).toEqual([expect.stringMatching(/null_resource\.patch_/)]);
  expect(upgraded).not.toMatch(/^Warning/m);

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
