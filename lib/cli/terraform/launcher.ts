// When Terraform is interrupted it kills a hook's process at once. So that process only starts a detached worker,
// which takes the launcher's end as the request to wind down, and has the time for it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { HOOK_ARGUMENT, HOOK_ENV, PAYLOAD_KEYS } from '../../manifest/hook-protocol';

export const WORKER = 'worker';

const PARENT_POLL_MS = 250;
const HOOK_VARIABLES = new Set<string>([...Object.values(HOOK_ENV), ...PAYLOAD_KEYS]);

export type HookVariables = Readonly<Record<string, string | undefined>>;

export async function launchWorker(hook: string): Promise<number> {
  // The worker gets our variables by message, so that the commands that it runs do not inherit a megabyte.
  const variables = Object.entries(process.env);
  const worker = spawn(process.execPath, [...process.argv.slice(1, 2), HOOK_ARGUMENT, WORKER, hook], {
    detached: true,
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    env: Object.fromEntries(variables.filter(([key]) => !HOOK_VARIABLES.has(key))),
  });
  worker.once('message', () => worker.send(Object.fromEntries(variables.filter(([key]) => HOOK_VARIABLES.has(key)))));

  // A Terraform that is killed outright tells nobody: this process only gets another parent.
  const parent = process.ppid;
  const watch = setInterval(() => process.ppid !== parent && worker.connected && worker.disconnect(), PARENT_POLL_MS);
  try {
    const [code] = (await once(worker, 'exit')) as [number | null];
    return code ?? 1;
  } finally {
    clearInterval(watch);
  }
}

export async function asWorker(
  work: (variables: HookVariables, signal: AbortSignal) => Promise<number>,
): Promise<number> {
  if (!process.connected) return 1;
  const cancel = new AbortController();
  const stop = (): void => cancel.abort();
  process.on('disconnect', stop).on('SIGINT', stop).on('SIGTERM', stop).on('SIGHUP', stop);

  // A message sent before there is a listener could be lost, so the worker asks for it.
  const answer = once(process, 'message', { signal: cancel.signal });
  process.send?.('ready', (error: Error | null) => error && stop());
  const [variables] = (await answer) as [HookVariables];
  return work(variables, cancel.signal);
}
