import { groupKey, isService, type NodeRef } from '../model/cluster';
import { groupBy, naturalOrder } from '../model/collections';
import { isComingBack, isOut } from '../model/node-record';
import { isListed } from './rules';
import type { Situation } from './situation';
import type { Triage } from './triage';

export interface Lineup {
  readonly nodes: readonly NodeRef[];
  readonly topology?: string;
}

/** How far down the line to look for nodes that may share a wave. */
export const lookahead = (size: number): number => size * 8 + 64;

/** The nodes that have not begun, in the order of their turns. */
export function inLine({ topology, manifest }: Situation, { queue }: Triage): NodeRef[] {
  if (!manifest.policy.topology) return queue;
  const values = groupBy(queue, (node) => topology.get(node.id) ?? '');
  return [...values].sort(([a], [b]) => naturalOrder(a, b)).flatMap(([, nodes]) => nodes);
}

/** How many more nodes are canaries, once `taken` have had their turn. A first wave that came out small still counts. */
export function canariesOwed({ manifest: { policy } }: Situation, taken: number): number {
  return policy.strategy === 'waves' && taken > 0 ? 0 : Math.max(0, policy.canaryNodes - taken);
}

/** Chooses up to `most` of the nodes that are next in line, to start together. */
export type Picker = (near: readonly NodeRef[], most: number) => NodeRef[];

/** The waves that are left, if none fails. A run takes the first and asks again. */
export function* formWaves(situation: Situation, sorted: Triage, pick?: Picker): Generator<Lineup> {
  const { policy } = situation.manifest;
  const size = Math.max(1, sorted.budget - sorted.out.length);
  const valueOf = (node: NodeRef | undefined): string | undefined =>
    policy.topology && node ? (situation.topology.get(node.id) ?? '') : undefined;

  const untouched = (node: NodeRef): boolean => {
    const record = situation.progress.nodes.get(node.id);
    return !isOut(record) && !isComingBack(record);
  };
  const out = sorted.resumed.filter((node) => !untouched(node));
  const begun = sorted.resumed.filter(untouched);
  const resumed = [...out, ...begun.splice(0, Math.max(0, size - out.length))];
  if (resumed.length > 0) yield { nodes: resumed, topology: valueOf(resumed[0]) };

  const line = [...begun, ...inLine(situation, sorted)];
  const canaries = canariesOwed(situation, sorted.done.length + resumed.length);
  for (let at = 0; at < line.length;) {
    const isCanary = policy.strategy === 'waves' ? at === 0 && canaries > 0 : at < canaries;
    const most = isCanary ? Math.min(canaries - at, size) : size;
    const topology = valueOf(line[at]);
    const near = line.slice(at, at + lookahead(most));
    const alike = near.filter((node) => valueOf(node) === topology);
    const nodes = pick ? pick(alike, most) : inTurn(situation, alike, most);
    const picked = new Set(nodes);
    at += nodes.length;
    near.filter((node) => !picked.has(node)).forEach((node, i) => (line[at + i] = node));
    yield { nodes, topology };
  }
}

/** A job that may run short must lose one node at a time, so its copies go into different waves. */
function inTurn({ manifest, snapshot }: Situation, near: readonly NodeRef[], most: number): NodeRef[] {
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
