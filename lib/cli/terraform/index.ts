import { asWorker, launchWorker, WORKER } from './launcher';

/** The entry of the commands that the constructs give Terraform. The launcher loads no more than it needs. */
export async function runTerraformHook([first = '', hook = '']: string[]): Promise<number> {
  if (first === 'preview') return (await import('./preview.js')).runPreview();
  // This one changes nothing, so it has nothing to wind down.
  if (first === 'confirm')
    return (await import('./hooks.js')).runProvisioner(first, process.env, new AbortController().signal);
  if (first !== WORKER) return launchWorker(first);
  return asWorker(async (variables, signal) => (await import('./hooks.js')).runProvisioner(hook, variables, signal));
}
