import { group as groupBy, sum } from 'd3-array';
import { groupKey, isService, type NodeRef } from '../model/cluster';
import { naturalOrder } from '../model/collections';
import { isComingBack, isOut } from '../model/node-record';
import { hostsServer, serverOn, type Quorum } from '../model/quorum';
import { isListed } from './globs';
import type { Situation } from './situation';
import type { Triage } from './triage';
import { outdatedSystemJobs } from './versions';

export interface Lineup {
  readonly nodes: readonly NodeRef[];
  readonly topology?: string;
}

/** How far down the line to look for nodes that may share a wave. */
const lookahead = (size: number): number => size * 8 + 64;

/** The nodes that have not begun, in the order of their turns. */
export function inLine(situation: Situation, { queue }: Triage): NodeRef[] {
  const { topology, manifest } = situation;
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

/** Of the nodes that are next in line, those that may be out together with the first. */
function compatible(situation: Situation, near: readonly NodeRef[], alone: ReadonlyMap<string, unknown>): NodeRef[] {
  const quorums = guardedQuorums(situation);
  if (near[0] && alone.has(near[0].id)) return [near[0]];
  const host = near.find(({ id }) => hostsServer(quorums, id));
  return near.filter((node) => !alone.has(node.id) && (!host || node === host || !hostsServer(quorums, node.id)));
}

/** How many more nodes are canaries, once `taken` have had their turn. A first wave that came out small still counts. */
export function canariesOwed({ manifest: { policy } }: Situation, taken: number): number {
  return policy.strategy === 'waves' && taken > 0 ? 0 : Math.max(0, policy.canaryNodes - taken);
}

/** Chooses up to `most` of the nodes that are next in line, to start together. */
export type Picker = (near: readonly NodeRef[], most: number) => NodeRef[];

/** The waves that are left, if none fails. A run takes the first and asks again. */
export function* formWaves(situation: Situation, triaged: Triage, pick?: Picker): Generator<Lineup> {
  const { policy } = situation.manifest;
  const size = Math.max(1, triaged.budget - triaged.out.length);
  const valueOf = (node: NodeRef | undefined): string | undefined =>
    policy.topology && node ? (situation.topology.get(node.id) ?? '') : undefined;

  const untouched = (node: NodeRef): boolean => {
    const record = situation.progress.nodes.get(node.id);
    return !isOut(record) && !isComingBack(record);
  };
  const out = triaged.resumed.filter((node) => !untouched(node));
  const begun = triaged.resumed.filter(untouched);
  const resumed = [...out, ...begun.splice(0, Math.max(0, size - out.length))];
  if (resumed.length > 0) yield { nodes: resumed, topology: valueOf(resumed[0]) };

  const line = [...begun, ...inLine(situation, triaged)];
  const alone = policy.drains ? outdatedSystemJobs(situation.snapshot) : new Map<string, unknown>();
  const canaries = canariesOwed(situation, triaged.turnsPassed + resumed.length);
  for (let at = 0; at < line.length;) {
    const isCanary = policy.strategy === 'waves' ? at === 0 && canaries > 0 : at < canaries;
    const most = isCanary ? Math.min(canaries - at, size) : size;
    const topology = valueOf(line[at]);
    const near = line.slice(at, at + lookahead(most));
    const alike = compatible(
      situation,
      near.filter((node) => valueOf(node) === topology),
      alone,
    );
    const nodes = pick ? pick(alike, most) : pickInOrder(situation, alike, most);
    const picked = new Set(nodes);
    at += nodes.length;
    near.filter((node) => !picked.has(node)).forEach((node, i) => (line[at + i] = node));
    yield { nodes, topology };
  }
}

/** A job that may run short must lose one node at a time, so its copies go into different waves. */
function pickInOrder({ manifest, snapshot }: Situation, near: readonly NodeRef[], most: number): NodeRef[] {
  const { allowUnplaced } = manifest.policy;
  if (allowUnplaced.length === 0) return near.slice(0, most);
  const nodes: NodeRef[] = [];
  const taken = new Set<string>();
  for (const node of near) {
    const groups = snapshot
      .allocationsOn(node.id)
      .filter((each) => isService(each) && each.wanted && isListed(allowUnplaced, each))
      .map((each) => groupKey(each.job, each.group));
    if (groups.some((group) => taken.has(group))) continue;
    for (const group of groups) taken.add(group);
    if (nodes.push(node) === most) break;
  }
  return nodes;
}
