// What a migrating disk holds, by names and sizes. Nomad tells only its own log when it fails to copy one.
import { sum } from 'd3-array';
import { ApiError, ignoring } from '../clients/http';
import type { Nomad } from '../clients/nomad';
import type { Allocation, Group } from '../model/cluster';

type Ref = Pick<Allocation, 'id' | 'namespace'>;

/** One of the folders that Nomad copies. */
export interface Listing {
  readonly root: string;
  /** Those that were read, which for a large tree are its first. */
  readonly folders: readonly string[];
  /** By path. An empty file counts as one byte. */
  readonly sizes: ReadonlyMap<string, number>;
  /** Nomad gives up on the whole disk at a socket or a named pipe. */
  readonly uncopyable: readonly string[];
}

const MOST_FOLDERS = 100;
const DATA = 'alloc/data';

const ignoringAbsent = ignoring(({ text }) => /no such file|not a directory|cannot find/i.test(text));

/** Gives nothing if the client no longer has the allocation's folder. With `like`, it reads only the same folders. */
async function list(nomad: Nomad, copy: Ref, root: string, like?: Listing): Promise<Listing | undefined> {
  const folders = [...(like?.folders ?? [root])];
  const sizes = new Map<string, number>();
  const uncopyable: string[] = [];
  for (const folder of folders) {
    const files = await nomad.files(copy, folder).catch(ignoringAbsent);
    if (!files && folder === DATA) return undefined;
    for (const { Name, IsDir, Size, FileMode } of files ?? []) {
      const path = `${folder}/${Name}`;
      if (/^[Sp]/.test(FileMode)) uncopyable.push(path);
      else if (!IsDir) sizes.set(path, Math.max(1, Size));
      else if (!like && folders.length < MOST_FOLDERS) folders.push(path);
    }
  }
  return { root, folders, sizes, uncopyable };
}

/** `denied` if the token may not look, and nothing if the disk is gone or its node does not answer. */
export async function listDisk(
  nomad: Nomad,
  copy: Ref,
  { tasks = [] }: Group,
  like?: readonly Listing[],
): Promise<Listing[] | 'denied' | undefined> {
  const roots = like?.map(({ root }) => root) ?? [DATA, ...tasks.map((task) => `${task}/local`)];
  try {
    const listings = await Promise.all(roots.map((root, i) => list(nomad, copy, root, like?.[i])));
    return listings.every((each) => each !== undefined) ? listings : undefined;
  } catch (error) {
    if (!(error instanceof ApiError) || error.transient) throw error;
    return error.denied ? 'denied' : undefined;
  }
}

export const bytesIn = (disk: readonly Listing[]): number => sum(disk, ({ sizes }) => sum(sizes.values()));

/** Nomad copies all or nothing, and a task that has started may have changed some of it. So half of a folder must be there. */
export function firstMissing(old: readonly Listing[], now: readonly Listing[]): string | undefined {
  return old.find((listing, i) => {
    const found = sum(listing.sizes, ([path, size]) => Math.min(size, now[i]?.sizes.get(path) ?? 0));
    return found < bytesIn([listing]) / 2;
  })?.root;
}
