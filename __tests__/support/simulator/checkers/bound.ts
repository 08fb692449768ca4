import { isPassing } from '../hosts/health';
import { type Actor, type Alloc, type Fact, isTerminal } from '../state';
import { named, type Watch } from './rules';

/** As much of a plan as a reviewer reads. */
export interface ShownPlan {
  readonly waves: readonly { readonly moves: readonly { job: string; group: string; method: string }[] }[];
  readonly bounds?: { readonly gaps: readonly { job: string; group: string; most: number }[] };
}

/** Promise 7: no service has more gaps than the plan said, or goes without a place unless the plan said so. */
export class BoundChecker {
  private readonly plans = new Map<Actor, { plan: ShownPlan; gaps: Map<string, number> }>();
  private readonly evicted = new Map<Alloc, Actor>();

  private readonly movers = new Map<Alloc['job'], Set<Actor>>();
  /** A run that was about to move it cannot be told from one that did. */
  private readonly lostOnTakenNode = new Set<Alloc['job']>();
  /** Nor can one whose stop was on its way when something else ended the copy. By process and job. */
  private readonly overtaken = new Set<string>();
  private readonly warned = new Set<string>();

  constructor(private readonly watch: Watch) {}

  notePlan(by: Actor, plan: ShownPlan): void {
    this.plans.set(by, { plan, gaps: new Map() });
  }

  noteGapWarning(by: Actor, subject: string): void {
    this.warned.add(`${by.name} ${subject.split(' ')[0]}`);
  }

  readonly observe = (fact: Fact): void => {
    if (fact.type === 'stopped' && fact.alloc.node.status === 'down' && this.watch.records.isTaken(fact.alloc.node))
      this.lostOnTakenNode.add(fact.alloc.job);
    if (fact.type === 'stopped' && !fact.alloc.migrate) this.noteOvertaken(fact.alloc);
    if (fact.type !== 'eviction' || fact.alloc.spec.Type !== 'service') return;
    const { alloc, by } = fact;
    const order = this.watch.orderOf(by);
    const { force, onDeadline, ignoreUnhealthy } = order?.manifest.policy ?? {};
    const shown = this.plans.get(by);
    if (by.run) this.movers.set(alloc.job, new Set(this.movers.get(alloc.job)).add(by));
    if (!order || !shown || order.urgent || force || onDeadline === 'force' || named(ignoreUnhealthy, alloc)) return;
    this.evicted.set(alloc, by);
    const others = copiesOf(alloc).filter((each) => each !== alloc && isPassing(each));
    const count = alloc.job.versions[0]?.TaskGroups.find(({ Name }) => Name === alloc.group.Name)?.Count;
    const hidden = alloc.node.host.maintenance !== undefined;
    if (count !== 1 || alloc.group.Count !== 1 || others.length > 0 || !isPassing(alloc) || !alloc.healthy || hidden)
      return;
    if (fact.how !== 'stop' || (alloc.local.brokeAt ?? 0) > this.watch.knownUntil(by)) return;
    const key = `${alloc.job.key} ${alloc.group.Name}`;
    shown.gaps.set(key, (shown.gaps.get(key) ?? 0) + 1);
    const most = mostGaps(shown.plan, alloc);
    // No plan foresees where another run puts it. The run must then say so first.
    const own = `${by.name} ${alloc.job.key}`;
    const byAnother =
      this.movers.get(alloc.job)!.size > 1 || this.lostOnTakenNode.has(alloc.job) || this.overtaken.has(own);
    const isExcused = this.warned.has(own) && byAnother;
    if (shown.gaps.get(key)! > most && !isExcused)
      this.watch.report(7, `${by.name} gives ${alloc.job.key} more gaps than the ${most} of its plan`);
  };

  /** A process has ended in a cluster that nobody else has changed. */
  judge(by: Actor): void {
    const { allowUnplaced } = this.watch.orderOf(by)?.manifest.policy ?? {};
    for (const [alloc, evictor] of this.evicted) {
      const placed = copiesOf(alloc).length >= alloc.group.Count;
      if (evictor !== by || placed || !alloc.job.blocked || named(allowUnplaced, alloc)) continue;
      return this.watch.report(
        7,
        `${by.name} has left ${alloc.job.key} without a place, though its plan said that it fits`,
      );
    }
  }

  private noteOvertaken(alloc: Alloc): void {
    if (alloc.spec.Type !== 'service' || alloc.group.Count !== 1) return;
    for (const { name, run } of this.plans.keys())
      if (run && this.watch.records.isStoppedByAnother(run, alloc)) this.overtaken.add(`${name} ${alloc.job.key}`);
  }
}

const copiesOf = ({ job, group }: Alloc): Alloc[] =>
  [...job.allocs].filter((each) => each.group.Name === group.Name && !isTerminal(each) && !each.migrate);

/** A plan without bounds says as many gaps as it shows. */
function mostGaps({ bounds, waves }: ShownPlan, alloc: Alloc): number {
  const isOwn = ({ job, group }: { job: string; group: string }): boolean =>
    job === alloc.job.key && group === alloc.group.Name;
  if (bounds) return bounds.gaps.find(isOwn)?.most ?? 0;
  return waves.flatMap((wave) => wave.moves).filter((move) => isOwn(move) && ['gap', 'short'].includes(move.method))
    .length;
}
