// `prepare` runs beside work, so it spreads only as it proves harmless: first on one node, and beside each group once.
import { groupKey, isBatch, isOfMaintenanceJob, type NodeRef } from '../../model/cluster';
import type { Bystanders } from '../health/bystanders';
import type { RunKit } from '../kit';

interface Uses extends RunKit {
  readonly bystanders: Bystanders;
}

/** What all nodes have in common. */
const ANY_NODE = '';

export class PrepareCanaries {
  private readonly proved = new Set<string>();
  private readonly discounted = new Set<string>();
  private readonly trials = new Map<string, Promise<unknown>>();

  constructor(private readonly use: Uses) {}

  /** Waits while another node tries what this one would. `attempt` gives whether the script has run and done no harm. */
  async inTurn(node: NodeRef, attempt: (waited: boolean) => Promise<boolean>): Promise<void> {
    const { policy } = this.use;
    const unproved = (): string[] =>
      policy.canaryNodes === 0 ? [] : this.subjectsOn(node).filter((key) => !this.proved.has(key));
    const others = (): Promise<unknown>[] => unproved().flatMap((key) => this.trials.get(key) ?? []);
    const waited = others().length > 0;
    while (others().length > 0) await Promise.allSettled(others());
    const keys = unproved();
    const trial = attempt(waited)
      .then((harmless) => {
        if (!harmless || this.discounted.has(node.id)) return;
        for (const key of this.subjectsOn(node)) if (keys.includes(key)) this.proved.add(key);
      })
      .finally(() => keys.forEach((key) => this.trials.delete(key)));
    for (const key of keys) this.trials.set(key, trial);
    await trial;
  }

  /** A shutdown that was pending already would hide one that the script schedules. */
  discount({ id }: NodeRef): void {
    this.discounted.add(id);
  }

  /** A copy that was down before the script shows nothing of what it does. */
  private subjectsOn({ id }: NodeRef): string[] {
    const { view, bystanders } = this.use;
    const work = view
      .allocationsOn(id)
      .filter((each) => !isBatch(each) && !isOfMaintenanceJob(each) && !bystanders.wasDown(each));
    return [ANY_NODE, ...work.map(({ job, group }) => groupKey(job, group))];
  }
}
