// On fresh state, before nodes start: nobody is deploying their jobs, and there is room for them.
import type { Nomad } from '../../clients/nomad';
import type { View } from '../../cluster/view';
import type { Clock } from '../../model/clock';
import type { Demand, NodeRef } from '../../model/cluster';
import { isRefusal, note, type Finding } from '../../model/finding';
import { names } from '../../model/words';
import { demandsOn } from '../../planner/demands';
import { isListed } from '../../planner/globs';
import { findingsOn, methodOf } from '../../planner/moves';
import { bestOpenLast, fewestOpen } from '../../planner/open-nodes';
import { changesSinceReview } from '../../planner/review';
import type { Fit } from '../../planner/room';
import { deploymentInTheWay, jobsStartedAnew } from '../../planner/versions';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import { haltUnlessForcing } from '../deadline';
import type { Servers } from '../health/servers';
import { judge, judgedFit } from '../preflight/judge';
import type { SituationReader } from '../preflight/situation-reader';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';
import { stalledJobs } from '../stalled-jobs';
import type { Waits } from '../waits';
import type { GapLimits } from '../workloads/gap-limits';

interface Uses {
  readonly spec: RunSpec;
  readonly nomad: Nomad;
  readonly view: View;
  readonly clock: Clock;
  readonly waits: Waits;
  readonly reader: SituationReader;
  readonly waiting: WaitingNodes;
  readonly reporter: Reporter;
  readonly servers: Servers;
  readonly gapLimits: GapLimits;
  /** Closes the nodes on which a replacement would be of no use. */
  readonly beforeStopping: () => Promise<void>;
}

export interface StartRequest {
  readonly nodes: readonly NodeRef[];
  /** Nodes that started earlier, and still have work to move. */
  readonly emptying: readonly NodeRef[];
  /** The nodes whose turn is still to come, in order. */
  readonly waiting: readonly NodeRef[];
  /** Since when deployments have been waited for. */
  readonly since: number;
  /** No more room will come by waiting for other nodes, or by starting fewer. */
  readonly lastChance: boolean;
}

export interface RoomVerdict {
  readonly refusals: readonly Finding[];
  /** The groups that have no room elsewhere, and may run short. */
  readonly short: ReadonlySet<string>;
  readonly unsurgeable: ReadonlySet<string>;
}

/** Work that has just been stopped elsewhere holds its room for a moment. */
const ROOM_PATIENCE_MS = 5000;

export class RoomCheck {
  /** The groups that the plan showed to run short. More open nodes would not help them. */
  readonly expectedShort = new Set<string>();

  constructor(private readonly use: Uses) {}

  async check(request: StartRequest): Promise<RoomVerdict> {
    const { spec, view, clock, waits, waiting, servers } = this.use;
    const { policy } = spec;
    let verdict: RoomVerdict = { refusals: [], short: new Set(), unsurgeable: new Set() };
    for (const node of request.nodes) await servers.awaitSpared(node, waits);
    await view.loadJobsOn(request.nodes);
    if (policy.force || policy.grace === Infinity) {
      await waiting.choose(request.waiting, request.nodes);
      return verdict;
    }
    await this.awaitDeployments(request);
    const stalled = await stalledJobs(this.use, jobsStartedAnew(view, spec.manifest, request.nodes));
    if (stalled.length > 0 && policy.onDeadline === 'halt') return { ...verdict, refusals: stalled };
    const deadline = clock.now() + (request.lastChance ? ROOM_PATIENCE_MS : 0);
    await waits.until({ subject: 'room', everyMs: 1000, deadline }, async () => {
      verdict = await this.judge(request);
      return verdict.refusals.find(({ code }) => code === 'no-room' || code === 'new-risk')?.message;
    });
    return verdict;
  }

  private async awaitDeployments({ nodes, since }: StartRequest): Promise<void> {
    const { spec, view, waits } = this.use;
    const { policy } = spec;
    const deploying = jobsStartedAnew(view, spec.manifest, nodes).filter(({ key }) => view.deployment(key)?.active);
    await waits.together(deploying, async ({ key: job }) => {
      const wait = { subject: job, keys: [job], deadline: since + policy.deadline };
      const late = await waits.until(wait, async () => {
        if (view.isBlocked(job)) await view.refreshCopyVersionsIfStale(job);
        return deploymentInTheWay(view, policy, job);
      });
      if (late) haltUnlessForcing(policy, job, late, 'promote or fail that deployment, then run it again');
    });
  }

  private async judge(request: StartRequest): Promise<RoomVerdict> {
    const { spec, view, reader } = this.use;
    const { policy } = spec;
    const leaving = [...request.nodes, ...request.emptying];
    await view.loadJobsOn(leaving);
    const demands = demandsOn(view, policy, leaving);
    if (demands.length > 0) await this.use.beforeStopping();
    const fit = await this.makeRoom(request, leaving, demands);
    const situation = reader.current();
    const findings = findingsOn(situation, demands, fit, policy.strategy === 'waves' ? 'this wave' : names(leaving));
    const changes = changesSinceReview(situation, findings);
    return {
      refusals: [...findings, ...(changes.length > 0 ? changes : this.gapsPastPlan(demands, fit))].filter(isRefusal),
      unsurgeable: new Set(fit.unsurgeable?.keys()),
      short: new Set(demands.filter((demand) => methodOf(policy, demand, fit) === 'short').map(({ key }) => key)),
    };
  }

  /** The mover checks this again. Here it stops the run before the node has begun. */
  private gapsPastPlan(demands: readonly Demand[], fit: Fit): Finding[] {
    const { spec, gapLimits } = this.use;
    return demands
      .filter((demand) => demand.group.count === 1 && methodOf(spec.policy, demand, fit) !== 'surge')
      .filter(({ job }) => !isListed(spec.policy.ignoreUnhealthy, job))
      .flatMap(({ allocations }) =>
        allocations.filter((copy) => copy.startedHealthy && copy.clientStatus === 'running'),
      )
      .flatMap((copy) => gapLimits.refusal(copy) ?? []);
  }

  /** Closes as many of the waiting nodes as the work can do without, and has the scheduler judge the result. */
  private async makeRoom(request: StartRequest, leaving: readonly NodeRef[], demands: readonly Demand[]): Promise<Fit> {
    const { spec, view, reader, waiting, reporter } = this.use;
    const inLine = waiting.active ? request.waiting : [];
    const line = spec.policy.strategy === 'waves' ? inLine : bestOpenLast(view, demands, inLine);
    const situation = reader.current();
    const estimate = fewestOpen(situation, demands, leaving, line);
    for (let { open } = estimate; ; open = Math.min(line.length, open * 2 + 1)) {
      const notYetClosed = await waiting.choose(line.slice(0, line.length - open), request.nodes);
      const closed = [...[...leaving, ...notYetClosed].map((node) => node.id), ...situation.inConsulMaintenance.keys()];
      const judged = await judge(this.use, spec.policy, demands, closed);
      if (typeof judged === 'string') {
        const message = `room is only estimated, without constraints, ports and volumes: ${judged}`;
        reporter.addFinding(note({ code: 'room-estimated', subject: spec.name, message }));
        return judgedFit(this.use, spec.policy, estimate.fit, demands);
      }
      const fit = await judgedFit(this.use, spec.policy, estimate.fit, demands, judged);
      const lacking = [...fit.shortfalls.keys(), ...judged.unsurgeable.keys()];
      if (open === line.length || lacking.every((key) => this.expectedShort.has(key))) return fit;
    }
  }
}
