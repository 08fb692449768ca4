// Where Nomad could ever put a copy. A node that is full, cordoned or down now may take it a moment later.
import {
  copiesOf,
  isDeadTwin,
  type Demand,
  type HostVolumeClaim,
  type JobGroup,
  type Node,
  type NodeRule,
  type Snapshot,
} from '../model/cluster';
import { mayRunOn } from './room';

const LISTED_VALUES = new Map<string, (node: Node) => string>([
  ['${node.unique.id}', (node) => node.id],
  ['${node.unique.name}', (node) => node.name],
  ['${node.datacenter}', (node) => node.datacenter],
  ['${node.class}', (node) => node.nodeClass],
  ['${node.pool}', (node) => node.pool],
]);

/** A rule that cannot be judged rules nothing out. */
function rulesOut(snapshot: Snapshot, rule: NodeRule, node: Node): boolean {
  const actual = LISTED_VALUES.get(rule.target)?.(node);
  return actual === undefined ? snapshot.failsRule(node.id, rule) : fails(rule, actual);
}

type WithValues = Node & Readonly<Record<'Meta' | 'Attributes', Readonly<Record<string, string>>>>;

/** The same, for a node that has been read whole. */
export function breaksRule(node: WithValues, rule: NodeRule): boolean {
  const [, kind, key] = /^\$\{(meta|attr)\.(.+)\}$/.exec(rule.target) ?? [];
  const actual = key ? node[kind === 'meta' ? 'Meta' : 'Attributes'][key] : LISTED_VALUES.get(rule.target)?.(node);
  if (actual !== undefined) return rule.operand === 'is_not_set' || fails(rule, actual);
  return key !== undefined && !['!=', 'not', 'is_not_set'].includes(rule.operand);
}

function fails({ operand, value }: NodeRule, actual: string): boolean {
  if (value.includes('${')) return false;
  const items = (list: string): string[] => list.split(',').map((item) => item.trim());
  switch (operand) {
    case '=':
    case '==':
    case 'is':
      return actual !== value;
    case '!=':
    case 'not':
      return actual === value;
    case 'set_contains_any':
      return !items(value).some((item) => items(actual).includes(item));
    default:
      return false;
  }
}

/** The names under which a node has what the group claims. With `per_alloc` they are like `data[0]`. */
export function volumesFor({ source, perAlloc }: HostVolumeClaim, node: Node | undefined): string[] {
  const names = Object.keys(node?.hostVolumes ?? {});
  return names.filter((name) => (perAlloc ? name.replace(/\[\d+\]$/, '') : name) === source);
}

/** By its pool, datacenter, host volumes and the constraints that can be judged. */
export const suitsNode = (snapshot: Snapshot, { job, group }: JobGroup, node: Node): boolean =>
  mayRunOn(job, node) &&
  (group.hostVolumes ?? []).every((claim) => volumesFor(claim, node).length > 0) &&
  !group.rules?.some((rule) => rulesOut(snapshot, rule, node));

export const otherPlaces = (snapshot: Snapshot, demand: Demand): Node[] => [...eachOtherPlace(snapshot, demand)];

export const hasOtherPlace = (snapshot: Snapshot, demand: Demand): boolean =>
  !eachOtherPlace(snapshot, demand).next().done;

/** Another group of its job may leave its node at any time, so only its own copies keep it from theirs. */
function* eachOtherPlace(snapshot: Snapshot, demand: Demand): Generator<Node> {
  const { job, group, allocations } = demand;
  const { hostVolumes = [], distinctHosts } = group;
  // Nomad itself keeps such a copy with its volume.
  if (hostVolumes.some((claim) => claim.sticky)) return;
  const homes = [...new Set(allocations.map((each) => each.nodeId))].flatMap((id) => snapshot.nodes.get(id) ?? []);
  const rivals = distinctHosts ? copiesOf(snapshot, job.key, group.name) : [];
  const taken = new Set(rivals.map((each) => each.nodeId));
  const suits = (node: Node, home: Node): boolean =>
    node !== home &&
    !(node.name === home.name && isDeadTwin(node, [home])) &&
    hostVolumes.every((claim) =>
      volumesFor(claim, node).some((name) => !claim.perAlloc || volumesFor(claim, home).includes(name)),
    );
  for (const node of snapshot.nodes.values())
    if (!taken.has(node.id) && suitsNode(snapshot, demand, node) && homes.some((home) => suits(node, home))) yield node;
}
