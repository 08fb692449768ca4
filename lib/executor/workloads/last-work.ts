// What is left on a node once its services have been told to go: batch work, and then system jobs.
import {
  type Allocation,
  describeAllocation,
  groupOf,
  isBatch,
  isService,
  isSystem,
  type NodeRef,
} from '../../model/cluster';
import { Problem } from '../../model/finding';
import { some } from '../../model/words';
import { demandsOn } from '../../planner/demands';
import { liveOn, workOn } from '../../planner/work-left';
import { type Cordons, drainMeta } from '../cordons/cordons';
import type { RunKit } from '../kit';
import { haltAtDeadline, haltUnlessForcing } from '../waits';
import type { Consents } from './consents';
import type { Evictions } from './evictions';
import type { SystemJobs } from './system-jobs';

interface Uses extends RunKit {
  readonly cordons: Cordons;
  readonly evictions: Evictions;
  readonly systemJobs: SystemJobs;
  readonly consents: Consents;
}

/** CSI plugins leave in a round of their own, after all that may use them. */
export type Round = 'workloads' | 'csi-plugins';

type Filter = (allocation: Allocation) => boolean;

/** After a forced stop, only a task's `kill_timeout` and `shutdown_delay` are left to wait for. */
const FORCED_END_MS = 3600_000;
const FORCE_AGAIN_AFTER_MS = 10_000;

/** Waits for tasks that Nomad no longer shows. Gives whether there may have been any. */
export async function outwaitPurged(
  { view, clock, waits }: Pick<Uses, 'view' | 'clock' | 'waits'>,
  node: NodeRef,
): Promise<boolean> {
  const deadline = view.unseenTasksUntil.get(node.id) ?? -Infinity;
  if (clock.now() >= deadline) return false;
  await waits.until({ subject: node.name, deadline }, () => 'the tasks of a purged job may still be stopping');
  return true;
}

export class LastWork {
  private readonly forcedAt = new Map<string, number>();

  constructor(private readonly use: Uses) {}

  /** Lets batch work finish, then stops system jobs. It gives up if a service slips in, which must be moved first. */
  async end(node: NodeRef, round: Round, deadline: number): Promise<void> {
    const { view, terms, systemJobs } = this.use;
    const inRound: Filter = (each) => round === 'csi-plugins' || !groupOf(view.job(each.job), each.group)?.csiPlugin;
    if (workOn(view, terms.policy, node).some((each) => inRound(each) && !isSystem(each))) {
      if (!(await this.untilEnded(node, deadline, (each) => inRound(each) && !isSystem(each)))) return;
    }
    // A maintenance may also end those that stay, as by a reboot. A CSI plugin that stays gets no round of its own.
    const atRisk = terms.returnsNodes ? liveOn(view, node) : workOn(view, terms.policy, node);
    await view.loadJobsOn([node]);
    await systemJobs.remember(
      node,
      atRisk.filter((each) => isSystem(each) && each.wanted),
    );
    if (workOn(view, terms.policy, node).some(inRound)) await this.untilEnded(node, deadline, inRound);
    if (terms.policy.drains) await outwaitPurged(this.use, node);
  }

  /** By Nomad's own drain, since a stop of ours would have the work started again elsewhere, whatever its owner set. */
  private async forceBatch(node: NodeRef, work: readonly Allocation[]): Promise<void> {
    const { terms, clock, cordons, evictions } = this.use;
    if (work.length === 0 || clock.now() - (this.forcedAt.get(node.id) ?? -Infinity) < FORCE_AGAIN_AFTER_MS) return;
    this.forcedAt.set(node.id, clock.now());
    evictions.reportForced(work);
    await cordons.setDrain(node, drainMeta(terms.manifest), true);
  }

  /** Ended means that the client has reported so. Gives `false` if a service has slipped in. */
  private async untilEnded(node: NodeRef, deadline: number, matters: Filter): Promise<boolean> {
    const { view, clock, terms, waits, evictions, consents } = this.use;
    const left = (): Allocation[] => workOn(view, terms.policy, node).filter(matters);
    const slippedIn = (): boolean =>
      demandsOn(view, terms.policy, [node]).some(({ allocations }) => allocations.some(matters));
    const wait = (until: number, force: boolean): Promise<string | undefined> =>
      waits.until({ subject: node.name, keys: [node.id], everyMs: 5000, deadline: until, quiet: true }, async () => {
        const wanted = (): Allocation[] => left().filter((allocation) => allocation.wanted);
        if (wanted().length > 0) {
          await view.loadJobsOn([node]);
          if (slippedIn()) return undefined;
          const system = wanted().filter(isSystem);
          // They stop together, since one may need another to hand over.
          const refused = await consents.clear(system, until);
          if (refused) return refused;
          if (!(await evictions.evict(system))) await view.refreshAllocationsOn(node.id);
          if (force) await this.forceBatch(node, wanted().filter(isBatch));
        }
        const waitedFor = left();
        return waitedFor.length > 0 ? some(waitedFor.map(describeWait), 3) : undefined;
      });

    const late = await wait(deadline, false);
    if (late) {
      const ofOwner = consents.remedyFor(left());
      if (ofOwner) haltAtDeadline(terms.policy, `${node.name} to be empty`, late, ofOwner);
      const remedy = "let it end and run it again, raise deadline, or set onDeadline: 'force'";
      haltUnlessForcing(terms.policy, `${node.name} to be empty`, late, remedy);
      const stuck = await wait(clock.now() + FORCED_END_MS, true);
      const message = `stopped work does not end on ${node.name}`;
      if (stuck) throw Problem.of({ code: 'not-empty', subject: node.name, message, details: [stuck] });
    }
    return !slippedIn();
  }
}

function describeWait(allocation: Allocation): string {
  const finishing = allocation.wanted && !isService(allocation) && !isSystem(allocation);
  return `${describeAllocation(allocation)} ${finishing ? 'is batch work that has not finished' : 'is still stopping'}`;
}
