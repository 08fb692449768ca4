import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { toolchain } from '../toolchain';
import { Agent } from './agent';
import { type Api, createApi } from './api';
import type { ConsulAgent } from './consul';
import type { AgentSettings } from './nomad-config';

/** A folder that stands for one host, and the Nomad agent on it. */
export class Machine {
  readonly name: string;
  readonly dir: string;
  readonly ports: AgentSettings['ports'];
  /** The URL of this agent's own HTTP API. */
  readonly address: string;
  readonly api: Api;
  readonly agent: Agent;

  constructor(
    settings: AgentSettings,
    configs: readonly (string | undefined)[],
    token: () => string | undefined,
    readonly consul?: ConsulAgent,
  ) {
    ({ name: this.name, dir: this.dir, ports: this.ports } = settings);
    this.address = `${settings.tls ? 'https' : 'http'}://127.0.0.1:${this.ports.http}`;
    this.api = createApi(this.address, token, settings.tls);

    const files = configs.flatMap((text, i) => (text ? [{ text, path: join(this.dir, `nomad-${i}.hcl`) }] : []));
    const args = files.map(({ path }) => `-config=${path}`);
    this.agent = new Agent(this.dir, 'nomad', toolchain.nomad(settings.version), args);
    for (const { path, text } of files) writeFileSync(path, text);
  }
}

export class Client extends Machine {
  /** The node's ID, which changes when its state is wiped. */
  get id(): string {
    return readFileSync(join(this.dir, 'data', 'client', 'client-id'), 'utf8').trim();
  }
}
