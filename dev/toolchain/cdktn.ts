// cdktn, the fork of cdktf. Its command needs a newer Node than this package does, so it is kept apart with one.
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { execaSync } from 'execa';
import { type Env, type Toolchain, toolchain } from './index';

export const CDKTN_VERSION = '0.24.0';

export interface Cdktn {
  readonly command: string;
  /** Puts a Node that suits the command first on PATH. */
  readonly env: Env;
}

export function cdktn(tools: Toolchain = toolchain): Cdktn {
  const env = { PATH: [dirname(tools.program('node')), ...tools.searchPath].join(delimiter) };
  const prefix = join(tools.dir, `cdktn-cli-${CDKTN_VERSION}`);
  if (!existsSync(prefix)) install(prefix, env);
  return { command: join(prefix, 'node_modules/.bin/cdktn'), env };
}

/** The folder gets its name last, so one that is there is complete. */
function install(prefix: string, env: Env): void {
  console.error(`Installing cdktn-cli ${CDKTN_VERSION} into ${prefix}`);
  mkdirSync(dirname(prefix), { recursive: true });
  const draft = mkdtempSync(`${prefix}.draft-`);
  try {
    const args = [
      'install',
      '--prefix',
      draft,
      '--no-audit',
      '--no-fund',
      '--ignore-scripts',
      `cdktn-cli@${CDKTN_VERSION}`,
    ];
    execaSync('npm', args, { cwd: draft, env });
    renameSync(draft, prefix);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}
