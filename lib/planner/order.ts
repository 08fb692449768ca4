// The order of the nodes. A group moves a few copies at a time, so the groups with the most copies left to move
// decide how long the run takes, and the nodes that have most of them go first.
import { group as groupBy, sum } from 'd3-array';
import { partition } from 'es-toolkit';
import { undoneBy } from '../manifest/kinds';
import { type Group, groupOf, isService, type Job, type NodeRef, type Snapshot } from '../model/cluster';
import { naturalOrder } from '../model/collections';
import { isSuspect, isTouched } from '../model/node-record';
import { type Quorum, serverOn } from '../model/quorum';
import type { Situation } from './situation';
import type { Triage } from './triage';

/** One group, as the nodes in question share it. */
export interface Service {
  readonly job: Job;
  readonly group: Group;
  /** Its copies on those nodes. */
  left: number;
}

/** Each node's services, once for each copy. */
export function servicesOn(snapshot: Snapshot, nodes: readonly NodeRef[]): Map<string, Service[]> {
  const services = new Map<Group, Service>();
  const of = ({ id }: NodeRef): Service[] => {
    const found: Service[] = [];
    for (const allocation of snapshot.allocationsOn(id)) {
      const job = isService(allocation) && allocation.wanted ? snapshot.job(allocation.job) : undefined;
      const group = groupOf(job, allocation.group);
      if (!job || !group || job.stopped) continue;
      const service = services.get(group) ?? { job, group, left: 0 };
      if (service.left++ === 0) services.set(group, service);
      found.push(service);
    }
    return found;
  };
  return new Map(nodes.map((node) => [node.id, of(node)]));
}

/** Nodes that rank the same keep their order. */
export function mostCopiesLeftFirst(services: ReadonlyMap<string, Service[]>, nodes: readonly NodeRef[]): NodeRef[] {
  const chain = ({ id }: NodeRef): number =>
    (services.get(id) ?? []).reduce((total, { left, group }) => total + left / (group.maxParallel || 1), 0);
  return nodes
    .map((node) => ({ node, chain: chain(node) }))
    .sort((a, b) => b.chain - a.chain)
    .map(({ node }) => node);
}

/** A node that earlier work has harmed goes first, to show whether this work mends that. So does one that an undo finds half done. */
export function harmedFirst({ manifest, progress }: Situation, nodes: readonly NodeRef[]): NodeRef[] {
  const goesFirst = undoneBy(manifest) ? isTouched : isSuspect;
  return partition(nodes, ({ id }) => goesFirst(progress.nodes.get(id))).flat();
}

/** The nodes that have not begun, in the order of their turns. */
export function inLine(situation: Situation, triaged: Triage): NodeRef[] {
  const { topology, manifest } = situation;
  const queue = harmedFirst(situation, triaged.queue);
  const quorums = guardedQuorums(situation);
  // A server that is ailing goes first, since the others cannot be spared until it is well. The leaders go last.
  const rankOf = ({ id }: NodeRef): number => {
    const servers = quorums.flatMap((quorum) => serverOn(quorum, id) ?? []);
    if (servers.some((server) => !server.healthy)) return -1;
    return sum(quorums, (quorum) => (serverOn(quorum, id)?.leader ? (quorum.system === 'Nomad' ? 2 : 1) : 0));
  };
  const hasHosts = quorums.some(({ servers }) => servers.some((server) => server.nodeId));
  const line = hasHosts ? [...groupBy(queue, rankOf)].sort(([a], [b]) => a - b).flatMap(([, nodes]) => nodes) : queue;
  if (!manifest.policy.topology) return line;
  const lastRank = (nodes: readonly NodeRef[]): number => Math.max(0, ...nodes.slice(-1).map(rankOf));
  return [...groupBy(line, (node) => topology.get(node.id) ?? '')]
    .sort(([a, ofA], [b, ofB]) => lastRank(ofA) - lastRank(ofB) || naturalOrder(a, b))
    .flatMap(([, nodes]) => nodes);
}

/** A drain stops no server. */
export const guardedQuorums = ({ manifest, quorums }: Situation): readonly Quorum[] =>
  manifest.kind === 'maintenance' ? quorums : [];

/** How many more nodes are canaries, once `passed` have had their turn. */
export const canariesOwed = ({ manifest }: Situation, passed: number): number =>
  Math.max(0, manifest.policy.canaryNodes - passed);
