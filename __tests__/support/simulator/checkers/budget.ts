import { isAlive, isMaintenance, type Actor, type Alloc, type Fact, type Node } from '../state';
import type { World } from '../world';
import { isExempt, selects, type Order, type Watch } from './rules';

/** A promotion may also retire a spare copy on a node that stays in service. */
const isSurgedOff = ({ job, node }: Alloc): boolean =>
  job.versions[0]!.TaskGroups.some((group) => group.Constraints?.some(({ RTarget }) => RTarget === node.id));

interface Out {
  readonly node: Node;
  readonly order: Order;
  readonly since: number;
}

type Nodes = readonly { readonly id: string }[];

const namesOf = (out: readonly Out[]): string => out.map(({ node }) => node.name).join();

/** Promise 3, first half: no run takes a node while `maxUnavailable` of its group are out, by whichever run. */
export class BudgetChecker {
  /** The most that each run had out at once. */
  readonly mostOut = new Map<string, number>();
  /** These move work off nodes that stay in service. */
  readonly rebalancing = new Set<Actor>();
  private out: Out[] = [];
  /** By run and node, up to when the run had to know of others as it chose the node, and as it started it. */
  private readonly chosen = new Map<string, number>();
  private readonly admitted = new Map<string, number>();
  private readonly groupSize = new Map<string, number>();
  /** A process selects its nodes once, so one that joins later is not of its group. */
  private readonly present = new Map<Order, Set<Node>>();
  /** Nodes that somebody else has closed, and that may therefore stay closed when our work on them is over. */
  private readonly closedByOthers = new Set<Node>();

  constructor(
    private readonly watch: Watch,
    private readonly world: World,
  ) {}

  noteOrder(order: Order): void {
    const { manifest } = order;
    this.present.set(order, new Set(this.world.store.nodes.values()));
    const size = [...this.world.store.nodes.values()].filter((node) => selects(manifest, node)).length;
    this.groupSize.set(manifest.name, Math.max(size, this.groupSize.get(manifest.name) ?? 0));
  }

  noteChoice(by: Actor, nodes: Nodes): void {
    for (const { id } of nodes) this.chosen.set(`${by.run} ${id}`, this.watch.knownUntil(by));
  }

  /** A turn that is resumed keeps the place that it was given. */
  noteStart(by: Actor, nodes: Nodes): void {
    for (const key of nodes.map(({ id }) => `${by.run} ${id}`))
      if (!this.admitted.has(key)) this.admitted.set(key, this.chosen.get(key) ?? this.watch.knownUntil(by));
  }

  noteDone(by: Actor, id: string): void {
    for (const known of [this.chosen, this.admitted]) known.delete(`${by.run} ${id}`);
  }

  readonly observe = (fact: Fact): void => {
    if (fact.type === 'local-start' && fact.act.stage === 'job')
      this.take(fact.act.node, this.watch.orderOf(fact.act.by));
    if (
      fact.type === 'eviction' &&
      !this.rebalancing.has(fact.by) &&
      (fact.how !== 'promote' || isSurgedOff(fact.alloc))
    )
      this.take(fact.alloc.node, this.watch.orderOf(fact.by));
    if (fact.type === 'act-start') this.take(fact.act.node, this.watch.orderBehind(fact.act.alloc));
    if (fact.type === 'maintenance' && !fact.by.run) this.closedByOthers.add(fact.node);
    if (fact.type === 'drain' && fact.by.name === 'operator') this.closedByOthers.add(fact.node);
    if (fact.type !== 'eligibility') return;
    if (fact.eligible) this.out = this.out.filter(({ node }) => node !== fact.node);
    else if (fact.by.name === 'operator') this.closedByOthers.add(fact.node);
  };

  private take(node: Node, order: Order | undefined): void {
    if (!order) return;
    const { name } = order.manifest;
    const isOwn = (each: Out): boolean => each.order.manifest.name === name && each.order.urgent === order.urgent;
    if (this.out.some((each) => each.node === node && isOwn(each))) return;
    this.out = this.out.filter((each) => !this.isBack(each.node, isOwn(each) ? order : each.order));
    const wasOut = this.out.some((each) => each.node === node);
    this.out.push({ node, order, since: this.watch.now() });
    if (order.urgent) return;

    const own = this.out.filter(isOwn);
    const limit = this.limitOf(order);
    this.mostOut.set(name, Math.max(own.length, this.mostOut.get(name) ?? 0));
    if (own.length > limit) return this.watch.report(3, `${name} has ${namesOf(own)} out, and may have ${limit}`);
    const others = wasOut ? undefined : this.tooMany(node, order, own);
    if (others)
      this.watch.report(3, `${name} has ${namesOf(own)} out and others ${namesOf(others)}, and may have ${limit}`);
  }

  /** The nodes of other runs that should have kept this one from starting, if there are such. */
  private tooMany(node: Node, order: Order, own: readonly Out[]): Out[] | undefined {
    const others = this.out.filter(
      (each) =>
        !own.some((mine) => mine.node === each.node) &&
        selects(order.manifest, each.node) &&
        this.present.get(order)?.has(each.node) &&
        (each.order.manifest.drain === false || this.watch.records.holds(each.order.manifest.name, each.node)),
    );
    const count = (some: readonly Out[]): number => new Set(some.map((each) => each.node)).size;
    const admittedAt = (each: Node): number => this.admitted.get(`${order.manifest.name} ${each.id}`) ?? -Infinity;
    // Between a node's start and its first eviction, a run with a larger budget may rightly take more.
    const before = others.filter(({ since }) => since < admittedAt(node));
    const ownBefore = own.filter((each) => admittedAt(each.node) <= admittedAt(node));
    if (before.length > 0 && count([...ownBefore, ...before]) > this.limitOf(order)) return before;
    // Where all of them count each other's nodes, the last to start was wrong, however close they were.
    const peers = others.filter((each) => !each.order.urgent);
    const all = [...own, ...peers];
    const isOver = (taker: Out): boolean =>
      count(all) > this.limitOf(taker.order) && all.every((each) => selects(taker.order.manifest, each.node));
    return peers.length > 0 && all.every(isOver) ? peers : undefined;
  }

  private limitOf({ manifest: { name, policy } }: Order): number {
    const most = policy?.maxUnavailable ?? 1;
    if (typeof most === 'number') return most;
    return most === 'all' ? Infinity : Math.max(1, Math.floor((parseFloat(most) * this.groupSize.get(name)!) / 100));
  }

  private isBack(node: Node, { manifest }: Order): boolean {
    const runs = [...node.host.runs];
    if (node.purged || this.world.machines.get(node.name) !== node) return true;
    if (manifest.kind === 'drain') {
      const unreachable = node.status !== 'ready';
      return (
        unreachable || !runs.some((alloc) => isAlive(alloc) && !isMaintenance(alloc.spec) && !isExempt(manifest, alloc))
      );
    }
    // Another run's cordon may outlast this one's.
    const shared =
      !this.watch.records.holds(manifest.name, node) &&
      this.watch.orders.some((other) => other.manifest.name !== manifest.name && selects(other.manifest, node));
    return (
      !this.watch.tasks.isAtWork(manifest.name, node) &&
      (manifest.drain === false || shared || this.closedByOthers.has(node))
    );
  }
}
