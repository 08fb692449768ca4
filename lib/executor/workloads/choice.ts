// Which of a group's copies may be stopped next.
import type { Condition, Health } from '../../cluster/health';
import { type Allocation, groupOf } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { isListed } from '../../planner/globs';
import { termsFor, mayRunShort } from '../../planner/owners';
import { healthyFloor } from '../../planner/pace';
import { deploymentInTheWay, hasStalled, isOutdated } from '../../planner/versions';
import type { RunKit } from '../kit';
import { stalledJobs } from '../stalled-jobs';
import { requireSeen } from '../unseen-checks';
import type { Consents } from './consents';
import { sparable, owedHealth, describeHealth } from './pacing';
import type { Sets } from './sets';
import type { Surges, Relocation } from './surge';

export interface ChoiceUses extends RunKit {
  readonly health: Health;
  readonly surges: Surges;
  readonly sets: Sets;
  readonly consents: Consents;
}

export interface Choice {
  /** Those that the group can spare now. */
  readonly going: Allocation[];
  /** The one of them that is a singleton's only copy, so that it has a gap. */
  readonly last?: Allocation;
  /** How many must be healthy again afterwards. */
  readonly owed?: number;
  /** What the others wait for. Without it, Nomad stops them by itself. */
  readonly why?: string;
  /** The others, if they wait for nothing but more healthy copies. */
  readonly awaitingHealth?: readonly Allocation[];
}

export async function choose(use: ChoiceUses, relocation: Relocation): Promise<Choice> {
  const { view, policy, health, surges, sets, consents } = use;
  const job = view.job(relocation.job.key);
  const group = groupOf(job, relocation.group.name);
  if (!job || !group || job.stopped) return { going: [] };
  const { actions = [], set } = termsFor(policy, job, group) ?? {};
  // An owner's yes is for one copy, and may not hold once another has stopped.
  const most = actions.length > 0 || set ? 1 : Infinity;
  const refusal = (): string | undefined =>
    actions.length > 0
      ? relocation
          .remaining()
          .map((each) => consents.refusalOf(each))
          .find(Boolean)
      : undefined;
  const movable = (): Allocation[] => {
    // A copy that is still receiving its disk would pass on only a part of it.
    const all = relocation.remaining().filter((each) => group.disk !== 'migrating' || each.clientStatus !== 'pending');
    if (actions.length === 0) return all;
    const cleared = all.filter((each) => consents.isCleared(each));
    return cleared.length > 0 ? cleared : all.filter((each) => !consents.refusalOf(each));
  };
  if (isListed(policy.ignoreUnhealthy, job))
    return {
      going: movable().slice(0, most),
      why: refusal() ?? (group.disk ? 'its disk is being copied' : 'its copies stop in turn'),
    };
  const obstacle = (): string | undefined =>
    deploymentInTheWay(view, policy, job.key) ??
    (surges.isEditing(job.key) ? 'another of its groups is being surged' : undefined);
  const [stalled] = obstacle() || !hasStalled(view, job) ? [] : await stalledJobs(use, [job]);
  if (stalled && policy.onDeadline === 'halt') throw new Problem([stalled]);
  if (stalled) return { going: [], why: stalled.message };
  if (group.checks.consul || set) await requireSeen(use, health.checks, [{ job, group }]);
  const setLacks = set && (await sets.lack({ job, group }));
  const census = obstacle() ? undefined : await health.census(job.key, group, relocation.remaining());
  if (obstacle() && (view.isBlocked(job.key) || group.pinnedTo)) await view.refreshCopyVersionsIfStale(job.key);
  if (obstacle() || census === undefined) return { going: [], why: obstacle() ?? 'its deployment has just ended' };
  const floor = setLacks ? Infinity : set ? group.count - 1 : healthyFloor(group, group.count);
  const leaving = movable();
  // A stop would fail the deployment of its pin, if that has yet to judge it.
  const isUnjudged = ({ allocation: copy, state }: Condition): boolean =>
    leaving.includes(copy) &&
    state !== 'down' &&
    (isOutdated(copy, job) || (state === 'unproven' && copy.startedHealthy === undefined && !copy.restarting));
  if (group.pinnedTo && view.deployment(job.key)?.active && census.conditions.some(isUnjudged)) {
    await view.refreshAllocationsOf(job.key);
    return { going: [], why: 'the deployment of its pin has yet to find it healthy' };
  }
  const going = sparable(group, census, leaving, floor).slice(0, most);
  const { conditions, alsoHealthy } = census;
  const staying = conditions.filter(({ allocation }) => !going.includes(allocation));
  const serving = conditions.filter(({ state }) => state === 'healthy' || state === 'unproven');
  const last =
    group.count === 1 && serving.length + alsoHealthy === 1
      ? going.find((each) => each === serving[0]?.allocation)
      : undefined;
  const owed = going.length > 0 ? owedHealth(census, going) : undefined;
  const byHealthAlone = group.disk !== 'migrating' && !group.terms && !mayRunShort(policy, job, group);
  const awaitingHealth = byHealthAlone ? leaving.filter((each) => !going.includes(each)) : undefined;
  const why =
    setLacks ||
    refusal() ||
    describeHealth(view, { job, group }, { conditions: staying, alsoHealthy }, Math.min(floor + 1, group.count));
  return { going, last, owed, awaitingHealth, why };
}
