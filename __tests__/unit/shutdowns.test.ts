// The wrappers' questions, put to a folder that stands for /run, and to programs that stand for systemd's.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { execaSync } from 'execa';
import { parseShutdown, shutdownFunctions } from '../../lib/executor/node-job/shutdowns';

type Files = Record<string, string>;

const QUIET: Files = {
  'systemd/system/.keep': '',
  'bin/systemctl': 'case $1 in list-jobs) echo No jobs running.;; *) echo inactive; exit 3;; esac',
  'bin/busctl': 'echo b false',
  'bin/atq': '',
  'bin/at': '',
  'bin/sleep': '',
};

function ask(files: Files, command: string) {
  const dir = mkdtempSync(join(tmpdir(), 'shutdowns-'));
  for (const [name, text] of Object.entries({ ...QUIET, ...files })) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), name.startsWith('bin/') ? `#!/bin/sh\n${text}\n` : text, { mode: 0o755 });
  }
  const env = { PATH: `${dir}/bin:${process.env.PATH}` };
  const result = execaSync('/bin/sh', ['-c', shutdownFunctions(dir) + command], {
    cwd: dir,
    env,
    extendEnv: false,
    stripFinalNewline: false,
    reject: false,
  });
  rmSync(dir, { recursive: true });
  return result;
}

const transient = (command: string, state = 'active'): Files => ({
  'systemd/transient/run-1.service': `[Unit]\nDescription=reboot\n[Service]\nExecStart=\nExecStart=${command}\n`,
  'bin/systemctl': `[ "$*" != 'is-active run-1.timer run-1.service' ] || printf '${state}\\ninactive\\n'`,
});
const atJob = (text: string): Files => ({
  'bin/atq': "printf '7\\tThu Jan  1 00:00:00 2026 a root\\n'",
  'bin/at': `[ "$2" != 7 ] || printf '%s\\n' 'LAST="sudo reboot"; export LAST' '${text}'`,
});

test.each<[string, Files, 'no' | 'pending' | 'under way']>([
  ['nothing', {}, 'no'],
  ['a scheduled shutdown', { 'systemd/shutdown/scheduled': 'USEC=1\nMODE=poweroff\n' }, 'pending'],
  ['one that only warns', { 'systemd/shutdown/scheduled': 'USEC=1\nMODE=dry-reboot\n' }, 'no'],
  ["sysvinit's shutdown", { 'shutdown.pid': `${process.pid}\n` }, 'pending'],
  ['a timer that reboots', transient('"/usr/bin/systemctl" "reboot"'), 'pending'],
  ['a timer whose shell does', transient('"/bin/sh" "-c" "sleep 9;/sbin/shutdown -r now"'), 'pending'],
  ['a unit that failed to', transient('"/usr/bin/systemctl" "reboot"', 'failed'), 'no'],
  ['a timer that does not', transient('"/bin/rm" "/run/reboot-required" "/var/log/reboot.log"'), 'no'],
  ['a job of at that reboots', atJob('reboot'), 'pending'],
  ['one that does not', atJob('backup'), 'no'],
  ['a shutdown that an inhibitor delays', { 'bin/busctl': 'echo b true' }, 'under way'],
  ["systemd's own job", { 'bin/systemctl': "echo '812 reboot.target   start waiting'" }, 'under way'],
])('a wrapper that finds %s', (_, files, expected) => {
  const { stdout, stderr } = ask(files, 'going_down; echo $?; under_way; echo $?');

  expect([stdout, stderr]).toEqual([{ no: '1\n1\n', pending: '0\n1\n', 'under way': '0\n0\n' }[expected], '']);
});

test('it says what it waits for, and is not misled by one answer that the shutdown is off', () => {
  const answers = 'n=0; flickers() { n=$((n + 1)); [ $n -eq 1 ] || [ $n -eq 4 ]; }';
  const { stdout, stderr } = ask({}, `${answers}; await_boot after flickers; echo $n`);

  expect(stdout).toMatch(/\n9\n$/);
  expect(parseShutdown(stderr)).toBe('off');
  expect(parseShutdown(stderr.replace(/.* off\n/, ''))).toEqual({
    passed: true,
    failed: false,
    seenAt: expect.any(Number),
  });
});
