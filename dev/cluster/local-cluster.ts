import { randomUUID } from 'node:crypto';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { cleanEnv, DEFAULT_NOMAD_VERSION, type Env, toolchain } from '../toolchain';
import type { AllocationStub, Api, NodeStub } from './api';
import { LocalConsul } from './consul';
import { Client, Machine } from './machine';
import { type AgentSettings, clientConfig, hostVolumeConfig, serverConfig } from './nomad-config';
import type { ClientOptions, ClusterOptions } from './options';
import { freePort } from './ports';
import { purgeJobs, purgeVariables, reopenNodes } from './reset';
import { createScratch } from './scratch';
import { halt } from './sweep';
import { type Certificates, createCertificates, MAX_CLIENTS } from './tls';
import { waitFor } from './wait';

/** Real Nomad, and optionally Consul, on loopback. It is removed by `stop()`, or when this process ends in any way. */
export class LocalCluster {
  readonly servers: Machine[] = [];
  readonly clients: Client[] = [];
  readonly nomadVersion: string;
  readonly region: string;
  /** Nomad's management token, if ACLs are on. */
  token?: string;
  tls?: Certificates;
  consul?: LocalConsul;

  private readonly scratch = createScratch('nomad-cluster-');
  private clientsEver = 0;
  private firstClients = 0;

  private constructor(private readonly options: ClusterOptions) {
    this.nomadVersion = options.nomadVersion ?? DEFAULT_NOMAD_VERSION;
    this.region = options.region ?? 'global';
  }

  static async start(options: ClusterOptions = {}): Promise<LocalCluster> {
    const cluster = new LocalCluster(options);
    try {
      await cluster.boot();
      return cluster;
    } catch (error) {
      await cluster.stop();
      throw error;
    }
  }

  /** A folder that is removed with the cluster. */
  get dir(): string {
    return this.scratch.dir;
  }

  get address(): string {
    return this.entry.address;
  }

  /** A whole environment for a child process, with this cluster in place of any that the user has configured. */
  get env(): Env {
    const { tls, token } = this;
    return {
      ...cleanEnv(),
      NOMAD_ADDR: this.address,
      ...(token && { NOMAD_TOKEN: token }),
      ...(tls && { NOMAD_CACERT: tls.ca, NOMAD_CLIENT_CERT: tls.cli.cert, NOMAD_CLIENT_KEY: tls.cli.key }),
      ...this.consul?.env,
    };
  }

  readonly api: Api = (...args) => this.entry.api(...args);

  /** The Consul server's API. A node's own agent is at `client(name).consul`. */
  readonly consulApi: Api = (...args) => this.requireConsul().server.api(...args);

  client(name: string): Client {
    const client = this.clients.find((candidate) => candidate.name === name);
    if (!client) throw new Error(`No client is named ${name}; there are ${this.clients.map((c) => c.name).join(', ')}`);
    return client;
  }

  /** The folder of a node's host volume. */
  volume(node: string, name: string): string {
    return join(this.dir, 'volumes', node, name);
  }

  nodes(): Promise<NodeStub[]> {
    return this.api('/v1/nodes');
  }

  allocations(): Promise<AllocationStub[]> {
    return this.api('/v1/allocations?namespace=*');
  }

  async setEligible(name: string, eligible: boolean): Promise<void> {
    await this.api(`/v1/node/${this.client(name).id}/eligibility`, {
      Eligibility: eligible ? 'eligible' : 'ineligible',
    });
  }

  /** Returns the secret of a new Nomad token with this policy, in HCL. */
  async createToken(policy: string): Promise<string> {
    const Name = `policy-${randomUUID()}`;
    await this.api(`/v1/acl/policy/${Name}`, { Name, Rules: policy });
    return (await this.api<{ SecretID: string }>('/v1/acl/token', { Type: 'client', Policies: [Name] })).SecretID;
  }

  createConsulToken(policy: string): Promise<string> {
    return this.requireConsul().createToken(policy);
  }

  async addClient(own: ClientOptions = {}): Promise<Client> {
    const client = await this.createClient(own);
    await this.startAgent(client.name);
    return client;
  }

  /** Ends the Nomad agent alone; its tasks run on. Only a graceful stop triggers `drain_on_shutdown`. */
  async stopAgent(name: string, { graceful = true } = {}): Promise<void> {
    await this.client(name).agent.stop(graceful ? 'SIGINT' : 'SIGKILL');
  }

  async restartAgent(name: string, { graceful = true } = {}): Promise<void> {
    await this.stopAgent(name, { graceful });
    await this.startAgent(name);
  }

  /** Kills the node's agents and tasks at once. */
  async powerCut(name: string): Promise<void> {
    const client = this.client(name);
    await halt(client.dir);
    await Promise.all([client.agent.stop(), client.consul?.agent.stop()]);
  }

  /** Starts whichever of the node's agents are not running. With `wipe`, it returns as a new node of the same name. */
  async startAgent(name: string, { wipe = false } = {}): Promise<void> {
    const client = this.client(name);
    if (wipe) {
      await this.powerCut(name);
      rmSync(join(client.dir, 'data'), { recursive: true, force: true });
    }
    // Nomad looks for Consul at its start, and then only rarely.
    if (client.consul) await this.requireConsul().join(client.consul, name);
    client.agent.start();
    await client.agent.until(`${name} to be ready`, async () => {
      // After a quick restart the servers still call the node ready, so ask the agent too.
      if (!client.agent.log.includes('node registration complete')) return false;
      type Node = NodeStub & { Drivers: { raw_exec?: { Healthy: boolean; HealthDescription: string } } | null };
      const node = await this.api<Node>(`/v1/node/${client.id}`);
      const driver = node.Drivers?.raw_exec;
      return node.Status === 'ready' && (driver?.Healthy || driver?.HealthDescription === 'disabled');
    });
    // With ACLs, Nomad 1.6 may ask for its allocations before it has registered. Refused, it backs off.
    if (/error querying node allocations.*Permission denied/.test(client.agent.log)) {
      await this.restartAgent(name, { graceful: false });
    }
  }

  /** Kills the leader without waiting for a successor. The first time, of three servers it is not the one at `address`. */
  async killLeader(): Promise<Machine> {
    const leader = await waitFor('a leader', async () => {
      const address = await this.api<string>('/v1/status/leader');
      return this.servers.find((server) => address.endsWith(`:${server.ports.rpc}`));
    });
    await leader.agent.stop();
    return leader;
  }

  /** Starts any server that is not running, and waits for a leader. */
  async startServers(): Promise<void> {
    await startServers(this.servers);
  }

  /** Brings the cluster back to how it started, much faster than a new one. Namespaces, tokens and volumes stay. */
  async reset(): Promise<void> {
    await this.startServers();
    if (this.consul) await this.consul.join(this.consul.server, 'consul-server');
    await Promise.all(this.clients.map(({ name }) => this.startAgent(name)));
    await purgeJobs(this.api);
    for (const added of this.clients.splice(this.firstClients)) {
      await added.consul?.agent.stop('SIGINT');
      await halt(added.dir);
    }
    await purgeVariables(this.api);
    await reopenNodes(this.api, this.clients);
  }

  async stop(): Promise<void> {
    await this.scratch.remove();
  }

  private get entry(): Machine {
    const [first] = this.servers;
    if (!first) throw new Error('The cluster has not started');
    return first;
  }

  private requireConsul(): LocalConsul {
    if (!this.consul) throw new Error('This cluster has no Consul; start it with { consul: true }');
    return this.consul;
  }

  private async boot(): Promise<void> {
    const { acl = false, clients = 3, consul, tls } = this.options;
    if (tls) this.tls = createCertificates(toolchain.nomad(this.nomadVersion), join(this.dir, 'tls'), this.region);
    [this.consul] = await Promise.all([
      consul ? LocalConsul.start(this.dir, acl, this.tls) : undefined,
      this.bootServers(),
    ]);
    // A client that finds no leader backs off for many seconds, so they start last.
    const each = typeof clients === 'number' ? Array.from({ length: clients }, () => ({})) : clients;
    for (const own of each) await this.createClient(own);
    this.firstClients = this.clients.length;
    await Promise.all(this.clients.map(({ name }) => this.startAgent(name)));
  }

  private async bootServers(): Promise<void> {
    const count = this.options.servers ?? 1;
    const all = await Promise.all(Array.from({ length: count }, (_, i) => this.settings(`server-${i + 1}`)));
    for (const settings of all) {
      const peers = all.filter((other) => other !== settings).map(({ ports }) => `127.0.0.1:${ports.serf}`);
      const configs = [serverConfig(settings, Math.min(count, 2), peers), this.options.serverConfig];
      if (this.options.serversAreClients) {
        const servers = all.map(({ ports }) => `127.0.0.1:${ports.rpc}`);
        const host = new Client(
          settings,
          [clientConfig(settings, {}, servers, ++this.clientsEver), ...configs],
          () => this.token,
        );
        this.servers.push(host);
        this.clients.push(host);
      } else this.servers.push(new Machine(settings, configs, () => this.token));
    }
    // The other two elect a leader before the server at `address` joins, so that it survives killLeader().
    await startServers(this.servers.slice(1));
    await this.startServers();
    if (this.options.acl) this.token = (await this.api<{ SecretID: string }>('/v1/acl/bootstrap', {})).SecretID;
    await waitFor('every server to have a vote', async () => {
      const raft = await this.api<{ Servers: { Voter: boolean }[] }>('/v1/operator/raft/configuration');
      return raft.Servers.filter((server) => server.Voter).length === count;
    });
  }

  private async createClient(own: ClientOptions): Promise<Client> {
    const index = ++this.clientsEver;
    if (index > MAX_CLIENTS) throw new Error(`A local cluster has addresses for ${MAX_CLIENTS} clients`);
    const defaults = this.options.clientDefaults;
    const options = { ...defaults, ...own, meta: { ...defaults?.meta, ...own.meta } };
    const base = await this.settings(options.name ?? `node-${this.clients.length + 1}`, `client-${index}`);
    const consul = this.consul?.createAgent(base.name, base.dir, index);
    const settings = {
      ...base,
      consul: consul && { address: new URL(consul.address).host, token: this.consul?.token },
    };
    const servers = this.servers.map(({ ports }) => `127.0.0.1:${ports.rpc}`);
    const volumes = (options.hostVolumes ?? []).map((name) => {
      const path = this.volume(base.name, name);
      mkdirSync(path, { recursive: true });
      return hostVolumeConfig(name, path);
    });
    const configs = [clientConfig(settings, options, servers, index), options.config, ...volumes];
    const client = new Client(settings, configs, () => this.token, consul);
    this.clients.push(client);
    return client;
  }

  private async settings(name: string, folder = name): Promise<AgentSettings> {
    return {
      name,
      dir: join(this.dir, folder),
      version: this.nomadVersion,
      region: this.region,
      ports: { http: await freePort(), rpc: await freePort(), serf: await freePort() },
      acl: this.options.acl ?? false,
      tls: this.tls,
    };
  }
}

async function startServers(servers: readonly Machine[]): Promise<void> {
  for (const { agent } of servers) agent.start();
  for (const { agent, api, name } of servers)
    await agent.until(`${name} to see a leader`, () => api('/v1/status/leader'));
}
