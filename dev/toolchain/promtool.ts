// conda-forge's Prometheus lacks promtool. Debian's has it, and is only unpacked, since installing it starts a server.
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';
import { toolchain } from './index';

export function promtool(): string {
  const dir = join(toolchain.dir, 'promtool');
  const unpacked = join(dir, 'usr/bin/promtool');
  const found = [...toolchain.searchPath.map((each) => join(each, 'promtool')), unpacked].find(existsSync);
  if (found) return found;
  mkdirSync(dir, { recursive: true });
  const unpack = '{ apt-get download promtool || apt-get download prometheus; } && dpkg-deb -x *.deb . && rm *.deb';
  try {
    execaSync('sh', ['-c', unpack], { cwd: dir });
  } catch (cause) {
    throw new Error('promtool is not on PATH. Put it there, or on Debian run `apt-get update` and try again.', {
      cause,
    });
  }
  return unpacked;
}
