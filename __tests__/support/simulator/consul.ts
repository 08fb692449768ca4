// Consul: one agent on each node, and a catalog that follows them after a moment.
import type { ApiRequest, Route } from './api';
import { compileFilter } from './filter';
import { seemsPassing } from './hosts/health';
import { checksOf } from './spec';
import { type Actor, isAlive, Node } from './state';
import type { World } from './world';

const MAINTENANCE = { CheckID: '_node_maintenance', Name: 'Node Maintenance Mode', Status: 'critical', ServiceID: '' };

type Check = Record<'Node' | 'Notes' | 'CheckID' | 'Name' | 'ServiceID' | 'Status', string>;

/** A second enable keeps the first reason, and a disable ends anybody's. */
export function setMaintenance(world: World, node: Node, reason: string | undefined, by: Actor): void {
  const { host } = node;
  const before = host.maintenance;
  host.maintenance = reason === undefined ? undefined : (before ?? reason);
  world.tell({ type: 'maintenance', node, reason: host.maintenance, before, by });
  world.time.after(world.delay('catalog'), () => {
    if (host.maintenance === undefined) world.catalogMaintenance.delete(node.name);
    else world.catalogMaintenance.set(node.name, host.maintenance);
  });
}

export function consulRoutes(world: World): Route[] {
  const serf = ({ name: Node, host }: Node): Check => ({
    ...{ Node, Notes: '', CheckID: 'serfHealth', Name: 'Serf Health Status', ServiceID: '' },
    Status: host.powered && !world.withoutConsul.has(Node) ? 'passing' : 'critical',
  });
  const checks = ({ query }: ApiRequest, status: string): unknown => {
    const all: Check[] = [...world.catalogMaintenance].map(([Node, Notes]) => ({ ...MAINTENANCE, Node, Notes }));
    for (const node of world.machines.values()) {
      if ((node.attributes['consul.datacenter'] ?? 'dc1') !== (query.get('dc') ?? 'dc1')) continue;
      all.push(serf(node));
      for (const alloc of node.host.runs) {
        if (!isAlive(alloc) || alloc.desired === 'stop') continue;
        for (const { name, service } of checksOf(alloc.group).filter((check) => check.provider === 'consul')) {
          const ServiceID = `_nomad-task-${alloc.id}-group-${alloc.group.Name}-${service}-http`;
          const Status = seemsPassing(world, alloc) ? 'passing' : 'critical';
          all.push({ Node: node.name, Notes: '', Status, CheckID: `_nomad-check-${alloc.id}`, Name: name, ServiceID });
        }
      }
    }
    const filter = query.get('filter');
    return all
      .filter((each) => status === 'any' || each.Status === status)
      .filter(filter ? compileFilter(filter, false) : Boolean);
  };
  const server = {
    Node: { Node: 'consul-server', Address: 'consul.invalid' },
    Service: { Port: 8300 },
    Checks: [
      { Node: 'consul-server', Notes: '', CheckID: 'serfHealth', Name: 'Serf', ServiceID: '', Status: 'passing' },
    ],
  };
  const services = (): unknown => {
    const groups = [...world.store.jobs.values()].flatMap((job) => job.versions[0]?.TaskGroups ?? []);
    const names = groups.flatMap(checksOf).flatMap((check) => (check.provider === 'consul' ? check.service : []));
    return Object.fromEntries(['consul', ...names].map((name) => [name, []]));
  };
  const entry = ({ name, host }: Node): unknown => ({ Node: name, Address: host.address });
  const agentChecks = ({ host }: ApiRequest): unknown => {
    const Notes = world.nodeAt(host)?.host.maintenance;
    return Notes === undefined ? {} : { _node_maintenance: { ...MAINTENANCE, Notes } };
  };
  const change = ({ host, query, by }: ApiRequest): void => {
    const node = world.nodeAt(host);
    if (!node) throw new Error('The Consul server was put into maintenance');
    setMaintenance(world, node, query.get('enable') === 'true' ? (query.get('reason') ?? 'no reason') : undefined, by);
  };
  return [
    ['GET', /^\/v1\/health\/state\/(critical|any)$/, checks],
    ['GET', /^\/v1\/health\/node\/(.+)$/, (_, name) => (world.machines.has(name) ? [serf(world.node(name))] : [])],
    ['GET', /^\/v1\/health\/service\/consul$/, () => [server]],
    ['GET', /^\/v1\/status\/peers$/, () => ['consul.invalid:8300']],
    ['GET', /^\/v1\/status\/leader$/, () => 'consul.invalid:8300'],
    [
      'GET',
      /^\/v1\/operator\/autopilot\/health$/,
      () => ({ Servers: [{ Address: 'consul.invalid:8300', Healthy: true, Voter: true }] }),
    ],
    ['GET', /^\/v1\/catalog\/nodes$/, () => [{ Node: 'consul-server' }, ...[...world.machines.values()].map(entry)]],
    ['GET', /^\/v1\/catalog\/services$/, services],
    [
      'GET',
      /^\/v1\/catalog\/node\/(.+)$/,
      (_, name) => (world.machines.has(name) ? { Node: entry(world.node(name)) } : null),
    ],
    [
      'GET',
      /^\/v1\/agent\/self$/,
      ({ host }) => ({ Config: { NodeName: world.nodeAt(host)?.name ?? 'consul-server' } }),
    ],
    ['GET', /^\/v1\/agent\/checks$/, agentChecks],
    ['WRITE', /^\/v1\/internal\/acl\/authorize$/, () => [{ Allow: true }]],
    ['WRITE', /^\/v1\/agent\/maintenance$/, change],
  ];
}
