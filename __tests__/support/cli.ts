import { existsSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { type Result, Running, type RunOptions, type Target } from './cli-process';

export { Running, type Result, type RunOptions, type Target };

/** An argument, or a manifest to be written to a file and passed by its path. */
export type Argument = string | object;

/** The path of a file that the build makes. */
export function built(file: string): string {
  const path = join(PROJECT_ROOT, 'dist', file);
  if (!existsSync(path)) throw new Error(`${path} is missing; run "npm run build"`);
  return path;
}

export function writeManifest(target: Target, manifest: object): string {
  const path = join(mkdtempSync(join(target.dir, 'manifest-')), 'manifest.json');
  writeFileSync(path, JSON.stringify(manifest, null, 2));
  return path;
}

export function spawnCli(target: Target, args: readonly Argument[], options?: RunOptions): Running {
  const words = args.map((arg) => (typeof arg === 'string' ? arg : writeManifest(target, arg)));
  // Node takes longer to load this machine's extra certificates than to start, and no test's server uses them.
  const env = { NODE_EXTRA_CA_CERTS: undefined, ...options?.env };
  return new Running(target, process.execPath, [built('cli.js'), ...words], { ...options, env });
}

/** `runCli(cluster, ['apply', manifest, '--yes'])`. A failing exit code is a result, not an error. */
export function runCli(target: Target, args: readonly Argument[], options?: RunOptions): Promise<Result> {
  return spawnCli(target, args, options).done;
}
