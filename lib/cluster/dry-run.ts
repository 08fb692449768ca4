import { notOnNode } from '../clients/job-document';
import type { Nomad } from '../clients/nomad';
import { eachAtOnce } from '../model/async';
import type { Demand, Judgement } from '../model/cluster';
import { chunks, groupBy } from '../model/collections';
import { standInGroup, standInJob } from './stand-in';
import type { View } from './view';

const GROUPS_PER_DRY_RUN = 100;

/** Asks Nomad's scheduler whether the work fits on the open nodes other than `closed`. It changes nothing. */
export async function dryRun(
  nomad: Nomad,
  view: View,
  demands: readonly Demand[],
  closed: readonly string[],
): Promise<Judgement> {
  const shortfalls = new Map<string, string>();
  const excluded = closed.filter((id) => view.nodes.get(id)?.eligible);
  const alike = groupBy(demands, ({ job }) => JSON.stringify([job.namespace, job.pool, job.datacenters]));
  const batches = [...alike.values()].flatMap((each) => chunks(each, GROUPS_PER_DRY_RUN));

  // One after another, since each keeps a server's scheduler busy.
  for (const batch of batches) {
    const groups = batch.flatMap((demand, i) => {
      const outline = view.outline(demand.job.key)?.TaskGroups.find(({ Name }) => Name === demand.group.name);
      return outline ? standInGroup(view, demand, outline, `g${i}`) : [];
    });
    if (!batch[0] || groups.length === 0) continue;
    const { failures } = await nomad.dryRun(standInJob(batch[0], groups, excluded));
    batch.forEach(({ key }, i) => {
      const why = failures.get(`g${i}`);
      if (why) shortfalls.set(key, why);
    });
  }
  await eachAtOnce(
    demands.filter((demand) => demand.group.needsOwnDryRun && !shortfalls.has(demand.key)),
    async (demand) => {
      const why = await ownDryRun(nomad, demand, excluded);
      if (why) shortfalls.set(demand.key, why);
    },
  );
  return { shortfalls, whole: batches.length <= 1 };
}

async function ownDryRun(nomad: Nomad, demand: Demand, excluded: readonly string[]): Promise<string | undefined> {
  const job = await nomad.job(demand.job);
  const group = job?.TaskGroups.find(({ Name }) => Name === demand.group.name);
  if (!job || !group) return undefined;
  const nodes = new Set([...excluded, ...demand.allocations.map((allocation) => allocation.nodeId)]);
  group.Constraints = [...(group.Constraints ?? []), ...[...nodes].map(notOnNode)];
  // Otherwise only the first `max_parallel` allocations are planned.
  group.Update = { ...group.Update, MaxParallel: 0, Canary: 0, AutoPromote: false };
  const { failures, preempted } = await nomad.dryRun(job);
  return failures.get(group.Name) ?? (preempted[0] && `it fits only by preempting ${preempted[0]}`);
}
