// Secrets are planted in `env` and `variables`, a task prints them and fails, and then all that we emit is searched.
import { TerraformResource, type TerraformStack, TerraformVariable } from 'cdktf';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { freePort } from '../../dev/cluster/ports';
import * as lib from '../../lib';
import { spawnCli } from '../support/cli';
import { constructsOf, releasedFile, useRelease } from '../support/earlier-releases';
import { useCluster, waitFor } from '../support/real';
import { apply, command, maintenance, NAME } from '../support/runs';
import { CdktfProject, exited, installPackage, moduleSource, RootModule, TestStack } from '../support/stack';

const released = useRelease('e321406', 'command');
const real = useCluster({ clients: 1 });

/** Every part of every secret holds this. */
const MARK = 'Zq9x';
const env = { LICENCE: `${MARK}-licence"${MARK}`, KEY: `-----${MARK}-----\n${MARK}MIIEvQ\n${MARK}` };
const variables = { key: `${MARK}-variable` };
const SAID = 'no space left';

const PRINTS = `echo "$LICENCE"; echo "$KEY" >&2; printf '%0490d%s\\\\n' 0 "$LICENCE"; echo \${var.key}; echo no space  left`;
const jobspec = `variable "key" {}
job "patch" {
  type = "sysbatch"
  group "patch" {
    task "patch" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "${PRINTS.replaceAll('"', '\\"')}; exit 7"]
      }
    }
  }
}`;
const job = { jobspec, env, variables };

const posts: Record<string, string> = {};
const webhook = createServer((request, response) => {
  void text(request).then((body) => response.end(void (posts[request.url!] += body)));
});
beforeAll(() => once(webhook.listen(0, '127.0.0.1'), 'listening'));
beforeEach(() => void Object.assign(posts, { '/quiet-hook': '', '/loud-hook': '' }));
afterAll(() => void webhook.close());

const notify = [{ urlEnv: 'QUIET' }, { urlEnv: 'LOUD', output: true }];
function webhooks() {
  const origin = `http://127.0.0.1:${(webhook.address() as AddressInfo).port}`;
  return { QUIET: `${origin}/quiet-hook`, LOUD: `${origin}/loud-hook` };
}

/** Names the lines that leak. */
function expectNoSecret(emitted: Record<string, string>) {
  const leaks = Object.entries(emitted).flatMap(([where, all]) =>
    all.split('\n').flatMap((line) => (line.includes(MARK) ? `${where}: ${line}` : [])),
  );
  expect(leaks).toEqual([]);
}

function expectOutputOnlyWhereWanted(name: string) {
  expect(posts['/loud-hook']).toContain(SAID);
  expect(posts['/quiet-hook']).not.toContain(SAID);
  expect(posts['/quiet-hook']).toContain(`nomad-maintenance logs ${name} node-1`);
}

async function storedVariables() {
  const listed = await real.cluster.api<{ Path: string }[]>('/v1/vars');
  return JSON.stringify(await Promise.all(listed.map(({ Path }) => real.cluster.api(`/v1/var/${Path}`))));
}

test('the command and the controller emit no secret, and show output only where it is wanted', async () => {
  const { cluster, work } = real;
  const dir = join(work.dir, 'emitted');
  mkdirSync(dir);
  const hooks = { beforeDrain: `echo "a hook has $(cat ${work.dir}/copy)"` };
  writeFileSync(join(work.dir, 'copy'), env.LICENCE);
  const manifest = maintenance(['node-1'], job, { notify, hooks });
  const options = { cwd: dir, env: { ...webhooks(), GITHUB_STEP_SUMMARY: 'summary' } };
  const emitted: Record<string, string> = {};
  for (const format of ['text', 'markdown', 'json', 'html'])
    emitted[format] = await command(cluster, ['plan', manifest, '--format', format, '--out', 'plan'], 0, options);

  const reports = ['txt', 'md', 'json', 'html'].flatMap((extension) => ['--report', `report.${extension}`]);
  const args = ['apply', manifest, '--yes', '--plan', 'plan', '--events', 'events', ...reports];
  emitted.apply = await command(cluster, args, 1, options);
  emitted.logs = await command(cluster, ['logs', NAME]);
  for (const each of ['status', 'history']) emitted[each] = await command(cluster, [each, NAME, '--format', 'json']);
  for (const file of readdirSync(dir)) emitted[file] = readFileSync(join(dir, file), 'utf8');

  expect(emitted.apply).toContain('a hook has [redacted]');
  for (const where of ['apply', 'logs', 'events', 'summary', 'report.html']) expect(emitted[where]).toContain(SAID);
  expectOutputOnlyWhereWanted(NAME);
  expectNoSecret({ ...emitted, ...posts, journal: await storedVariables() });

  await command(cluster, ['retry', NAME]);
  const listen = `127.0.0.1:${await freePort()}`;
  const serving = spawnCli(cluster, ['serve', manifest, '--listen', listen], options);
  await serving.waitForLine(SAID);
  const get = async (path: string) => (await fetch(`http://${listen}${path}`)).text();
  await waitFor('the halt', async () => /state="halted"\} 1/.test(await get('/metrics')));
  const [page, metrics] = await Promise.all([get('/'), get('/metrics')]);

  expect(page).toContain(`nomad-maintenance logs ${NAME} node-1`);
  expect(page + (await storedVariables())).not.toMatch(new RegExp(`${SAID}|a hook has \\[`));
  expectNoSecret({ page, metrics, log: serving.output, ...posts, notes: await storedVariables() });
}, 300_000);

test('what Nomad quotes of a value in its errors is redacted, in the journal too', async () => {
  const { cluster } = real;
  const unparsed = jobspec.replace('"sysbatch"', 'parseint(var.key, 10)');
  const unstartable = jobspec.replace('"/bin/sh"', '"/no/such/${var.key}"');

  const plan = await command(cluster, ['plan', maintenance(['node-1'], { ...job, jobspec: unparsed })], 2);
  const run = await apply(cluster, maintenance(['node-1'], { ...job, jobspec: unstartable }), 1);

  const emitted = { plan, run, journal: await storedVariables() };
  expectNoSecret(emitted);
  for (const each of Object.values(emitted)) expect(each).toContain('[redacted]');
});

test('cdktf shows no secret in a diff, a failing deploy or a destroy', async () => {
  const project = new CdktfProject(real.cluster);
  project.write(`new lib.Maintenance(stack, 'monthly', {
    nodes: new lib.NodeGroup(stack, 'workers', { all: true }),
    job: new lib.MaintenanceJob(stack, 'patch', ${JSON.stringify(job)}),
    notify: ${JSON.stringify(notify)},
  });`);
  const options = { env: webhooks() };

  const diff = exited(0, await project.diff());
  const plan = await command(real.cluster, ['plan', join(project.dir, 'cdktf.out')]);
  const deploy = exited(1, await project.deploy(options));
  const destroy = exited(0, await project.destroy(options));

  expect([diff, deploy]).toEqual([expect.stringMatching(/LICENCE += "\(not shown\)"/), expect.stringContaining(SAID)]);
  expectOutputOnlyWhereWanted('test/monthly');
  expectNoSecret({ diff, plan, deploy, destroy, ...posts });
}, 300_000);

const changesIn = (output: string) => output.match(/(?<=# )\S+(?= (must|will) be (?!read))/g);

test("the last release's stack starts no run on upgrade, and no plan shows the values in its state", async () => {
  const stack = new TestStack(real.cluster);
  const define =
    (from: typeof lib, suffix = '', late = false) =>
    (s: TerraformStack) => {
      const token = new TerraformVariable(s, 'key', { default: `${MARK}-token${suffix}` }).stringValue;
      const machine = late && new TerraformResource(s, 'machine', { terraformResourceType: 'terraform_data' });
      new from.Maintenance(s, 'monthly', {
        nodes: new from.NodeGroup(s, 'workers', {
          names: [machine ? `no-${machine.getStringAttribute('id')}` : 'node-1'],
        }),
        job: new from.MaintenanceJob(s, 'patch', {
          script: 'true',
          env: { A: env.LICENCE + suffix, B: `is ${token}` },
        }),
        notify: late ? notify : undefined,
      });
    };
  await stack.synth(define(constructsOf(released())));
  expect(exited(0, await stack.apply())).toContain(MARK);

  await stack.synth(define(lib));
  const upgrade = exited(0, await stack.apply());
  expect(changesIn(upgrade)).toEqual([expect.stringMatching(/^null_resource\.patch_/)]);
  expect(exited(0, await stack.plan())).toContain('No changes.');

  // The preview is put off until the apply, and is then refused, since no node has that name.
  await stack.synth(define(lib, '-2', true));
  const replace = exited(1, await stack.apply([], { env: webhooks() }));
  expect(replace).toContain('will be read during apply');
  expect(JSON.parse(posts['/quiet-hook']!)).toMatchObject({ occasion: 'halted', name: 'test/monthly' });
  expectNoSecret({ upgrade, replace, destroy: exited(0, await stack.destroy()), ...posts });
}, 300_000);

test.each(['terraform', 'tofu'] as const)(
  'nor do the modules, with %s',
  async (engine) => {
    const root = new RootModule(real.cluster, installPackage(join(real.work.dir, 'package')), engine);
    const preview = join(root.dir, moduleSource('maintenance'), '../preview/main.tf');
    const today = readFileSync(preview);
    const write = (given: object, revision = '"a"') => {
      writeFileSync(join(root.dir, 'job.json'), JSON.stringify(given));
      return root.write(`
      ${revision === '"a"' ? '' : 'resource "terraform_data" "late" {}'}
      module "monthly" {
        source   = "${moduleSource('maintenance')}"
        name     = "monthly"
        nodes    = { all = true }
        job      = jsondecode(file("job.json"))
        revision = ${revision}
      }`);
    };
    writeFileSync(preview, releasedFile('e321406', 'terraform/preview/main.tf'));
    await write({ script: 'true', env });
    expect(exited(0, await root.apply())).toContain(MARK);

    writeFileSync(preview, today);
    const upgrade = exited(0, await root.apply());
    expect(changesIn(upgrade)).toEqual(['module.monthly.module.preview.null_resource.settings']);
    expect(exited(0, await root.plan())).toContain('No changes.');

    await write(job, 'terraform_data.late.id');
    const replace = exited(1, await root.apply());
    expect(replace).toMatch(new RegExp(`will be read during apply.*key += "\\(not shown\\)".*${SAID}`, 's'));
    expectNoSecret({ upgrade, replace, destroy: exited(0, await root.destroy()) });
  },
  300_000,
);
