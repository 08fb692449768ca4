// The guest's image, built once for each content of its recipe.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';
import { DEFAULT_NOMAD_VERSION, toolchain } from '../toolchain';

const PROGRAMS = ['qemu-system-x86_64', 'debootstrap', 'socat', 'mke2fs', 'unshare'];
const RECIPE = join(__dirname, 'build-image.sh');

/** Gives the folder with `disk`, `kernel` and `initrd`. */
export function guestImage(): string {
  if (process.getuid?.() !== 0)
    throw new Error('The tests on a real host need root, to build its image with debootstrap.');
  const missing = PROGRAMS.filter(
    (program) => execaSync('sh', ['-c', 'command -v "$1"', 'sh', program], { reject: false }).failed,
  );
  if (missing.length > 0) {
    const install = 'apt-get install --no-install-recommends qemu-system-x86 debootstrap socat e2fsprogs';
    throw new Error(`The tests on a real host need ${missing.join(', ')}. On Debian: ${install}`);
  }
  const files = readdirSync(join(__dirname, 'files')).map((name) => join(__dirname, 'files', name));
  const hash = [RECIPE, ...files].reduce((sum, file) => sum.update(readFileSync(file)), createHash('sha256'));
  const dir = join(toolchain.dir, `guest-${DEFAULT_NOMAD_VERSION}-${hash.digest('hex').slice(0, 8)}`);
  if (existsSync(join(dir, 'disk'))) return dir;

  console.error(`Building the guest's image in ${dir}`);
  rmSync(dir, { recursive: true, force: true });
  mkdirSync(dir, { recursive: true });
  const args = [RECIPE, dir, toolchain.nomad(), DEFAULT_NOMAD_VERSION];
  execaSync('unshare', ['--mount', '--pid', '--fork', '--mount-proc', 'bash', ...args]);
  return dir;
}
