// Exit codes as a shell gives them.
import { constants } from 'node:os';
import type { Result } from 'execa';

const killedBy = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

export const CANNOT_RUN = 126;
export const TERMINATED = killedBy('SIGTERM');

export const exitCodeOf = ({ exitCode, signal }: Pick<Result, 'exitCode' | 'signal'>): number =>
  exitCode ?? (signal ? killedBy(signal) : CANNOT_RUN);
