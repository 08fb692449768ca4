// From the first eviction until the node is empty.
import type { View } from '../../cluster/view';
import { groupOf, isReady, type Demand } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { demandsOn } from '../../planner/demands';
import { haltIfLeftRunning, isLeftRunning } from '../../planner/local-data';
import { inLockStep } from '../../planner/pace';
import { surges } from '../../planner/surging';
import { workOn } from '../../planner/work-left';
import { drainMeta, type Cordons } from '../cordons/cordons';
import type { Bystanders } from '../health/bystanders';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';
import type { Waits } from '../waits';
import type { HealthTargets } from '../workloads/health-targets';
import type { LastWork, Round } from '../workloads/last-work';
import type { Terms } from '../workloads/mover';
import type { Movers } from '../workloads/movers';
import type { Turn } from './turn';

interface Uses {
  readonly spec: RunSpec;
  readonly view: View;
  readonly reporter: Reporter;
  readonly waits: Waits;
  readonly cordons: Cordons;
  readonly movers: Movers;
  readonly targets: HealthTargets;
  readonly bystanders: Bystanders;
  readonly lastWork: LastWork;
}

const EMPTYING_PASSES = 20;

export class OutHandler {
  constructor(private readonly use: Uses) {}

  /** One pass. Work that slips in meanwhile takes another. */
  async empty(turn: Turn): Promise<void> {
    const { spec, view, reporter, cordons, lastWork } = this.use;
    const { node, cohort } = turn;
    if (turn.tries.empty++ > EMPTYING_PASSES) {
      const message = `work keeps landing on ${node.name}`;
      throw Problem.of({
        code: 'not-empty',
        subject: node.name,
        message,
        remedy: 'find what keeps opening it to new work, and stop that; then run it again',
      });
    }
    if (spec.policy.drains) {
      await cordons.keepClosed(node);
      await this.move(turn, 'workloads');
      reporter.step('empty', [node]);
      await this.setDrain(turn);
    } else await this.use.bystanders.note(node);
    await lastWork.end(node, 'workloads', turn.deadline);
    cohort.arrive('unmounted', node);

    const left = workOn(view, spec.policy, node);
    if (left.length > 0 && left.every((each) => groupOf(view.job(each.job), each.group)?.csiPlugin)) {
      if (inLockStep(spec.policy)) await cohort.allAt('unmounted');
      await this.move(turn, 'csi-plugins');
      await this.setDrain(turn);
      await lastWork.end(node, 'csi-plugins', turn.deadline);
    }
    turn.emptied = true;
  }

  /** Only a wave without `overlap` waits: no job starts in it until all of it is empty. */
  async awaitCohort(turn: Turn): Promise<void> {
    turn.cohort.arrive('empty', turn.node);
    if (inLockStep(this.use.spec.policy)) await turn.cohort.allAt('empty');
    turn.cohortIsEmpty = true;
  }

  /** Takes the node's services off it, and waits for their replacements. */
  private async move(turn: Turn, round: Round): Promise<void> {
    const { spec, view, reporter, movers } = this.use;
    const { node, cohort, deadline } = turn;
    const { short, unsurgeable, contended } = cohort.terms;
    await view.loadJobsOn([node]);
    const all = demandsOn(view, spec.policy, [node]);
    const left = all.filter((demand) => isLeftRunning(spec.manifest, view, demand));
    const demands = all.filter(
      (demand) => !left.includes(demand) && demand.group.csiPlugin === (round === 'csi-plugins'),
    );
    const termsOf = ({ key, job, group }: Demand): Terms => ({
      deadline,
      contended,
      surge: !short.has(key) && !unsurgeable.has(key) && surges(spec.policy, job, group),
    });
    if (demands.length > 0) reporter.step('move', [node]);
    turn.moved.push(...demands.map(({ job, group }) => ({ job: job.key, group: group.name })));

    await movers.moveOff(
      node,
      demands.filter(({ key }) => !short.has(key)),
      termsOf,
    );
    cohort.arrive('stopped', node);
    const mayRunShort = demands.filter(({ key }) => short.has(key));
    if (mayRunShort.length > 0) {
      await cohort.allAt('stopped');
      await movers.moveOff(node, mayRunShort, termsOf);
    }
    await this.settle(turn);
    haltIfLeftRunning(view, left);
  }

  private async settle({ node, cohort, moved, resumed, deadline }: Turn): Promise<void> {
    const { spec, reporter, waits, targets } = this.use;
    const level = spec.policy.overlap ? 'placed' : 'healthy';
    const regain = (groups: Turn['moved']): Promise<void> =>
      waits.together(groups, (group) => targets.regained(group, level, deadline));
    if (moved.length > 0 || resumed) reporter.step('settle', [node]);
    // The journal does not say which node an earlier process took a group from.
    if (resumed) await (cohort.earlierMoves ??= targets.ofServices().then(regain));
    await regain(moved);
  }

  /** Nomad's drain would move any service by itself, with no surge, so it is set only when none is left. */
  private async setDrain(turn: Turn): Promise<void> {
    const { spec, view, cordons } = this.use;
    const node = view.nodes.get(turn.node.id);
    if (!isReady(node) || node.draining || turn.drainSet) return;
    await view.confirmAllocationsOn(node);
    await view.loadJobsOn([node]);
    if (demandsOn(view, spec.policy, [node]).length > 0) return;
    await cordons.setDrain(node, drainMeta(spec.manifest));
    turn.drainSet = true;
  }
}
