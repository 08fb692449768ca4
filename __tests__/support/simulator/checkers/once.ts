import type { Act, Actor, Alloc, Fact, Node } from '../state';
import type { Watch } from './rules';

/** Promise 2: no task is started twice on a node unasked, and a node whose outcome is bad or unknown is held. */
export class OnceChecker {
  /** By node name: the run, and the work, of each start since a person last asked for another try. */
  private readonly started = new Map<string, Map<string, string>>();
  private readonly latest = new Map<string, { act: Act; run: string; boots: number }>();
  /** Attempts that a person has written off. Their poststop tasks may yet run. */
  private readonly givenUp = new Set<Alloc>();
  private readonly openers = new Map<string, Actor>();
  private readonly repeatable = new Set<string>();
  /** The jobs whose reboot has been told to go, and their allocations on a machine that has lost power since. */
  private readonly toldToReboot = new Set<string>();
  readonly rebootedByPowerCut = new Set<Alloc>();

  constructor(private readonly watch: Watch) {}

  /** `retry`, `release` or `retryFailed`, for these nodes or all. */
  ask(run: string, names?: readonly string[]): void {
    for (const name of names ?? this.started.keys()) {
      const starts = this.started.get(name);
      for (const [work, owner] of starts ?? []) if (owner === run) starts?.delete(work);
      const latest = this.latest.get(name);
      if (latest?.run === run) this.givenUp.add(latest.act.alloc);
    }
  }

  /** The nodes on which a run's latest task did not end well. */
  troubled(run: string): string[] {
    return [...this.latest].flatMap(([name, { act, ...rest }]) => (rest.run === run && act.outcome !== 0 ? name : []));
  }

  readonly observe = (fact: Fact): void => {
    if (fact.type === 'act-start') this.noteStart(fact.act);
    if (fact.type === 'variable' && fact.items && fact.path.startsWith('nomad/jobs/'))
      this.openers.set(fact.path, fact.by);
    if (fact.type === 'variable' && fact.items?.boot) this.toldToReboot.add(fact.path.split('/')[2]!);
    for (const alloc of fact.type === 'loss' && fact.of === 'power' ? fact.node.host.runs : [])
      if (this.toldToReboot.has(alloc.spec.ID)) this.rebootedByPowerCut.add(alloc);
    if (fact.type === 'act-end' && fact.act.outcome === 'cut off') this.noteCut(fact.act);
    if (fact.type === 'eligibility' && fact.eligible && fact.changed && fact.by.run) {
      const objection = this.objection(fact.node, fact.by);
      if (objection) this.watch.report(2, `${fact.by.name} reopens ${fact.node.name}, where ${objection}`);
    }
  };

  /**
   * The promise's one exception: a jobspec's task has no wrapper, so a reboot repeats it if there was no time to close
   * its gate. A poststop task has no gate at all. A wrapper is no help where a boot loses its folder.
   */
  private noteCut({ alloc, node, stage, startedAt }: Act): void {
    const { Tasks } = alloc.group;
    const task = Tasks.find(({ Name }) => Name === stage) ?? (node.host.volatile ? Tasks[0] : undefined);
    const opener = this.openers.get(`nomad/jobs/${alloc.spec.ID}/${alloc.group.Name}/${task?.Name}`);
    const tooSoon = opener && this.watch.knownUntil(opener) < startedAt;
    if (task && (task.Lifecycle?.Hook === 'poststop' || tooSoon)) this.repeatable.add(`${alloc.id} ${stage}`);
  }

  private noteStart(act: Act): void {
    const { node, stage } = act;
    const { name: run = '', job, state } = this.watch.orderBehind(act.alloc)?.manifest ?? {};
    const work = JSON.stringify([run, act.revision, job, stage]);
    const starts = this.started.get(node.name) ?? new Map<string, string>();
    // The job and its undo each make the other due again.
    const before = this.latest.get(node.name);
    if (before?.run === run && this.watch.orderBehind(before.act.alloc)?.manifest.state !== state)
      for (const [each, owner] of starts) if (owner === run) starts.delete(each);
    if (starts.has(work) && !this.repeatable.delete(`${act.alloc.id} ${stage}`))
      this.watch.report(2, `the ${stage} stage of ${run} starts a second time on ${node.name}`);
    if (!this.givenUp.has(act.alloc)) this.started.set(node.name, starts.set(work, run));
    this.latest.set(node.name, { act, run, boots: node.host.boots });
  }

  private objection(node: Node, by: Actor): string | undefined {
    const latest = this.latest.get(node.name);
    // Such a job runs on an open node by intent.
    if (!latest || this.watch.orderBehind(latest.act.alloc)?.manifest.drain === false) return undefined;
    // A task beside the work keeps no node closed, so another run may end its own cordon.
    if (latest.run !== by.run && this.watch.orderBehind(latest.act.alloc)?.manifest.drain === false) return undefined;
    const { stage, outcome } = latest.act;
    if (outcome === undefined) return `the ${stage} stage still runs`;
    const wanted = this.watch.orders.findLast(({ manifest }) => manifest.name === latest.run)?.manifest;
    const ran = this.watch.orderBehind(latest.act.alloc)?.manifest;
    if (
      this.givenUp.has(latest.act.alloc) ||
      wanted?.revision !== (latest.act.revision || undefined) ||
      // An undo is a revision of its own, and so is a mended one.
      ([wanted?.state, ran?.state].includes('undone') && wanted?.job?.script !== ran?.job?.script)
    ) {
      return undefined;
    }
    if (node.host.shutdownByScript && node.host.shutdown) return `a shutdown is ${node.host.shutdown}`;
    if (stage === 'reboot')
      return node === latest.act.node && node.host.boots === latest.boots
        ? 'the machine has not yet rebooted'
        : undefined;
    return outcome === 0 ? undefined : `the ${stage} stage ended with ${outcome}`;
  }
}
