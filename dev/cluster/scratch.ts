import { chmodSync, mkdtempSync, realpathSync } from 'node:fs';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { sweep } from './sweep';

export interface Scratch {
  readonly dir: string;
  remove(): Promise<void>;
}

/** A temporary folder that goes, with the processes marked as its own, even if this process is killed. */
export function createScratch(prefix: string): Scratch {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), prefix)));
  // A Nomad client that runs as root renders templates and runs some tasks as another user.
  chmodSync(dir, 0o711);
  const args = ['--require', require.resolve('tsx/cjs'), join(__dirname, 'reaper.ts'), dir];
  const reaper = execa(process.execPath, args, { detached: true, stdio: ['pipe', 'ignore', 'ignore'], reject: false });
  reaper.unref();
  (reaper.stdin as Socket).unref();

  return {
    dir,
    async remove(): Promise<void> {
      await sweep(dir);
      reaper.ref();
      reaper.stdin.destroy();
      await reaper;
    },
  };
}
