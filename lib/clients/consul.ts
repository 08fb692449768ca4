import { z } from 'zod';
import type { Clock } from '../model/clock';
import { Problem } from '../model/finding';
import { Http, path, type Endpoint } from './http';

export interface ConsulEndpoint extends Endpoint {
  /** The HTTP port of each node's agent, if it is not the address's. */
  readonly agentPort?: number;
}

export interface FailingCheck {
  readonly name: string;
  /** Nomad puts the allocation's ID in it. Empty for a check of the node itself. */
  readonly serviceId: string;
}

const MAINTENANCE_CHECK = '_node_maintenance';

const check = z.object({
  Node: z.string(),
  CheckID: z.string(),
  Name: z.string(),
  Notes: z.string(),
  ServiceID: z.string(),
});

/** The parts of Consul's HTTP API that the executor uses. Nodes go by their Consul names. */
export class Consul {
  readonly http: Http;

  constructor(
    private readonly endpoint: ConsulEndpoint,
    clock: Clock,
  ) {
    this.http = new Http('Consul', endpoint, clock);
  }

  /** The reason of each node that the catalog has in maintenance. */
  async maintenance(): Promise<Map<string, string>> {
    const checks = await this.critical(`CheckID == "${MAINTENANCE_CHECK}"`);
    return new Map(checks.map((each) => [each.Node, each.Notes]));
  }

  async failingChecks(): Promise<FailingCheck[]> {
    return (await this.critical()).map((each) => ({ name: each.Name, serviceId: each.ServiceID }));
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
  async agentOf(node: string): Promise<string> {
    const entry = z.object({ Node: z.object({ Address: z.string() }) }).nullable();
    const host = (await this.http.json({ path: path`/v1/catalog/node/${node}` }, entry))?.Node.Address;
    if (!host || !/^[\w.:-]+$/.test(host)) throw wrongAgent(node, 'the catalog has no address for it');
    const { protocol, port } = new URL(this.endpoint.address);
    const agentPort = this.endpoint.agentPort ?? port;
    const address = `${protocol}//${host.includes(':') ? `[${host}]` : host}${agentPort && `:${agentPort}`}`;
    const self = z.object({ Config: z.object({ NodeName: z.string() }) });
    const { NodeName } = (await this.http.json({ address, path: '/v1/agent/self' }, self)).Config;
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

  private critical(filter?: string): Promise<z.infer<typeof check>[]> {
    return this.http.json({ path: '/v1/health/state/critical', query: { filter } }, z.array(check));
  }
}

function wrongAgent(node: string, why: string): Problem {
  return Problem.of({
    code: 'consul-agent',
    subject: node,
    message: `cannot find the Consul agent of ${node}: ${why}`,
    remedy: "each agent must serve HTTP on its catalog address; set the cluster's consul.agentPort if the port differs",
  });
}
