import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Env, toolchain } from '../toolchain';
import { Agent } from './agent';
import { type Api, createApi } from './api';
import { freePort } from './ports';
import { type Certificates, consulHost } from './tls';

export interface ConsulAgent {
  readonly agent: Agent;
  readonly address: string;
  readonly api: Api;
}

/** A Consul server and its agents. As on real machines, each has its own address and all use the same ports. */
export class LocalConsul {
  readonly server: ConsulAgent;

  private constructor(
    dir: string,
    private readonly ports: { readonly api: number; readonly serf: number; readonly rpc: number },
    /** The management token, if ACLs are on. */
    readonly token: string | undefined,
    private readonly tls: Certificates | undefined,
  ) {
    this.server = this.createAgent('consul-server', join(dir, 'consul-server'), 0);
  }

  static async start(dir: string, acl: boolean, tls?: Certificates): Promise<LocalConsul> {
    const ports = { api: await freePort(), serf: await freePort(), rpc: await freePort() };
    const consul = new LocalConsul(dir, ports, acl ? randomUUID() : undefined, tls);
    await consul.join(consul.server, 'consul-server');
    return consul;
  }

  get env(): Env {
    return {
      CONSUL_HTTP_ADDR: this.server.address,
      ...(this.token && { CONSUL_HTTP_TOKEN: this.token }),
      ...(this.tls && {
        CONSUL_CACERT: this.tls.ca,
        CONSUL_CLIENT_CERT: this.tls.cli.cert,
        CONSUL_CLIENT_KEY: this.tls.cli.key,
      }),
    };
  }

  createAgent(name: string, dir: string, index: number): ConsulAgent {
    const file = join(dir, 'consul.json');
    const agent = new Agent(dir, 'consul', toolchain.program('consul'), [`-config-file=${file}`]);
    writeFileSync(file, JSON.stringify(this.config(name, dir, index), null, 2));
    const address = `${this.tls ? 'https' : 'http'}://${consulHost(index)}:${this.ports.api}`;
    return { agent, address, api: createApi(address, () => this.token, this.tls) };
  }

  /** Starts the agent unless it runs, and waits until the catalog has it as alive. */
  async join({ agent, api }: ConsulAgent, name: string): Promise<void> {
    agent.start();
    await agent.until(`${name} to join Consul`, async () => {
      const checks = await api<{ CheckID: string; Status: string }[]>(`/v1/health/node/${encodeURIComponent(name)}`);
      return checks.some((check) => check.CheckID === 'serfHealth' && check.Status === 'passing');
    });
  }

  /** Returns the secret of a new token with these rules, in HCL. */
  async createToken(rules: string): Promise<string> {
    const { ID } = await this.server.api<{ ID: string }>('/v1/acl/policy', { Name: randomUUID(), Rules: rules });
    return (await this.server.api<{ SecretID: string }>('/v1/acl/token', { Policies: [{ ID }] })).SecretID;
  }

  private config(name: string, dir: string, index: number): object {
    const { tls, token, ports } = this;
    const server = index === 0;
    return {
      node_name: name,
      data_dir: join(dir, 'consul'),
      bind_addr: consulHost(index),
      client_addr: consulHost(index),
      advertise_addr: consulHost(index),
      disable_update_check: true,
      disable_host_node_id: true,
      ports: {
        http: tls ? -1 : ports.api,
        https: tls ? ports.api : -1,
        serf_lan: ports.serf,
        server: ports.rpc,
        serf_wan: -1,
        dns: -1,
        grpc: -1,
      },
      ...(server
        ? { server, bootstrap_expect: 1, performance: { raft_multiplier: 1 } }
        : { retry_join: [`${consulHost(0)}:${ports.serf}`], retry_interval: '1s' }),
      ...(token && {
        primary_datacenter: 'dc1',
        acl: { enabled: true, default_policy: 'deny', tokens: { agent: token, ...(server && { master: token }) } },
      }),
      ...(tls && {
        ca_file: tls.ca,
        cert_file: (server ? tls.server : tls.client).cert,
        key_file: (server ? tls.server : tls.client).key,
        verify_incoming: true,
        verify_outgoing: true,
        verify_server_hostname: true,
      }),
    };
  }
}
