// What users write. Each schema beside this file is checked against its type here.

/** One value, or a list of which any may match. */
export type Values = string | readonly string[];

/** Every criterion that is given must match; a list means any of. */
export interface NodeSelector {
  /**
   * Selects every node.
   * @default false
   */
  readonly all?: boolean;
  /**
   * Globs on the node's name.
   * @default - any name
   */
  readonly names?: readonly string[];
  /**
   * Full IDs, or prefixes that only one node has.
   * @default - any ID
   */
  readonly ids?: readonly string[];
  /** @default - any datacenter */
  readonly datacenters?: readonly string[];
  /** @default - any pool */
  readonly nodePools?: readonly string[];
  /** @default - any class */
  readonly nodeClasses?: readonly string[];
  /** @default - any meta */
  readonly meta?: Readonly<Record<string, Values>>;
  /**
   * Keys as `nomad node status -verbose` shows them, such as `os.name`.
   * @default - any attributes
   */
  readonly attributes?: Readonly<Record<string, Values>>;
  /**
   * A semver range, such as `<1.11.0`.
   * @default - any version
   */
  readonly nomadVersion?: string;
  /**
   * A Nomad filter expression on the node.
   * @default - none
   */
  readonly filter?: string;
  /**
   * Nodes to leave out.
   * @default - none
   */
  readonly exclude?: NodeSelector;
}

export interface NodeGroupProps extends NodeSelector {
  /**
   * Whether matching no node is fine before the first run. After it, that is always fine.
   * @default false
   */
  readonly allowEmpty?: boolean;
}

export type Weekday = 'mon' | 'tue' | 'wed' | 'thu' | 'fri' | 'sat' | 'sun';

export interface MaintenanceWindow {
  /**
   * The days on which the window opens; it may close on the next.
   * @default - every day
   */
  readonly days?: readonly Weekday[];
  /** Local time, such as `22:00`. */
  readonly start: string;
  /** Local time. At or before `start` means the next day. */
  readonly end: string;
  /**
   * An IANA name, such as `Europe/Berlin`.
   * @default 'UTC'
   */
  readonly timeZone?: string;
}

/** A period in which no node starts. */
export interface Blackout {
  /** A date such as `2026-12-24`, or a time such as `2026-12-24T18:00`. */
  readonly from: string;
  /** Likewise. A date includes the whole of that day. */
  readonly to: string;
  /**
   * An IANA name, such as `Europe/Berlin`.
   * @default 'UTC'
   */
  readonly timeZone?: string;
}

/** A query that passes while its result is empty, such as `ALERTS{alertstate="firing"}`. */
export interface PrometheusQuery {
  /** The server's URL, without `/api`. */
  readonly address: string;
  readonly query: string;
  /**
   * The name of the environment variable that holds a bearer token.
   * @default - no token
   */
  readonly tokenEnv?: string;
}

/** Something that must be well before each node starts, and at the end. Give one of `command`, `http` and `prometheus`. */
export interface CheckProps {
  readonly name: string;
  /**
   * How long it may fail before the run halts.
   * @default '15m'
   */
  readonly timeout?: string;
  /**
   * Runs by `sh -c` on the deploying machine. Exit code 0 passes.
   * @default - none
   */
  readonly command?: string;
  /**
   * A URL. A 2xx answer passes.
   * @default - none
   */
  readonly http?: string;
  /** @default - none */
  readonly prometheus?: PrometheusQuery;
}

/** Durations are strings such as `90s`, `1h30m` or `2d`. A job pattern is a glob on `job` or `namespace/job`. */
export interface DrainPolicyProps {
  /**
   * Nodes out at once: a number, `'all'`, or a share such as `'25%'` of the group at first start, rounded down
   * to at least 1.
   * @default 1
   */
  readonly maxUnavailable?: number | string;
  /**
   * The size of a smaller first wave.
   * @default 0
   */
  readonly canaryNodes?: number;
  /**
   * `'datacenter'`, `'meta.KEY'` or `'attr.KEY'`: a wave stays inside one value.
   * @default - waves mix freely
   */
  readonly topology?: string;
  /**
   * With `'waves'`, nodes go out together, and the next ones wait until all are back. With `'continuous'`, a node starts
   * as soon as `maxUnavailable` has a free slot and its services can spare their copies.
   * @default 'waves'
   */
  readonly strategy?: 'waves' | 'continuous';
  /**
   * Start a node's job while its replacements become healthy, and the next node while its system jobs prove themselves.
   * A sick replacement is then found later, so use it with `canaryNodes`.
   * @default false
   */
  readonly overlap?: boolean;
  /**
   * `'group'` also cordons the nodes that still wait, so that work moves once. `'auto'` does where that is safe.
   * `'brief'` cordons them only for the moment in which replacements are placed.
   * @default 'auto'
   */
  readonly cordon?: 'auto' | 'wave' | 'group' | 'brief';
  /**
   * Time for work to leave a cordoned wave by itself. `'forever'` never evicts.
   * @default '0s'
   */
  readonly grace?: string;
  /**
   * Time to empty a wave, counted after `grace`, or `'none'`.
   * @default '1h'
   */
  readonly deadline?: string;
  /**
   * `'force'` stops what is left at the deadline, and reports it.
   * @default 'halt'
   */
  readonly onDeadline?: 'halt' | 'force';
  /**
   * Stops everything at once, with no check of room or health.
   * @default false
   */
  readonly force?: boolean;
  /**
   * `true`, or patterns of the system jobs that stay on the node.
   * @default false
   */
  readonly ignoreSystemJobs?: boolean | readonly string[];
  /**
   * Starts the replacement first, for groups of count 1 or for all. Job meta `maintenance_surge` overrides it.
   * @default 'none'
   */
  readonly surge?: 'none' | 'singletons' | 'all';
  /**
   * Patterns of jobs that are never surged, whatever their meta says.
   * @default []
   */
  readonly neverSurge?: readonly string[];
  /**
   * Patterns of jobs that may run short until their node returns.
   * @default []
   */
  readonly allowUnplaced?: readonly string[];
  /**
   * Patterns of jobs whose health is not waited for.
   * @default []
   */
  readonly ignoreUnhealthy?: readonly string[];
  /**
   * Holds each node in Consul maintenance mode from when it is empty until it returns.
   * @default false
   */
  readonly consulMaintenance?: boolean;
  /**
   * Time between waves. Health is checked again after it.
   * @default '0s'
   */
  readonly waveInterval?: string;
  /**
   * Failed nodes that do not halt the run. They stay out, so it must be below `maxUnavailable`.
   * @default 0
   */
  readonly maxFailedNodes?: number;
  /**
   * When nodes may start: one window, or a list of them. At other times the run pauses.
   * @default - any time
   */
  readonly window?: MaintenanceWindow | readonly MaintenanceWindow[];
  /**
   * Periods in which no node starts, even inside a window. The run pauses.
   * @default []
   */
  readonly blackouts?: readonly Blackout[];
  /**
   * The run starts no wave after this long, and pauses.
   * @default - no limit
   */
  readonly maxDuration?: string;
  /**
   * No node starts while one of these fails or gives no answer.
   * @default []
   */
  readonly checks?: readonly CheckProps[];
  /**
   * Pauses the run after the canary nodes, or after each wave, until somebody runs `nomad-maintenance resume`.
   * @default 'none'
   */
  readonly approval?: 'none' | 'canary' | 'wave';
  /**
   * Adds a last pass that spreads out each service whose copies the run has bunched together.
   * @default false
   */
  readonly rebalance?: boolean;
}

export interface RebootOptions {
  /** @default 'systemctl reboot' */
  readonly command?: string;
  /**
   * A script whose success means that a reboot is needed.
   * @default - always
   */
  readonly when?: string;
  /**
   * Prints a value that changes with each boot.
   * @default 'cat /proc/sys/kernel/random/boot_id'
   */
  readonly bootIdCommand?: string;
  /** @default '15m' */
  readonly timeout?: string;
  /**
   * For `command` and `when`.
   * @default - 20 MHz, and 128 MB or with `when` 512 MB
   */
  readonly resources?: JobResources;
}

/** On a small node, the default memory shrinks so that all of the job fits. */
export interface JobResources {
  /**
   * In MHz.
   * @default - see the prop that takes it
   */
  readonly cpu?: number;
  /**
   * In MB. Under root, `raw_exec` kills a task that uses more.
   * @default - see the prop that takes it
   */
  readonly memory?: number;
}

/** Give exactly one of `script`, `scriptFile`, `jobspec` and `jobspecFile`. */
export interface MaintenanceJobProps {
  /**
   * Runs by its shebang, or else under `sh -e`.
   * @default - none
   */
  readonly script?: string;
  /** @default - none */
  readonly scriptFile?: string;
  /**
   * A batch or sysbatch job in HCL or JSON. It runs as sysbatch, on one node at a time.
   * @default - none
   */
  readonly jobspec?: string | Readonly<Record<string, unknown>>;
  /** @default - none */
  readonly jobspecFile?: string;
  /**
   * Values for the variables of an HCL jobspec.
   * @default {}
   */
  readonly variables?: Readonly<Record<string, unknown>>;
  /**
   * Job meta, and the parameters of a parameterized jobspec.
   * @default {}
   */
  readonly meta?: Readonly<Record<string, string>>;
  /**
   * For every task. Nomad expands its own `${...}` names in the values.
   * @default {}
   */
  readonly env?: Readonly<Record<string, string>>;
  /**
   * The driver of the script, `verify` and `reboot`. It must take `command` and `args`.
   * @default 'raw_exec'
   */
  readonly driver?: string;
  /** @default - the jobspec's, or else 'default' */
  readonly namespace?: string;
  /**
   * For the script. A jobspec states its own.
   * @default - 100 MHz and 1024 MB
   */
  readonly resources?: JobResources;
  /**
   * For the job, and again for each other script. It fails the node. A task on the node is left to run, and a script on the
   * deploying machine is ended.
   * @default '30m'
   */
  readonly timeout?: string;
  /**
   * A script that must pass, after any reboot, before the node returns.
   * @default - none
   */
  readonly verify?: string;
  /** @default - 50 MHz and 512 MB */
  readonly verifyResources?: JobResources;
  /** @default - no reboot */
  readonly reboot?: RebootOptions;
  /**
   * A script that runs while the node still serves. If it exits with 0, the node needs nothing and is not drained. Any
   * other code means that the job runs, but a code from 126 up fails the node.
   * @default - every node needs the job
   */
  readonly unless?: string;
  /**
   * A script that runs after `unless`, while the node still serves, such as a download. If it fails, the node fails
   * with nothing evicted.
   * @default - none
   */
  readonly prepare?: string;
  /**
   * How many nodes run `unless` or `prepare` at once.
   * @default 10
   */
  readonly aheadAtOnce?: number;
  /**
   * With `'executor'`, every script runs on the deploying machine, once for each node, with the hooks' environment.
   * @default 'node'
   */
  readonly runOn?: 'node' | 'executor';
  /**
   * Says that the script destroys the machine, and which new node takes its place. It needs `runOn: 'executor'`.
   * @default - the node itself comes back
   */
  readonly replacedBy?: NodeSelector;
}

/** Secrets are named here, never given. Whatever is left out comes from the usual environment variables. */
export interface ConnectionProps {
  /** @default - NOMAD_ADDR or CONSUL_HTTP_ADDR, or else the local agent */
  readonly address?: string;
  /**
   * The name of the environment variable that holds the token.
   * @default - NOMAD_TOKEN or CONSUL_HTTP_TOKEN
   */
  readonly tokenEnv?: string;
  /** @default - none, or CONSUL_HTTP_TOKEN_FILE */
  readonly tokenFile?: string;
  /**
   * The path of a PEM file.
   * @default - NOMAD_CACERT or CONSUL_CACERT
   */
  readonly caCert?: string;
  /**
   * The path of a folder of PEM files.
   * @default - NOMAD_CAPATH or CONSUL_CAPATH
   */
  readonly caPath?: string;
  /**
   * The path of a PEM file.
   * @default - NOMAD_CLIENT_CERT or CONSUL_CLIENT_CERT
   */
  readonly clientCert?: string;
  /**
   * The path of a PEM file.
   * @default - NOMAD_CLIENT_KEY or CONSUL_CLIENT_KEY
   */
  readonly clientKey?: string;
  /** @default - NOMAD_TLS_SERVER_NAME or CONSUL_TLS_SERVER_NAME */
  readonly tlsServerName?: string;
}

export interface ConsulProps extends ConnectionProps {
  /**
   * The HTTP port of each node's own agent.
   * @default - the port of `address`
   */
  readonly agentPort?: number;
}

export interface NomadClusterProps extends ConnectionProps {
  /** @default - NOMAD_REGION, or else the agent's */
  readonly region?: string;
  /** @default - Consul is used if CONSUL_HTTP_ADDR or the policy's `consulMaintenance` is set */
  readonly consul?: ConsulProps;
  /**
   * How long other runs wait before they take over from one that has died.
   * @default - NOMAD_MAINTENANCE_LEASE, or else '30s'
   */
  readonly lease?: string;
}

/** Commands for `sh -c` on the deploying machine, once per node. After a crash they may run again. */
export interface Hooks {
  /**
   * Runs when the node is cordoned, before anything is evicted.
   * @default - none
   */
  readonly beforeDrain?: string;
  /**
   * Runs when the node is back in service.
   * @default - none
   */
  readonly afterReturn?: string;
}

/** A webhook that is told how a run goes. */
export interface Notification {
  /** The environment variable that holds its URL, which is a secret. */
  readonly urlEnv: string;
  /** @default - all five */
  readonly on?: readonly ('started' | 'paused' | 'halted' | 'node-failed' | 'done')[];
}

/** When the controller runs a maintenance again. */
export interface ScheduleProps {
  /** Five fields, such as `0 2 * * sat`. */
  readonly cron: string;
  /** @default 'UTC' */
  readonly timeZone?: string;
}
