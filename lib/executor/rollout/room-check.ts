// On fresh state, before nodes start: nobody is deploying their jobs, and there is room for them.
import { LiveChecks } from '../../cluster/live-checks';
import type { Demand, NodeRef } from '../../model/cluster';
import { type Finding, isRefusal, note } from '../../model/finding';
import { names } from '../../model/words';
import { demandsOn, scarceAmong } from '../../planner/demands';
import { isListed } from '../../planner/globs';
import { findingsOn, methodOf } from '../../planner/moves';
import { bestOpenLast, fewestOpen, openNodes } from '../../planner/open-nodes';
import { ownerFindings } from '../../planner/owner-findings';
import { needsPlaces } from '../../planner/pace';
import { changesSinceReview } from '../../planner/review';
import { type Fit, Room } from '../../planner/room';
import { deploymentInTheWay, jobsStartedAnew } from '../../planner/versions';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import type { Servers } from '../health/servers';
import type { RunKit } from '../kit';
import { judge, judgedFit } from '../preflight/judge';
import type { SituationReader } from '../preflight/situation-reader';
import { stalledJobs } from '../stalled-jobs';
import { unseenRefusals } from '../unseen-checks';
import { haltUnlessForcing } from '../waits';
import type { GapLimits } from '../workloads/gap-limits';
import { type MovingPlan, movingPlan, NOTHING_MOVES } from '../workloads/movers';

interface Uses extends RunKit {
  readonly reader: SituationReader;
  readonly waiting: WaitingNodes;
  readonly servers: Servers;
  readonly gapLimits: GapLimits;
  /** Closes the nodes on which a replacement would be of no use. */
  readonly beforeStopping: () => Promise<void>;
}

export interface StartRequest {
  readonly nodes: readonly NodeRef[];
  /** Nodes that started earlier, and still have work to move. */
  readonly emptying: readonly NodeRef[];
  /** The nodes that other runs have in their turn. */
  readonly elsewhere: readonly NodeRef[];
  /** The nodes whose turn is still to come, in order. */
  readonly waiting: readonly NodeRef[];
  /** Since when deployments have been waited for. */
  readonly since: number;
  /** No more room will come by waiting for other nodes, or by starting fewer. */
  readonly lastChance: boolean;
  /** Other runs have closed nodes that they will open again. */
  readonly awaitsOthers: boolean;
}

export interface RoomVerdict {
  readonly refusals: readonly Finding[];
  readonly moving: MovingPlan;
}

export const lacksRoom = ({ code }: Finding): boolean => code === 'no-room' || code === 'new-risk';

/** Work that has just been stopped elsewhere holds its room for a moment. */
const ROOM_PATIENCE_MS = 5000;

export class RoomCheck {
  /** The groups that the plan showed to run short. More open nodes would not help them. */
  readonly expectedShort = new Set<string>();

  private readonly checks: LiveChecks;

  constructor(private readonly use: Uses) {
    this.checks = new LiveChecks(use.nomad, use.view, use.clock, use.consul);
  }

  async check(request: StartRequest): Promise<RoomVerdict> {
    const { terms, view, clock, waits, waiting, servers } = this.use;
    const { policy } = terms;
    let verdict: RoomVerdict = { refusals: [], moving: NOTHING_MOVES };
    for (const node of request.nodes) await servers.awaitSpared(node, waits);
    await view.loadJobsOn(request.nodes);
    const misstated = ownerFindings(this.use.reader.current(), request.nodes).filter(isRefusal);
    if (misstated.length > 0) return { ...verdict, refusals: misstated };
    if (!needsPlaces(policy)) {
      await waiting.choose(request.waiting, request.nodes);
      return verdict;
    }
    await this.awaitDeployments(request);
    const stalled = await stalledJobs(this.use, jobsStartedAnew(view, terms.manifest, request.nodes));
    if (stalled.length > 0 && policy.onDeadline === 'halt') return { ...verdict, refusals: stalled };
    const unseen = await unseenRefusals(this.use, this.checks, demandsOn(view, policy, request.nodes));
    if (unseen.length > 0) return { ...verdict, refusals: unseen };
    const deadline = clock.now() + (request.lastChance ? ROOM_PATIENCE_MS : 0);
    await waits.until({ subject: 'room', everyMs: 1000, deadline }, async () => {
      verdict = await this.judge(request);
      return verdict.refusals.find(lacksRoom)?.message;
    });
    return verdict;
  }

  private async awaitDeployments({ nodes, since }: StartRequest): Promise<void> {
    const { terms, view, waits } = this.use;
    const { policy } = terms;
    const deploying = jobsStartedAnew(view, terms.manifest, nodes).filter(({ key }) => view.deployment(key)?.active);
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
    const { terms, view, reader } = this.use;
    const { policy } = terms;
    const leaving = [...request.nodes, ...request.emptying];
    await view.loadJobsOn([...leaving, ...request.elsewhere]);
    const demands = demandsOn(view, policy, leaving);
    if (demands.length > 0) await this.use.beforeStopping();
    // What other runs have yet to move needs its room too, and may have counted on that of our nodes.
    const pools = new Set(request.nodes.map(({ id }) => view.nodes.get(id)?.pool));
    const rivals = request.elsewhere.filter(({ id }) => pools.has(view.nodes.get(id)?.pool));
    const all = rivals.length > 0 ? demandsOn(view, policy, [...leaving, ...rivals]) : demands;
    const fit = await this.makeRoom(request, [...leaving, ...rivals], all);
    const situation = reader.current();
    const findings = findingsOn(situation, demands, fit, names([...leaving, ...rivals]));
    const changes = changesSinceReview(situation, findings);
    const theirs =
      rivals.length > 0 ? findingsOn(situation, all, fit, names([...leaving, ...rivals])).filter(lacksRoom) : [];
    const closed = new Set([...leaving, ...rivals].map(({ id }) => id));
    const room = (): Room =>
      new Room(
        view,
        openNodes(situation, false).filter(({ id }) => !closed.has(id)),
      );
    const short = new Set(demands.filter((demand) => methodOf(policy, demand, fit) === 'short').map(({ key }) => key));
    return {
      refusals: [...findings, ...theirs, ...(changes.length > 0 ? changes : this.gapsPastPlan(demands, fit))].filter(
        isRefusal,
      ),
      moving: movingPlan(demands, scarceAmong(demands, room), short, new Set(fit.unsurgeable?.keys())),
    };
  }

  /** The mover checks this again. Here it stops the run before the node has begun. */
  private gapsPastPlan(demands: readonly Demand[], fit: Fit): Finding[] {
    const { terms, gapLimits } = this.use;
    return demands
      .filter((demand) => demand.group.count === 1 && methodOf(terms.policy, demand, fit) !== 'surge')
      .filter(({ job }) => !isListed(terms.policy.ignoreUnhealthy, job))
      .flatMap(({ allocations }) =>
        allocations.filter((copy) => copy.startedHealthy && copy.clientStatus === 'running'),
      )
      .flatMap((copy) => gapLimits.refusal(copy) ?? []);
  }

  /** Closes as many of the waiting nodes as the work can do without, and has the scheduler judge the result. */
  private async makeRoom(request: StartRequest, leaving: readonly NodeRef[], demands: readonly Demand[]): Promise<Fit> {
    const { terms, view, reader, waiting, reporter } = this.use;
    const inLine = waiting.active ? request.waiting : [];
    const line = bestOpenLast(view, demands, inLine);
    const situation = reader.current();
    const estimate = fewestOpen(situation, demands, leaving, line);
    // Work on a waiting node moves again, which a drain and a singleton cannot afford for the sake of a short wait.
    const own = [...request.nodes, ...request.emptying];
    const waits = request.awaitsOthers && (!terms.returnsNodes || demands.some(({ group }) => group.count === 1));
    const most = waits ? fewestOpen(situation, demandsOn(view, terms.policy, own), own, line).open : line.length;
    for (let open = Math.min(most, estimate.open); ; open = Math.min(most, open * 2 + 1)) {
      const notYetClosed = await waiting.choose(line.slice(0, line.length - open), request.nodes);
      const closed = [...[...leaving, ...notYetClosed].map((node) => node.id), ...situation.inConsulMaintenance.keys()];
      const judged = await judge(this.use, terms.policy, demands, closed);
      if (typeof judged === 'string') {
        const message = `room is only estimated, without constraints, ports and volumes: ${judged}`;
        reporter.addFinding(note({ code: 'room-estimated', subject: terms.name, message }));
        return judgedFit(this.use, terms.policy, estimate.fit, demands);
      }
      const fit = await judgedFit(this.use, terms.policy, estimate.fit, demands, judged);
      const lacking = [...fit.shortfalls.keys(), ...judged.unsurgeable.keys()];
      if (open === most || lacking.every((key) => this.expectedShort.has(key))) return fit;
    }
  }
}
