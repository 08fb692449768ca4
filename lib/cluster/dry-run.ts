import { group as groupBy } from 'd3-array';
import { chunk } from 'es-toolkit';
import { notOnNode } from '../clients/job-document';
import type { Nomad } from '../clients/nomad';
import { eachAtOnce } from '../model/async';
import { WAITS_FOR_ITS_NODE, whyNotElsewhere, type Demand, type Judgement } from '../model/cluster';
import { hasVolumes, standInJob, standInName } from './stand-in';
import type { View } from './view';

const GROUPS_PER_DRY_RUN = 100;

/** Asks Nomad's scheduler whether the work fits on the open nodes other than `closed`. It changes nothing. */
export async function dryRun(
  nomad: Nomad,
  view: View,
  all: readonly Demand[],
  closed: readonly string[],
): Promise<Judgement> {
  const demands = all.filter(({ stays }) => !stays);
  const shortfalls = new Map<string, string>(
    all.filter(({ stays }) => stays).map(({ key }) => [key, WAITS_FOR_ITS_NODE]),
  );
  const excluded = closed.filter((id) => view.nodes.get(id)?.eligible);
  const lots = lotsOf(view, demands);
  let overQuota = false;
  // One after another, since each keeps a server's scheduler busy.
  for (const lot of lots) {
    const standIn = standInJob(view, lot, excluded);
    const failures = standIn && (await nomad.dryRun(standIn)).failures;
    lot.forEach(({ key }, i) => {
      const failure = failures?.get(standInName(i));
      if (failure?.kind === 'quota') overQuota = true;
      else if (failure) shortfalls.set(key, whyNotElsewhere(failure));
    });
  }
  const bound = demands.filter((demand) => demand.group.needsOwnDryRun && !shortfalls.has(demand.key));
  await eachAtOnce(groupBy(bound, ({ job }) => job.key).values(), async (ofJob) => {
    for (const [key, why] of await ownDryRun(nomad, ofJob, excluded)) shortfalls.set(key, why);
  });
  return { shortfalls, whole: lots.length <= 1, overQuota };
}

/** Those that are judged together. Groups that may take each other's port or device come first, so that they are. */
function lotsOf(view: View, demands: readonly Demand[]): Demand[][] {
  const namespaceOf = (demand: Demand): string | undefined =>
    hasVolumes(view, demand) ? demand.job.namespace : undefined;
  const first = demands.map(namespaceOf).find(Boolean);
  const ordered = demands.toSorted(
    (a, b) => Number(b.group.constrained ?? false) - Number(a.group.constrained ?? false),
  );
  // A volume is found only from its own namespace.
  const byNamespace = groupBy(ordered, (demand) => namespaceOf(demand) ?? first);
  return [...byNamespace.values()].flatMap((each) => chunk(each, GROUPS_PER_DRY_RUN));
}

/** Plans the job itself with all its moving groups, since its constraints may bind them to each other. */
async function ownDryRun(
  nomad: Nomad,
  demands: readonly Demand[],
  excluded: readonly string[],
): Promise<[key: string, why: string][]> {
  const job = demands[0] && (await nomad.job(demands[0].job));
  if (!job) return [];
  const nodes = new Set([...excluded, ...demands.flatMap(({ allocations }) => allocations.map((each) => each.nodeId))]);
  for (const group of job.TaskGroups.filter(({ Name }) => demands.some((demand) => demand.group.name === Name))) {
    group.Constraints = [...(group.Constraints ?? []), ...[...nodes].map(notOnNode)];
    // Otherwise only the first `max_parallel` allocations are planned.
    group.Update = { ...group.Update, MaxParallel: 0, Canary: 0, AutoPromote: false };
  }
  const { failures, preempted } = await nomad.dryRun({ ...job, Multiregion: null });
  return demands.flatMap(({ key, group }) => {
    const failure = failures.get(group.name);
    const why = failure ? whyNotElsewhere(failure) : preempted[0] && `it fits only by preempting ${preempted[0]}`;
    return why ? [[key, why]] : [];
  });
}
