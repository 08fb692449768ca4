import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Toolchain } from '../../dev/toolchain';
import { terraformEnv } from '../../dev/toolchain/terraform';

let root: string;
beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), 'toolchain-'));
  jest.spyOn(console, 'error').mockImplementation(() => undefined);
});
afterEach(() => {
  rmSync(root, { recursive: true });
  jest.restoreAllMocks();
});

const tools = () => new Toolchain(join(root, 'tools'), [join(root, 'bin')]);
const installs = () => readFileSync(join(root, 'calls'), 'utf8').trim().split('\n');

function program(path: string, body: string) {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  return join(root, path);
}

function installer() {
  program(
    'bin/conda',
    `echo "$*" >> '${root}/calls'
     mkdir -p "$4/bin" "$4/conda-meta"
     touch "$4/bin/nomad" "$4/conda-meta/nomad-1.6.3-0.json"
     echo +conda-forge::nomad-1.6.3-0 > "$4/conda-meta/history"`,
  );
}

test('takes a suitable program from PATH', () => {
  const nomad = program('bin/nomad', 'echo Nomad v1.6.3');
  const terraform = program('bin/terraform', 'echo Terraform v1.5.7');
  expect([tools().nomad('1.6.3'), tools().program('terraform')]).toEqual([nomad, terraform]);
});

test('installs the pinned build, once, if the one on PATH is another version', () => {
  program('bin/nomad', 'echo Nomad v1.6.4');
  installer();
  const prefix = join(root, 'tools/nomad-1.6.3');
  expect([tools().nomad('1.6.3'), tools().nomad('1.6.3')]).toEqual([`${prefix}/bin/nomad`, `${prefix}/bin/nomad`]);
  expect(installs()).toEqual([`create -y -p ${prefix} --override-channels -c conda-forge nomad=1.6.3`]);
});

test('repeats an install that was interrupted', () => {
  program('tools/nomad-1.6.3/bin/nomad', 'half a binary');
  program('tools/nomad-1.6.3/conda-meta/history', '');
  installer();
  tools().nomad('1.6.3');
  expect(installs()).toHaveLength(1);
});

test('says what to install if it cannot', () => {
  expect(() => tools().program('tofu')).toThrow(
    /tofu >=1.6 is not on PATH.*micromamba, mamba or conda.*opentofu=1.11.5/,
  );
});

test("passes on the installer's complaint", () => {
  program('bin/mamba', 'echo no such package >&2; exit 1');
  expect(() => tools().nomad('1.6.3')).toThrow(/could not install nomad=1.6.3.*\nno such package/);
});

test('lets Terraform take providers from the mirror alone', () => {
  const terraform = program('bin/terraform', 'echo Terraform v1.9.0');
  program('bin/terraform-provider-null_v3.2.4_x5', '');
  program('bin/terraform-provider-external_v2.3.5_x5', '');
  const env = terraformEnv('terraform', tools());
  expect(env).toMatchObject({ TERRAFORM_BINARY_NAME: terraform, CHECKPOINT_DISABLE: '1' });
  const config = readFileSync(env.TF_CLI_CONFIG_FILE!, 'utf8');
  expect(config).toContain('filesystem_mirror');
  expect(config).not.toContain('direct');
});
