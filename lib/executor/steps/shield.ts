import { eachAtOnce } from '../../model/async';
import { isReady } from '../../model/cluster';
import { names } from '../../model/words';
import { triage } from '../../planner/triage';
import { takeHolds } from '../holds';
import { isParked, parkOn } from '../parking';
import type { Run } from '../run';

/** Nomad places work on nodes in Consul maintenance, where nobody finds it. They are cordoned before any moves. */
export async function cordonConsulMaintenance(run: Run): Promise<void> {
  if (!run.consul) return;
  run.inMaintenance = await run.consul.recentForeignMaintenance();
  const exposed = (id: string): boolean => {
    const node = run.view.nodes.get(id);
    return isReady(node) && node.eligible && !run.record(node)?.hold;
  };
  if (![...run.inMaintenance.keys()].some(exposed)) return;
  await run.waiting.exclusively(async () => {
    const nodes = [...run.inMaintenance.keys()].filter(exposed).flatMap((id) => run.view.nodes.get(id) ?? []);
    if (nodes.length === 0) return;
    // Once closed, such a node is not opened again, not even to park on it.
    const queued = new Set(run.manifest.kind === 'drain' ? [] : triage(run.situation).queue.map((node) => node.id));
    await eachAtOnce(
      nodes.filter((node) => queued.has(node.id) && !isParked(run, node)),
      (node) => parkOn(run, node),
    );
    await takeHolds(run, nodes, 'consul');
    await eachAtOnce(nodes, ({ id }) => run.nomad.setEligible(id, false));
    run.say(`cordoned ${names(nodes)}, in Consul maintenance, so that no work moves there`);
  });
}
