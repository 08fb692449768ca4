// Exit codes as a shell gives them.
import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';

const killedBy = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

export const CANNOT_RUN = 126;
export const TERMINATED = killedBy('SIGTERM');

/** Once the process has ended and its pipes are closed. It rejects if the process could not start. */
export async function exitCodeOf(child: ChildProcess): Promise<number> {
  const [code, signal] = (await once(child, 'close')) as [number, null] | [null, NodeJS.Signals];
  return signal ? killedBy(signal) : code;
}
