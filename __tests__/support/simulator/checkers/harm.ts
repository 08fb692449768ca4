import { isPassing } from '../hosts/health';
import type { Actor, Alloc, Fact, Node } from '../state';
import { named, type Order, type Watch } from './rules';

interface Seen {
  readonly by: Actor;
  readonly work: string;
  /** The nodes that had started by then, and may still be finished. */
  readonly started: ReadonlySet<string>;
}

interface Run {
  readonly started: Set<string>;
  readonly done: Set<string>;
  /** By the name of the node. */
  readonly seen: Map<string, Seen>;
  /** The nodes whose last job has failed. */
  readonly halfPatched: Set<string>;
  /** The copies that a script has broken as they served beside it. */
  readonly broken: Set<Alloc>;
}

const workOf = ({ manifest }: Order): string => JSON.stringify([manifest.revision, manifest.job]);

/** Promise 6: harm that one process saw binds the next, and evidence comes after the last thing that was done. */
export class HarmChecker {
  private readonly runs = new Map<string, Run>();
  /** The run whose script last started on each node. */
  private readonly atWork = new Map<Node, Run>();

  constructor(private readonly watch: Watch) {}

  /** A person has retried these nodes, or all. */
  retry(name: string, nodes?: readonly string[]): void {
    const { seen } = this.runOf(name);
    for (const node of nodes ?? [...seen.keys()]) seen.delete(node);
  }

  release(name: string, nodes: readonly string[] | undefined, mended: boolean): void {
    const { halfPatched, broken } = this.runOf(name);
    this.retry(name, nodes);
    for (const node of mended ? (nodes ?? [...halfPatched]) : []) halfPatched.delete(node);
    for (const alloc of broken) if (nodes?.includes(alloc.node.name) ?? true) broken.delete(alloc);
  }

  noteStart(by: Actor, nodes: readonly { name: string }[]): void {
    for (const { name } of nodes) this.runOf(by.run).started.add(name);
  }

  /** A process has said how a node's turn ended, or has taken that back. */
  noteResult(by: Actor, { name, result }: { name: string; result?: string }): void {
    const [order, run] = [this.watch.orderOf(by), this.runOf(by.run)];
    const wasDone = run.done.delete(`${order && workOf(order)} ${name}`);
    if (order && result === 'done') run.done.add(`${workOf(order)} ${name}`);
    if (order && result === 'failed' && wasDone)
      run.seen.set(name, { by, work: workOf(order), started: new Set(run.started) });
  }

  readonly observe = (fact: Fact): void => {
    if (fact.type === 'act-start') this.noteScript(this.watch.orderBehind(fact.act.alloc), fact.act);
    else if (fact.type === 'local-start') this.noteScript(this.watch.orderOf(fact.act.by), fact.act);
    else if (fact.type === 'side-start') this.noteScript(this.watch.orderBehind(fact.run.alloc), fact.run);
    else if (fact.type === 'broken') this.atWork.get(fact.alloc.node)?.broken.add(fact.alloc);
    else if ((fact.type === 'act-end' || fact.type === 'local-end') && fact.act.stage === 'job') {
      const { node, outcome } = fact.act;
      if (typeof outcome === 'number') this.atWork.get(node)?.halfPatched[outcome === 0 ? 'delete' : 'add'](node.name);
    }
  };

  /** A process has ended with exit 0. */
  judge(by: Actor): void {
    const order = this.watch.orderOf(by);
    if (order?.manifest.kind !== 'maintenance' || order.manifest.policy?.force) return;
    for (const [node] of this.binding(order))
      this.watch.report(6, `${by.name} reports success, though ${node} was found harmed, and nobody has seen to that`);
    const { ignoreUnhealthy, onDeadline } = order.manifest.policy ?? {};
    for (const alloc of onDeadline === 'force' ? [] : this.runOf(by.run).broken) {
      if (alloc.desired === 'run' && alloc.status === 'running' && !isPassing(alloc) && !named(ignoreUnhealthy, alloc))
        this.watch.report(
          6,
          `${by.name} reports success, though its script broke ${alloc.job.key} on ${alloc.node.name}`,
        );
    }
  }

  private noteScript(order: Order | undefined, { node, stage }: { node: Node; stage: string }): void {
    if (!order) return;
    const { name } = order.manifest;
    const run = this.runOf(name);
    this.atWork.set(node, run);
    if (stage === 'unless' && run.halfPatched.has(node.name))
      this.watch.report(6, `${name} asks unless on ${node.name}, where its job has failed`);
    if (stage !== 'job') return;
    for (const [harmed, { by, started }] of this.binding(order)) {
      if (this.watch.orderOf(by) !== order && !started.has(node.name))
        this.watch.report(6, `${name} goes on to ${node.name}, though an earlier process found ${harmed} harmed`);
    }
  }

  /** Other work, and `retryFailed`, are a person's word too. */
  private binding(order: Order): [string, Seen][] {
    const { name, retryFailed } = order.manifest;
    return retryFailed ? [] : [...this.runOf(name).seen].filter(([, { work }]) => work === workOf(order));
  }

  private runOf(name = ''): Run {
    const run = this.runs.get(name) ?? {
      ...{ started: new Set<string>(), done: new Set<string>(), seen: new Map<string, Seen>() },
      ...{ halfPatched: new Set<string>(), broken: new Set<Alloc>() },
    };
    this.runs.set(name, run);
    return run;
  }
}
