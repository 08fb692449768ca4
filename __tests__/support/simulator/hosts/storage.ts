// What a new allocation waits for before its tasks start: its predecessor, that one's disk, and its volumes.
import { csiVolumesOf, isPlugin } from '../spec';
import { hasEnded, isAlive, type Alloc } from '../state';
import type { World } from '../world';
import { hasDisk } from './data';
import { advance, deliver } from './runner';

export function isCleared(world: World, alloc: Alloc): boolean {
  const { previous, local } = alloc;
  if (local.phase === 'copying') return false;
  if (previous && !hasEnded(previous) && previous.status !== 'unknown' && !previous.collected) {
    if (!previous.local.successors?.includes(alloc)) (previous.local.successors ??= []).push(alloc);
    return false;
  }
  if (previous?.node === alloc.node && hasDisk(alloc.group) && !local.disk) {
    // On one node the folders are moved, whatever they hold.
    inherit(world, alloc, previous, !previous.collected);
    previous.local.files.clear();
  }
  if (previous && alloc.group.EphemeralDisk?.Migrate && !local.disk) {
    local.phase = 'copying';
    copy(world, alloc, previous, world.diskCopyMs);
    return false;
  }
  if (!claimVolumes(world, alloc)) return false;
  local.phase = 'started';
  return true;
}

function inherit(world: World, { local, job }: Alloc, source: Alloc, arrives: boolean): void {
  local.disk = arrives ? 'copied' : 'lost';
  for (const [path, size] of arrives ? source.local.files : []) local.files.set(path, size);
  world.note(`the disk of ${job.key} from ${source.node.name} is ${local.disk}`);
}

/** A socket, or a source that goes away, leaves the copy empty without a word. One that freezes leaves it hanging. */
function copy(world: World, alloc: Alloc, source: Alloc, leftMs: number): void {
  const STEP_MS = 500;
  if (alloc.local.phase !== 'copying') return;
  const { agent } = source.node.host;
  if (agent !== 'down' && (leftMs > 0 || agent === 'frozen')) {
    return void world.time.after(STEP_MS, () => copy(world, alloc, source, agent === 'up' ? leftMs - STEP_MS : leftMs));
  }
  alloc.local.phase = 'waiting';
  inherit(
    world,
    alloc,
    source,
    agent === 'up' && !source.collected && ![...source.local.files.values()].includes('socket'),
  );
  advance(world, alloc);
}

function claimVolumes(world: World, alloc: Alloc): boolean {
  const exclusive = csiVolumesOf(alloc.group).filter((volume) => /single/.test(volume.AccessMode ?? 'single'));
  for (const { Source } of exclusive) {
    const claim = world.claims.get(Source);
    if (claim && claim.holder !== alloc) {
      claim.waiting.add(alloc);
      return false;
    }
    world.claims.set(Source, claim ?? { holder: alloc, waiting: new Set() });
  }
  return true;
}

/** A volume comes free only if its node's plugin is still running to unmount it. */
export function releaseVolumes(world: World, { node, group }: Alloc): void {
  if (csiVolumesOf(group).length === 0 && !isPlugin(group)) return;
  if (![...node.host.runs].some((alloc) => isPlugin(alloc.group) && isAlive(alloc))) return;
  freeClaims(world, (holder) => holder.node === node && holder.local.phase === 'ended');
}

export function freeClaims(world: World, isOver: (holder: Alloc) => boolean): void {
  for (const [volume, { holder, waiting }] of world.claims) {
    if (!isOver(holder)) continue;
    world.claims.delete(volume);
    for (const alloc of waiting) deliver(world, alloc);
  }
}
