import { existsSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { waitFor } from '../../dev/cluster';
import { signal } from '../../dev/cluster/processes';
import { runHook } from '../../lib/cli/hooks';
import { machineIn } from '../../lib/cli/machine';

const machine = machineIn(tmpdir());

async function start(text: string, { timeoutMs = 20_000, env = {} } = {}) {
  const lines: string[] = [];
  return { lines, ...(await machine.start({ text, env, timeoutMs, onLine: (line) => lines.push(line) })) };
}

test('a script runs by its shebang, gives its lines and its exit code, and leaves no file', async () => {
  const script = await start(
    '#!/usr/bin/env node\nconsole.log(process.env.NAME); console.error("é"); process.exitCode = 7',
    { env: { NAME: '$(x) `y`' } },
  );
  expect(machine.isRunning(script.process)).toBe(true);

  expect([await script.go(), script.lines]).toEqual([7, ['$(x) `y`', 'é']]);

  expect([machine.isRunning(script.process), existsSync(script.process.folder)]).toEqual([false, false]);
  expect(machine.isRunning({ ...script.process, machine: 'another' })).toBeUndefined();
});

test('one that is not told to go does nothing', async () => {
  const mark = `${tmpdir()}/ran-${process.pid}`;
  const script = await start(`touch ${mark}`);
  script.cancel();

  await waitFor('its end', () => !machine.isRunning(script.process));
  expect(existsSync(mark)).toBe(false);
});

test.each(['sleep 60', "trap '' TERM; sleep 60", "trap 'exit 0' TERM; sleep 60 & wait"])(
  '`%s` is ended at its time-out',
  async (text) => {
    const script = await start(text, { timeoutMs: 1000 });

    expect([await script.go(), machine.isRunning(script.process)]).toEqual(['timeout', false]);
  },
);

test('a child that ignores the signal does not outlive the time-out', async () => {
  const script = await start(`(trap '' TERM; exec sleep 60) & echo $!; wait`, { timeoutMs: 1000 });

  expect(await script.go()).toBe('timeout');
  await waitFor('its end', () => !signal(Number(script.lines[0]), 0));
});

const CHILD = `sh -c 'echo $$; exec sleep 60'`;
const DEAF_CHILD = `sh -c 'trap "" TERM; echo $$; exec sleep 60'`;
const isAlive = (pid: string | undefined) =>
  existsSync(`/proc/${Number(pid)}`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));

describe.each([
  ['a group of its own', `timeout 60 ${CHILD}; true`],
  ['a group of its own and no parent', `(timeout 60 ${CHILD} &); sleep 60`],
  ['a session of its own, and ignores the signal', `setsid ${DEAF_CHILD} & wait`],
])('a child that has %s', (_, text) => {
  test("has ended when a script's time-out is reported", async () => {
    const script = await start(text, { timeoutMs: 2000 });

    expect([await script.go(), script.lines[0]]).toEqual(['timeout', expect.stringMatching(/^\d+$/)]);
    expect([isAlive(script.lines[0]), machine.isRunning(script.process)]).toEqual([false, false]);
  });

  test('has ended when a hook or a command check has been stopped', async () => {
    const stop = new AbortController();
    const lines: string[] = [];
    const onLine = (line: string) => (lines.push(line), stop.abort());

    expect(await runHook({ command: text, env: {}, signal: stop.signal, onLine }, tmpdir())).not.toBe(0);
    expect([lines[0], isAlive(lines[0])]).toEqual([expect.stringMatching(/^\d+$/), false]);
  });
});
