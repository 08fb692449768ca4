import { type Allocation, groupKey } from '../../model/cluster';
import { type Finding, Problem, refusal, warning } from '../../model/finding';
import type { Bounds } from '../../model/plan';
import { count } from '../../model/words';
import type { RunKit } from '../kit';

/** Keeps each service of one copy to the number of gaps that the plan showed. */
export class GapLimits {
  private allowed?: ReadonlyMap<string, number>;
  private plan = '';
  private readonly movedByOthers = new Set<string>();

  constructor(private readonly use: RunKit) {}

  /** Gaps count against the same `plan` across processes, so that resuming a reviewed plan does not start afresh. */
  bind({ gaps }: Bounds, plan: string): void {
    this.allowed = new Map(gaps.map(({ job, group, most }) => [groupKey(job, group), most]));
    this.plan = plan;
  }

  /** Another run may put a singleton on a node of ours, which no plan can foresee. Its records say so only until it ends. */
  noteOthersMoves(): void {
    const { journal, claims } = this.use;
    for (const { run, scope } of claims.owners.alive) {
      const { gapTallies, surges } = journal.records(run);
      const moved = [...gapTallies.values(), ...surges.values()].filter((each) => each.scope === scope);
      for (const { job, group } of moved) this.movedByOthers.add(groupKey(job, group));
    }
  }

  /** Why a singleton's copy may not be stopped, if it may not. */
  refusal(copy: Allocation): Finding | undefined {
    const subject = groupKey(copy.job, copy.group);
    const most = this.mostOf(subject);
    if (this.taken(copy) < most) return undefined;
    this.noteOthersMoves();
    // Nobody has reviewed this plan, and one that was made now would show the gap.
    if (!this.use.terms.review && this.movedByOthers.has(subject)) return undefined;
    return refusal({
      code: 'more-gaps',
      subject,
      message: `${subject} would be down again, and the plan showed ${most === 0 ? 'no gap' : `at most ${count(most, 'gap')}`} for it`,
      remedy: "plan and apply again to accept another gap, or set surge: 'singletons'",
    });
  }

  /** Before the stop. */
  async take(copy: Allocation): Promise<void> {
    const refused = this.refusal(copy);
    if (refused) throw new Problem([refused]);
    const { job, group, id: last } = copy;
    const subject = groupKey(job, group);
    const message = `${subject} is down once more than the plan showed, since another run has moved it to ${this.use.view.nodes.get(copy.nodeId)?.name}`;
    if (this.taken(copy) >= this.mostOf(subject))
      this.use.reporter.addFinding(warning({ code: 'gap', subject, message }));
    await this.use.records.setGapTally({
      job,
      group,
      scope: this.use.scope,
      plan: this.plan,
      count: this.taken(copy) + 1,
      last,
    });
  }

  private mostOf(subject: string): number {
    return this.allowed ? (this.allowed.get(subject) ?? 0) : Infinity;
  }

  /** A stop that was recorded and did not happen is the same gap. */
  private taken(copy: Allocation): number {
    const tally = this.use.records.gapTallyOf({ job: copy.job, group: copy.group, scope: this.use.scope });
    return tally?.plan === this.plan ? tally.count - Number(tally.last === copy.id) : 0;
  }
}
