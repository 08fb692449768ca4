import { hasKey } from '../../clients/filter';
import type { Nomad } from '../../clients/nomad';
import { CONSUL_NAME_ATTRIBUTE } from '../../clients/replies';
import type { ConsulView } from '../../cluster/consul-view';
import type { View } from '../../cluster/view';
import { isReady, type NodeRef } from '../../model/cluster';
import { refusal, type Finding } from '../../model/finding';
import { names } from '../../model/words';
import type { Situation } from '../../planner/situation';

interface Uses {
  readonly nomad: Nomad;
  readonly view: View;
  readonly consul?: ConsulView;
}

/** Consul hides what a token may not read, and hidden maintenance would read as none. */
export async function consulFindings(
  { nomad, view, consul }: Uses,
  { manifest }: Situation,
  nodes: readonly NodeRef[],
): Promise<Finding[]> {
  if (!consul) return [];
  const [catalog, services] = await Promise.all([consul.client.nodeNames(), consul.client.serviceNames()]);
  if (catalog.length === 0 || services.length === 0) {
    const message = `Consul shows no ${catalog.length === 0 ? 'node' : 'service'} to this token, so health and maintenance cannot be read`;
    const remedy = 'give CONSUL_HTTP_TOKEN read on all nodes and services; examples/acl has a policy';
    return [refusal({ code: 'permission-denied', subject: 'Consul', message, remedy })];
  }
  if (!manifest.policy.consulMaintenance) return [];
  const having = new Set(await nomad.nodeIds(hasKey('Attributes', CONSUL_NAME_ATTRIBUTE)));
  const lacking = nodes.filter(({ id }) => !having.has(id) && isReady(view.nodes.get(id)));
  const message = `consulMaintenance is set, but Nomad has found no Consul agent on ${names(lacking)}`;
  const remedy = 'start their agents, or exclude those nodes';
  return lacking.length > 0
    ? [refusal({ code: 'consul-agent', subject: 'policy.consulMaintenance', message, remedy })]
    : [];
}
