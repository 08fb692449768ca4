import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';
import { cleanEnv } from '../toolchain';

export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** File paths. Nomad and Consul share the authority and the certificates. */
export interface Certificates {
  readonly ca: string;
  readonly server: KeyPair;
  readonly client: KeyPair;
  readonly cli: KeyPair;
}

export const MAX_CLIENTS = 60;

/** The loopback address of a client's Consul agent. Index 0 is the Consul server. */
export function consulHost(index: number): string {
  return `127.0.0.${index + 1}`;
}

export function createCertificates(nomad: string, dir: string, region: string): Certificates {
  mkdirSync(dir);
  const tls = (...args: string[]): void =>
    void execaSync(nomad, ['tls', ...args], { cwd: dir, env: cleanEnv(), extendEnv: false });
  const issue = (role: string, ...extra: string[]): KeyPair => {
    tls('cert', 'create', `-${role}`, `-region=${region}`, ...extra);
    return { cert: join(dir, `${region}-${role}-nomad.pem`), key: join(dir, `${region}-${role}-nomad-key.pem`) };
  };
  const hosts = Array.from({ length: MAX_CLIENTS }, (_, i) => `-additional-ipaddress=${consulHost(i + 1)}`);

  tls('ca', 'create');
  return {
    ca: join(dir, 'nomad-agent-ca.pem'),
    server: issue('server', '-additional-dnsname=server.dc1.consul'),
    client: issue('client', ...hosts),
    cli: issue('cli'),
  };
}
