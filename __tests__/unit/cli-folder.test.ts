// A cdktf.out folder as SOURCE. The server stands for a cluster with nothing in it.
import { join } from 'node:path';
import { App, TerraformStack, TerraformVariable } from 'cdktf';
import { cleanEnv } from '../../dev/toolchain';
import { NodeDrain, NodeGroup } from '../../lib';
import { runCli } from '../support/cli';
import { useFolder, useServers } from './cli-support';

const { dir } = useFolder();
const serve = useServers();
const outdir = join(dir, 'cdktf.out');

beforeAll(() => {
  const app = new App({ outdir });
  const stack = new TerraformStack(app, 'prod');
  const nodes = new NodeGroup(stack, 'known', { meta: { image: '41' }, allowEmpty: true });
  const image = new TerraformVariable(stack, 'image', { type: 'string' }).stringValue;
  new NodeDrain(stack, 'retire', { nodes });
  new NodeDrain(stack, 'later', { nodes, drainOn: 'destroy' });
  new NodeDrain(stack, 'variable', { nodes: new NodeGroup(stack, 'unknown', { meta: { image } }) });
  app.synth();
});

async function run(command: string, ...args: string[]) {
  const methods = new Set<string | undefined>();
  const address = await serve(({ method, url = '' }, response) => {
    methods.add(method);
    if (url.startsWith('/v1/acl/')) response.writeHead(400).end('ACL support disabled');
    else response.writeHead(url.startsWith('/v1/var/') ? 404 : 200).end('[]');
  });
  const result = await runCli({ dir, env: { ...cleanEnv(), NOMAD_ADDR: address } }, [command, outdir, ...args]);
  return { ...result, methods: [...methods] };
}

test('plan shows every run, says which it could not plan, and only reads', async () => {
  const { code, stdout, methods } = await run('plan');
  expect(stdout).toContain('prod/retire: nothing to do');
  expect(stdout).toContain('prod/later: not planned\n  it drains only when Terraform destroys it');
  expect(stdout).toMatch(/prod\/variable: not planned\n.* only Terraform can resolve: nodes\.meta\.image\n/);
  expect([code, methods]).toEqual([0, ['GET']]);
});

test('--name plans a drain that waits for a destroy', async () => {
  const { stdout } = await run('plan', '--name', 'prod/later', '--format', 'json');
  expect(JSON.parse(stdout)).toMatchObject({ name: 'prod/later', kind: 'drain', verdict: 'nothing-to-do' });
});

test.each([
  [['apply', '--yes'], 'has 3 runs'],
  [['plan', '--out', join(dir, 'plan.json')], 'pick one with --name'],
  [['apply', '--yes', '--name', 'prod/variable'], 'needs values that only Terraform can resolve'],
])('anything but one known run is refused (%#)', async ([command = '', ...args], message) => {
  expect(await run(command, ...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message), methods: [] });
});
