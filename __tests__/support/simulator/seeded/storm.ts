// The faults of a scenario, from the first request until `end()`.
import { pause } from '../../../../lib/executor/operations/steer';
import type { ExecReport } from '../../../../lib/model/exec';
import { ApiAnswer } from '../api';
import type { RawManifest } from '../checkers/rules';
import { setMaintenance } from '../consul';
import { setSick } from '../hosts/health';
import { powerOff, powerOn, restartAgent } from '../hosts/machine';
import type { Exchange, Fault, Link } from '../network';
import { purge, register, scale } from '../nomad/jobs';
import { setDrain, setEligible } from '../nomad/nodes';
import { evaluate } from '../nomad/scheduler';
import { isRenewal, type Process, type Simulation } from '../simulation';
import { OPERATOR, type Job, type Node } from '../state';
import { system } from '../workloads';
import { buildRival, EXEC_MB } from './build';
import type { Scenario } from './scenario';
import { answersOf, befall, withWord } from './stateful';

type One<K extends keyof Scenario> = Scenario[K] extends readonly (infer T)[] ? T : never;

const FAILING_SCRIPTS = {
  exit: 'echo oops; exit 7',
  verify: 'exit 1',
  reboots: 'systemctl reboot; sleep 30',
  overruns: 'sleep 150',
};

const ON_ONE_REQUEST: Partial<Record<One<'networkFaults'>['kind'], Fault>> = {
  'lost answer': { applies: true, answer: 'reset' },
  'lost request': { answer: 'reset' },
  stall: { answer: 'silence' },
  'stalled answer': { applies: true, answer: 'silence' },
  slow: { delayMs: 3000 },
  '504 applied': { applies: true, answer: new ApiAnswer(504, 'Gateway Timeout') },
};

const FOR_A_WHILE: typeof ON_ONE_REQUEST = {
  '429': { answer: new ApiAnswer(429, 'Too Many Requests', { 'retry-after': '2' }) },
  '504': { answer: new ApiAnswer(504, 'Gateway Timeout') },
  'no leader': { answer: new ApiAnswer(500, 'No cluster leader') },
};

/** What else Nomad and Consul say while their servers are away. */
const NO_REGION = { answer: new ApiAnswer(500, 'No path to region') };
const WITHOUT_SERVERS = [
  NO_REGION,
  { answer: new ApiAnswer(500, 'No known Consul servers') },
  { answer: new ApiAnswer(500, 'Raft leader not found in server lookup mapping') },
];

/** A rival without a policy would wait for an hour, but its operator does not. */
const PATIENCE_MS = 6 * 60_000;

export class Storm {
  /** The manifests of other runs that were started. */
  readonly rivals: RawManifest[] = [];
  /** Nodes that an operator closed, whether or not a run already had. */
  readonly closed = new Set<Node>();
  readonly cancelled = new Set<Link>();
  private readonly served = new Set<Link>();
  /** Requests that the flaky network left without an answer. */
  readonly unanswered: Exchange[] = [];
  aborted = false;
  exec?: Process<ExecReport>;
  private execWrites = 0;
  private readonly doomed = new Map<Link, () => Fault | undefined>();
  private raging = true;
  private writes = 0;
  private outage?: { fault: Fault; until: number };

  constructor(
    private readonly sim: Simulation,
    private readonly scenario: Scenario,
    private readonly manifest: RawManifest,
  ) {
    sim.network.interceptors.push((exchange) => (this.raging ? this.intercept(exchange) : undefined));
    sim.world.scriptOn = (node, stage) => {
      const failing = scenario.failing.find(({ target }) => this.worker(target) === node);
      const bad = scenario.badPatch.find(({ target }) => this.worker(target) === node);
      if (this.raging && bad && stage === 'job') return `break ${bad.breaks} ${bad.seconds}; sleep 1`;
      return this.raging && failing && stage === (failing.how === 'verify' ? 'verify' : 'job')
        ? FAILING_SCRIPTS[failing.how]
        : undefined;
    };
    if (scenario.stateful) this.besetStateful(scenario.stateful);
  }

  private besetStateful(stateful: NonNullable<Scenario['stateful']>): void {
    const { world } = this.sim;
    const answer = answersOf(world, stateful);
    world.actionOn = (alloc, name) => (this.raging ? answer(alloc, name) : undefined);
    let stops = 0;
    world.observers.push((fact) => {
      if (fact.type !== 'eviction' || !fact.alloc.spec.ID.startsWith('db')) return;
      stops++;
      for (const event of stateful.events.filter(({ afterStops }) => afterStops === stops))
        world.time.after(
          event.afterMs,
          () => this.raging && (event.kind === 'collect' ? this.collect() : befall(this.sim, event, fact.alloc)),
          true,
        );
    });
  }

  end(): void {
    this.raging = false;
    this.sim.network.replaysEvents = false;
    this.sim.world.failingChecks.clear();
    this.sim.world.note('the faults stop');
  }

  private intercept(exchange: Exchange): Fault | undefined {
    const { sim, scenario } = this;
    const { random, time } = sim.world;
    const flake = random.chance(scenario.flakiness) ? random.pick(Object.values(ON_ONE_REQUEST)) : undefined;
    const lasting = this.outage && this.outage.until > time.now ? this.outage.fault : undefined;
    // A process that Nomad has never served takes that for a typo in its region, and rightly gives up.
    const outage =
      lasting === NO_REGION && !this.served.has(exchange.link) ? FOR_A_WHILE['no leader'] : (lasting ?? flake);
    if (!lasting && flake?.answer === 'silence') this.unanswered.push(exchange);
    if (!outage && exchange.path === '/v1/nodes') this.served.add(exchange.link);
    // Renewals of the lease would count time rather than progress.
    if (!exchange.isWrite || isRenewal(exchange)) return outage;
    const ofExec = exchange.link === this.exec?.link ? scenario.cycle.exec : undefined;
    const at = ofExec ? ++this.execWrites : ++this.writes;
    const due = <T extends { at: number }>(faults: readonly T[]): T[] => faults.filter((fault) => fault.at === at);
    const hurt = ({ executorFaults, networkFaults }: Pick<Scenario, 'executorFaults' | 'networkFaults'>) =>
      [
        ...due(executorFaults).map((fault) => this.hurtExecutor(fault, exchange)),
        ...due(networkFaults).map((fault) => this.hurtNetwork(fault)),
      ].find(Boolean) ?? outage;
    if (ofExec) return hurt(ofExec);
    const soon = (action: () => void): unknown =>
      time.after(random.between(0, 300), () => this.raging && action(), true);
    for (const edit of due(scenario.edits)) soon(() => this.edit(edit));
    for (const fault of due(scenario.hostFaults)) soon(() => this.hurtHost(fault));
    for (const gate of due(scenario.cycle.gates)) soon(() => this.closeGate(gate));
    for (const meddler of due(scenario.meddlers)) soon(() => this.meddle(meddler));
    for (const rival of due(scenario.rivals)) soon(() => this.startRival(rival));
    const { exec } = scenario.cycle;
    if (exec?.at === at) soon(() => this.startExec(exec));
    const fault = hurt(scenario);
    return this.doomed.get(exchange.link)?.() ?? fault;
  }

  private hurtExecutor({ kind, seconds }: One<'executorFaults'>, { link }: Exchange): Fault | undefined {
    const { sim } = this;
    if (kind === 'kill before' || kind === 'kill after') return { kills: true, applies: kind === 'kill after' };
    const process = sim.processes.find((each) => each.link === link)!;
    if (kind === 'cancel') this.cancelled.add(link);
    if (kind === 'freeze') link.freeze(seconds * 1000);
    else
      sim.world.time.after(
        seconds * 100,
        () => process.over || (kind === 'cancel' ? process.cancel() : link.kill()),
        true,
      );
    return undefined;
  }

  private hurtNetwork({ kind, seconds }: One<'networkFaults'>): Fault | undefined {
    const { network, world } = this.sim;
    const said = kind === 'no leader' ? WITHOUT_SERVERS[seconds % (WITHOUT_SERVERS.length + 1)] : undefined;
    const lasting = said ?? FOR_A_WHILE[kind];
    if (lasting) this.outage = { fault: lasting, until: world.time.now + seconds * 1000 };
    if (kind === 'stream replay') network.replaysEvents = true;
    if (kind.startsWith('stream') || kind === 'no leader') {
      world.note(`event streams break: ${kind}`);
      network.breakStreams(kind === 'stream silent' ? 'silence' : 'reset');
    }
    return lasting ?? ON_ONE_REQUEST[kind];
  }

  private closeGate({ kind, seconds }: Scenario['cycle']['gates'][number]): void {
    const { sim, manifest } = this;
    const { failingChecks, time } = sim.world;
    if (kind === 'pause') return void sim.start(manifest.name, (services) => pause(services, manifest.name));
    if (!failingChecks.has('alerts')) failingChecks.set('alerts', time.now);
    time.after(seconds * 1000, () => failingChecks.delete('alerts'));
  }

  private hurtHost({ kind, target, seconds }: One<'hostFaults'>): void {
    const { world } = this.sim;
    const node = this.anyNode(target);
    // `drain_on_shutdown` leaves a node closed. Only during maintenance is it the run's to reopen.
    if (node.host.drainOnShutdownMs && !world.acts.some((act) => act.node === node)) this.closed.add(node);
    if (kind === 'restart agent') return restartAgent(world, node, seconds * 1000);
    powerOff(world, node);
    world.time.after(seconds * 1000, () => powerOn(world, node));
  }

  private edit({ kind, target, seconds }: One<'edits'>): void {
    const { world, checkers } = this.sim;
    const node = this.anyNode(target);
    const job: Job = world.store.jobs.get(`default/app-${target % this.scenario.services.length}`)!;
    const meant = checkers.respect.intended.get(job);
    const afterwards = (undo: () => void): unknown => world.time.after(seconds * 1000, undo);
    if (kind === 'drain' || (kind === 'cordon' && node.eligible)) {
      this.closed.add(node);
      if (kind === 'cordon') setEligible(world, node, false, OPERATOR);
      else setDrain(world, node, { DrainSpec: { Deadline: 60e9 } }, OPERATOR);
    } else if (kind === 'maintenance' && this.scenario.consul && node.host.maintenance === undefined) {
      setMaintenance(world, node, 'disk swap', OPERATOR);
      afterwards(() => node.host.maintenance === 'disk swap' && setMaintenance(world, node, undefined, OPERATOR));
    } else if (kind === 'purge job' && meant) purge(world, job, OPERATOR);
    else if (kind === 'redeploy' && meant)
      register(world, { ...meant, Meta: { ...meant.Meta, release: String(world.time.now) } }, OPERATOR);
    else if (kind === 'scale' && meant && job.deployment?.status !== 'running' && !meant.TaskGroups[0]!.Volumes) {
      const { Name, Count } = meant.TaskGroups[0]!;
      scale(world, job, Name, Count > 1 && seconds % 2 ? Count - 1 : Count + 1, OPERATOR);
    } else if (kind === 'sicken') {
      const alloc = world.random.pick([...job.allocs].filter(({ desired }) => desired === 'run'));
      if (alloc) setSick(world, alloc, true);
      if (alloc) afterwards(() => setSick(world, alloc, false));
    } else if (kind === 'update system job')
      register(world, system('logs', { meta: { release: String(world.time.now) } }), OPERATOR);
    else if (kind === 'reopen') this.reopen();
    else if (kind === 'collect') this.collect();
    else if (kind === 'join') world.addNode({ meta: { role: 'worker', rack: 'r1' } });
  }

  /** An owner could no longer see which copies had failed, and so has them placed again at once. */
  private collect(): void {
    const { world } = this.sim;
    const failed = [...world.store.allocs.values()].filter(
      ({ status, spec }) => status === 'failed' && spec.Type === 'service',
    );
    world.collectGarbage();
    for (const { job } of failed) evaluate(world, job);
  }

  /** Work that then lands beside a task is the operator's doing, so it is a node on which none is about to start. */
  private reopen(): void {
    const { world } = this.sim;
    const isBusy = ({ live }: Node): boolean =>
      [...live].some((alloc) => alloc.spec.Type === 'batch' && alloc.desired === 'run');
    const node = [...world.machines.values()].find((each) => !each.eligible && isBusy(each) && !this.closed.has(each));
    if (node) setDrain(world, node, { MarkEligible: true }, OPERATOR);
  }

  private meddle({ kind }: One<'meddlers'>): void {
    const { sim, manifest } = this;
    if (kind === 'same') return void sim.startApply(manifest);
    this.aborted = true;
    sim.startAbort(manifest.name);
  }

  private startRival(rival: One<'rivals'>): void {
    const { sim, scenario } = this;
    const { kind, targets, apart, killed } = rival;
    const nameOf = (target: number): string =>
      apart && scenario.spares > 0 ? `spare-${(target % scenario.spares) + 1}` : this.anyNode(target).name;
    const plain = buildRival(rival, `rival-${this.rivals.length + 1}`, [...new Set(targets.map(nameOf))]);
    const manifest = withWord(plain, scenario.stateful);
    this.rivals.push(manifest);
    const start = (): Process => {
      const process = sim.startApply(manifest, kind === 'drain now' ? { outOfTurn: true, adhoc: true } : {});
      if (!plain.policy) sim.world.time.after(PATIENCE_MS, () => process.over || process.cancel());
      return process;
    };
    const { link } = start();
    if (!killed) return;
    let writes = 0;
    this.doomed.set(link, () => {
      if (++writes !== killed.at) return undefined;
      if (killed.restarts) sim.world.time.after(2000, () => this.raging && start(), true);
      return { kills: true, applies: killed.applies };
    });
  }

  private startExec({ targets, command, parallel }: NonNullable<Scenario['cycle']['exec']>): void {
    const names = new Set(targets.map((target) => this.anyNode(target).name));
    this.exec = this.sim.startExec([...names], command, { parallel, timeoutMs: 30_000, memory: EXEC_MB });
  }

  private worker(target: number): Node {
    return this.sim.world.node(`node-${(target % this.scenario.workers.length) + 1}`);
  }

  private anyNode(target: number): Node {
    const nodes = [...this.sim.world.machines.values()];
    return nodes[target % nodes.length]!;
  }
}
