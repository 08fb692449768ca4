import { isPassing } from '../hosts/health';
import { checksOf, type GroupSpec } from '../spec';
import { type Actor, type Alloc, type Fact, type Job } from '../state';
import type { World } from '../world';
import { bindsRun, isPastForcing, membersOf, metaOf, named, type Member, type Watch } from './rules';

/**
 * Promise 3, second half: unless forced, a group of several keeps `count - max_parallel` serving, and at least one.
 * A `maintenance_set` keeps all but one, even at a deadline that forces. It does not matter who took the others.
 */
export function checkFloor(watch: Watch, world: World): (fact: Fact) => void {
  const taken = new Map<Alloc, { at: number; by?: Actor }>();
  const changedAt = new Map<Alloc, number>();
  const edits = new Map<Job, { at: number; by: Actor }[]>();

  function judge(victim: Alloc, by: Actor): void {
    const order = watch.orderOf(by);
    const { job, group, node } = victim;
    if (!order || victim.spec.Type !== 'service' || victim.canary || job.versions.length === 0) return;
    const { force, ignoreUnhealthy } = order.manifest.policy ?? {};
    if (force || named(ignoreUnhealthy, victim)) return;

    const known = watch.knownUntil(by);
    const undiscoverable =
      node.host.maintenance !== undefined && checksOf(group).some((check) => check.provider === 'consul');
    if (!isPassing(victim) || undiscoverable || (changedAt.get(victim) ?? 0) > known) return;

    const seemsUp = (alloc: Alloc): boolean => {
      const gone = taken.get(alloc);
      // Runs must agree among themselves. Only what others stop can come as a surprise.
      if (gone) return !gone.by?.run && gone.at > known;
      // A dead machine shows only when its heartbeat is overdue.
      const unseenFor = alloc.local.sick ? 0 : world.heartbeatMs;
      return isPassing(alloc) || (alloc.local.brokeAt ?? 0) + unseenFor > known;
    };
    const leftOf = ({ job, name }: Member): number =>
      [...job.allocs].filter((alloc) => alloc !== victim && alloc.group.Name === name && seemsUp(alloc)).length;
    /** Its group in each version that the process may take for the current one. */
    const versionsOf = ({ job, name }: Member): Partial<GroupSpec>[] =>
      job.versions
        .slice(0, (edits.get(job)?.filter((edit) => edit.at > known).length ?? 0) + 1)
        .map((version) => version.TaskGroups.find((each) => each.Name === name) ?? {});
    const demand = (left: number, floor: number, whose: string): void => {
      if (left < floor)
        watch.report(
          3,
          `${by.name} stops ${job.key} on ${node.name}, which leaves ${left} serving of the ${floor} that must${whose}`,
        );
    };

    const own = { job, name: group.Name };
    const floors = versionsOf(own).map(({ Count = 0, Migrate }) =>
      Math.max(Count - (Migrate?.MaxParallel ?? 1), Count > 1 ? 1 : 0),
    );
    if (!isPastForcing(order, watch.now())) demand(leftOf(own), Math.min(...floors), '');

    const set = bindsRun(order.manifest, victim) && metaOf(victim.spec, group).maintenance_set;
    let [left, size] = [0, 0];
    for (const member of set ? membersOf(world, victim.spec, set, ignoreUnhealthy) : []) {
      left += leftOf(member);
      size += Math.min(...versionsOf(member).map(({ Count = 0 }) => Count));
    }
    demand(left, size - 1, ` in the set "${set}"`);
  }

  return (fact) => {
    if (fact.type === 'serving' || fact.type === 'workload-start') changedAt.set(fact.alloc, watch.now());
    if (fact.type === 'job') edits.set(fact.job, [...(edits.get(fact.job) ?? []), { at: watch.now(), by: fact.by }]);
    if ((fact.type !== 'eviction' && fact.type !== 'stopped') || taken.has(fact.alloc)) return;
    // If only the executor has edited a job since its owner deployed it, whatever the scheduler stops is its doing.
    const history = edits.get(fact.alloc.job)?.slice(1) ?? [];
    const editor =
      history.every((edit) => edit.by.run) && fact.alloc.status !== 'lost' ? history.at(-1)?.by : undefined;
    const by = fact.type === 'eviction' ? fact.by : editor;
    if (by) judge(fact.alloc, by);
    taken.set(fact.alloc, { at: watch.now(), by });
  };
}
