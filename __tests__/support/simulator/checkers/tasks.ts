import type { Actor, Fact, Node, SideRun } from '../state';
import type { World } from '../world';
import type { Watch } from './rules';

interface OurTask {
  readonly stage: string;
  /** Undefined for `exec`. */
  readonly run: string | undefined;
  /** The tasks of one jobspec may be meant to run side by side. */
  readonly partOf: unknown;
  readonly since: number;
  readonly hasEnded: () => boolean;
}

const describe = ({ stage, run }: OurTask): string => `the ${stage} stage of ${run ?? 'exec'}`;

/** Promise 1, over all runs: our own tasks are work too, until they truly end, whoever has given up on them. */
export class TasksChecker {
  private readonly tasks = new Map<Node, OurTask[]>();

  constructor(
    private readonly watch: Watch,
    private readonly world: World,
  ) {}

  isAtWork(run: string, node: Node): boolean {
    return this.atWork(node).some((task) => task.run === run);
  }

  /** A process has called this node empty. */
  noteDrained(by: Actor, id: string): void {
    const node = this.world.store.nodes.get(id);
    const { force, onDeadline } = this.watch.orderOf(by)?.manifest.policy ?? {};
    if (node?.status !== 'ready' || force || onDeadline === 'force') return;
    const task = this.atWork(node).find(({ since }) => since < this.watch.knownUntil(by));
    if (task) this.watch.report(1, `${by.name} calls ${node.name} drained, while ${describe(task)} is at work`);
  }

  readonly observe = (fact: Fact): void => {
    if (fact.type === 'side-start') this.noteSideRun(fact.run);
    if (fact.type !== 'act-start' && fact.type !== 'local-start') return;
    const { act } = fact;
    const order = 'alloc' in act ? this.watch.orderBehind(act.alloc) : this.watch.orderOf(act.by);
    const partOf = 'alloc' in act ? act.alloc : act;
    const hasEnded = (): boolean => act.outcome !== undefined;
    this.noteStart(act.node, { stage: act.stage, run: order?.manifest.name, partOf, hasEnded });
  };

  /** One that is cut off has no outcome. */
  private noteSideRun(side: SideRun): void {
    const { node, alloc, stage } = side;
    const task = alloc.local.tasks.find(({ spec }) => spec.Name.replace('maintenance-', '') === stage)!;
    const { process } = task;
    const hasEnded = (): boolean => side.outcome !== undefined || task.process !== process;
    this.noteStart(node, { stage, run: this.watch.orderBehind(alloc)?.manifest.name, partOf: side, hasEnded });
  }

  private noteStart(node: Node, started: Omit<OurTask, 'since'>): void {
    const task = { ...started, since: this.watch.now() };
    const atWork = this.atWork(node);
    const other = atWork.find(({ partOf }) => partOf !== task.partOf);
    if (other) this.watch.report(1, `${describe(task)} starts on ${node.name} beside ${describe(other)}`);
    this.tasks.set(node, [...atWork, task]);
  }

  private atWork(node: Node): OurTask[] {
    return this.tasks.get(node)?.filter((task) => !task.hasEnded()) ?? [];
  }
}
