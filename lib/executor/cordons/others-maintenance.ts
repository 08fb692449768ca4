// Nomad places work on nodes that somebody else has put in Consul maintenance, where nobody finds it.
import type { RunRecords } from '../../journal/run-records';
import { isReady, type NodeRef } from '../../model/cluster';
import { names } from '../../model/words';
import type { Kit } from '../kit';
import type { Reporter } from '../reporter';
import type { Cordons } from './cordons';
import type { WaitingNodes } from './waiting-nodes';

interface Uses extends Kit {
  readonly cordons: Cordons;
}

interface Closing extends Uses {
  readonly records: RunRecords;
  readonly reporter: Reporter;
  readonly waiting: WaitingNodes;
  /** Once closed, such a node is not opened again, not even to park on it. */
  readonly beforeClosing: (nodes: readonly NodeRef[]) => Promise<unknown>;
}

/** Call it before any work moves. */
export async function cordonOthersMaintenance(use: Closing): Promise<void> {
  const { view, records } = use;
  const ids = [...((await use.consul?.recentForeignMaintenance())?.keys() ?? [])];
  const exposed = (): NodeRef[] =>
    ids
      .map((id) => view.nodes.get(id))
      .flatMap((node) => (isReady(node) && node.eligible && !records.of(node)?.hold ? node : []));
  if (exposed().length === 0) return;
  await use.waiting.exclusively(async () => {
    const nodes = exposed();
    if (nodes.length === 0) return;
    await use.beforeClosing(nodes);
    await use.cordons.take(nodes, { kind: 'consul' });
    use.reporter.say(`cordoned ${names(nodes)}, in Consul maintenance, so that no work moves there`);
  });
}

/** A node that any run closed for that is opened by the first to see it end. */
export async function openAfterOthersMaintenance({ view, consul, cordons }: Uses, records: RunRecords): Promise<void> {
  if (!consul) return;
  const closed = [...records.nodes.values()].filter(
    ({ id, hold }) => hold?.kind === 'consul' && isReady(view.nodes.get(id)),
  );
  const inConsulMaintenance = closed.length > 0 ? await consul.foreignMaintenance() : undefined;
  if (consul.lost) return;
  await cordons.endAll(
    closed.filter(({ id }) => inConsulMaintenance?.has(id) === false),
    records,
  );
}
