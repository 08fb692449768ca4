import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { runCli } from '../support/cli';
import { read } from '../support/examples';
import { eventually, useCluster } from '../support/real';
import { exited, HOSTILE_TEXT, ineligible, installPackage, moduleSource, RootModule } from '../support/stack';

const real = useCluster({ clients: 2 });

let installed: string | undefined;
const rootModule = (engine: 'terraform' | 'tofu') =>
  new RootModule(real.cluster, (installed ??= installPackage(join(real.cluster.dir, 'package'))), engine);

const block = (label: string, module: 'maintenance' | 'node-drain', body: string) =>
  `module "${label}" {\nsource = "${moduleSource(module)}"\nname = "${label}"\n${body}\n}\n`;

const variablesUnder = async (prefix: string) =>
  (await real.cluster.api<{ Path: string; ModifyIndex: number }[]>(`/v1/vars?prefix=${prefix}`)).map(
    ({ ModifyIndex }) => ModifyIndex,
  );

describe.each(['terraform', 'tofu'] as const)('with %s', (engine) => {
  test('maintenance previews, fails on a bad script, runs a mended one once, and catches up on drift', async () => {
    const { cluster, work } = real;
    const root = rootModule(engine);
    const [received, after] = [join(work.dir, 'received'), join(work.dir, 'after')];
    const write = (script: string, policy = '{}', timeout = '1m') => {
      writeFileSync(join(root.dir, 'patch.sh'), script);
      const body = `
        nodes    = { names = ["node-*"], exclude = { node_classes = ["none"] } }
        policy   = ${policy}
        job      = { script_file = "patch.sh", env = { my_key = "a" }, timeout = "${timeout}", verify = sensitive("true hunter2") }
        revision = "a"
        on_skipped = "warn"`;
      return root.write(`${block('monthly', 'maintenance', body)}
        resource "terraform_data" "after" {
          input = module.monthly.id
          provisioner "local-exec" { command = "touch ${after}" }
        }`);
    };
    await cluster.setEligible('node-2', false);

    await write(work.script({ exitCode: 7 }));
    const failed = exited(1, await root.apply());
    expect(failed).toMatch(/step 1: node-1.*Plan:.*exit(ed with)?( code)? 7.*The run halted/s);
    expect(failed).not.toContain('hunter2');
    expect(failed.match(/step 1: node-1/g)).toHaveLength(1);
    expect(failed.slice(failed.indexOf('Error: local-exec'))).not.toContain('maintaining node-1');
    expect([await ineligible(cluster), existsSync(after)]).toEqual([['node-1', 'node-2'], false]);

    const mended = work.script({ body: `cat > ${received} <<'END'\n${HOSTILE_TEXT}\nEND\ntest "$my_key" = a` });
    await write(mended);
    exited(0, await root.apply());
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 2 });
    expect(readFileSync(received, 'utf8')).toBe(`${HOSTILE_TEXT}\n`);
    expect([await ineligible(cluster), existsSync(after)]).toEqual([['node-2'], true]);

    await cluster.setEligible('node-2', true);
    await write(mended, '{ max_unavailable = 2 }', '2m');
    const drift = exited(0, await root.apply());
    expect(drift.match(/# \S+ (must|will) be \w+/g)).toEqual([expect.stringMatching(/settings must be replaced/)]);
    expect(drift).toMatch(/monthly has drifted.*1 node to do: node-2/s);
    const [, id] = /terraform apply -replace="\$\(terraform state list -id=(\d+)\)"/.exec(drift) ?? [];
    const address = exited(0, await root.spawn(['state', 'list', `-id=${id}`]).done).trim();
    exited(0, await root.apply([`-replace=${address}`]));
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 2, 'node-2': 1 });
    expect(exited(0, await root.plan())).not.toContain('Warning');
  });

  test('node-drain holds its nodes until destroy, and drains before a machine is replaced', async () => {
    const { cluster, work } = real;
    const root = rootModule(engine);
    const write = (image: string, tags: string) =>
      root.write(`
        resource "terraform_data" "machine" {
          triggers_replace = "${image}"
          input            = "${tags}"
          provisioner "local-exec" {
            when    = destroy
            command = "test -e ${work.dir}/drained"
          }
        }
        ${block('retire', 'node-drain', `nodes = { names = ["node-1"] }\nreason = "${tags}"`)}
        ${block(
          'last',
          'node-drain',
          `nodes    = { names = ["node-2"] }
           reason   = terraform_data.machine.id
           drain_on = "destroy"
           after    = [terraform_data.machine.id]
           hooks    = { before_drain = "touch ${work.dir}/drained" }`,
        )}`);
    const deploy = async (image: string, tags: string) => {
      await write(image, tags);
      expect(exited(0, await root.apply())).not.toContain('Warning');
      return ineligible(cluster);
    };

    expect(await deploy('a', 'a')).toEqual(['node-1']);
    expect(await deploy('a', 'edited')).toEqual(['node-1']);
    expect(await deploy('b', 'edited')).toEqual(['node-1', 'node-2']);
    exited(0, await root.destroy());
    expect(await ineligible(cluster)).toEqual(['node-2']);
  });
});

test('a misspelt or bad variable fails the plan, and a group that matches no node only warns', async () => {
  const { cluster } = real;
  const root = rootModule('terraform');
  const job = 'job = { script = "true" }';
  await root.write(
    [
      block('typo', 'maintenance', `nodes = { all = true, exlude = { names = ["db"] } }\n${job}`),
      block('camel', 'node-drain', 'nodes = { all = true }\npolicy = { maxUnavailable = 2 }'),
      block('value', 'node-drain', 'nodes = { all = true }\npolicy = { wave_interval = "verySoon" }'),
      block('file', 'maintenance', 'nodes = { all = true }\njob = { script_file = "nope.sh" }'),
      block('nobody', 'maintenance', `nodes = { datacenters = ["dc9"] }\n${job}`),
    ].join(''),
  );
  const output = exited(1, await root.plan());
  expect(output).toMatch(/typo: nodes\.exlude is not a known option\s+did you mean exclude\?/);
  expect(output).toMatch(/"policy\.maxUnavailable" is not a known option\s+write it in snake case/);
  expect(output).toMatch(/value: policy\.wave_interval must be a duration.*\(got "verySoon"\)/);
  expect(output).toMatch(/nope\.sh cannot be read/);
  expect(output).toMatch(/Warning: .*nobody: preview unavailable\..*dc9/s);
  expect(output.match(/^Error: /gm)).toHaveLength(4);
  expect(await cluster.api('/v1/vars')).toEqual([]);
});

test('Ctrl-C opens the waiting node and is no success, and the next apply goes on', async () => {
  const { cluster, work } = real;
  const root = rootModule('terraform');
  const go = join(work.dir, 'go');
  writeFileSync(join(root.dir, 'patch.sh'), work.script({ waitForFile: go }));
  const body = 'nodes = { all = true }\npolicy = { cordon = "group" }\njob = { script_file = "patch.sh" }';
  await root.write(block('monthly', 'maintenance', body));
  const interrupted = root.spawnApply();
  const first = await eventually(() => work.log.runs()[0]?.node ?? false, 90_000);

  interrupted.signalGroup('SIGINT');

  exited(1, await interrupted.done);
  await eventually(async () =>
    expect([await ineligible(cluster), await variablesUnder('nomad-maintenance/lease')]).toEqual([[first], []]),
  );
  writeFileSync(go, '');
  expect(exited(0, await root.apply())).toContain('null_resource.run is tainted');
  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1, 'node-2': 1 });
  expect(await ineligible(cluster)).toEqual([]);
});

test('for the controller, an apply stores the run, any change stores it again, and destroy withdraws it', async () => {
  const { cluster, work } = real;
  const root = rootModule('tofu');
  const deploy = async (most: number) => {
    const shared = `nodes = { all = true }\nrun_by = "controller"\npolicy = { max_unavailable = ${most} }`;
    const weekly = `${shared}\njob = { script = "true" }\nschedule = { cron = "0 2 * * sat", time_zone = "Asia/Tokyo" }`;
    await root.write(block('weekly', 'maintenance', weekly) + block('retire', 'node-drain', shared));
    return exited(0, await root.apply());
  };
  const stored = () => variablesUnder('nomad-maintenance-controller/runs/');

  expect(await deploy(1)).toContain('0 2 * * sat in Asia/Tokyo');
  const first = await stored();
  expect(first).toHaveLength(2);
  expect(exited(0, await root.plan())).not.toContain('Warning');
  await deploy(2);
  expect(Math.min(...(await stored()))).toBeGreaterThan(Math.max(...first));
  expect(exited(0, await runCli(cluster, ['status', 'weekly']))).toContain('controller');

  exited(0, await root.destroy());
  expect([await stored(), await ineligible(cluster), work.log.runs()]).toEqual([[], [], []]);
});

test('the examples and the blocks of the manual are valid', async () => {
  const examples = readdirSync(join(PROJECT_ROOT, 'examples/terraform')).map((name) =>
    read(`examples/terraform/${name}/main.tf`),
  );
  const blocks = [...read('docs/modules.md').matchAll(/^```hcl\n(.*?)^```/gms)].map(([, hcl]) => hcl);
  expect(blocks).not.toEqual([]);
  // No node matches, so every preview warns. Bad variables would fail the plan.
  for (const hcl of [examples.join(''), blocks.join('')]) {
    const root = rootModule('terraform');
    await root.write(hcl);
    expect(exited(2, await root.plan())).toContain('matches none');
  }
});
