import type { Actor, Fact, Node } from '../state';
import type { World } from '../world';
import { closure } from './calendar';
import { canariesOf, type Order, type Watch } from './rules';

/** No node starts while a check fails, the run is paused, an approval is owed, or the time forbids it. */
export class GatesChecker {
  private readonly pausedAt = new Map<string, number>();
  private readonly resumes = new Map<string, number>();
  /** By run, the nodes that it has begun, and those whose work it has touched. */
  private readonly begun = new Map<string, Set<string>>();
  private readonly touched = new Map<string, Set<Node>>();
  private readonly choseAt = new Map<Actor, number>();

  constructor(
    private readonly watch: Watch,
    private readonly world: World,
  ) {}

  noteResume(run: string): void {
    this.resumes.set(run, (this.resumes.get(run) ?? 0) + 1);
  }

  /** A process has chosen its next nodes, and begins to judge their room. */
  noteChoice(by: Actor): void {
    this.choseAt.set(by, this.watch.now());
  }

  /** A process has announced that these nodes start. */
  noteStart(by: Actor, nodes: readonly { readonly id: string; readonly name: string }[]): void {
    const { manifest, urgent } = this.watch.orderOf(by) ?? {};
    if (!manifest || urgent) return;
    const begun = this.begun.get(manifest.name) ?? new Set();
    const [fresh] = nodes.filter(({ id }) => !begun.has(id));
    this.begun.set(manifest.name, new Set([...begun, ...nodes.map(({ id }) => id)]));
    // A node is announced once its room has been judged, which may take a while. Older releases announce a wave first.
    const afterCheck = manifest.policy?.strategy === 'continuous' || !this.watch.records.isOlder(manifest.name);
    const known = this.watch.knownUntil(by) - (afterCheck ? 200_000 : 10_000);
    // A process has its own clock, so no trouble excuses it from knowing the time.
    const closed = closure(manifest, (afterCheck ? this.choseAt.get(by) : undefined) ?? this.watch.now());
    if (fresh && closed) this.watch.report('gates', `${by.name} starts ${fresh.name} ${closed}`);
    const checks = (manifest.policy?.checks ?? []) as readonly { name: string }[];
    const failing = checks.find(({ name }) => (this.world.failingChecks.get(name) ?? Infinity) < known);
    if (fresh && failing)
      this.watch.report('gates', `${by.name} starts ${fresh.name} while the check ${failing.name} fails`);
    if (fresh && (this.pausedAt.get(manifest.name) ?? Infinity) < known)
      this.watch.report('gates', `${by.name} starts ${fresh.name} while it is paused`);
  }

  readonly observe = (fact: Fact): void => {
    if (fact.type === 'act-start') this.touch(fact.act.node, this.watch.orderBehind(fact.act.alloc));
    if (fact.type === 'local-start' && fact.act.stage === 'job')
      this.touch(fact.act.node, this.watch.orderOf(fact.act.by));
    if (fact.type !== 'variable' || !fact.items?.name) return;
    const { name, pause } = fact.items;
    if (pause && !this.pausedAt.has(name)) this.pausedAt.set(name, this.watch.now());
    if (!pause && this.resumes.has(name)) this.pausedAt.delete(name);
  };

  private touch(node: Node, order: Order | undefined): void {
    if (!order) return;
    const { name, policy = {} } = order.manifest;
    const touched = (this.touched.get(name) ?? new Set<Node>()).add(node);
    this.touched.set(name, touched);
    // A canary that fails, or is lost, leaves its place to another.
    const passed = [...touched].filter((each) => this.hasPassed(each) && each.eligible && each.status === 'ready');
    if (
      policy.approval === 'canary' &&
      !this.resumes.has(name) &&
      passed.length > canariesOf(order.manifest, this.watch)
    ) {
      this.watch.report('gates', `${name} goes on to ${node.name} with no approval`);
    }
  }

  private hasPassed(node: Node): boolean {
    return [...this.world.acts, ...this.world.localActs].some(
      (act) => act.node === node && act.stage === 'job' && act.outcome === 0,
    );
  }
}
