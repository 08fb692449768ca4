import { isAlive, isMaintenance, type Alloc, type Fact, type LocalAct, type Node } from '../state';
import { isExempt, type Watch } from './rules';

/** Promises 1 and 2 for scripts on the deploying machine, which are also never joined by a second. */
export class LocalChecker {
  private readonly atWork = new Map<Node, LocalAct>();
  private readonly started = new Map<string, Set<string>>();
  private readonly states = new Map<Node, unknown>();

  constructor(private readonly watch: Watch) {}

  /** `retry` or `release`, for these nodes or all. */
  ask(names?: readonly string[]): void {
    for (const name of names ?? [...this.started.keys()]) this.started.delete(name);
  }

  readonly observe = (fact: Fact): void => {
    if (fact.type === 'local-start') this.noteStart(fact.act);
    if (fact.type === 'local-end') this.atWork.delete(fact.act.node);
    if (fact.type === 'workload-start') this.judgeCompany(this.atWork.get(fact.alloc.node), fact.alloc);
  };

  private noteStart(act: LocalAct): void {
    const { node, stage, by } = act;
    const { name, revision, job, state } = this.watch.orderOf(by)?.manifest ?? {};
    if (this.atWork.has(node)) this.watch.report(2, `${by.name} starts a second script for ${node.name}`);
    this.atWork.set(node, act);
    for (const workload of node.host.runs) this.judgeCompany(act, workload);
    if (stage === 'unless' || stage === 'prepare') return;
    const work = JSON.stringify([name, revision, job, stage]);
    // The job and its undo each make the other due again.
    if (this.states.get(node) !== state) this.started.delete(node.name);
    this.states.set(node, state);
    const starts = this.started.get(node.name) ?? new Set();
    if (starts.has(work)) this.watch.report(2, `the ${stage} stage of ${name} starts a second time for ${node.name}`);
    this.started.set(node.name, starts.add(work));
  }

  private judgeCompany(act: LocalAct | undefined, workload: Alloc): void {
    const order = act && this.watch.orderOf(act.by);
    if (!order || act.stage === 'unless' || act.stage === 'prepare') return;
    if (isMaintenance(workload.spec) || !isAlive(workload) || isExempt(order.manifest, workload)) return;
    this.watch.report(1, `the ${act.stage} stage runs for ${act.node.name} beside ${workload.job.key}`);
  }
}
