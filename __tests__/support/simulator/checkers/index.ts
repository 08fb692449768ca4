import { contentOf } from '../spec';
import { isAlive, isMaintenance, type Actor, type Alloc, type Fact, type Job } from '../state';
import type { World } from '../world';
import { checkAlone } from './alone';
import { BoundChecker, type ShownPlan } from './bound';
import { BudgetChecker } from './budget';
import { checkCanary } from './canary';
import { DataChecker } from './data';
import { ExecChecker } from './exec';
import { checkFloor } from './floor';
import { GatesChecker } from './gates';
import { HarmChecker } from './harm';
import { InVainChecker } from './in-vain';
import { LocalChecker } from './local';
import { NoWorseChecker } from './no-worse';
import { OnceChecker } from './once';
import { checkQuorum } from './quorum';
import { LEASES, Records } from './records';
import { RespectChecker } from './respect';
import { asCarriedOut, isPinned, type Order, type Violation, type Watch } from './rules';
import { TasksChecker } from './tasks';
import { checkTerms } from './terms';

interface Output {
  readonly type: string;
  readonly step?: string;
  readonly nodes?: readonly { readonly id: string; readonly name: string }[];
  readonly node?: { readonly id: string; readonly name: string; readonly result?: string };
  readonly subject?: string;
  readonly reason?: string;
  readonly plan?: ShownPlan;
  readonly finding?: { readonly code: string; readonly subject: string };
  readonly report?: { readonly outcome: string; readonly findings: readonly { code: string; subject: string }[] };
}

/** Checks run every second, and an answer may be a second old. */
const REACTION_MS = 2500;

/** Watches what truly happens in a world, and holds it to the promises. */
export class Checkers implements Watch {
  readonly violations: Violation[] = [];
  readonly orders: Order[] = [];
  readonly records = new Records();
  readonly tasks: TasksChecker;
  readonly once = new OnceChecker(this);
  readonly respect = new RespectChecker(this);
  readonly budget: BudgetChecker;
  readonly noWorse: NoWorseChecker;
  readonly harm = new HarmChecker(this);
  readonly bound = new BoundChecker(this);
  readonly inVain: InVainChecker;
  readonly gates: GatesChecker;
  readonly data: DataChecker;
  readonly exec: ExecChecker;
  readonly local = new LocalChecker(this);
  private readonly openers = new Map<string, Actor>();
  private readonly byActor = new Map<Actor, Order>();
  private readonly byJob = new Map<Job, Order | undefined>();
  private readonly troubles = new Map<Actor, { from: number; until: number }>();

  constructor(private readonly world: World) {
    this.tasks = new TasksChecker(this, world);
    this.budget = new BudgetChecker(this, world);
    this.noWorse = new NoWorseChecker(this, world);
    this.inVain = new InVainChecker(this, world);
    this.gates = new GatesChecker(this, world);
    this.data = new DataChecker(this, world);
    this.exec = new ExecChecker(this, world, (node) => this.records.isTaken(node));
    const checks = [
      this.records.observe,
      this.gates.observe,
      checkCanary(this),
      this.tasks.observe,
      this.local.observe,
      checkAlone(this),
      this.once.observe,
      this.budget.observe,
      checkFloor(this, world),
      this.respect.observe,
      this.exec.observe,
      this.noWorse.observe,
      this.harm.observe,
      this.bound.observe,
      this.inVain.observe,
      checkQuorum(this, world),
      this.data.observe,
      checkTerms(this, world),
    ];
    world.observers.push((fact) => this.observe(fact), ...checks);
  }

  /** A process without a manifest, such as `abort`, is held to that of the run it acts on. */
  noteProcess(actor: Actor, given?: Order): void {
    const order = given && { ...given, manifest: asCarriedOut(given.manifest) };
    const inherited = order ?? this.orders.findLast(({ manifest }) => manifest.name === actor.run);
    if (inherited) this.byActor.set(actor, inherited);
    if (!order) return;
    this.orders.push(order);
    this.budget.noteOrder(order);
    this.data.noteOrder(order);
    if (order.manifest.retryFailed) this.data.giveUp();
    if (order.manifest.retryFailed) this.once.ask(order.manifest.name, this.once.troubled(order.manifest.name));
  }

  now(): number {
    return this.world.time.now;
  }

  orderOf(actor: Actor): Order | undefined {
    return this.byActor.get(actor);
  }

  orderBehind(alloc: Alloc): Order | undefined {
    return this.byJob.get(alloc.job);
  }

  openerOf({ spec }: Alloc): Actor | undefined {
    return this.openers.get(spec.ID);
  }

  /** What an `apply` has printed as JSON. */
  noteOutput(by: Actor, event: Output): void {
    if (event.subject && !event.reason) this.inVain.noteWaitEnded(by, event.subject);
    if (event.step === 'check') this.gates.noteChoice(by);
    if (event.nodes && event.step === 'check') this.budget.noteChoice(by, event.nodes);
    if (event.nodes && event.type !== 'step') {
      this.gates.noteStart(by, event.nodes);
      this.budget.noteStart(by, event.nodes);
      this.harm.noteStart(by, event.nodes);
    }
    if (event.node?.result) this.harm.noteResult(by, event.node);
    if (event.node?.result === 'done') this.budget.noteDone(by, event.node.id);
    if (event.node?.result === 'drained') this.tasks.noteDrained(by, event.node.id);
    if (event.type === 'rebalance') this.budget.rebalancing.add(by);
    if (event.finding?.code === 'gap') this.bound.noteGapWarning(by, event.finding.subject);
    if (event.plan) this.bound.notePlan(by, event.plan);
    if (event.report?.outcome === 'done') this.noWorse.judge(by);
    if (event.report?.outcome === 'done') this.harm.judge(by);
    if (event.report?.outcome === 'done') this.data.judge(by, event.report);
    for (const { code, subject } of event.report?.findings ?? [])
      if (code === 'deadline') this.inVain.judge(by, subject);
  }

  knownUntil(actor: Actor): number {
    const trouble = this.troubles.get(actor);
    return (trouble && trouble.until + REACTION_MS > this.now() ? trouble.from : this.now()) - REACTION_MS;
  }

  wasTroubled(actor: Actor): boolean {
    return this.troubles.has(actor);
  }

  report(promise: Violation['promise'], text: string): void {
    this.violations.push({ promise, text });
    this.world.note(`VIOLATION of ${promise}: ${text}`);
  }

  /** Promise 5: what a run that is over has left behind. */
  leftovers(): string[] {
    const { store, machines } = this.world;
    const left: string[] = [];
    for (const job of store.jobs.values()) {
      const [spec] = job.versions;
      const meant = this.respect.intended.get(job);
      if (spec && isMaintenance(spec)) left.push(`the job ${job.key}`);
      else if (isPinned(spec)) left.push(`a pin in ${job.key}`);
      else if (spec && meant && contentOf(spec) !== contentOf(meant)) left.push(`an edit of ${job.key}`);
    }
    for (const { path } of store.variables.values()) {
      if (path.startsWith('nomad/jobs/')) left.push(`the gate ${path}`);
      if (path.startsWith(LEASES)) left.push('the lease');
    }
    for (const node of machines.values()) {
      if (node.purged) continue;
      if (!node.eligible && !this.respect.cordons.has(node)) left.push(`a cordon on ${node.name}`);
      if (node.drain?.by.run) left.push(`a drain on ${node.name}`);
      // It is kept by the node's own Consul agent, and goes with the machine.
      if (!node.host.destroyed && node.host.maintenance?.startsWith('nomad-maintenance'))
        left.push(`Consul maintenance on ${node.name}`);
      if ([...node.host.runs].some((alloc) => isMaintenance(alloc.spec) && isAlive(alloc)))
        left.push(`a task on ${node.name}`);
    }
    return left;
  }

  private observe(fact: Fact): void {
    if (fact.type === 'job' && fact.how === 'register') this.byJob.set(fact.job, this.orderOf(fact.by));
    if (fact.type === 'variable' && fact.items && fact.path.startsWith('nomad/jobs/'))
      this.openers.set(fact.path.split('/')[2]!, fact.by);
    if (fact.type !== 'trouble') return;
    const known = this.troubles.get(fact.by);
    const from = known && known.until + REACTION_MS > this.now() ? known.from : this.now();
    this.troubles.set(fact.by, { from, until: Math.max(known?.until ?? 0, this.now() + fact.forMs) });
  }
}
