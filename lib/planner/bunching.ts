// Whether a group's copies are more bunched than they were, and which move would undo that. Pure.
import { group as groupBy, sum } from 'd3-array';
import type { Policy } from '../manifest/policy';
import { writesToNode, type Allocation, type Demand, type Group, type Job, type NodeRef } from '../model/cluster';
import { note, type Finding } from '../model/finding';
import type { Bunching } from '../model/progress';
import { count } from '../model/words';
import { isListed } from './globs';
import { termsFor } from './owners';
import type { Situation } from './situation';
import { surges } from './surging';

/** A way to tell nodes apart: by themselves, or by a `spread` attribute. It gives nothing for a node that lacks that. */
export type Dimensions = ReadonlyMap<string, (nodeId: string) => string | undefined>;
export const BY_NODE = 'node';

type Copy = Pick<Allocation, 'nodeId'>;

function tally(
  copies: readonly Copy[],
  valueOf: (nodeId: string) => string | undefined,
): Map<string | undefined, number> {
  const shared = [...groupBy(copies, ({ nodeId }) => valueOf(nodeId))].filter(([value]) => value !== undefined);
  return new Map(shared.map(([value, same]) => [value, same.length]));
}

export function mostTogether(copies: readonly Copy[], dimensions: Dimensions): Bunching['most'] {
  const most = (counts: Iterable<number>): number => [...counts].reduce((a, b) => Math.max(a, b), 1);
  return Object.fromEntries([...dimensions].map(([name, valueOf]) => [name, most(tally(copies, valueOf).values())]));
}

/** In words, each way in which the copies are more bunched than `before`. */
export function worseThan(before: Bunching, copies: readonly Copy[], dimensions: Dimensions): string[] {
  return Object.entries(mostTogether(copies, dimensions))
    .filter(([name, most]) => most > (before.most[name] ?? Infinity))
    .map(
      ([name, most]) =>
        `${most} copies share ${name === BY_NODE ? 'a node' : `one ${name}`}, where at most ${before.most[name]} did`,
    );
}

/** The copies that are among too many, each with the nodes where it would not be. */
export function movesToSpread(
  before: Bunching,
  copies: readonly Allocation[],
  dimensions: Dimensions,
  open: readonly NodeRef[],
): { readonly copy: Allocation; readonly to: () => NodeRef[] }[] {
  const limits = [...dimensions].map(([name, valueOf]) => ({
    valueOf,
    counts: tally(copies, valueOf),
    most: before.most[name] ?? Infinity,
  }));
  const sharing = ({ valueOf, counts }: (typeof limits)[number], nodeId: string): number =>
    counts.get(valueOf(nodeId)) ?? 0;
  const helps = ({ nodeId: from }: Allocation, { id: to }: NodeRef): boolean => {
    const changed = limits.filter(({ valueOf }) => valueOf(from) !== valueOf(to));
    return (
      changed.some((limit) => sharing(limit, from) > limit.most) &&
      changed.every((limit) => sharing(limit, to) < limit.most)
    );
  };
  return copies
    .filter(({ nodeId }) => limits.some((limit) => sharing(limit, nodeId) > limit.most))
    .map((copy) => ({ copy, to: () => open.filter((node) => helps(copy, node)) }));
}

/** Why a group is left as it is. A move that only tidies up must cost nothing. */
export function whyNotRebalanced(policy: Policy, job: Job, group: Group): string | undefined {
  if (isListed(policy.ignoreUnhealthy, job)) return 'it is in ignoreUnhealthy, so a move could give it a gap';
  if (group.disk === 'sticky') return 'a move would leave its disk behind';
  if (group.disk) return 'a move would put its disk at risk';
  const { actions = [], set, windows } = termsFor(policy, job, group) ?? {};
  if (actions.length > 0 || set || windows) return 'its owner states terms for each stop';
  if (writesToNode(group) || group.terms?.stay) return 'a move would leave the data on its node behind';
  return group.maxParallel === 0 ? 'it has migrate.max_parallel = 0' : undefined;
}

/** With `rebalance` unset, the last pass only parts copies that were on several nodes, and are all on one. */
export function spreadOwed({ rebalance }: Policy, before: Bunching, copies: number): Bunching {
  if (rebalance !== 'auto') return before;
  return { ...before, most: (before.most[BY_NODE] ?? copies) < copies ? { [BY_NODE]: copies - 1 } : {} };
}

/** The groups that the last pass may move again. */
function rebalancedIn(policy: Policy, waves: readonly { readonly demands: readonly Demand[] }[]): Demand[] {
  const moved = new Map(
    policy.rebalance ? waves.flatMap((wave) => wave.demands).map((demand) => [demand.key, demand]) : [],
  );
  return [...moved.values()].filter(({ job, group }) => group.count > 1 && !whyNotRebalanced(policy, job, group));
}

export const mostRebalancingMoves = (policy: Policy, waves: Parameters<typeof rebalancedIn>[1]): number =>
  sum(rebalancedIn(policy, waves), ({ group }) => (policy.rebalance === 'auto' ? 1 : group.count));

export function rebalanceFindings({ manifest }: Situation, waves: Parameters<typeof rebalancedIn>[1]): Finding[] {
  const groups = manifest.policy.rebalance === true ? rebalancedIn(manifest.policy, waves) : [];
  const moves = count(mostRebalancingMoves(manifest.policy, waves), 'more move');
  const message = `a last pass spreads out any of ${count(groups.length, 'group')} that the run has bunched, with at most ${moves}`;
  const details = [
    'it cordons nodes for a moment to steer each move, nodes outside the run too',
    ...(groups.some(({ job, group }) => surges(manifest.policy, job, group))
      ? ['a surge moves all copies off a node, so one of several on a node is moved while the others serve']
      : []),
  ];
  return groups.length > 0 ? [note({ code: 'rebalance', subject: manifest.name, message, details })] : [];
}
