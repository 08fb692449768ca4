// A world, the checkers that watch it, and the real executor's operations as processes inside it.
import { Consul } from '../../../lib/clients/consul';
import { Nomad } from '../../../lib/clients/nomad';
import { abort } from '../../../lib/executor/operations/abort';
import { apply } from '../../../lib/executor/operations/apply';
import { exec, type ExecRequest } from '../../../lib/executor/operations/exec';
import { pause, resume } from '../../../lib/executor/operations/steer';
import { plan } from '../../../lib/executor/operations/plan';
import { release } from '../../../lib/executor/operations/release';
import { retry } from '../../../lib/executor/operations/steer';
import { status } from '../../../lib/executor/operations/status';
import type { HookCall, Services } from '../../../lib/executor/services';
import { parseManifest } from '../../../lib/manifest/manifest';
import type { RunEvent, RunReport } from '../../../lib/model/events';
import type { ExecReport } from '../../../lib/model/exec';
import type { Plan } from '../../../lib/model/plan';
import type { Status } from '../../../lib/model/status';
import { Checkers } from './checkers';
import { LEASES } from './checkers/records';
import type { RawManifest } from './checkers/rules';
import { deployerFor } from './hosts/deployer';
import { Link, Network, type Exchange } from './network';
import type { Job } from './state';
import { describeEvent, describeFact } from './trace';
import { install, type JobInput } from './workloads';
import { CONSUL_ADDRESS, NOMAD_ADDRESS, World, type NodeOptions, type WorldOptions } from './world';

export interface SimulationOptions extends WorldOptions {
  /** How many, or the options of each. */
  readonly nodes: number | readonly NodeOptions[];
  /** Whether the executor is told about Consul. */
  readonly consul?: boolean;
  readonly trace?: (line: string) => void;
}

export interface Process<T = RunReport> {
  readonly link: Link;
  readonly events: RunEvent[];
  /** It has ended, or was killed. */
  readonly over: boolean;
  readonly outcome?: PromiseSettledResult<T>;
  /** Ctrl-C. */
  cancel(): void;
}

const LONGEST_MS = 3 * 3_600_000;

export const isOfLease = ({ path }: Exchange): boolean => path.startsWith(`/v1/var/${LEASES}`);

/** A change of a process's claims looks the same, so it counts as one. */
export const isRenewal = (exchange: Exchange): boolean =>
  isOfLease(exchange) && exchange.method === 'PUT' && !/[?&]cas=0(&|$)/.test(exchange.url);

export class Simulation {
  readonly world: World;
  readonly network: Network;
  readonly checkers: Checkers;
  readonly processes: Process<unknown>[] = [];
  /** Told of each event of each process. */
  readonly listeners: ((event: RunEvent, process: Process<unknown>) => void)[] = [];
  /** Gives a hook's exit code. It takes a second. */
  onHook: (call: HookCall) => number = () => 0;
  /** Nomad's index once the first nodes had registered. */
  readonly foundedAt: number;
  private readonly began: number;

  constructor(private readonly options: SimulationOptions) {
    const { nodes, trace } = options;
    this.world = new World(options);
    this.network = new Network(this.world);
    this.checkers = new Checkers(this.world);
    this.began = this.world.time.now;
    for (const node of typeof nodes === 'number' ? Array<NodeOptions>(nodes).fill({}) : nodes) this.world.addNode(node);
    this.foundedAt = this.world.store.index;
    if (!trace) return;
    this.world.observers.unshift((fact) => this.say(describeFact(fact)));
    this.listeners.push((event, { link }) => this.say(describeEvent(event), `  <${link.actor.name}> `));
  }

  deploy(job: JobInput, on?: readonly string[]): Job {
    return install(this.world, job, on);
  }

  /** Starts a process. It runs whenever time passes. */
  start<T>(
    run: string,
    operation: (services: Services) => Promise<T>,
    manifest?: RawManifest,
    urgent = false,
  ): Process<T> {
    const link = new Link(this.network, { name: `${run}#${this.processes.length + 1}`, run });
    const seesConsul = Boolean(this.options.consul);
    this.checkers.noteProcess(link.actor, manifest && { manifest, urgent, seesConsul, at: this.world.time.now });
    const stop = new AbortController();
    const process = {
      link,
      events: [] as RunEvent[],
      outcome: undefined as Process<T>['outcome'],
      get over() {
        return link.dead || this.outcome !== undefined;
      },
      cancel: () => {
        this.world.note(`${link.actor.name} is cancelled`);
        if (!link.dead) stop.abort();
      },
    };
    const services: Services = {
      nomad: new Nomad({ address: NOMAD_ADDRESS, transport: link }, link),
      consul: seesConsul ? new Consul({ address: CONSUL_ADDRESS, transport: link }, link) : undefined,
      clock: link,
      signal: stop.signal,
      holder: link.actor.name,
      who: { user: 'ada', host: 'deployer' },
      machine: deployerFor(this.world, link),
      askCheck: async ({ name }, signal) => {
        await link.sleep(50, signal);
        return { failure: this.world.failingChecks.has(name) ? 'an alert fires' : undefined };
      },
      leaseMs: 30_000,
      emit: (event) => {
        if (link.dead) return;
        process.events.push(event);
        if (manifest) this.checkers.noteOutput(link.actor, event);
        for (const listen of this.listeners) listen(event, process);
      },
      runHook: async (call) => {
        const code = link.dead ? 0 : this.onHook(call);
        await link.sleep(1000, call.signal);
        return code;
      },
    };
    this.processes.push(process);
    void Promise.allSettled([operation(services)]).then(([outcome]) => (process.outcome = outcome));
    return process;
  }

  startApply(manifest: RawManifest, options: Parameters<typeof apply>[2] = {}): Process {
    const parsed = parseManifest(manifest, 'manifest');
    return this.start(manifest.name, (services) => apply(services, parsed, options), manifest, options.outOfTurn);
  }

  startAbort(name: string): Process {
    return this.start(name, (services) => abort(services, name));
  }

  startExec(names: readonly string[], command: string, options: Partial<ExecRequest> = {}): Process<ExecReport> {
    const nodes = names.map((name) => ({ id: this.world.node(name).id, name }));
    const defaults = { parallel: 10, timeoutMs: 600_000, namespace: 'default', driver: 'raw_exec', memory: 256 };
    const process: Process<ExecReport> = this.start('exec', async (services) => {
      const report = await exec(services, { nodes, command: command.split(' '), ...defaults, ...options });
      if (!process.link.dead) this.checkers.exec.noteReport(process.link.actor, report);
      return report;
    });
    this.checkers.exec.noteCall(process.link.actor);
    return process;
  }

  /** Lets time pass until the process ends, and gives its result. */
  async finish<T>(process: Process<T>, limitMs = LONGEST_MS): Promise<T> {
    await this.until(() => process.over, limitMs);
    if (process.outcome?.status === 'fulfilled') return process.outcome.value;
    throw process.outcome?.reason ?? new Error(`${process.link.actor.name} was killed`);
  }

  apply(manifest: RawManifest, options?: Parameters<typeof apply>[2]): Promise<RunReport> {
    return this.finish(this.startApply(manifest, options));
  }

  plan(manifest: RawManifest): Promise<Plan> {
    return this.finish(this.start(manifest.name, (services) => plan(services, parseManifest(manifest, 'manifest'))));
  }

  abort(name: string): Promise<RunReport> {
    return this.finish(this.startAbort(name));
  }

  retry(name: string, nodes?: string[]): Promise<RunReport> {
    this.checkers.once.ask(name, nodes ?? this.checkers.once.troubled(name));
    this.checkers.local.ask(nodes);
    this.checkers.data.giveUp(nodes);
    this.checkers.harm.retry(name, nodes);
    return this.finish(this.start(name, (services) => retry(services, name, nodes)));
  }

  release(name: string, options: Parameters<typeof release>[2] = {}): Promise<RunReport> {
    this.checkers.once.ask(name, options.nodes ?? this.checkers.once.troubled(name));
    this.checkers.local.ask(options.nodes);
    this.checkers.data.giveUp(options.nodes);
    this.checkers.noWorse.release(name, options.nodes);
    this.checkers.harm.release(name, options.nodes, options.done ?? false);
    return this.finish(this.start(name, (services) => release(services, name, options)));
  }

  pause(name: string): Promise<RunReport> {
    return this.finish(this.start(name, (services) => pause(services, name)));
  }

  resume(name: string): Promise<RunReport> {
    this.checkers.gates.noteResume(name);
    return this.finish(this.start(name, (services) => resume(services, name)));
  }

  status(name?: string): Promise<Status> {
    return this.finish(this.start(name ?? 'status', (services) => status(services, name)));
  }

  async pass(ms: number): Promise<void> {
    await this.world.time.until(() => false, ms);
  }

  async until(condition: () => unknown, limitMs = LONGEST_MS): Promise<void> {
    if (await this.world.time.until(() => Boolean(condition()), limitMs)) return;
    const waits = this.processes
      .filter(({ over }) => !over)
      .map(({ link, events }) => `${link.actor.name}: ${events.map(describeEvent).findLast(Boolean)}`);
    throw new Error(`Still waiting after ${limitMs / 1000} s for ${condition}; ${waits.join('; ')}`);
  }

  private say(text: string | undefined, prefix = ''): void {
    const seconds = ((this.world.time.now - this.began) / 1000).toFixed(3).padStart(9);
    if (text) this.options.trace?.(`${seconds}  ${prefix}${text}`);
  }
}
