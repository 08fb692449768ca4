import { isPassing } from '../hosts/health';
import { checksOf } from '../spec';
import { type Actor, type Alloc, type Fact, type Job } from '../state';
import type { World } from '../world';
import { named, toMillis, type Watch } from './rules';

/** Promise 3, second half: unless forced, a group of several keeps `count - max_parallel` serving, and at least one. */
export function checkFloor(watch: Watch, world: World): (fact: Fact) => void {
  const taken = new Map<Alloc, { at: number; by?: Actor }>();
  const changedAt = new Map<Alloc, number>();
  const edits = new Map<Job, { at: number; by: Actor }[]>();

  function judge(victim: Alloc, by: Actor): void {
    const order = watch.orderOf(by);
    const { job, group, node } = victim;
    if (!order || victim.spec.Type !== 'service' || victim.canary || job.versions.length === 0) return;
    const { force, onDeadline, deadline = '1h', ignoreUnhealthy } = order.manifest.policy ?? {};
    if (force || named(ignoreUnhealthy, victim)) return;
    if (onDeadline === 'force' && watch.now() - order.at >= toMillis(deadline)) return;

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
    const left = [...job.allocs].filter(
      (alloc) => alloc !== victim && alloc.group.Name === group.Name && seemsUp(alloc),
    );
    const unseenEdits = edits.get(job)?.filter((edit) => edit.at > known).length ?? 0;
    const floors = job.versions.slice(0, unseenEdits + 1).map((version) => {
      const { Count = 0, Migrate } = version.TaskGroups.find((each) => each.Name === group.Name) ?? {};
      return Math.max(Count - (Migrate?.MaxParallel ?? 1), Count > 1 ? 1 : 0);
    });
    if (left.length >= Math.min(...floors)) return;
    watch.report(
      3,
      `${by.name} stops ${job.key} on ${node.name}, which leaves ${left.length} serving of the ${floors[0]} that must`,
    );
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
