import { join } from 'node:path';
import semver from 'semver';
import type { ClientOptions } from './options';
import { ownPorts } from './ports';
import type { Certificates } from './tls';

export interface AgentSettings {
  readonly name: string;
  readonly dir: string;
  readonly version: string;
  readonly region: string;
  readonly ports: { readonly http: number; readonly rpc: number; readonly serf: number };
  readonly acl: boolean;
  readonly tls?: Certificates;
  readonly consul?: { readonly address: string; readonly token?: string };
}

const quote = (value: unknown): string => JSON.stringify(value);

export function serverConfig(agent: AgentSettings, expect: number, serfPeers: string[]): string {
  return `${commonConfig(agent, 'server')}
server {
  enabled                = true
  bootstrap_expect       = ${expect}
  num_schedulers         = 2
  min_heartbeat_ttl      = "2s"
  heartbeat_grace        = "3s"
  failover_heartbeat_ttl = "30s"
  ${serfPeers.length > 0 ? `server_join { retry_join = ${quote(serfPeers)}, retry_interval = "1s" }` : ''}
}
autopilot {
  server_stabilization_time = "1s"
  cleanup_dead_servers      = false
}
`;
}

export function clientConfig(agent: AgentSettings, client: ClientOptions, servers: string[], index: number): string {
  // By default a client probes cloud metadata addresses, Vault, Consul and Docker.
  const denied = ['env_aws', 'env_gce', 'env_azure', 'env_digitalocean', 'vault', ...(agent.consul ? [] : ['consul'])];
  // All clients share one address, so each hands out ports from a range of its own.
  const [firstPort, lastPort] = ownPorts(20_000 + index * 200, 200);
  const meta = Object.entries(client.meta ?? {}).map(([key, value]) => `${quote(key)} = ${quote(value)}`);
  // Before 1.7, a client that starts as root removes the control groups it does not know, and kills their tasks.
  const sharesCgroupsBadly = semver.lt(agent.version, '1.7.0');

  return `${commonConfig(agent, 'client')}
datacenter = ${quote(client.datacenter ?? 'dc1')}
client {
  enabled           = true
  servers           = ${quote(servers)}
  node_pool         = ${quote(client.nodePool ?? 'default')}
  node_class        = ${quote(client.nodeClass ?? '')}
  network_interface = ${quote(process.platform === 'darwin' ? 'lo0' : 'lo')}
  cpu_total_compute = ${client.cpu ?? 4000}
  memory_total_mb   = ${client.memory ?? 4096}
  min_dynamic_port  = ${firstPort}
  max_dynamic_port  = ${lastPort}

  # A nearly full disk must not make the logs of finished tasks vanish.
  gc_disk_usage_threshold  = 100
  gc_inode_usage_threshold = 100

  meta {
    ${meta.join('\n    ')}
  }
  options {
    "fingerprint.denylist" = ${quote(denied.join(','))}
    "driver.allowlist"     = "raw_exec"
  }
}
plugin "raw_exec" {
  config {
    enabled = true
    ${sharesCgroupsBadly ? 'no_cgroups = true' : ''}
  }
}
`;
}

export function hostVolumeConfig(name: string, path: string): string {
  return `client { host_volume ${quote(name)} { path = ${quote(path)} } }`;
}

function commonConfig(agent: AgentSettings, role: 'server' | 'client'): string {
  const { http, rpc, serf } = agent.ports;
  return `name                 = ${quote(agent.name)}
region               = ${quote(agent.region)}
data_dir             = ${quote(join(agent.dir, 'data'))}
bind_addr            = "127.0.0.1"
disable_update_check = true
leave_on_interrupt   = ${role === 'client'}
ports { http = ${http}, rpc = ${rpc}, serf = ${serf} }
advertise { http = "127.0.0.1:${http}", rpc = "127.0.0.1:${rpc}", serf = "127.0.0.1:${serf}" }
telemetry { collection_interval = "30s" }
acl { enabled = ${agent.acl} }
${consulBlock(agent)}
${agent.tls ? tlsBlock(agent.tls, role) : ''}`;
}

function consulBlock({ consul, tls, dir }: AgentSettings): string {
  // Without an address Nomad would talk to whichever Consul the machine runs, so it gets a socket that is not there.
  const lines = [`address = ${quote(consul?.address ?? `unix://${join(dir, 'no-consul.sock')}`)}`];
  if (consul?.token) lines.push(`token = ${quote(consul.token)}`);
  if (consul && tls) {
    lines.push('ssl = true', `ca_file = ${quote(tls.ca)}`);
    lines.push(`cert_file = ${quote(tls.client.cert)}`, `key_file = ${quote(tls.client.key)}`);
  }
  return `consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
  ${lines.join('\n  ')}
}`;
}

function tlsBlock(tls: Certificates, role: 'server' | 'client'): string {
  return `tls {
  http                   = true
  rpc                    = true
  verify_server_hostname = true
  verify_https_client    = true
  ca_file                = ${quote(tls.ca)}
  cert_file              = ${quote(tls[role].cert)}
  key_file               = ${quote(tls[role].key)}
}`;
}
