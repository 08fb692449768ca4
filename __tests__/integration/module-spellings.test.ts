// A module's triggers, and those of a construct's Terraform values, are
// worked out in HCL, so only Terraform can say that they are the same for every spelling.
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { TerraformVariable } from 'cdktf';
import { Maintenance, MaintenanceJob, NodeGroup } from '../../lib';
import { useCluster } from '../support/real';
import { exited, installPackage, moduleSource, RootModule, TestStack } from '../support/stack';

const real = useCluster({ clients: 1 });

const RUNS = {
  clean: `
    nodes    = { all = true, names = ["node-*"], ids = null, exclude = { node_classes = ["7"], meta = { gpu = "true", rack = ["1", "2"] } } }
    job      = { script = "true", reboot = {}, env = { RETRIES = "2" }, run_on = "node" }
    policy   = { deadline = "1h", window = { days = ["sat"], start = "22:00", end = "00:00" } }
    accept   = ["hides-failure"]
    revision = "20261201"`,
  typed: `
    nodes    = { all = "yes", names = "node-*", ids = null, exclude = { node_classes = 7, meta = { gpu = true, rack = [1, 2] } } }
    job      = { script = "true", reboot = true, env = { RETRIES = 2 }, run_on = "Node" }
    policy   = { deadline = "1 hour", window = { days = "Saturday", start = "10pm", end = "24:00" } }
    accept   = "hides-failure"
    revision = 20261201
    state    = "Applied"
    run_by   = "Deploy"`,
  nested:
    'nodes = { all = true, exclude = { names = ["x*"], exclude = { names = ["x1"] } } }\njob = { script = "true" }',
  nested_one:
    'nodes = { all = true, exclude = { names = "x*", exclude = { names = "x1" } } }\njob = { script = "true" }',
  rebooting: 'nodes = { all = true }\njob = { script = "true", reboot = true }',
  plain: 'nodes = { all = true }\njob = { script = "true" }',
  off: 'nodes = { all = true }\njob = { script = "true", reboot = false }',
  replacing:
    'nodes = { all = true }\njob = { script = "true", run_on = "executor", replaced_by = { names = ["new"] } }',
  replacing_one:
    'nodes = { all = true }\njob = { script = "true", run_on = "executor", replaced_by = { names = "new" } }',
};

/** What the modules made of these before they took other spellings. Users' states hold such digests. */
const STORED = {
  clean: { nodes: 'ac4130197c17a758', job: '789ffae76d32222b' },
  replacing: { job: 'f0270961f52f88b2' },
};

test.each(['terraform', 'tofu'] as const)(
  'with %s, every spelling gives the triggers of the clean one',
  async (engine) => {
    const root = new RootModule(real.cluster, installPackage(join(real.cluster.dir, engine)), engine);
    const blocks = Object.entries(RUNS).map(
      ([label, body]) => `module "${label}" {\nsource = "${moduleSource('maintenance')}"\nname = "m"\n${body}\n}\n`,
    );
    await root.write(blocks.join(''));
    exited(0, await root.spawn(['plan', '-out=plan']).done);
    const { resource_changes: changes } = JSON.parse((await root.spawn(['show', '-json', 'plan']).done).stdout);
    const triggers = (label: keyof typeof RUNS) => {
      const { change } = changes.find(
        ({ address }: { address: string }) => address === `module.${label}.null_resource.run`,
      );
      return { ...change.after.triggers, preview: undefined };
    };

    expect({ clean: triggers('clean'), replacing: triggers('replacing') }).toMatchObject(STORED);
    expect(triggers('typed')).toEqual(triggers('clean'));
    expect(triggers('replacing_one')).toEqual(triggers('replacing'));
    expect(triggers('nested_one')).toEqual(triggers('nested'));
    const nested = '{"all":true,"exclude":{"exclude":{"names":["x1"]},"names":["x*"]}}';
    expect(triggers('nested').nodes).toBe(createHash('sha256').update(nested).digest('hex').slice(0, 16));
    expect(triggers('off')).toEqual(triggers('plain'));
    expect(triggers('rebooting').job).not.toBe(triggers('plain').job);
  },
);

test("a Terraform value that turns a construct's reboot on is a new job", async () => {
  const stack = new TestStack(real.cluster);
  const VALUES = { off: false, on: true, object: {} };
  await stack.synth((s) => {
    const names = new TerraformVariable(s, 'names', { default: 'node-*' }).stringValue;
    const nodes = new NodeGroup(s, 'nodes', { names });
    for (const [id, value] of Object.entries(VALUES)) {
      const reboot = new TerraformVariable(s, `${id}-reboot`, { default: value }).value;
      new Maintenance(s, id, { nodes, job: new MaintenanceJob(s, `${id}-job`, { script: 'true', reboot }) });
    }
    new Maintenance(s, 'plain', { nodes, job: new MaintenanceJob(s, 'job', { script: 'true', reboot: {} }) });
  });
  exited(0, await stack.spawn(['plan', '-out=plan']).done);
  const { resource_changes: changes } = JSON.parse((await stack.spawn(['show', '-json', 'plan']).done).stdout);
  const jobs = Object.fromEntries(
    changes
      .map(({ change }: { change: { after: { triggers?: object } } }) => change.after.triggers ?? {})
      .map(({ name, job }: Record<string, string>) => [name, job]),
  );

  expect(jobs['test/plain']).toMatch(/^[0-9a-f]+$/);
  expect([jobs['test/on'], jobs['test/object']]).toEqual([jobs['test/plain'], jobs['test/plain']]);
  expect(jobs['test/off']).not.toBe(jobs['test/plain']);
});
