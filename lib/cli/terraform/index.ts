import { HOOK_ENV } from '../../manifest/hook-protocol';
import { asWorker, launchWorker, WORKER } from './launcher';
import { giveVerdict, leaveExitCode } from './verdict';

/** The entry of the commands that the constructs and modules give Terraform. The launcher loads no more than it needs. */
export async function runTerraformHook([first = '', hook = '']: string[]): Promise<number> {
  if (first === 'preview') return (await import('./preview.js')).runPreview();
  if (first === 'verdict') return giveVerdict(process.env, (line) => process.stderr.write(`${line}\n`));
  // This one changes nothing, so it has nothing to wind down.
  if (first === 'confirm')
    return (await import('./provisioners.js')).runProvisioner(first, process.env, new AbortController().signal);
  if (first === WORKER)
    return asWorker(async (variables, signal) =>
      (await import('./provisioners.js')).runProvisioner(hook, variables, signal),
    );
  const code = await launchWorker(first);
  if (first === 'run' && process.env[HOOK_ENV.ticket]) leaveExitCode(process.env, code);
  return code;
}
