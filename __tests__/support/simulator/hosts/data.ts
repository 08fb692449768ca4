// What copies write while they serve, and where that is kept.
import { posix } from 'node:path';
import { remembered, type GroupSpec } from '../spec';
import { Refusal, type Alloc } from '../state';

const FILE_BYTES = 4096;

/** The folders of its node that a group writes to: host volumes by their name, and bind mounts by their path. */
export const foldersOf = remembered((group: GroupSpec): string[] => [
  ...Object.values(group.Volumes ?? {}).flatMap(({ Type, Source, ReadOnly }) =>
    Type === 'host' && !ReadOnly ? Source : [],
  ),
  ...group.Tasks.flatMap(({ Config }) => Config?.volumes ?? []).flatMap(
    (mount) => /^(\/srv\/[^:]+):[^:]+$/.exec(mount)?.[1] ?? [],
  ),
]);

export const hasDisk = ({ EphemeralDisk: disk }: GroupSpec): boolean => Boolean(disk?.Sticky || disk?.Migrate);

/** Each copy writes a file of its own, so a folder shows whose data it has. */
export const fileOf = ({ id }: Alloc): string => `alloc/data/${id.slice(0, 8)}`;

export function write(alloc: Alloc): void {
  const { group, local, node } = alloc;
  if (hasDisk(group)) local.files.set(fileOf(alloc), FILE_BYTES);
  for (const folder of foldersOf(group)) {
    node.host.volumes.set(folder, (node.host.volumes.get(folder) ?? new Set<Alloc>()).add(alloc));
  }
}

/** As `/v1/client/fs/ls` gives it. */
export function listFolder({ local, group }: Alloc, folder: string): unknown[] {
  const entries = new Map<string, unknown>();
  for (const [path, size] of local.files) {
    if (!path.startsWith(`${folder}/`)) continue;
    const [Name = '', ...below] = posix.relative(folder, path).split('/');
    const IsDir = below.length > 0;
    const FileMode = IsDir ? 'drwxr-xr-x' : size === 'socket' ? 'Srwxr-xr-x' : '-rw-r--r--';
    entries.set(Name, { Name, IsDir, FileMode, Size: IsDir ? 4096 : size === 'socket' ? 0 : size });
  }
  const isBuiltIn = folder === 'alloc/data' || group.Tasks.some(({ Name }) => folder === `${Name}/local`);
  if (entries.size === 0 && !isBuiltIn) throw new Refusal(404, `open ${folder}: no such file or directory`);
  return [...entries.values()];
}
