// The last pass: spreads out the groups that the run has bunched, one copy at a time.
import { uniq } from 'es-toolkit';
import type { Health } from '../../cluster/health';
import { type Allocation, type Demand, groupKey, isReady } from '../../model/cluster';
import { findingsOf, note } from '../../model/finding';
import { count, some } from '../../model/words';
import { autoscalerIn, whyNotSteered } from '../../planner/autoscaler';
import { movesToSpread, whyNotRebalanced } from '../../planner/bunching';
import { mayRunOn } from '../../planner/room';
import { surges } from '../../planner/surging';
import { hasStalled } from '../../planner/versions';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import type { RunKit } from '../kit';
import { judge } from '../preflight/judge';
import type { SituationReader } from '../preflight/situation-reader';
import type { Bunchings, Layout } from '../workloads/bunchings';
import type { HealthTargets } from '../workloads/health-targets';
import type { Mover } from '../workloads/mover';
import { healthyIn } from '../workloads/pacing';

interface Uses extends RunKit {
  readonly health: Health;
  readonly reader: SituationReader;
  readonly waiting: WaitingNodes;
  readonly targets: HealthTargets;
  readonly bunchings: Bunchings;
  /** Makes a mover that never forces. */
  readonly newMover: () => Mover;
}

const NO_PLACE = 'no other node that would help has room for a copy that has not been moved again already';

export class Rebalance {
  constructor(private readonly use: Uses) {}

  /** `beforeMove` throws if the run may not go on. Gives whether anything moved. */
  async run(beforeMove: () => Promise<void>): Promise<boolean> {
    const { terms, reporter, waiting, bunchings } = this.use;
    const bunched = terms.policy.rebalance ? await bunchings.worse() : [];
    const whyLeft = new Map<string, string>();
    const moved: string[] = [];
    if (bunched.length > 0) reporter.emit({ type: 'rebalance', groups: bunched.length });
    for (const { before } of bunched) {
      const key = groupKey(before.job, before.group);
      for (let layout; (layout = await bunchings.layoutOf(before))?.worse.length; moved.push(key)) {
        await beforeMove();
        const why = (await this.obstacleOf(layout)) ?? (await this.moveOne(layout).finally(() => waiting.openAll()));
        if (why === undefined) continue;
        whyLeft.set(key, why);
        break;
      }
    }
    const message = `rebalanced ${some(uniq(moved))} with ${count(moved.length, 'move')}`;
    if (moved.length > 0) reporter.addFinding(note({ code: 'rebalanced', subject: terms.name, message }));
    await bunchings.report(whyLeft);
    return moved.length > 0;
  }

  private async obstacleOf({ job, group }: Layout): Promise<string | undefined> {
    const { terms, view, health } = this.use;
    const autoscaler = terms.policy.rebalance === 'auto' && autoscalerIn(view);
    if (autoscaler) return `steering a copy closes nodes, and ${whyNotSteered(autoscaler)}`;
    await view.refreshVersions(job.key);
    if (view.deployment(job.key)?.active || hasStalled(view, view.job(job.key) ?? job))
      return 'its deployment has not ended well';
    const whole = healthyIn(await health.census(job.key, group)) >= Math.max(2, group.count);
    return whyNotRebalanced(terms.policy, job, group) ?? (whole ? undefined : 'not all of its copies are healthy');
  }

  /** Gives why nothing was moved, if nothing was. */
  private async moveOne({ before, owed, job, group, copies, dimensions }: Layout): Promise<string | undefined> {
    const { terms, view, records, reader, waiting } = this.use;
    const movedAfter = records.bunchingOf(before)?.movedAfter ?? Math.max(...copies.map((each) => each.createIndex));
    await records.setBunching({ ...before, movedAfter });
    const { inConsulMaintenance } = reader.current();
    const open = [...view.nodes.values()].filter((node) => isReady(node) && node.eligible && mayRunOn(job, node));
    const usable = open.filter(({ id }) => !inConsulMaintenance.has(id));

    for (const { copy, to } of movesToSpread(owed, copies, dimensions, usable)) {
      const staysOpen = new Set(copy.createIndex <= movedAfter && view.nodes.get(copy.nodeId)?.eligible ? to() : []);
      if (staysOpen.size === 0) continue;
      const closed = open.filter((node) => !staysOpen.has(node));
      const demand = { key: groupKey(job.key, group.name), job, group, allocations: [copy] };
      const judged = await judge(
        this.use,
        terms.policy,
        [demand],
        closed.map(({ id }) => id),
      );
      if (typeof judged === 'string') return judged;
      if (judged.judgement.shortfalls.size > 0) continue;
      if (!(await waiting.steer(closed))) return 'no node may be cordoned while a system job is being deployed';
      const alone = copies.every((other) => other === copy || other.nodeId !== copy.nodeId);
      return this.move(demand, copy, alone && judged.unsurgeable.size === 0 && surges(terms.policy, job, group));
    }
    return NO_PLACE;
  }

  private async move(demand: Demand, copy: Allocation, surge: boolean): Promise<string | undefined> {
    const { terms, view, clock, reporter, waiting, targets, newMover } = this.use;
    const deadline = clock.now() + terms.policy.deadline;
    reporter.say(`moving a copy of ${demand.key} off ${view.nodes.get(copy.nodeId)?.name}, to spread it out`);
    try {
      await newMover().moveOff(copy.nodeId, demand, { deadline, surge, place: 'plenty', only: copy.id });
    } catch (error) {
      // The cordons have given way to somebody who needs the nodes, and nothing was stopped.
      if (findingsOf(error)[0]?.code === 'released') return 'somebody else needed the nodes that steer it';
      throw error;
    }
    await waiting.openAll();
    await targets.regained({ job: demand.job.key, group: demand.group.name }, 'healthy', deadline);
    return view.allocation(copy.id)?.wanted ? 'its copy could not be moved' : undefined;
  }
}
