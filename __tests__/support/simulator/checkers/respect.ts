import { contentOf, type JobSpec } from '../spec';
import { isMaintenance, type Actor, type Fact, type Job, type Node } from '../state';
import { isOfPin, isPinned, type Watch } from './rules';

/** A job without what a surge or a pin may change for a while. */
function essenceOf(job: JobSpec): string {
  const TaskGroups = job.TaskGroups.map((group) => ({
    ...group,
    Update: null,
    Constraints: group.Constraints?.filter(
      (each) => !isOfPin(each) && (each.LTarget !== '${node.unique.id}' || each.Operand !== '!='),
    ),
  }));
  return contentOf({ ...job, TaskGroups });
}

/** Promise 4: cordons and Consul maintenance from before ours, and other people's edits of jobs, survive. */
export class RespectChecker {
  /** Each job as its owner last meant it. */
  readonly intended = new Map<Job, JobSpec>();
  /** The cordons of operators and of `drain_on_shutdown`, by when they were made. */
  readonly cordons = new Map<Node, number>();
  /** What the owner meant when each pinned version was made, by its content. */
  private readonly behindPins = new Map<string, JobSpec>();
  private readonly maintenance = new Map<Node, number>();
  /** The IDs of the nodes that each variable of the journal says a run holds. */
  private readonly holds = new Map<string, Set<string>>();

  constructor(private readonly watch: Watch) {}

  isHeld(node: Node): boolean {
    return [...this.holds.values()].some((ids) => ids.has(node.id));
  }

  readonly observe = (fact: Fact): void => {
    if (fact.type === 'variable') this.noteHolds(fact.path, fact.items ?? {}, fact.by);
    else if (fact.type === 'eligibility' && fact.changed) this.noteEligibility(fact.node, fact.eligible, fact.by);
    else if (fact.type === 'job') this.noteJob(fact);
    else if (fact.type === 'maintenance') {
      const { node, reason, before, by } = fact;
      if (
        by.run &&
        reason === undefined &&
        this.maintenance.has(node) &&
        this.maintenance.get(node)! < this.watch.knownUntil(by)
      ) {
        this.watch.report(4, `${by.name} ends the Consul maintenance "${before}" of ${node.name}`);
      }
      if (reason === undefined) this.maintenance.delete(node);
      else if (!by.run && before === undefined) this.maintenance.set(node, this.watch.now());
    }
  };

  /** Nomad cannot cordon on a condition, so a cordon that lands between a run's look and its record is not "before". */
  private noteHolds(path: string, items: Record<string, string>, by: Actor): void {
    const held = Object.entries(items).flatMap(([key, value]) =>
      key.startsWith('node:') && value.includes('"hold":') ? key.slice(5) : [],
    );
    const before = this.holds.get(path);
    this.holds.set(path, new Set(held));
    for (const [node, at] of this.cordons) {
      if (held.includes(node.id) && !before?.has(node.id) && at > this.watch.knownUntil(by)) this.cordons.delete(node);
    }
  }

  private noteEligibility(node: Node, eligible: boolean, by: Actor): void {
    if (!by.run && !eligible && !this.isHeld(node)) this.cordons.set(node, this.watch.now());
    if (!eligible) return;
    if (this.cordons.delete(node) && by.run)
      this.watch.report(4, `${by.name} reopens ${node.name}, which an operator had cordoned`);
    if (
      by.run &&
      this.watch.orderOf(by)?.seesConsul &&
      (this.maintenance.get(node) ?? Infinity) < this.watch.knownUntil(by)
    ) {
      this.watch.report(4, `${by.name} reopens ${node.name}, which is in an operator's Consul maintenance`);
    }
  }

  private noteJob({ job, by, how }: Extract<Fact, { type: 'job' }>): void {
    const [spec] = job.versions;
    const meant = this.intended.get(job);
    const behindPin = spec && how === 'revert' && isPinned(spec) ? this.behindPins.get(contentOf(spec)) : undefined;
    if (by.run) {
      if (meant && (!spec || essenceOf(spec) !== essenceOf(meant)))
        this.watch.report(4, `${by.name} undoes or alters the owner's ${job.key}`);
    } else if (!spec) this.intended.delete(job);
    else if (behindPin) this.intended.set(job, behindPin);
    else if (how === 'scale' && meant) {
      // Scaling copies any temporary edit, but its author means only the count.
      this.intended.set(job, {
        ...meant,
        TaskGroups: meant.TaskGroups.map((group, i) => ({ ...group, Count: spec.TaskGroups[i]!.Count })),
      });
    } else if (!isMaintenance(spec)) this.intended.set(job, spec);
    if (spec && meant && isPinned(spec)) this.behindPins.set(contentOf(spec), this.intended.get(job)!);
  }
}
