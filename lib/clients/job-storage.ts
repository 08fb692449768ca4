// What a group keeps on its node, by its jobspec.
import { posix } from 'node:path';
import { uniq } from 'es-toolkit';
import type { HostVolumeClaim } from '../model/cluster';
import { isRecord } from '../model/collections';
import { isSystemPath } from '../model/host-paths';
import type { GroupDocument, TaskDocument } from './job-document';

export function hostVolumesOf({ Volumes, Tasks }: GroupDocument): HostVolumeClaim[] {
  return Object.entries(Volumes ?? {})
    .filter(([, volume]) => volume.Type !== 'csi')
    .map(([name, { Source, ReadOnly, AccessMode, PerAlloc, Sticky }]) => {
      const mounts = Tasks.flatMap((task) => task.VolumeMounts ?? []).filter((mount) => mount.Volume === name);
      const onlyRead = mounts.length > 0 && mounts.every((mount) => mount.ReadOnly);
      return {
        source: Source ?? name,
        writable: !ReadOnly && !onlyRead && !AccessMode?.endsWith('reader-only'),
        perAlloc: Boolean(PerAlloc),
        sticky: Boolean(Sticky),
      };
    });
}

/** In words, such as `the bind mount /srv/db`. */
export const containerDataOf = ({ Tasks }: GroupDocument): string[] => uniq(Tasks.flatMap(dataOfTask));

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : value ? [value] : []);

/** The drivers for containers have taken Docker's words, so this goes by the keys and not by the driver's name. */
function dataOfTask({ Config }: TaskDocument): string[] {
  if (!isRecord(Config)) return [];
  const volumes = [...listOf(Config.volumes), ...listOf(Config.binds)].flatMap((entry) => {
    const [, source, options = ''] = /^((?:[a-z]:\\)?[^:]+):(?:[a-z]:\\)?[^:]+(?::(.*))?$/i.exec(String(entry)) ?? [];
    if (!source || options.split(',').includes('ro')) return [];
    // Without a volume driver, Nomad takes a bare name for a folder of the task.
    return Config.volume_driver && !source.includes('/') ? named(source) : bound(source);
  });
  const mounts = [...listOf(Config.mount), ...listOf(Config.mounts)].filter(isRecord).flatMap((mount) => {
    const { type, source, readonly, options } = mount;
    if (listOf(options).includes('ro')) return [];
    if (typeof source !== 'string' || !source || String(readonly) === 'true' || type === 'tmpfs') return [];
    return type === 'bind' ? bound(source) : named(source);
  });
  // As exec2 has it: `rwc:/srv/db`.
  const unveiled = listOf(Config.unveil).flatMap((entry) => /^[rx]*[wc][rwxc]*:(.+)$/.exec(String(entry))?.[1] ?? []);
  return [...volumes, ...mounts, ...unveiled.flatMap(bound)];
}

const named = (source: string): string[] => [`the container volume "${source}"`];

function bound(source: string): string[] {
  const path = posix.normalize(source.replace(/^\$\{NOMAD_(ALLOC|TASK|SECRETS)_DIR\}/, 'local'));
  // A relative path starts in the task's folder, one below the allocation's. Another variable may stand for any path.
  const outside = /^(\/|\$\{|[a-z]:\\|\.\.\/\.\.(\/|$))/i.test(path);
  return outside && !isSystemPath(path) ? [`the bind mount ${source}`] : [];
}
