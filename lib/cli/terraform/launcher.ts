// When Terraform is interrupted it kills a hook's process at once. So that process only starts a detached worker,
// which takes the launcher's end as the request to wind down, and has the time for it.
import { once } from 'node:events';
import { isSea } from 'node:sea';
import { HOOK_ARGUMENT, HOOK_ENV, PAYLOAD_KEYS } from '../../manifest/hook-protocol';

export const WORKER = 'worker';

const PARENT_POLL_MS = 250;
const HOOK_VARIABLES = new Set<string>([...Object.values(HOOK_ENV), ...PAYLOAD_KEYS]);

export type HookVariables = Readonly<Record<string, string | undefined>>;

export async function launchWorker(hook: string): Promise<number> {
  const parent = process.ppid;
  // The worker gets our variables by message, so that the commands that it runs do not inherit a megabyte.
  const variables = Object.entries(process.env);
  const script = isSea() ? [] : process.argv.slice(1, 2);
  const { execa } = await import('execa');
  const worker = execa(process.execPath, [...script, HOOK_ARGUMENT, WORKER, hook], {
    detached: true,
    reject: false,
    stdio: ['ignore', 'inherit', 'inherit'],
    extendEnv: false,
    env: Object.fromEntries(variables.filter(([key]) => !HOOK_VARIABLES.has(key))),
    ipcInput: Object.fromEntries(variables.filter(([key]) => HOOK_VARIABLES.has(key))),
  });

  // A Terraform that is killed outright tells nobody: this process only gets another parent.
  const watch = setInterval(() => process.ppid !== parent && worker.connected && worker.disconnect(), PARENT_POLL_MS);
  const { exitCode = 1, originalMessage } = await worker.finally(() => clearInterval(watch));
  if (!worker.pid) throw new Error(originalMessage);
  return exitCode;
}

export async function asWorker(
  work: (variables: HookVariables, signal: AbortSignal) => Promise<number>,
): Promise<number> {
  if (!process.connected) return 1;
  const cancel = new AbortController();
  const stop = (): void => cancel.abort();
  process.on('disconnect', stop).on('SIGINT', stop).on('SIGTERM', stop).on('SIGHUP', stop);
  // Node keeps a message until there is a listener.
  const [variables] = (await once(process, 'message', { signal: cancel.signal })) as [HookVariables];
  return work(variables, cancel.signal);
}
