// Terraform ignores the exit code of the `run` hook, and the `verdict` hook fails in its place. The code goes from one
// to the other in a file. Whatever goes wrong on the way, the verdict is a failure.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { HOOK_ENV } from '../../manifest/hook-protocol';
import { digest } from '../../model/digest';
import { EXIT_CODES } from '../../model/events';
import { command } from '../../model/shell';
import type { HookVariables } from './launcher';

const SEE_ABOVE = `Its output above, and \`${command('status')}\`, say why and how to go on.`;

const ENDINGS = new Map([
  [String(EXIT_CODES.halted), `The run halted. ${SEE_ABOVE}`],
  [String(EXIT_CODES.refused), `The run was refused. ${SEE_ABOVE}`],
  [String(EXIT_CODES.paused), `The run is paused. ${SEE_ABOVE}`],
]);

const NO_RESULT = `The run left no result: it was interrupted, or could not start. \`${command('status')}\` shows how far it got.`;

/** The ticket is a random ID that Terraform makes anew for each attempt, so no earlier attempt has this file. */
const receiptOf = (variables: HookVariables): string =>
  join(tmpdir(), `nomad-maintenance-exit-${digest(variables[HOOK_ENV.ticket])}`);

export function leaveExitCode(variables: HookVariables, code: number): void {
  writeFileSync(receiptOf(variables), String(code), { flag: 'wx', mode: 0o600 });
}

export function giveVerdict(variables: HookVariables, say: (line: string) => void): number {
  const code = takeExitCode(receiptOf(variables));
  if (code === String(EXIT_CODES.done)) return EXIT_CODES.done;
  const ending = ENDINGS.get(code);
  say(ending ?? NO_RESULT);
  return ending ? Number(code) : EXIT_CODES.halted;
}

function takeExitCode(receipt: string): string {
  try {
    const code = readFileSync(receipt, 'utf8');
    rmSync(receipt);
    return code;
  } catch {
    return '';
  }
}
