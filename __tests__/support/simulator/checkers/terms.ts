import type { GroupSpec, JobSpec } from '../spec';
import type { Actor, Alloc, Fact, Node } from '../state';
import type { World } from '../world';
import { isOutside } from './calendar';
import { bindsRun, metaOf, type Order, type Watch } from './rules';
import { onStopByRun } from './stops';

export const MAY_STOP = 'maintenance-may-stop';
export const BEFORE_STOP = 'maintenance-before-stop';

/** How long before a stop is still "just before" it. */
const FRESH_MS = 35_000;
/** Until the servers show that a task has started, or that its node is back. */
const REPORT_MS = 1500;

const hasAction = (group: GroupSpec | undefined, name: string): boolean =>
  Boolean(group?.Tasks.some(({ Actions }) => Actions?.some(({ Name }) => Name === name)));

export const isClosed = (spec: JobSpec, group: GroupSpec, at: number): boolean =>
  isOutside(metaOf(spec, group).maintenance_window, at);

/** The owner's terms: a run stops a copy only in its window, just after its yes, and once it has handed over. */
export function checkTerms(watch: Watch, world: World): (fact: Fact) => void {
  function breachOf(alloc: Alloc, by: Actor, order: Order): string | undefined {
    const [spec] = alloc.job.versions;
    const group = spec?.TaskGroups.find(({ Name }) => Name === alloc.group.Name);
    if (!spec || !group) return undefined;
    const [now, known] = [watch.now(), watch.knownUntil(by)];
    const { goingDown } = order.manifest;
    const isShut = (at: number): boolean => isClosed(spec, group, at) && isClosed(alloc.spec, alloc.group, at);
    if (!goingDown && isShut(now) && isShut(known)) return 'outside its window';

    const isUp = ({ host }: Node): boolean => host.agent === 'up' && host.startedAt < known - REPORT_MS;
    const canAnswer = alloc.local.tasks.every(
      ({ spec, process, startedAt = Infinity }) => !spec.Actions || (process && startedAt < known - REPORT_MS),
    );
    if (!canAnswer || !isUp(alloc.node)) return undefined;
    const isDue = (name: string): boolean => hasAction(group, name) && hasAction(alloc.group, name);
    const last = (name: string) =>
      world.actions.findLast((run) => run.alloc === alloc && run.name === name && run.by === by);
    const handover = last(BEFORE_STOP);
    if (goingDown) {
      // It must have been tried, where a try could arrive.
      const couldTry = !world.denied.has('alloc-exec') && !watch.wasTroubled(by);
      return isDue(BEFORE_STOP) && couldTry && !handover ? `without trying ${BEFORE_STOP}` : undefined;
    }
    // A yes holds while the copies that stop with it hand over.
    const handedOverAt = Math.max(
      0,
      ...world.actions.flatMap((run) => (run.by === by && run.name === BEFORE_STOP && run.endedAt) || []),
    );
    const answer = last(MAY_STOP);
    const askedFor = handover && answer && handover.startedAt >= answer.startedAt ? handover.startedAt : known;
    if (isDue(MAY_STOP) && (answer?.outcome !== 0 || answer.endedAt! < Math.min(known, askedFor) - FRESH_MS))
      return 'without a fresh yes';
    if (isDue(BEFORE_STOP) && (handover?.outcome !== 0 || handedOverAt < known - FRESH_MS))
      return `without ${BEFORE_STOP}`;
    return undefined;
  }

  return onStopByRun((alloc, by) => {
    const order = watch.orderOf(by);
    if (!order || alloc.spec.Type.endsWith('batch') || !bindsRun(order.manifest, alloc)) return;
    const breach = breachOf(alloc, by, order);
    if (breach) watch.report('terms', `${by.name} stops ${alloc.job.key} on ${alloc.node.name} ${breach}`);
  });
}
