// One evaluation's plan while it is being made: where things fit, given what the plan has already decided.
import satisfies from 'semver/functions/satisfies';
import {
  addSize,
  csiVolumesOf,
  isPlugin,
  remembered,
  sizeOf,
  type Constraint,
  type GroupSpec,
  type JobSpec,
  type Size,
} from '../spec';
import { isOpen, type Alloc, type ClientStatus, type Deployment, type Failure, type Job, type Node } from '../state';
import type { World } from '../world';

export interface Placement {
  readonly spec: JobSpec;
  readonly group: GroupSpec;
  readonly slot: number;
  readonly canary?: boolean;
  readonly previous?: Alloc;
}

type Tenant = Pick<Alloc, 'job' | 'group' | 'node'>;
type Obstacle = readonly [keyof Failure, string];

const NODE_ID = '${node.unique.id}';

/** Constraints on the node's ID are indexed, since a wave of a thousand nodes gives a thousand of them. */
export const rulesOf = remembered((group: GroupSpec, job: JobSpec) => {
  const all = [job, group, ...group.Tasks].flatMap((owner) => owner.Constraints ?? []);
  const on = (owner: JobSpec | GroupSpec): boolean =>
    (owner.Constraints ?? []).some((each) => each.Operand === 'distinct_hosts' && each.RTarget !== 'false');
  const excludes = (each: Constraint): boolean => each.LTarget === NODE_ID && each.Operand === '!=';
  return {
    pinned: all.find((each) => each.LTarget === NODE_ID && each.Operand === '=')?.RTarget,
    excluded: new Set(all.filter(excludes).map((each) => each.RTarget)),
    others: all.filter((each) => !excludes(each) && !each.Operand?.startsWith('distinct_')),
    properties: all.filter((each) => each.Operand === 'distinct_property'),
    distinct: on(job) ? 'job' : on(group) ? 'group' : undefined,
    ports: (group.Networks ?? []).flatMap((network) => network.ReservedPorts ?? []).map((port) => port.Value),
    hostVolumes: Object.values(group.Volumes ?? {}).filter((volume) => volume.Type === 'host'),
  };
});

export function resolve(target: string | undefined, node: Node): string | undefined {
  const name = /^\$\{(.+)\}$/.exec(target ?? '')?.[1];
  if (!name) return target;
  if (name.startsWith('meta.')) return node.meta[name.slice(5)];
  if (name.startsWith('attr.')) return node.attributes[name.slice(5)];
  const { id, datacenter, nodeClass, pool } = node;
  const fields = { 'unique.id': id, 'unique.name': node.name, datacenter, class: nodeClass, pool };
  return (fields as Record<string, string>)[name.slice('node.'.length)];
}

export function meets({ LTarget, Operand = '=', RTarget }: Constraint, node: Node): boolean {
  const [left, right = ''] = [resolve(LTarget, node), resolve(RTarget, node)];
  if (Operand === '!=' || Operand === 'not') return left !== right;
  if (Operand === 'is_not_set') return left === undefined;
  if (left === undefined) return false;
  if (Operand === 'is_set') return true;
  if (['=', '==', 'is'].includes(Operand)) return left === right;
  if (Operand === 'regexp') return new RegExp(right).test(left);
  if (Operand === 'set_contains_any') return right.split(',').some((each) => left.split(',').includes(each));
  if (Operand === 'semver' || Operand === 'version') return satisfies(left, right.replaceAll(',', ' '));
  throw new Error(`The simulator has no constraint operand ${Operand}`);
}

export function isTargeted(job: JobSpec, node: Node): boolean {
  const covers = (pattern: string): boolean =>
    pattern.endsWith('*') ? node.datacenter.startsWith(pattern.slice(0, -1)) : pattern === node.datacenter;
  return (job.NodePool === 'all' || job.NodePool === node.pool) && job.Datacenters.some(covers);
}

/** The constraint that rules a node out, if any. */
export function unmet(job: JobSpec, group: GroupSpec, node: Node): string | undefined {
  const rules = rulesOf(group, job);
  if (rules.excluded.has(node.id)) return `${NODE_ID} != ${node.id}`;
  const broken = rules.others.find((each) => !meets(each, node));
  if (broken) return `${broken.LTarget} ${broken.Operand} ${broken.RTarget}`;
  if (group.Tasks.some(({ Driver }) => Driver !== 'raw_exec' && !(Driver === 'docker' && node.docker)))
    return 'missing drivers';
  if (rules.hostVolumes.some(({ Source }) => !node.hostVolumes.includes(Source)))
    return 'missing compatible host volumes';
  return undefined;
}

export class Draft {
  readonly stops = new Map<Alloc, ClientStatus | undefined>();
  readonly places: (Placement & Tenant)[] = [];
  readonly inPlace: Alloc[] = [];
  readonly disconnected: Alloc[] = [];
  readonly failures: Record<string, Failure> = {};
  readonly updates: Record<
    string,
    Record<'Place' | 'Canary' | 'DestructiveUpdate' | 'InPlaceUpdate' | 'Stop' | 'Migrate', number>
  > = {};
  /** The deployment that new and updated allocations join. */
  deployment?: Deployment;
  cancels?: Deployment;
  completes = false;
  /** More room would help, so the evaluation should wait for some. */
  blocks = false;
  private readonly added = new Map<Node, Tenant[]>();

  constructor(
    private readonly world: World,
    readonly job: Job,
  ) {}

  tally(group: string): Draft['updates'][string] {
    return (this.updates[group] ??= {
      Place: 0,
      Canary: 0,
      DestructiveUpdate: 0,
      InPlaceUpdate: 0,
      Stop: 0,
      Migrate: 0,
    });
  }

  /** Like Nomad, it scores only a few of the nodes that fit: fuller is better, and beside its own kind is worse. */
  place(placement: Placement): boolean {
    const { spec, group, previous } = placement;
    if (this.failures[group.Name]) return false;
    if (group.EphemeralDisk?.Sticky && previous && isOpen(previous.node) && !this.obstacle(placement, previous.node)) {
      return this.add(placement, previous.node);
    }
    const { open } = this.world.store;
    const failure: Failure = { ConstraintFiltered: {}, DimensionExhausted: {} };
    const start = this.world.random.between(0, open.length - 1);
    let wanted = Math.max(2, Math.ceil(Math.log2(open.length)));
    let best: { node: Node; score: number } | undefined;
    for (let i = 0; i < open.length && wanted > 0; i++) {
      const node = open[(start + i) % open.length]!;
      if (!isTargeted(spec, node)) continue;
      const obstacle = this.obstacle(placement, node);
      if (obstacle) {
        count(failure, obstacle);
        continue;
      }
      wanted--;
      let score = this.load(node).memory / node.memory;
      for (const tenant of this.added.get(node) ?? []) score -= Number(tenant.group === group) / 2;
      for (const tenant of node.live) score -= Number(tenant.job === this.job) / 2;
      if (!best || score > best.score) best = { node, score };
    }
    if (best) return this.add(placement, best.node);
    this.failures[group.Name] = failure;
    this.blocks = true;
    return false;
  }

  /** For system jobs. A node that a constraint rules out is no failure. */
  placeOn(placement: Placement, node: Node): boolean {
    const obstacle = this.obstacle(placement, node);
    if (!obstacle) return this.add(placement, node);
    if (obstacle[0] === 'DimensionExhausted') {
      count((this.failures[placement.group.Name] ??= { ConstraintFiltered: {}, DimensionExhausted: {} }), obstacle);
      this.blocks = true;
    }
    return false;
  }

  private add(placement: Placement, node: Node): true {
    const placed = { ...placement, job: this.job, node };
    this.places.push(placed);
    this.added.set(node, [...(this.added.get(node) ?? []), placed]);
    return true;
  }

  /** An allocation that an earlier plan stopped keeps its room until its client says that it has ended. */
  private tenants(node: Node): Tenant[] {
    const tenants = [...(this.added.get(node) ?? [])];
    for (const alloc of node.live) if (!this.stops.has(alloc)) tenants.push(alloc);
    return tenants;
  }

  private load(node: Node): Size {
    const load = { ...node.used };
    for (const { group } of this.added.get(node) ?? []) addSize(load, group, 1);
    for (const alloc of this.stops.size < node.live.size ? this.stops.keys() : node.live) {
      if (alloc.node === node && node.live.has(alloc) && this.stops.has(alloc)) addSize(load, alloc.group, -1);
    }
    return load;
  }

  private obstacle({ spec, group }: Placement, node: Node): Obstacle | undefined {
    const constraint = unmet(spec, group, node);
    if (constraint) return ['ConstraintFiltered', constraint];
    const rules = rulesOf(group, spec);
    const tenants = rules.distinct || rules.ports.length > 0 ? this.tenants(node) : [];
    const isSibling = (other: Tenant): boolean => other.job === this.job && other.group.Name === group.Name;
    if (
      rules.distinct &&
      tenants.some((other) => (rules.distinct === 'job' ? other.job === this.job : isSibling(other)))
    ) {
      return ['ConstraintFiltered', 'distinct_hosts'];
    }
    for (const { LTarget, RTarget } of rules.properties) {
      const staying = [...this.job.allocs].filter((other) => other.desired === 'run' && !this.stops.has(other));
      const alike = [...staying, ...this.places].filter(
        (other) => isSibling(other) && resolve(LTarget, other.node) === resolve(LTarget, node),
      );
      if (alike.length >= Number(RTarget || 1)) return ['ConstraintFiltered', `distinct_property: ${LTarget}`];
    }
    if (
      csiVolumesOf(group).length > 0 &&
      ![...node.live].some((other) => isPlugin(other.group) && other.status === 'running')
    ) {
      return ['ConstraintFiltered', `CSI plugin is missing from client ${node.id}`];
    }
    for (const other of tenants) {
      const port = rules.ports.find((each) =>
        other.group.Networks?.[0]?.ReservedPorts?.some(({ Value }) => Value === each),
      );
      if (port) return ['DimensionExhausted', `network: reserved port collision ${port}`];
    }
    const [need, load] = [sizeOf(group), this.load(node)];
    if (load.cpu + need.cpu > node.cpu) return ['DimensionExhausted', 'cpu'];
    return load.memory + need.memory > node.memory ? ['DimensionExhausted', 'memory'] : undefined;
  }
}

function count(failure: Failure, [kind, what]: Obstacle): void {
  failure[kind][what] = (failure[kind][what] ?? 0) + 1;
}
