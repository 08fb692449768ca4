import { existsSync, readdirSync, readFileSync, rmdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';
import { killProcessesUnder } from './processes';

// Where a client that runs as root puts its tasks' control groups, in versions 1 and 2.
const CGROUP_PARENTS = [
  'freezer/nomad',
  'cpuset/nomad/reserve',
  'nomad.slice/share.slice',
  'nomad.slice/reserve.slice',
];

/** Does to a machine, or a whole cluster, what losing power does: only the files on disk remain. */
export async function halt(dir: string): Promise<void> {
  await killProcessesUnder(dir);
  for (const mount of mountsUnder(dir)) execaSync('umount', ['-l', mount], { reject: false });
  removeCgroups(dir);
}

export async function sweep(dir: string): Promise<void> {
  await halt(dir);
  rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
}

/** As root, Nomad mounts a tmpfs for each task's secrets. Deepest first. */
export function mountsUnder(dir: string): string[] {
  if (!existsSync('/proc/mounts')) return [];
  return readFileSync('/proc/mounts', 'utf8')
    .split('\n')
    .map((line) => (line.split(' ')[1] ?? '').replaceAll('\\040', ' '))
    .filter((mount) => mount.startsWith(`${dir}/`))
    .sort()
    .reverse();
}

function removeCgroups(dir: string): void {
  const machines = [dir, ...list(dir).map((name) => join(dir, name))];
  const allocations = machines.flatMap((machine) => list(join(machine, 'data', 'alloc')));
  for (const parent of CGROUP_PARENTS.map((path) => join('/sys/fs/cgroup', path))) {
    for (const name of list(parent).filter((entry) => allocations.some((id) => entry.startsWith(id)))) {
      try {
        rmdirSync(join(parent, name));
      } catch {
        // An empty control group that stays does no harm.
      }
    }
  }
}

function list(dir: string): string[] {
  try {
    return readdirSync(dir);
  } catch {
    return [];
  }
}
