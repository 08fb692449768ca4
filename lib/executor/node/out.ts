// From the first eviction until the node is empty.
import { partition, sumBy } from 'es-toolkit';
import { groupOf, isReady } from '../../model/cluster';
import { Problem, type Finding } from '../../model/finding';
import { demandsOn } from '../../planner/demands';
import { isLeftRunning, leftRunningFinding } from '../../planner/local-data';
import { isGoingDown } from '../../planner/owners';
import { workOn } from '../../planner/work-left';
import { type Cordons, drainMeta } from '../cordons/cordons';
import type { Bystanders } from '../health/bystanders';
import type { RunKit } from '../kit';
import type { Disks } from '../workloads/disks';
import type { HealthTargets, Level } from '../workloads/health-targets';
import type { LastWork, Round } from '../workloads/last-work';
import type { Movers } from '../workloads/movers';
import type { Outcomes } from './outcomes';
import type { Turn } from './turn';

interface Uses extends RunKit {
  readonly cordons: Cordons;
  readonly movers: Movers;
  readonly targets: HealthTargets;
  readonly bystanders: Bystanders;
  readonly lastWork: LastWork;
  readonly disks: Disks;
  readonly outcomes: Outcomes;
}

const EMPTYING_PASSES = 20;

export class OutHandler {
  constructor(private readonly use: Uses) {}

  /** One pass. Work that slips in meanwhile takes another. */
  async empty(turn: Turn): Promise<void> {
    const { terms, view, reporter, cordons, lastWork } = this.use;
    const { node } = turn;
    if (turn.tries.empty++ > EMPTYING_PASSES) {
      const message = `work keeps landing on ${node.name}`;
      throw Problem.of({
        code: 'not-empty',
        subject: node.name,
        message,
        remedy: 'find what keeps opening it to new work, and stop that; then run it again',
      });
    }
    if (terms.policy.drains) {
      await cordons.keepClosed(node);
      await this.move(turn, 'workloads');
      reporter.step('empty', [node]);
      await this.setDrain(turn);
    } else await this.use.bystanders.note(node);
    await lastWork.end(node, 'workloads', turn.deadline);

    const left = workOn(view, terms.policy, node);
    if (left.length > 0 && left.every((each) => groupOf(view.job(each.job), each.group)?.csiPlugin)) {
      await this.move(turn, 'csi-plugins');
      await this.setDrain(turn);
      await lastWork.end(node, 'csi-plugins', turn.deadline);
    }
    turn.emptied = !(await this.failIfDiskIsLost(turn));
  }

  /** The node has the only copy of that data, so no script may run on it. */
  private async failIfDiskIsLost({ node, deadline }: Turn): Promise<boolean> {
    const { records, disks, outcomes } = this.use;
    const message = await disks.lossOn(node, deadline);
    if (!message) return false;
    await outcomes.fail(node, { message });
    await records.clearDisks((disk) => disk.node === node.id);
    return true;
  }

  /** Takes the node's services off it, and waits for their replacements. */
  private async move(turn: Turn, round: Round): Promise<void> {
    const { terms, view, reporter, movers } = this.use;
    const { node, cohort, deadline } = turn;
    await view.loadJobsOn([node]);
    const all = demandsOn(view, terms.policy, [node]);
    const [running, others] = partition(all, (demand) => isLeftRunning(terms.manifest, view, demand));
    const due = others.filter((demand) => demand.group.csiPlugin === (round === 'csi-plugins'));
    const left = [
      ...running.map((demand): Finding => ({
        ...leftRunningFinding(view, demand),
        severity: 'refusal',
      })),
      ...(await this.use.disks.beforeMoving(due)),
    ];
    // A machine that goes down anyway first moves what is safe.
    if (left.length > 0 && !isGoingDown(terms.manifest)) throw new Problem(left);
    const demands = due.filter(({ key }) => !left.some(({ subject }) => subject === key));
    const copies = sumBy(demands, ({ allocations }) => allocations.length);
    if (copies > 0) reporter.step('move', [node], copies);
    turn.moved.push(...demands.map(({ job, group }) => ({ job: job.key, group: group.name })));

    await movers.moveOff(node, demands, cohort.moving, deadline);
    // A run that is about to halt will not wait for health later.
    await this.settle(turn, terms.policy.overlap && left.length === 0 ? 'placed' : 'healthy');
    // Before Nomad's own drain can move what was left.
    if (left.length > 0) throw new Problem(left);
  }

  private async settle({ node, cohort, moved, resumed, deadline }: Turn, level: Level): Promise<void> {
    const { reporter, waits, targets } = this.use;
    const regain = (groups: Turn['moved']): Promise<void> =>
      waits.together(groups, (group) => targets.regained(group, level, deadline));
    if (moved.length > 0 || resumed) reporter.step('settle', [node]);
    // The journal does not say which node an earlier process took a group from.
    if (resumed) await (cohort.earlierMoves ??= targets.ofServices().then(regain));
    await regain(moved);
  }

  /** Nomad's drain would move any service by itself, with no surge, so it is set only when none is left. */
  private async setDrain(turn: Turn): Promise<void> {
    const { terms, view, cordons } = this.use;
    const node = view.nodes.get(turn.node.id);
    if (!isReady(node) || node.draining || turn.drainSet) return;
    await view.confirmAllocationsOn(node);
    await view.loadJobsOn([node]);
    if (demandsOn(view, terms.policy, [node]).length > 0) return;
    await cordons.setDrain(node, drainMeta(terms.manifest));
    turn.drainSet = true;
  }
}
