import { ApiAnswer, dispatch, Silence, type Route } from './api';
import { consulRoutes } from './consul';
import type { ActionAnswer } from './hosts/actions';
import { commitNode, heartbeat } from './nomad/nodes';
import { nomadRoutes } from './nomad/routes';
import { outageOf } from './nomad/servers';
import { Store } from './nomad/store';
import { traitsOf, type Trait } from './nomad/versions';
import { Random } from './random';
import {
  hasEnded,
  Refusal,
  type Act,
  type ActionRun,
  type Actor,
  type Alloc,
  type Fact,
  type LocalAct,
  type Node,
  type SideRun,
} from './state';
import { VirtualTime } from './time';

/** Names that no resolver knows: nothing here opens a socket. */
export const NOMAD_ADDRESS = 'http://nomad.invalid:4646';
export const CONSUL_ADDRESS = 'http://consul.invalid:8500';

/** The least and the most that things take, in milliseconds. */
const DELAYS = {
  network: [1, 5],
  stream: [1, 20],
  scheduler: [5, 60],
  client: [10, 80],
  report: [50, 200],
  gate: [50, 500],
  drainer: [100, 1000],
  catalog: [10, 300],
} satisfies Record<string, [number, number]>;

export type Delay = keyof typeof DELAYS;

export interface NodeOptions {
  readonly name?: string;
  readonly datacenter?: string;
  readonly nodePool?: string;
  readonly nodeClass?: string;
  readonly meta?: Readonly<Record<string, string>>;
  readonly attributes?: Readonly<Record<string, string>>;
  readonly hostVolumes?: readonly string[];
  readonly cpu?: number;
  readonly memory?: number;
  readonly rebootMs?: number;
  readonly drainOnShutdownMs?: number;
  readonly docker?: boolean;
  readonly server?: boolean;
  readonly volatile?: boolean;
}

export interface WorldOptions {
  readonly seed?: number;
  /** @default '1.11.3' */
  readonly version?: string;
  readonly startTime?: number;
}

/** One Nomad region with its machines and its Consul. */
export class World {
  readonly time: VirtualTime;
  readonly random: Random;
  readonly store = new Store();
  readonly version: string;
  /** It behaves as Nomad 1.6 does, where that differs. */
  readonly legacy: boolean;
  readonly traits: ReadonlySet<Trait>;

  readonly delays: Record<Delay, [number, number]> = { ...DELAYS };
  /** Misbehaviour that real clusters show only at times. */
  readonly quirks = { forgetsSystemJobs: false, updateSpoilsHealth: false, shutdownSignalsTasks: false };
  heartbeatMs = 20_000;
  shutdownMs = 3000;
  diskCopyMs = 2000;
  /** Cuts pages short, so that a small cluster has several. */
  largestPage = Infinity;
  /** Whether a workload fails its checks from the start. */
  startsSick: (alloc: Alloc) => boolean = () => false;
  /** What a stage (`job`, `when`, `reboot` or `verify`) does on a node, if not what its text says. */
  scriptOn: (node: Node, stage: string) => string | undefined = () => undefined;
  /** How a job's action goes in a copy, if it does not just pass. */
  actionOn: (alloc: Alloc, name: string) => ActionAnswer | undefined = () => undefined;
  /** The capabilities that the token lacks. */
  readonly denied = new Set<'alloc-exec' | 'read-fs' | 'list-jobs' | 'events'>();

  /** The latest node of each name. */
  readonly machines = new Map<string, Node>();
  readonly acts: Act[] = [];
  readonly actions: ActionRun[] = [];
  /** The scripts that may run beside a node's work, as they started. */
  readonly sideRuns: SideRun[] = [];
  /** Since when each of the policy's checks has failed, by its name. */
  readonly failingChecks = new Map<string, number>();
  readonly localActs: LocalAct[] = [];
  readonly localProcesses = new Set<number>();
  readonly observers: ((fact: Fact) => void)[] = [];
  readonly atGate = new Map<string, Set<Alloc>>();
  readonly unreported = new Map<Node, Set<Alloc>>();
  readonly claims = new Map<string, { holder: Alloc; waiting: Set<Alloc> }>();
  readonly catalogMaintenance = new Map<string, string>();
  /** The names of the nodes whose Consul agent has died. */
  readonly withoutConsul = new Set<string>();
  drainerDue = false;
  /** The nodes whose agents are servers too. Without any, there is one server apart. */
  readonly servers: Node[] = [];
  leader?: Node;
  /** The node whose agent the executor talks to, if it is one. */
  entry?: Node;

  private readonly byAddress = new Map<string, Node>();
  private readonly nomad: Route[] = nomadRoutes(this);
  private readonly consul: Route[] = consulRoutes(this);

  constructor({ seed = 1, version = '1.11.3', startTime = Date.UTC(2026, 0, 5, 12) }: WorldOptions = {}) {
    this.time = new VirtualTime(startTime);
    this.random = new Random(seed);
    this.version = version;
    this.legacy = version.startsWith('1.6.');
    this.traits = traitsOf(version);
  }

  delay(kind: Delay): number {
    return this.random.between(...this.delays[kind]);
  }

  tell(fact: Fact): void {
    for (const observe of this.observers) observe(fact);
  }

  note(text: string): void {
    this.tell({ type: 'note', text });
  }

  node(name: string): Node {
    const node = this.machines.get(name);
    if (!node) throw new Error(`No node is named ${name}`);
    return node;
  }

  nodeAt(address: string): Node | undefined {
    return this.byAddress.get(address);
  }

  addNode(options: NodeOptions = {}): Node {
    const number = this.byAddress.size + 1;
    const { name = `node-${number}`, datacenter = 'dc1', nodePool = 'default', nodeClass = '' } = options;
    const { cpu = 4000, memory = 4096, hostVolumes = [], rebootMs = 40_000, drainOnShutdownMs } = options;
    const { docker, server = false, volatile = false } = options;
    const address = `host-${number}.invalid`;
    const attributes = {
      'nomad.version': this.version,
      'consul.version': '1.7.3',
      'unique.consul.name': name,
      'unique.network.ip-address': address,
      'kernel.name': 'linux',
      ...options.attributes,
    };
    const node: Node = {
      ...{ kind: 'node', id: this.random.uuid(), name, datacenter, pool: nodePool, nodeClass, cpu, memory },
      ...{ meta: { ...options.meta }, attributes, hostVolumes, status: 'down', eligible: true },
      ...{ createIndex: 0, modifyIndex: 0, live: new Set(), used: { cpu: 0, memory: 0 }, allocs: new Set() },
      host: {
        address,
        powered: true,
        agent: 'up',
        boots: 1,
        rebootMs,
        drainOnShutdownMs,
        runs: new Set(),
        volumes: new Map(),
        ...{ docker: docker || undefined, server, volatile, startedAt: 0 },
      },
    };
    if (server) this.servers.push(node);
    this.machines.set(name, node);
    this.byAddress.set(address, node);
    heartbeat(this, node);
    return node;
  }

  /** The servers see it only when the client next registers. `null` removes a key. */
  setMeta(node: Node, meta: Readonly<Record<string, string | null>>): void {
    this.time.after(this.delay('drainer'), () => {
      for (const [key, value] of Object.entries(meta)) {
        if (value === null) delete node.meta[key];
        else node.meta[key] = value;
      }
      commitNode(this, 'NodeRegistration', node);
    });
  }

  /** A forced collection. A job that still wants them keeps the record of finished batch work. */
  collectGarbage(): void {
    for (const alloc of this.store.allocs.values()) {
      if (hasEnded(alloc) && !(alloc.spec.Type === 'batch' && alloc.desired === 'run')) this.store.forget(alloc);
    }
  }

  /** Applies one request. Gives nothing if it hangs, and `refused` if nobody listens at that address. */
  handle(method: string, url: string, body: string | undefined, by: Actor): ApiAnswer | 'refused' | undefined {
    const [, host = '', port, path = '', query] = /^https?:\/\/([^:/]+):?(\d*)([^?]*)\??(.*)$/.exec(url) ?? [];
    if (this.nodeAt(host)?.host.powered === false) return 'refused';
    const outage = port === '8500' ? undefined : outageOf(this);
    if (outage) return outage === 'refused' ? outage : new ApiAnswer(500, 'No cluster leader');
    const request = { method, host, path, query: new URLSearchParams(query), body: body ? JSON.parse(body) : {}, by };
    if ((request.query.get('region') ?? 'global') !== 'global') return new ApiAnswer(500, 'No path to region');
    try {
      return dispatch(port === '8500' ? this.consul : this.nomad, request);
    } catch (error) {
      if (error instanceof Refusal) return new ApiAnswer(error.status, error.message);
      if (error instanceof Silence) return undefined;
      throw error;
    }
  }
}
