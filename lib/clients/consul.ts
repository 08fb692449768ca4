import { z } from 'zod';
import type { Clock } from '../model/clock';
import type { ConsulNode } from '../model/cluster';
import { Problem } from '../model/finding';
import { ApiError, hostInUrl, Http, path, type Endpoint } from './http';
import { Raft, type Member } from './raft';

export interface ConsulEndpoint extends Endpoint {
  /** The HTTP port of each node's agent, if it is not the address's. */
  readonly agentPort?: number;
  /** Stands in for an address that is a socket, to say which scheme and port the agents have. */
  readonly agentsLike?: string;
}

export interface ConsulCheck {
  readonly name: string;
  readonly node: string;
  readonly status: string;
  /** Empty for a check of the node itself. */
  readonly allocationId: string;
}

/** Where to look, if not where the address is. */
export interface ConsulScope {
  readonly dc?: string;
  readonly ns?: string;
  readonly partition?: string;
}

const AGENT_CHECK = 'serfHealth';
const MAINTENANCE_CHECK = '_node_maintenance';

const check = z.object({
  Node: z.string(),
  CheckID: z.string(),
  Name: z.string(),
  Notes: z.string(),
  Status: z.string(),
  ServiceID: z.string(),
});

const saysAlive = (checks: readonly z.infer<typeof check>[]): boolean =>
  checks.some(({ CheckID, Status }) => CheckID === AGENT_CHECK && Status === 'passing');

/** The parts of Consul's HTTP API that the executor uses. Nodes go by their Consul names. */
export class Consul {
  readonly http: Http;
  readonly raft: Raft;

  constructor(
    private readonly endpoint: ConsulEndpoint,
    clock: Clock,
  ) {
    this.http = new Http('Consul', endpoint, clock);
    this.raft = new Raft(this.http);
  }

  /** The reason of each node that the catalog has in maintenance. */
  async maintenance(): Promise<Map<string, string>> {
    const query = { filter: `CheckID == "${MAINTENANCE_CHECK}"` };
    const checks = await this.http.json({ path: '/v1/health/state/critical', query }, z.array(check));
    return new Map(checks.map((each) => [each.Node, each.Notes]));
  }

  /** The checks of some allocations, and the check of each agent that is not alive. */
  async checksOf(allocationIds: readonly string[], scope: ConsulScope): Promise<ConsulCheck[]> {
    const theirs = `ServiceID matches "^_nomad-task-(${allocationIds.map((id) => id.slice(0, 8)).join('|')})"`;
    const filter = `${theirs} or (CheckID == "${AGENT_CHECK}" and Status != "passing")`;
    const checks = await this.http.json({ path: '/v1/health/state/any', query: { ...scope, filter } }, z.array(check));
    return checks.map(({ Name, Node, Status, ServiceID }) => ({
      name: Name,
      node: Node,
      status: Status,
      allocationId: /^_nomad-task-(.{36})/.exec(ServiceID)?.[1] ?? '',
    }));
  }

  async isAlive({ name, datacenter: dc, partition }: ConsulNode): Promise<boolean> {
    return saysAlive(
      await this.http.json({ path: path`/v1/health/node/${name}`, query: { dc, partition } }, z.array(check)),
    );
  }

  /** The servers. */
  async members(): Promise<Member[]> {
    const entry = z.object({
      Node: z.object({ Node: z.string(), Address: z.string() }),
      Service: z.object({ Port: z.number() }),
      Checks: z.array(check),
    });
    const entries = await this.http.json({ path: '/v1/health/service/consul' }, z.array(entry));
    return entries.map(({ Node, Service, Checks }) => ({
      name: Node.Node,
      host: Node.Address,
      port: String(Service.Port),
      alive: saysAlive(Checks),
    }));
  }

  /** Consul hides what a token may not read, so an empty catalog is the only sign of a missing permission. */
  async nodeNames(): Promise<string[]> {
    const nodes = await this.http.json({ path: '/v1/catalog/nodes' }, z.array(z.object({ Node: z.string() })));
    return nodes.map((node) => node.Node);
  }

  async serviceNames(): Promise<string[]> {
    return Object.keys(await this.http.json({ path: '/v1/catalog/services' }, z.record(z.string(), z.unknown())));
  }

  /** The address of a node's own agent. Any other agent would put itself into maintenance, so its name is checked. */
  async agentOf(node: string, { impatient = false } = {}): Promise<string> {
    const entry = z.object({ Node: z.object({ Address: z.string() }) }).nullable();
    const host = (await this.http.json({ path: path`/v1/catalog/node/${node}` }, entry))?.Node.Address;
    if (!host || !/^[\w.:-]+$/.test(host)) throw wrongAgent(node, 'the catalog has no address for it');
    const { protocol, port } = new URL(this.endpoint.agentsLike ?? this.endpoint.address);
    const agentPort = this.endpoint.agentPort ?? port;
    const address = `${protocol}//${hostInUrl(host)}${agentPort && `:${agentPort}`}`;
    const self = z.object({ Config: z.object({ NodeName: z.string() }) });
    const call = { address, path: '/v1/agent/self', impatient };
    const reply = await this.http.json(call, self).catch((error: unknown) => {
      if (!(error instanceof ApiError) || error.status !== undefined || !error.transient) throw error;
      // After Ctrl-C it was hardly tried, so its silence says nothing of its address.
      if (this.http.patience.isCancelled) throw error;
      throw wrongAgent(node, `nothing answers at ${address} (${error.text})`);
    });
    const { NodeName } = reply.Config;
    if (NodeName !== node) throw wrongAgent(node, `the agent at ${address} is ${NodeName}`);
    return address;
  }

  /** Only a clear "no" counts, since not every version answers this question. */
  async mayMaintain(node: string): Promise<boolean> {
    const body = [{ Resource: 'node', Segment: node, Access: 'write' }];
    const call = { method: 'POST', path: '/v1/internal/acl/authorize', body, once: true } as const;
    const answer = await this.http.json(call, z.array(z.object({ Allow: z.boolean() }))).catch(() => undefined);
    return answer?.[0]?.Allow ?? true;
  }

  /** The reason of an agent's maintenance, if it is in any. */
  async agentMaintenance(address: string): Promise<string | undefined> {
    const checks = z.record(z.string(), check.pick({ Notes: true }));
    return (await this.http.json({ address, path: '/v1/agent/checks' }, checks))[MAINTENANCE_CHECK]?.Notes;
  }

  /** With no reason, ends it. */
  async setMaintenance(address: string, reason?: string): Promise<void> {
    const query = { enable: reason !== undefined, reason };
    await this.http.send({ method: 'PUT', address, path: '/v1/agent/maintenance', query, fenced: true });
  }
}

function wrongAgent(node: string, why: string): Problem {
  return Problem.of({
    code: 'consul-agent',
    subject: node,
    message: `cannot find the Consul agent of ${node}: ${why}`,
    remedy:
      "an agent listens on loopback only unless its client_addr also has its catalog address; set the cluster's consul.agentPort if the port differs",
  });
}
