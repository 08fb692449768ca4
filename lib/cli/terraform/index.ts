import { asWorker, launchWorker, WORKER } from './launcher';

/** The entry of the commands that the constructs give Terraform. The launcher loads no more than it needs. */
export async function runTerraformHook([first = '', hook = '']: string[]): Promise<number> {
  if (first === 'preview') return (await import('./preview.js')).runPreview();
  if (first !== WORKER) return launchWorker(first);
  return asWorker(async (variables, signal) => (await import('./hooks.js')).runHook(hook, variables, signal));
}
