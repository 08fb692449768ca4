import { spawn, type ChildProcessByStdio } from 'node:child_process';
import { constants } from 'node:os';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import type { HookCall } from '../executor/services';
import { messageOf } from '../model/words';

const KILL_AFTER_MS = 5000;
const LAST_OUTPUT_MS = 500;
/** What a shell gives for a command that it cannot run. */
const CANNOT_RUN = 126;

/** Runs a hook by `sh -c`, relays its lines, and gives its exit code as a shell would. */
export async function runHook(hook: HookCall, cwd: string): Promise<number> {
  if (hook.signal.aborted) return 128 + constants.signals.SIGTERM;
  try {
    // In a process group of its own, so that ending it also ends what it started.
    const child = spawn('sh', ['-c', hook.command], {
      cwd,
      env: { ...process.env, ...hook.env },
      stdio: ['ignore', 'pipe', 'pipe'],
      detached: true,
    });
    return await follow(child, hook);
  } catch (error) {
    hook.onLine(`cannot start sh: ${messageOf(error)}`);
    return CANNOT_RUN;
  }
}

function follow(child: ChildProcessByStdio<null, Readable, Readable>, { signal, onLine }: HookCall): Promise<number> {
  const timers: NodeJS.Timeout[] = [];
  const kill = (name: NodeJS.Signals): void => {
    try {
      if (child.pid) process.kill(-child.pid, name);
    } catch {
      // It has ended already.
    }
  };
  const end = (): void => {
    kill('SIGTERM');
    timers.push(setTimeout(kill, KILL_AFTER_MS, 'SIGKILL'));
  };
  return new Promise<number>((resolve, reject) => {
    child.on('error', reject);
    signal.addEventListener('abort', end);
    const streams = [child.stdout, child.stderr];
    for (const input of streams) createInterface({ input, crlfDelay: Infinity }).on('line', onLine);
    // Something that it left in the background may keep the pipes open for ever.
    child.on('exit', () => timers.push(setTimeout(() => streams.forEach((each) => each.destroy()), LAST_OUTPUT_MS)));
    child.on('close', (code, killedBy) => resolve(code ?? 128 + constants.signals[killedBy ?? 'SIGKILL']));
  }).finally(() => {
    signal.removeEventListener('abort', end);
    timers.forEach(clearTimeout);
    if (signal.aborted) kill('SIGKILL');
  });
}
