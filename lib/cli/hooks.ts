import { attempt } from 'es-toolkit';
import { spawn } from 'node:child_process';
import type { HookCall } from '../executor/services';
import { messageOf } from '../model/words';
import { CANNOT_RUN, exitCodeOf, TERMINATED } from './child-exit';
import { relayLines } from './output-lines';

const KILL_AFTER_MS = 5000;
const LAST_OUTPUT_MS = 500;

/** Runs a hook by `sh -c`, relays its lines, and gives its exit code as a shell would. */
export async function runHook(hook: HookCall, cwd: string): Promise<number> {
  if (hook.signal.aborted) return TERMINATED;
  return runInShell(hook, cwd).catch((error: unknown) => {
    hook.onLine(`cannot start sh: ${messageOf(error)}`);
    return CANNOT_RUN;
  });
}

async function runInShell({ command, env, signal, onLine }: HookCall, cwd: string): Promise<number> {
  // In a process group of its own, so that ending it also ends what it started.
  const shell = spawn('sh', ['-c', command], {
    cwd,
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
    detached: true,
  });
  const relays = [shell.stdout, shell.stderr].map((input) => {
    // Something that it left in the background may keep the pipe open for ever.
    shell.once('exit', () => setTimeout(() => input.destroy(), LAST_OUTPUT_MS).unref());
    return relayLines(input, onLine).catch(() => undefined);
  });
  const killGroup = (name: NodeJS.Signals): unknown => attempt(() => shell.pid && process.kill(-shell.pid, name));
  let timer: NodeJS.Timeout | undefined;
  const end = (): void => {
    killGroup('SIGTERM');
    timer = setTimeout(killGroup, KILL_AFTER_MS, 'SIGKILL');
  };
  signal.addEventListener('abort', end);
  return exitCodeOf(shell).finally(() => {
    signal.removeEventListener('abort', end);
    clearTimeout(timer);
    if (signal.aborted) killGroup('SIGKILL');
    return Promise.all(relays);
  });
}
