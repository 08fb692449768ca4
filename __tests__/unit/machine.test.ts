import { existsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { waitFor } from '../../dev/cluster';
import { signal } from '../../dev/cluster/processes';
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
