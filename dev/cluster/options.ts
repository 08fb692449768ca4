export interface ClientOptions {
  /** @default node-1, node-2 and so on */
  readonly name?: string;
  readonly meta?: Readonly<Record<string, string>>;
  /** @default 'dc1' */
  readonly datacenter?: string;
  /** @default 'default' */
  readonly nodePool?: string;
  readonly nodeClass?: string;
  /** In MHz. @default 4000 */
  readonly cpu?: number;
  /** In MB. @default 4096 */
  readonly memory?: number;
  /** The names of its host volumes. Each is a folder of its own, at `cluster.volume(node, name)`. */
  readonly hostVolumes?: readonly string[];
  /** Agent configuration in HCL, merged over the rest, such as `client { drain_on_shutdown { deadline = "5s" } }`. */
  readonly config?: string;
}

export interface ClusterOptions {
  /** @default '1.11.3' */
  readonly nomadVersion?: string;
  /** @default 1 */
  readonly servers?: 1 | 3;
  /** Each server's agent is a client too, ahead of the other clients. @default false */
  readonly serversAreClients?: boolean;
  /** How many clients, or the options of each. @default 3 */
  readonly clients?: number | readonly ClientOptions[];
  /** Options for every client, below its own. */
  readonly clientDefaults?: ClientOptions;
  /** Agent configuration in HCL, merged over that of each server. */
  readonly serverConfig?: string;
  /** @default 'global' */
  readonly region?: string;
  /** Start a Consul server, and a Consul agent for each client. @default false */
  readonly consul?: boolean;
  /** Deny by default in Nomad and Consul; `env` and the APIs carry management tokens. @default false */
  readonly acl?: boolean;
  /** Require mutual TLS in Nomad and Consul. @default false */
  readonly tls?: boolean;
}
