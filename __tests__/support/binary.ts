// The single executable, and a machine that has it in place of Node.
import { existsSync, mkdtempSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';
import { PROJECT_ROOT, toolchain } from '../../dev/toolchain';
import { built } from './cli';

/** Its path. It is built unless it is newer than the bundle. */
export function binary(): string {
  const path = join(PROJECT_ROOT, 'dist/nomad-maintenance');
  if (!existsSync(path) || statSync(path).mtimeMs < statSync(built('cli.js')).mtimeMs) {
    // The tests run on a fresh bundle already.
    execaSync('npm', ['run', '--ignore-scripts', 'build:binary'], { cwd: PROJECT_ROOT });
  }
  return path;
}

/** A folder to be the whole PATH. It has this machine's programs, but neither Node nor ours. */
export function pathWithoutNode(parent: string): string {
  const folder = mkdtempSync(join(parent, 'bin-'));
  const linked = new Set(['node', 'nodejs', 'npm', 'npx', 'nomad-maintenance']);
  for (const source of toolchain.searchPath.filter((each) => existsSync(each))) {
    for (const name of readdirSync(source).filter((each) => !linked.has(each))) {
      symlinkSync(join(source, name), join(folder, name));
      linked.add(name);
    }
  }
  return folder;
}
