import { variableKey } from '../nomad/variables';
import { isAlive, isMaintenance, type Actor, type Fact, type Job, type Node, type SideRun } from '../state';
import type { World } from '../world';
import { LEASES } from './records';
import type { Watch } from './rules';

/** As much of the result of `exec` as is judged. */
export interface ShownExec {
  readonly outcome: string;
  readonly nodes: readonly { id: string; name: string; result: string; exitCode?: number }[];
  readonly findings: readonly { code: string; message: string }[];
}

interface Call {
  readonly by: Actor;
  readonly at: number;
  /** The nodes that a run has held ever since. */
  readonly held: Set<Node>;
  readonly jobs: Set<Job>;
  /** With its lease, which a kill leaves too. */
  readonly gates: Set<string>;
  readonly runs: SideRun[];
  report?: ShownExec;
  /** Its requests were failing as it ended, so its lease may be left to run out. */
  cutOff?: boolean;
}

/** No run has given up on a task that is younger, whatever the scenario. */
const YOUNG_MS = 30_000;

/** `exec` runs its command at most once on a node, keeps off the nodes of runs, tells the truth, and tidies up. */
export class ExecChecker {
  private readonly calls: Call[] = [];
  private readonly repeatable = new Set<SideRun>();

  constructor(
    private readonly watch: Watch,
    private readonly world: World,
    private readonly isHeld: (node: Node) => boolean,
  ) {}

  noteCall(by: Actor): void {
    const held = new Set([...this.world.machines.values()].filter(this.isHeld));
    this.calls.push({ by, at: this.watch.now(), held, jobs: new Set(), gates: new Set(), runs: [] });
  }

  noteReport(by: Actor, report: ShownExec): void {
    const call = this.calls.find((each) => each.by === by)!;
    call.report = report;
    call.cutOff = this.watch.knownUntil(by) < this.watch.now() - 3000;
    for (const { id, name, result, exitCode } of report.nodes) {
      const runs = call.runs.filter(({ node }) => node.id === id);
      const claimed = result === 'done' ? 0 : exitCode;
      if (result === 'skipped' && runs.length > 0) this.report(by, `says that it skipped ${name}, where it ran`);
      // A code above 128 is that of a signal, which may have hit the wrapper.
      if (claimed !== undefined && claimed <= 128 && !runs.some(({ outcome }) => outcome === claimed))
        this.report(by, `says that its command ended with ${claimed} on ${name}, which it did not`);
      if (report.outcome === 'done' && result !== 'done') this.report(by, `is done, though ${name} is ${result}`);
    }
  }

  readonly observe = (fact: Fact): void => {
    for (const call of this.calls) {
      if (fact.type === 'job' && fact.by === call.by && fact.job.versions.some(isMaintenance)) call.jobs.add(fact.job);
      if (fact.type === 'side-start' && call.jobs.has(fact.run.alloc.job)) this.noteStart(call, fact.run);
      if (fact.type === 'loss' && fact.of === 'power') this.noteCut(call, fact.node);
      if (fact.type !== 'variable') continue;
      const isOwn = fact.path.startsWith('nomad/jobs/') || fact.path.startsWith(LEASES);
      if (fact.by === call.by && fact.items && isOwn) call.gates.add(fact.path);
      for (const node of call.held) if (!this.isHeld(node)) call.held.delete(node);
    }
  };

  /**
   * Once each `exec` is over, and its time-out too. Gives what the docs leave to an operator: the idle jobs and the
   * gates of one that was killed, or that said that it could not reach Nomad.
   */
  judgeRemains(): { jobs: Job[]; gates: string[] } {
    const remains = { jobs: [] as Job[], gates: [] as string[] };
    for (const { by, report, ...call } of this.calls) {
      const jobs = [...call.jobs].filter(({ versions }) => versions.length > 0);
      const gates = [...call.gates].filter((path) => this.world.store.variables.has(variableKey('default', path)));
      const busy = [...call.jobs].flatMap(({ allocs }) => [...allocs]).find(isAlive);
      if (busy) this.report(by, `leaves a task on ${busy.node.name} that does not end by itself`);
      const saysSo = ({ code, message }: { code: string; message: string }): boolean =>
        code === 'unreachable' || code === 'api-error' || (code === 'lease-lost' && message.includes('may be left'));
      if (report && !report.findings.some(saysSo)) {
        for (const { key } of jobs) this.report(by, `leaves the job ${key}`);
        for (const path of gates)
          if (!(call.cutOff && path.startsWith(LEASES))) this.report(by, `leaves the gate ${path}`);
      }
      remains.jobs.push(...jobs);
      remains.gates.push(...gates);
    }
    return remains;
  }

  private noteStart({ by, at, held, runs, report }: Call, run: SideRun): void {
    const { node } = run;
    const earlier = runs.findLast((each) => each.node === node);
    runs.push(run);
    if (earlier && !(earlier.alloc === run.alloc && this.repeatable.has(earlier)))
      this.report(by, `runs its command a second time on ${node.name}`);
    if (report?.nodes.some(({ id, result }) => id === node.id && result === 'skipped'))
      this.report(by, `runs its command on ${node.name}, which it said that it skipped`);
    // It may wait for a run that comes to a node after the call, but not join one that was there.
    const isAtWork = this.world.acts.some(
      (act) =>
        act.node === node &&
        act.stage === 'job' &&
        act.outcome === undefined &&
        act.startedAt < at &&
        act.startedAt > run.at - YOUNG_MS,
    );
    if (held.has(node) || isAtWork) this.report(by, `runs its command on ${node.name}, which a run holds`);
  }

  /** As with a script: a boot that loses the wrapper's folder repeats it, if there was no time to close its gate. */
  private noteCut({ by, runs }: Call, node: Node): void {
    const run = runs.findLast((each) => each.node === node);
    if (run && node.host.volatile && this.watch.knownUntil(by) < run.at) this.repeatable.add(run);
  }

  private report(by: Actor, text: string): void {
    this.watch.report('exec', `${by.name} ${text}`);
  }
}
