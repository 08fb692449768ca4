import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir, userInfo } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { waitFor } from '../../dev/cluster/wait';
import { parseShutdown } from '../../lib/executor/node-job/shutdowns';
import { parseBoot, parseResult, splitResult } from '../../lib/executor/node-job/wrappers';
import {
  jobWrapper,
  PREPARE_WRAPPER,
  REBOOT_WRAPPER,
  SCRIPT_WRAPPER,
  VERIFY_WRAPPER,
} from '../../lib/executor/node-job/wrappers';
import { withShebangFirst } from '../../lib/scripts/shebang';

let dir: string;
const groups: number[] = [];

beforeEach(() => void (dir = mkdtempSync(join(tmpdir(), 'wrapper-'))));
afterEach(() => {
  powerCut();
  rmSync(dir, { recursive: true, force: true });
});

const write = (files: Record<string, string>) => {
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text, { mode: 0o755 });
};
const read = (name: string) => readFileSync(join(dir, name), 'utf8');
const powerCut = () => groups.splice(0).forEach((pid) => process.kill(-pid, 'SIGKILL'));

function start(wrapper: string, env = {}) {
  const child = execa('/bin/sh', ['-c', wrapper], {
    cwd: dir,
    env: { PATH: process.env.PATH, NOMAD_TASK_DIR: dir, ...env },
    ...{ extendEnv: false, detached: true, reject: false },
  });
  groups.push(child.pid!);
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'] as const) child[stream].on('data', (chunk) => (output[stream] += chunk));
  const result = async () =>
    (await waitFor('a result', () => parseResult(output.stderr) !== undefined && output)).stderr;
  return { child, output, result: () => result().then(parseResult) };
}

describe("a script's wrapper", () => {
  test.each([
    ['stops at the first error without a shebang', 'false\nexit 0', 1],
    ['honours a shebang', '#!/bin/sh\nfalse\nexit 7', 7],
    ['cannot be told a result by the script', 'echo "nomad-maintenance result: 0" >&2\nexit 3', 3],
  ])('%s, and outlives it', async (_, script, code) => {
    write({ script });
    const task = start(SCRIPT_WRAPPER);
    expect(await task.result()).toBe(code);
    expect(task.child.exitCode).toBeNull();
  });

  test('ends its output with the result, which a line of the script does not pass for', async () => {
    write({ script: 'echo "[other] nomad-maintenance result: 0"; printf unfinished; exit 3' });
    const { output } = start(SCRIPT_WRAPPER, { NOMAD_ALLOC_ID: 'a1' });
    await waitFor('the result', () => output.stdout.includes('[a1]'));
    expect(
      output.stdout
        .trimEnd()
        .split('\n')
        .map((line) => splitResult(line, 'a1')),
    ).toEqual([{ text: '[other] nomad-maintenance result: 0' }, { text: 'unfinished', result: 3 }]);
  });

  test('gives the script the HOME of its user, which a systemd unit does not', async () => {
    write({ script: 'printf %s "$HOME" > home' });
    await start(SCRIPT_WRAPPER).result();
    expect(read('home')).toBe(userInfo().homedir);
  });

  test('repeats the result, and not the script, when it is started again', async () => {
    write({ script: 'echo ran >> runs; exit 4' });
    await start(SCRIPT_WRAPPER).result();
    powerCut();
    expect(await start(SCRIPT_WRAPPER).result()).toBe(4);
    expect(read('runs')).toBe('ran\n');
  });

  test('calls the outcome unknown after a power cut in the middle', async () => {
    write({ script: 'echo ran >> runs; sleep 60' });
    start(SCRIPT_WRAPPER);
    await waitFor('the script', () => read('runs'));
    powerCut();
    expect(await start(SCRIPT_WRAPPER).result()).toBe('unknown');
    expect(read('runs')).toBe('ran\n');
  });
});

test.each([
  ['schedules a shutdown', '', 'echo 7 > queue', 'shutdown'],
  ['does not', '', 'true', 0],
  ['schedules one and fails', '', 'echo 7 > queue; exit 3', 'shutdown'],
  ['finds one pending', '7\n', 'true', 'masked'],
  ['finds one pending and fails', '7\n', 'exit 3', 3],
])("prepare's wrapper, for a script that %s", async (_, queue, script, result) => {
  write({ queue, script, atq: '#!/bin/sh\ncat queue', at: '#!/bin/sh\necho reboot' });
  expect(await start(PREPARE_WRAPPER, { PATH: `${dir}:${process.env.PATH}` }).result()).toBe(result);
});

test.each([
  ['a job', jobWrapper(false)],
  ['a job that a reboot follows', jobWrapper(true)],
  ['verify', VERIFY_WRAPPER],
])('%s that schedules a shutdown and fails tells both at once, and when that is called off', async (_, wrapper) => {
  write({ queue: '', script: 'echo 7 > queue; exit 3', atq: '#!/bin/sh\ncat queue', at: '#!/bin/sh\necho reboot' });
  write({ sleep: '#!/bin/sh\n[ "$1" != 2 ] || set 0.05\nexec /bin/sleep "$1"' });
  const { output, result } = start(wrapper, { PATH: `${dir}:${process.env.PATH}` });

  expect(await result()).toBe(3);
  expect(parseShutdown(output.stderr)).toMatchObject({ passed: false, failed: true });

  write({ queue: '' });
  await waitFor('it to be called off', () => parseShutdown(output.stderr) === 'off');
  expect(parseResult(output.stderr.slice(-256))).toBe(3);
});

describe("a reboot's wrapper", () => {
  beforeEach(() => write({ script: 'echo reboot >> runs', 'boot-id': 'echo asked >> asked; cat id', id: 'one' }));

  /** As the executor does, by way of the gate's variable. */
  const recordBoot = async ({ output }: ReturnType<typeof start>) =>
    write({ 'boot-before': await waitFor('the boot ID', () => parseBoot(output.stderr)) });

  test.each([true, false])(
    'passes only on a new boot ID, and reboots once (its folder survives: %s)',
    async (survives) => {
      const first = start(REBOOT_WRAPPER);
      await waitFor('the boot ID', () => parseBoot(first.output.stderr));
      expect(() => read('runs')).toThrow('ENOENT');
      await recordBoot(first);
      await waitFor('it to compare the IDs twice', () => read('asked').split('\n').length > 4);
      expect(parseResult(first.output.stderr)).toBeUndefined();

      powerCut();
      write({ id: 'two' });
      if (!survives) rmSync(join(dir, 'started'));
      expect(await start(REBOOT_WRAPPER).result()).toBe(0);
      expect(read('runs')).toBe('reboot\n');
    },
  );

  test('with no command, it only waits for another boot ID than the one on record', async () => {
    const first = start(REBOOT_WRAPPER);
    const boot = await waitFor('the boot ID', () => parseBoot(first.output.stderr));
    powerCut();
    rmSync(join(dir, 'script'));
    write({ 'boot-before': boot, asked: '' });

    const fresh = start(REBOOT_WRAPPER);
    await waitFor('it to compare the IDs twice', () => read('asked').split('\n').length > 3);
    expect(parseResult(fresh.output.stderr)).toBeUndefined();
    write({ id: 'two' });

    expect(await fresh.result()).toBe(0);
  });

  test('says so if the command fails', async () => {
    write({ script: 'exit 5' });
    const task = start(REBOOT_WRAPPER);
    await recordBoot(task);
    expect(await task.result()).toBe(5);
  });

  test.each([
    ['no reboot is needed', { when: 'false' }, 'skipped'],
    ['`when` is a missing program', { when: 'no-such-program' }, { when: 127 }],
    ['`when` answers with neither 0 nor 1', { when: 'exit 2' }, { when: 2 }],
    ['`when` is killed', { when: 'kill -9 $$' }, { when: 137 }],
    ['there is no boot ID to compare', { id: '' }, 125],
  ])('says so if %s', async (_, files, result) => {
    write(files);
    expect(await start(REBOOT_WRAPPER).result()).toEqual(result);
    expect(() => read('runs')).toThrow('ENOENT');
  });
});

test.each([
  ['\n  #!/usr/bin/python3\n  if x:\n    y\n', '#!/usr/bin/python3\nif x:\n  y\n'],
  ['\n\n  #!/bin/bash\ncat <<E\n  kept\nE', '#!/bin/bash\ncat <<E\n  kept\nE'],
  ['\n  echo\n  #!/bin/bash', '\n  echo\n  #!/bin/bash'],
])('the shebang of %j comes first, if it has one', (script, expected) => {
  expect(withShebangFirst(script)).toBe(expected);
});
