// A module's triggers are worked out in HCL, so only Terraform can say that they are the same for every spelling.
import { join } from 'node:path';
import { useCluster } from '../support/real';
import { exited, installPackage, moduleSource, RootModule } from '../support/stack';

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
    expect(triggers('off')).toEqual(triggers('plain'));
    expect(triggers('rebooting').job).not.toBe(triggers('plain').job);
  },
);
