import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';
import { parse } from 'yaml';
import { PROJECT_ROOT, toolchain } from '../../dev/toolchain';
import { readManifest } from '../../lib/manifest/manifest-file';
import { parseArguments } from './cli-support';

const filesIn = (folder: string) => readdirSync(join(PROJECT_ROOT, folder)).map((name) => join(folder, name));
const read = (file: string) => readFileSync(join(PROJECT_ROOT, file), 'utf8');

function actionlint(workflow: string) {
  const { exitCode, stdout } = execaSync(toolchain.program('actionlint'), ['-no-color', '-'], {
    input: workflow,
    reject: false,
  });
  return { status: exitCode, stdout };
}

test.each(filesIn('examples/github-actions'))('%s passes actionlint, which a typo in it would not', (file) => {
  expect(actionlint(read(file))).toEqual({ status: 0, stdout: '' });
  expect(actionlint(read(file).replace('vars.', 'var.')).status).toBe(1);
});

test('a pull request gets only the token that reads', () => {
  for (const file of ['plan.yml', 'check-job.yml'])
    expect(read(`examples/github-actions/${file}`).match(/secrets\.\w+/g)).toEqual(['secrets.NOMAD_READ_TOKEN']);
  expect(parse(read('examples/gitlab-ci/.gitlab-ci.yml'))).toMatchObject({
    plan: { variables: { NOMAD_TOKEN: '$NOMAD_READ_TOKEN' } },
    apply: { rules: [{ if: '$CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH' }] },
  });
});

test.each(filesIn('examples/manifests'))('%s is a manifest', (file) => {
  expect(readManifest(join(PROJECT_ROOT, file)).version).toBe(1);
});

test.each([
  'examples/github-actions/plan.yml',
  'examples/github-actions/check-job.yml',
  ...filesIn('examples/gitlab-ci'),
  ...filesIn('examples/systemd').filter((file) => file.endsWith('.service')),
  'docs/cli.md',
  'docs/pipelines.md',
  'docs/recipes.md',
  'docs/recovery.md',
])('the commands in %s exist, with their flags', (file) => {
  const commands = [...read(file).matchAll(/(?:^ *|-- |bin\/)nomad-maintenance ([a-z][^>#|\n]*)/gm)];
  expect(commands).not.toEqual([]);
  for (const [, words = ''] of commands) expect(() => parseArguments(words)).not.toThrow();
});
