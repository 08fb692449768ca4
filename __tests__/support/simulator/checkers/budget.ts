import { isAlive, isMaintenance, type Actor, type Alloc, type Fact, type Node } from '../state';
import type { World } from '../world';
import { isExempt, selects, type Order, type Watch } from './rules';

/** A promotion may also retire a spare copy on a node that stays in service. */
const isSurgedOff = ({ job, node }: Alloc): boolean =>
  job.versions[0]!.TaskGroups.some((group) => group.Constraints?.some(({ RTarget }) => RTarget === node.id));

/** Promise 3, first half: no more nodes are out than `maxUnavailable`. */
export class BudgetChecker {
  /** The most that each run had out at once. */
  readonly mostOut = new Map<string, number>();
  /** These move work off nodes that stay in service. */
  readonly rebalancing = new Set<Actor>();
  private readonly out = new Map<string, Set<Node>>();
  private readonly groupSize = new Map<string, number>();
  /** Nodes that somebody else has closed, and that may therefore stay closed when our work on them is over. */
  private readonly closedByOthers = new Set<Node>();

  constructor(
    private readonly watch: Watch,
    private readonly world: World,
  ) {}

  noteOrder({ manifest }: Order): void {
    const size = [...this.world.store.nodes.values()].filter((node) => selects(manifest, node)).length;
    this.groupSize.set(manifest.name, Math.max(size, this.groupSize.get(manifest.name) ?? 0));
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
    if (fact.eligible) for (const nodes of this.out.values()) nodes.delete(fact.node);
    else if (fact.by.name === 'operator') this.closedByOthers.add(fact.node);
  };

  private take(node: Node, order: Order | undefined): void {
    if (!order || order.urgent) return;
    const { name, policy } = order.manifest;
    const out = this.out.get(name) ?? new Set();
    if (out.has(node)) return;
    for (const other of out) if (this.isBack(other, order)) out.delete(other);
    this.out.set(name, out.add(node));
    this.mostOut.set(name, Math.max(out.size, this.mostOut.get(name) ?? 0));

    const most = policy?.maxUnavailable ?? 1;
    const share = (): number => Math.max(1, Math.floor((parseFloat(String(most)) * this.groupSize.get(name)!) / 100));
    const limit = most === 'all' ? Infinity : typeof most === 'number' ? most : share();
    if (out.size > limit)
      this.watch.report(3, `${name} has ${[...out].map((each) => each.name)} out, and may have ${limit}`);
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
    const shared = this.watch.orders.some(
      (other) => other.manifest.name !== manifest.name && selects(other.manifest, node),
    );
    const busy = runs.some((alloc) => alloc.local.tasks.some((task) => task.process?.act));
    const local = this.world.localActs.some((act) => act.node === node && act.outcome === undefined);
    return !busy && !local && (manifest.drain === false || shared || this.closedByOthers.has(node));
  }
}
