import { checksOf, millis } from '../spec';
import type { Alloc } from '../state';
import type { World } from '../world';
import { advance } from './runner';

/** Whether it is up, as far as anyone can tell: without checks, a running task is all that there is to see. */
export function isPassing({ local, group }: Alloc): boolean {
  const running = local.tasks.every((task) => task.spec.Lifecycle || (task.process && !task.killing));
  return running && (checksOf(group).length === 0 || (local.ready && !local.sick));
}

/** What its checks last found. */
export const seemsPassing = (world: World, alloc: Alloc): boolean =>
  isPassing(alloc) || (alloc.local.ready && world.time.now < (alloc.local.showsAt ?? 0));

/** Gives a service allocation its verdict, once for each deployment. After that nothing changes it. */
export function watchHealth(world: World, alloc: Alloc): void {
  const { local, group, deployment } = alloc;
  if (alloc.spec.Type !== 'service' || local.phase !== 'started') return;
  // Nomad watches no copy that joins a deployment in which its own group takes no part.
  if (deployment && !group.Update?.MaxParallel) return;
  const rules = (deployment && group.Update) || group.Migrate!;
  const again = (ms: number): unknown => world.time.after(ms, () => advance(world, alloc));

  if (!local.watch || local.watch.deployment !== deployment) {
    const interrupted = local.watch && local.watch.verdict === undefined && !local.ready;
    const watch = (local.watch = {
      deployment,
      verdict: interrupted && world.quirks.updateSpoilsHealth ? false : undefined,
    });
    world.time.after(millis(rules.HealthyDeadline), () => {
      if (watch.verdict !== undefined) return;
      watch.verdict = false;
      advance(world, alloc);
    });
  }
  const { watch } = local;
  if (watch.verdict !== undefined) return;
  if (!isPassing(alloc)) watch.passingSince = undefined;
  else if (watch.passingSince === undefined) {
    watch.passingSince = world.time.now;
    again(millis(rules.MinHealthyTime));
  } else if (world.time.now - watch.passingSince >= millis(rules.MinHealthyTime)) watch.verdict = true;
}

export function setSick(world: World, alloc: Alloc, sick: boolean): void {
  if (sick && isPassing(alloc)) alloc.local.brokeAt = world.time.now;
  alloc.local.sick = sick;
  world.tell({ type: 'serving', alloc });
  advance(world, alloc);
}
