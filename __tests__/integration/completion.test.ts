// Each real shell completes a command line with the script that the built command prints.
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { execaSync } from 'execa';
import { createProgram } from '../../lib/cli/program';
import { built } from '../support/cli';
import { read } from '../support/examples';

const dir = mkdtempSync(join(tmpdir(), 'completion-'));
beforeAll(() => {
  for (const folder of ['bin', 'manifests']) mkdirSync(join(dir, folder));
  symlinkSync(built('cli.js'), join(dir, 'bin/nomad-maintenance'));
  for (const file of ['patch.yaml', 'old patch.yaml', 'manifests/retire.json']) writeFileSync(join(dir, file), '');
});
afterAll(() => rmSync(dir, { recursive: true }));

const run = (program: string, args: string[], variables = {}) =>
  execaSync(program, args, {
    cwd: dir,
    extendEnv: false,
    stripFinalNewline: false,
    timeout: 60_000,
    env: { HOME: dir, TERM: 'dumb', PATH: join(dir, 'bin') + delimiter + process.env.PATH, ...variables },
  }).stdout;

/** Types the line and a tab into an interactive shell on a terminal, and has it print the words that the line has become. */
const TYPING = `
  zmodload zsh/zpty
  zpty shell $START
  zpty -w shell "$SETUP; echo RE''ADY"
  zpty -r shell out '*READY*'
  zpty -w shell "nomad-maintenance $LINE"$'\\t END\\x01printf %s:: GO\\'\\'T '
  zpty -r shell out '*GOT::*END::*'
  zpty -d shell
  print -r -- $out`;

const typedInto = (START: string, SETUP: string) => (LINE: string) =>
  /GOT::nomad-maintenance::(.*)::END/
    .exec(run('zsh', ['-fc', TYPING], { START, SETUP, LINE }))?.[1]
    ?.replaceAll(' ', '\\ ')
    .replaceAll('::', ' ');

const SHELLS = {
  bash: typedInto(
    'bash --norc',
    '. /usr/share/bash-completion/bash_completion; source <(nomad-maintenance completion bash)',
  ),
  zsh: typedInto(
    'zsh -f',
    'bindkey -e; unsetopt autoremoveslash; autoload compinit; compinit -u; source <(nomad-maintenance completion zsh)',
  ),
  fish: (LINE: string) => {
    const script =
      'nomad-maintenance completion fish | source; complete --escape --do-complete "nomad-maintenance $LINE"';
    const [first = ''] = run('fish', ['--no-config', '-c', script], { LINE }).split(/[\t\n]/);
    return first ? LINE.replace(/\S*$/, first) : LINE;
  },
};

describe.each(Object.entries(SHELLS))('%s', (_, completed) => {
  test.each([
    ['hist', 'history'],
    ['drain --max-un', 'drain --max-unavailable'],
    ['plan a.yaml --format mark', 'plan a.yaml --format markdown'],
    ['completion z', 'completion zsh'],
    ['apply pat', 'apply patch.yaml'],
    ['apply ol', 'apply old\\ patch.yaml'],
    ['apply a.yaml --plan=pat', 'apply a.yaml --plan=patch.yaml'],
    ['status pat', 'status pat'],
    ['apply man', 'apply manifests/'],
    ['apply a.yaml --plan manifests/r', 'apply a.yaml --plan manifests/retire.json'],
  ])('completes `%s`', (line, whole) => {
    expect(completed(line)).toBe(whole);
  });
});

test('every command is offered, each on one line', () => {
  const offered = run('nomad-maintenance', ['complete', '--', '']).trim().split('\n').slice(0, -1);
  const commands = createProgram('0', () => undefined).commands.map((each) => `${each.name()}\t${each.summary()}`);
  expect(offered.filter((line) => !line.startsWith('help\t'))).toEqual(commands);
});

test('the command prints the JSON Schema that the package has', () => {
  expect(run('nomad-maintenance', ['schema'])).toBe(read('manifest.schema.json'));
  expect(JSON.parse(read('package.json')).files).toContain('manifest.schema.json');
});
