// What a node has apart from its work: its agent, its drivers, and the Consul agent and the servers on its machine.
import type { Node, NodeRef } from '../../model/cluster';
import type { Expectations, NodeRecord } from '../../model/node-record';
import { some } from '../../model/words';
import type { RunKit } from '../kit';
import type { Servers } from './servers';

interface Uses extends RunKit {
  readonly servers: Servers;
}

/** What a node had, and has no longer, as far as Nomad's servers know. */
export function lackOf({ drivers = [], consulAgent, hold }: NodeRecord, node: Node | undefined): string | undefined {
  if (node?.status !== 'ready') return `it is ${node?.status ?? 'gone'}`;
  if (!hold && !node.eligible && node.lastDrain?.onShutdown) return 'its agent has drained it while shutting down';
  const lacking = drivers.filter((driver) => !node.drivers.includes(driver));
  if (lacking.length > 0) return `its driver ${some(lacking)} was healthy before, and is not now`;
  return consulAgent && node.facts && !node.facts.consul ? 'Nomad no longer finds its Consul agent' : undefined;
}

export class Machines {
  constructor(private readonly use: Uses) {}

  /** Before the first eviction. A node that has failed keeps what it had before its first try. */
  async expectations(ref: NodeRef): Promise<Expectations> {
    const { terms, view, consul, records, servers } = this.use;
    const known = records.of(ref);
    if (!terms.provesNodes || known?.drivers) return {};
    if (!view.nodes.get(ref.id)?.facts) await view.confirmNode(ref);
    const agent = (await view.factsOf(ref.id))?.consul;
    const alive = agent && (consul ? await consul.client.isAlive(agent) : true);
    const sound = servers.soundOn(ref);
    return {
      drivers: view.nodes.get(ref.id)?.drivers ?? [],
      consulAgent: alive || undefined,
      servers: sound.length > 0 ? sound : undefined,
    };
  }

  /** With `probe`, the node's own agent must answer too. */
  async lack(record: NodeRecord, probe: boolean): Promise<string | undefined> {
    const { nomad, view, consul } = this.use;
    const agent = record.consulAgent ? (await view.factsOf(record.id))?.consul : undefined;
    const lack = lackOf(record, view.nodes.get(record.id));
    if (lack) return lack;
    if (probe && !(await nomad.answers(record.id))) return 'its agent does not answer';
    return agent && consul && !(await consul.client.isAlive(agent)) ? 'its Consul agent is not alive' : undefined;
  }
}
