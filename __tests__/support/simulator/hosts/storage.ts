// What a new allocation waits for before its tasks start: its predecessor, that one's disk, and its volumes.
import { csiVolumesOf, isPlugin } from '../spec';
import { hasEnded, isAlive, type Alloc, type Node } from '../state';
import type { World } from '../world';
import { advance, deliver } from './runner';

export function isCleared(world: World, alloc: Alloc): boolean {
  const { previous, local } = alloc;
  if (local.phase === 'copying') return false;
  if (previous && !hasEnded(previous) && previous.status !== 'unknown' && !previous.collected) {
    if (!previous.local.successors?.includes(alloc)) (previous.local.successors ??= []).push(alloc);
    return false;
  }
  if (previous && alloc.group.EphemeralDisk?.Migrate && !local.disk) {
    local.phase = 'copying';
    copy(world, alloc, previous.node, world.diskCopyMs);
    return false;
  }
  if (!claimVolumes(world, alloc)) return false;
  local.phase = 'started';
  return true;
}

/** A source that goes away leaves the copy empty, without a word. One that freezes leaves it hanging. */
function copy(world: World, alloc: Alloc, source: Node, leftMs: number): void {
  const STEP_MS = 500;
  if (alloc.local.phase !== 'copying') return;
  const { agent } = source.host;
  if (agent !== 'down' && (leftMs > 0 || agent === 'frozen')) {
    return void world.time.after(STEP_MS, () => copy(world, alloc, source, agent === 'up' ? leftMs - STEP_MS : leftMs));
  }
  Object.assign(alloc.local, { phase: 'waiting', disk: agent === 'down' ? 'lost' : 'copied' });
  world.note(`the disk of ${alloc.job.key} from ${source.name} is ${alloc.local.disk}`);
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
