import type { HookCall } from '../executor/services';
import { messageOf } from '../model/words';
import { strict } from '../scripts/strict';
import { CANNOT_RUN, exitCodeOf, TERMINATED } from './child-exit';
import { relayLines } from './output-lines';
import { endTree } from './process-tree';

const LAST_OUTPUT_MS = 500;

/** Runs a hook by `sh -ec`, relays its lines, and gives its exit code as a shell would. */
export function runHook(hook: HookCall, cwd: string): Promise<number> {
  return runInShell(hook, cwd).catch((error: unknown) => {
    hook.onLine(`cannot start sh: ${messageOf(error)}`);
    return CANNOT_RUN;
  });
}

async function runInShell({ command, env, signal, onLine }: HookCall, cwd: string): Promise<number> {
  const { execa } = await import('execa');
  if (signal.aborted) return TERMINATED;
  // In a session of its own, so that ending it also ends what it started.
  const options = { cwd, env, stdin: 'ignore', detached: true, buffer: false, reject: false } as const;
  const shell = execa('sh', ['-ec', strict(command)], options);
  if (!shell.pid) throw new Error((await shell).originalMessage);
  const relays = [shell.stdout, shell.stderr].map((input) => {
    // Something that it left in the background may keep the pipe open for ever.
    shell.once('exit', () => setTimeout(() => input.destroy(), LAST_OUTPUT_MS).unref());
    return relayLines(input, onLine).catch(() => undefined);
  });
  const exit = shell.then(exitCodeOf).finally(() => Promise.all(relays));
  let onAbort = (): void => undefined;
  const aborted = new Promise<void>((resolve) => signal.addEventListener('abort', (onAbort = () => resolve())));
  await Promise.race([exit, aborted]).finally(() => signal.removeEventListener('abort', onAbort));
  if (!signal.aborted || (await endTree(shell.pid))) return exit;
  onLine(`a process of the session ${shell.pid} could not be ended, and may still be at work`);
  shell.unref();
  for (const input of [shell.stdout, shell.stderr]) input.destroy();
  return TERMINATED;
}
