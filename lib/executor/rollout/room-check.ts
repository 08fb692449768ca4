// On fresh state, before nodes start: nobody is deploying their jobs, and there is room for them.
import { ignoring } from '../../clients/http';
import type { Nomad } from '../../clients/nomad';
import { dryRun } from '../../cluster/dry-run';
import type { View } from '../../cluster/view';
import type { Clock } from '../../model/clock';
import type { Demand, NodeRef } from '../../model/cluster';
import { unique } from '../../model/collections';
import { isRefusal, type Finding } from '../../model/finding';
import { names } from '../../model/words';
import { bestOpenLast, fewestOpen } from '../../planner/cordon';
import { findingsOn, methodOf } from '../../planner/moves';
import { demandsOn, withVerdict, type Fit } from '../../planner/room';
import { isListed } from '../../planner/rules';
import { changesSinceReview } from '../../planner/run-findings';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import type { SituationReader } from '../preflight/situation-reader';
import { atDeadline, type RunSpec } from '../run-spec';
import type { Waits } from '../waits';
import { describeDeployment } from '../workloads/pacing';

interface Uses {
  readonly spec: RunSpec;
  readonly nomad: Nomad;
  readonly view: View;
  readonly clock: Clock;
  readonly waits: Waits;
  readonly reader: SituationReader;
  readonly waiting: WaitingNodes;
  /** Closes the nodes on which a replacement would be of no use. */
  readonly beforeStopping: () => Promise<void>;
}

export interface Lineup {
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

export interface Verdict {
  readonly refusals: readonly Finding[];
  /** The groups that have no room elsewhere, and may run short. */
  readonly short: ReadonlySet<string>;
}

/** Work that has just been stopped elsewhere holds its room for a moment. */
const ROOM_PATIENCE_MS = 5000;

export class RoomCheck {
  /** The groups that the plan showed to run short. */
  readonly expectedShort = new Set<string>();

  constructor(private readonly use: Uses) {}

  async check(lineup: Lineup): Promise<Verdict> {
    const { spec, view, clock, waits, waiting } = this.use;
    const { policy } = spec;
    let verdict: Verdict = { refusals: [], short: new Set() };
    await view.loadJobsOn(lineup.nodes);
    if (policy.force || policy.grace === Infinity) {
      await waiting.choose(lineup.waiting, lineup.nodes);
      return verdict;
    }
    await this.awaitDeployments(lineup);
    const deadline = clock.now() + (lineup.lastChance ? ROOM_PATIENCE_MS : 0);
    await waits.until({ subject: 'room', everyMs: 1000, deadline }, async () => {
      verdict = await this.judge(lineup);
      return verdict.refusals.find(({ code }) => code === 'no-room' || code === 'new-risk')?.message;
    });
    return verdict;
  }

  private async awaitDeployments({ nodes, since }: Lineup): Promise<void> {
    const { spec, view, waits } = this.use;
    const { policy } = spec;
    const jobs = demandsOn(view, policy, nodes)
      .filter(({ job }) => view.deployment(job.key)?.active && !isListed(policy.ignoreUnhealthy, job))
      .map(({ job }) => job.key);
    await waits.together(unique(jobs), async (job) => {
      const wait = { subject: job, keys: [job], deadline: since + policy.deadline };
      const late = await waits.until(wait, () => describeDeployment(view, job));
      if (late) atDeadline(policy, job, late, 'promote or fail that deployment, then run it again');
    });
  }

  private async judge(lineup: Lineup): Promise<Verdict> {
    const { spec, view, reader } = this.use;
    const { policy } = spec;
    const leaving = [...lineup.nodes, ...lineup.emptying];
    await view.loadJobsOn(leaving);
    const demands = demandsOn(view, policy, leaving);
    if (demands.length > 0) await this.use.beforeStopping();
    const fit = await this.makeRoom(lineup, leaving, demands);
    const situation = reader.current();
    const findings = findingsOn(situation, demands, fit, policy.strategy === 'waves' ? 'this wave' : names(leaving));
    return {
      refusals: [...findings, ...changesSinceReview(situation, findings)].filter(isRefusal),
      short: new Set(demands.filter((demand) => methodOf(policy, demand, fit) === 'short').map(({ key }) => key)),
    };
  }

  /** Closes as many of the waiting nodes as the work can do without, and has the scheduler judge the result. */
  private async makeRoom(lineup: Lineup, leaving: readonly NodeRef[], demands: readonly Demand[]): Promise<Fit> {
    const { spec, nomad, view, reader, waiting } = this.use;
    const inLine = waiting.active ? lineup.waiting : [];
    const line = spec.policy.strategy === 'waves' ? inLine : bestOpenLast(view, demands, inLine);
    const situation = reader.current();
    const estimate = fewestOpen(situation, demands, leaving, line);
    const excused = ignoring((error) => error.denied && spec.urgent === true);
    for (let { open } = estimate; ; open = Math.min(line.length, open * 2 + 1)) {
      const notYetClosed = await waiting.choose(line.slice(0, line.length - open), lineup.nodes);
      const closed = [...[...leaving, ...notYetClosed].map((node) => node.id), ...situation.inMaintenance.keys()];
      const judgement = await dryRun(nomad, view, demands, closed).catch(excused);
      const fit = judgement ? withVerdict(estimate.fit, demands, judgement) : estimate.fit;
      if (open === line.length || [...fit.shortfalls.keys()].every((key) => this.expectedShort.has(key))) return fit;
    }
  }
}
