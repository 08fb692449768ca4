// A job in `ignoreUnhealthy` is not paced, so only a copy that serves outside the run is sure to keep it up.
import { group as groupBy } from 'd3-array';
import { isReady, runsSteadily, type Allocation, type Demand } from '../model/cluster';
import { warning, type Finding } from '../model/finding';
import { isListed } from './globs';
import type { Situation } from './situation';

/** By each group's key: `will` if one wave has all its copies, and `may` if several waves share them. */
export type Outages = ReadonlyMap<string, 'will' | 'may'>;

/** Groups of one copy, and those that are forced, have warnings of their own. */
export function unpacedOutages(
  { manifest: { policy }, snapshot }: Situation,
  waves: readonly { readonly demands: readonly Demand[] }[],
): Outages {
  const outages = new Map<string, 'will' | 'may'>();
  if (policy.ignoreUnhealthy.length === 0 || policy.force || policy.grace === Infinity) return outages;
  const serves = (copy: Allocation): boolean =>
    runsSteadily(copy) && copy.startedHealthy !== false && isReady(snapshot.nodes.get(copy.nodeId));
  const demands = waves.flatMap((wave) => wave.demands);
  for (const [key, parts] of groupBy(demands, (demand) => demand.key)) {
    const [first] = parts;
    if (!first || first.group.count === 1 || !isListed(policy.ignoreUnhealthy, first.job)) continue;
    const moving = new Set(parts.flatMap((part) => part.allocations));
    const stays = (each: Allocation): boolean => each.group === first.group.name && !moving.has(each);
    if (!snapshot.allocationsOf(first.job.key).some((each) => stays(each) && serves(each)))
      outages.set(key, parts.length === 1 ? 'will' : 'may');
  }
  return outages;
}

export function unpacedFindings(outages: Outages): Finding[] {
  return [...outages].map(([subject, outage]) => {
    const why = outage === 'will' ? 'all its copies stop at once' : 'no copy waits for the one before it to be healthy';
    return warning({
      code: 'not-paced',
      subject,
      message: `${subject} ${outage} be down while it moves: it is in ignoreUnhealthy, so ${why}`,
      remedy: 'take it out of ignoreUnhealthy to have it paced',
    });
  });
}
