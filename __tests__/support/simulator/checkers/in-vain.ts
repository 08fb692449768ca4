import { Draft, isTargeted } from '../nomad/draft';
import { outageOf } from '../nomad/servers';
import { isPassing } from '../hosts/health';
import type { JobSpec } from '../spec';
import { isMaintenance, isTerminal, type Actor, type Alloc, type Fact, type Job, type Node } from '../state';
import type { World } from '../world';
import { isPinned, membersOf, metaOf, type Member, type Watch } from './rules';

/** Longer than any copy of a scenario takes to prove itself. */
const LONG_MS = 45_000;

/** No run waits out a deadline that only the run itself could have ended. */
export class InVainChecker {
  private readonly verdicts = new Map<string, string>();
  private readonly changedAt = new Map<Job, number>();
  private readonly troubledAt = new Map<string | undefined, number>();

  constructor(
    private readonly watch: Watch,
    private readonly world: World,
  ) {}

  readonly observe = (fact: Fact): void => {
    if ('alloc' in fact) this.changedAt.set(fact.alloc.job, this.watch.now());
    else if (fact.type === 'job') this.changedAt.set(fact.job, this.watch.now());
    else if (fact.type === 'trouble') this.troubledAt.set(fact.by.run, this.watch.now() + fact.forMs);
    else if (fact.type === 'shutdown-stalled') this.judgeShutdown(fact.node, fact.since);
  };

  /** A process has halted at the deadline, while it waited for `subject`. */
  judge(by: Actor, subject: string): void {
    const verdict = this.verdicts.get(`${by.name} ${subject}`);
    if (verdict) this.watch.report('deadline', verdict);
  }

  /** Judged now, since cleaning up after a deadline changes what was in the way. */
  noteWaitEnded(by: Actor, subject: string): void {
    this.verdicts.delete(`${by.name} ${subject}`);
    const job = this.world.store.jobs.get(subject.split(' ')[0]!);
    const spec = job?.versions[0];
    if (!job || spec?.Type !== 'service' || this.watch.now() - (this.changedAt.get(job) ?? 0) < LONG_MS) return;
    if (this.watch.knownUntil(by) < this.watch.now() - LONG_MS / 2) return;
    // It cannot read any check while its agent, or the servers' majority, is gone.
    if (outageOf(this.world)) return;
    if (this.awaitsOwner(job, spec) || this.awaitsReader(spec)) return;
    const why = this.whyInVain(job, spec, /group "([^"]+)"/.exec(subject)?.[1]);
    if (why) this.verdicts.set(`${by.name} ${subject}`, `${by.name} waits out its deadline for ${job.key}, ${why}`);
  }

  /** Its last action has not passed, or another job of its set has not been whole for long. */
  private awaitsOwner(job: Job, spec: JobSpec): boolean {
    const action = this.world.actions.findLast(({ alloc }) => alloc.job === job);
    const sets = spec.TaskGroups.flatMap((group) => metaOf(spec, group).maintenance_set ?? []);
    const isShort = ({ job: other, name }: Member): boolean =>
      this.watch.now() - (this.changedAt.get(other) ?? 0) < LONG_MS ||
      [...other.allocs].filter(
        (each) => each.group.Name === name && !isTerminal(each) && isPassing(each) && each.node.status === 'ready',
      ).length < other.versions[0]!.TaskGroups.find(({ Name }) => Name === name)!.Count;
    return (
      (action !== undefined && action.outcome !== 0) ||
      sets.some((set) => membersOf(this.world, spec, set).some(isShort))
    );
  }

  /** A copy whose template reads the job's address is not well. */
  private awaitsReader({ ID }: JobSpec): boolean {
    const reads = ({ group }: Alloc): boolean =>
      group.Tasks.some(({ Templates }) =>
        Templates?.some((each) => each.EmbeddedTmpl?.includes(`nomadService "${ID}"`)),
      );
    const copies = [...this.world.store.jobs.values()].flatMap(({ allocs }) => [...allocs]);
    return copies.some((each) => each.desired === 'run' && reads(each) && !isPassing(each));
  }

  private whyInVain(job: Job, spec: JobSpec, awaited?: string): string | undefined {
    const copies = [...job.allocs].filter((alloc) => !isTerminal(alloc));
    const parkedOn = ({ live }: Node): boolean =>
      [...live].some((each) => isMaintenance(each.spec) && !isTerminal(each) && !each.local.opened);
    const stuck = copies.find(
      ({ previous, local }) =>
        local.phase === 'waiting' && previous?.node.status === 'disconnected' && parkedOn(previous.node),
    );
    if (stuck)
      return `whose replacement waits for ${stuck.previous?.node.name}, which only a parked job keeps from being down`;
    const well = (alloc: Alloc): boolean =>
      isPassing(alloc) &&
      alloc.spec === spec &&
      alloc.node.status === 'ready' &&
      alloc.node.host.maintenance === undefined;
    if (!copies.every(well) || copies.some((copy) => this.isStranded(job, copy))) return undefined;
    // Nomad opens a deployment for a group that has no copy, but it is the copy that the run waits for.
    if (awaited && !copies.some(({ group }) => group.Name === awaited)) return undefined;
    // A pin and its lifting open a deployment, but it is a copy that others took which the run then waits for.
    if (job.deployment?.status === 'running' && !job.versions.slice(0, 2).some(isPinned))
      return job.blocked && 'whose deployment only waits for room';
    const whole = spec.TaskGroups.every(
      ({ Name, Count }) => copies.filter(({ group }) => group.Name === Name).length >= Count,
    );
    return whole && job.deployment?.status !== 'paused' ? 'all of whose copies are well' : undefined;
  }

  /** It is to leave its node, and no other has a place for it, even if every cordon that only steers were lifted. */
  private isStranded(job: Job, { node: home, spec, group, slot }: Alloc): boolean {
    const isOpenable = (node: Node): boolean =>
      node.status === 'ready' && (node.eligible || (this.isSteered(node) && !this.watch.records.isTaken(node)));
    const places = [...this.world.store.nodes.values()].filter((node) => isOpenable(node) && isTargeted(spec, node));
    return (
      this.watch.records.isTaken(home) &&
      !places.some((node) => new Draft(this.world, job).placeOn({ spec, group, slot }, node))
    );
  }

  private isSteered(node: Node): boolean {
    return this.watch.orders.some(({ manifest }) => this.watch.records.holds(manifest.name, node));
  }

  private judgeShutdown(node: Node, since: number): void {
    const act = this.world.acts.findLast((each) => each.node === node);
    const run = act && this.watch.orderBehind(act.alloc)?.manifest.name;
    const followed =
      act && !isTerminal(act.alloc) && node.drain?.by.run === run && (this.troubledAt.get(run) ?? 0) < since - 5000;
    if (followed)
      this.watch.report(
        'deadline',
        `the agent of ${node.name} waits out its deadline for a drain that ${run} keeps open`,
      );
  }
}
