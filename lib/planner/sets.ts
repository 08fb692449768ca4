// Groups that share a `maintenance_set` are one service, which loses one copy at a time.
import { group as groupBy, sum } from 'd3-array';
import type { Policy } from '../manifest/policy';
import { type Snapshot, groupKey, type Demand, type JobGroup } from '../model/cluster';
import { refusal, warning, type Finding } from '../model/finding';
import { some } from '../model/words';
import { mayServe, missingCopies, awaitsNode } from './floor';
import { isListed } from './globs';
import { termsFor, mayRunShort, isGoingDown } from './owners';
import { needsPlaces } from './pace';
import type { Fit } from './room';
import type { Situation } from './situation';

/** It is no job's key, since a namespace has no colon. */
export function setKeyOf(policy: Policy, { job, group }: JobGroup): string | undefined {
  const set = termsFor(policy, job, group)?.set;
  return set && !isListed(policy.ignoreUnhealthy, job) ? `set:${job.namespace}/${set}` : undefined;
}

/** The other groups of its set. One whose job is stopped counts, since a quorum lacks it all the same. */
export function fellowsOf(snapshot: Snapshot, policy: Policy, member: JobGroup): JobGroup[] {
  if (!setKeyOf(policy, member)) return [];
  return snapshot
    .jobsInSets()
    .filter((job) => job.namespace === member.job.namespace && !isListed(policy.ignoreUnhealthy, job))
    .flatMap((job) => job.groups.map((group) => ({ job, group })))
    .filter(
      ({ job, group }) =>
        group.terms?.set === member.group.terms?.set &&
        (job.key !== member.job.key || group.name !== member.group.name),
    );
}

/** A member that has been scaled to none is missing too. */
export const sizeOfFellow = ({ group }: JobGroup): number => Math.max(1, group.count);

export const describeFellow = ({ job, group }: JobGroup, healthy: number): string =>
  `${groupKey(job.key, group.name)} of its set "${group.terms?.set}" has ${healthy} of ${sizeOfFellow({ job, group })} copies healthy`;

/** Refuses what could never be done. `waves` are out at the same time, as all of a drain's come to be. */
export function setFindings(
  situation: Situation,
  waves: readonly { readonly demands: readonly Demand[]; readonly fit: Fit }[],
): Finding[] {
  const { manifest, snapshot } = situation;
  const { policy } = manifest;
  if (!needsPlaces(policy)) return [];
  const leaving = waves.flatMap(({ demands, fit }) =>
    demands
      .filter((each) => setKeyOf(policy, each))
      .map((demand) => ({
        demand,
        waits: fit.shortfalls.has(demand.key) && mayRunShort(policy, demand.job, demand.group),
      })),
  );
  return [...groupBy(leaving, ({ demand }) => setKeyOf(policy, demand)).values()].flatMap((ofSet) => {
    const demand = ofSet.map((each) => each.demand).find(mayServe);
    if (!demand) return [];
    const waiting = sum(ofSet, (each) => (each.waits ? each.demand.allocations.length : 0));
    const short = [demand, ...fellowsOf(snapshot, policy, demand)].filter(
      (member) => member.group.count === 0 || (missingCopies(snapshot, member) > 0 && !awaitsNode(situation, member)),
    );
    if (waiting <= 1 && short.length === 0) return [];
    const lacks =
      short.length > 0
        ? `${some(short.map(({ job, group }) => groupKey(job.key, group.name)))} lacks a copy already`
        : `${waiting} of its copies would wait for their nodes together`;
    return (isGoingDown(manifest) ? warning : refusal)({
      code: 'below-floor',
      subject: demand.key,
      message: `the set "${demand.group.terms?.set}" of ${demand.key} may lose one copy at a time, and ${lacks}`,
      remedy:
        short.length > 0
          ? 'bring that back (see `nomad job status`); if it has left the set for good, purge its job, take out its meta, or list it in ignoreUnhealthy'
          : 'take fewer nodes, or move its copies apart',
    });
  });
}
