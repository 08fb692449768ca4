// What users write. Each schema beside this file is checked against its type here.

/** One value, or a list of which any may match. */
export type Values = string | readonly string[];

/** Says which nodes to take. A node must match every criterion that is given, and any one value of a list. */
export interface NodeSelector {
  /**
   * Selects every node.
   * @default false
   */
  readonly all?: boolean;
  /**
   * Glob patterns for the node's name, such as `web-*`.
   * @default - any name
   */
  readonly names?: readonly string[];
  /**
   * Node IDs. The start of an ID will do if only one node has it.
   * @default - any ID
   */
  readonly ids?: readonly string[];
  /**
   * The datacenters that a node may be in.
   * @default - any datacenter
   */
  readonly datacenters?: readonly string[];
  /**
   * The node pools that a node may be in.
   * @default - any pool
   */
  readonly nodePools?: readonly string[];
  /**
   * The classes that a node may have.
   * @default - any class
   */
  readonly nodeClasses?: readonly string[];
  /**
   * For each key of the node's meta, the value that it must have, or a list of the values that it may have.
   * @default - any meta
   */
  readonly meta?: Readonly<Record<string, Values>>;
  /**
   * Like `meta`, for the node's attributes. Write the keys as `nomad node status -verbose` shows them, such as
   * `os.name`.
   * @default - any attributes
   */
  readonly attributes?: Readonly<Record<string, Values>>;
  /**
   * A semver range that the node's version of Nomad must be in, such as `<1.11.0`.
   * @default - any version
   */
  readonly nomadVersion?: string;
  /**
   * An expression in Nomad's filter language that the node must match.
   * @default - none
   */
  readonly filter?: string;
  /**
   * Nodes that match this selector are left out.
   * @default - none
   */
  readonly exclude?: NodeSelector;
}

export interface NodeGroupProps extends NodeSelector {
  /**
   * Accepts a group that matches no node. Without it, an empty group is accepted only once this revision has begun.
   * @default false
   */
  readonly allowEmpty?: boolean;
}

export type Weekday = 'mon' | 'tue' | 'wed' | 'thu' | 'fri' | 'sat' | 'sun';

/** A time of the week in which nodes may start. */
export interface MaintenanceWindow {
  /**
   * The days on which the window opens. It may close on the following day.
   * @default - every day
   */
  readonly days?: readonly Weekday[];
  /** The time of day at which the window opens, such as `22:00`. */
  readonly start: string;
  /** The time of day at which it closes. If this is not later than `start`, it closes on the following day. */
  readonly end: string;
  /**
   * The IANA time zone of `start` and `end`, such as `Europe/Berlin`.
   * @default - that of the other windows, or else of the schedule, or else 'UTC'
   */
  readonly timeZone?: string;
}

/** A period in which no node starts. */
export interface Blackout {
  /** When the period begins: a date such as `2026-12-24`, or a time such as `2026-12-24T18:00`. */
  readonly from: string;
  /** When it ends, written in the same way. A date includes the whole of that day. */
  readonly to: string;
  /**
   * The IANA time zone of `from` and `to`, such as `Europe/Berlin`.
   * @default - that of the windows, or else of the schedule, or else 'UTC'
   */
  readonly timeZone?: string;
}

/** A question to Prometheus. The check passes while the result is empty. */
export interface PrometheusQuery {
  /** The URL of the Prometheus server, without `/api`. */
  readonly address: string;
  /** A query that finds what is wrong, such as `ALERTS{alertstate="firing"}`. */
  readonly query: string;
  /**
   * The name of the environment variable that holds a bearer token.
   * @default - no token
   */
  readonly tokenEnv?: string;
}

/**
 * A check must pass before each node starts, and again at the end of the run. Give exactly one of `command`, `http`
 * and `prometheus`.
 */
export interface CheckProps {
  /** What messages call this check. */
  readonly name: string;
  /**
   * How long the check may keep failing before the run halts.
   * @default '15m'
   */
  readonly timeout?: string;
  /**
   * A command that runs by `sh -ec` on the deploying machine. The check passes if it exits with 0.
   * @default - none
   */
  readonly command?: string;
  /**
   * A URL to request. The check passes if the answer has a 2xx status.
   * @default - none
   */
  readonly http?: string;
  /**
   * A Prometheus query. The check passes if it finds nothing.
   * @default - none
   */
  readonly prometheus?: PrometheusQuery;
}

/**
 * Says how many nodes go out of service at once, and how their work is moved. Durations are strings such as `90s`,
 * `1h30m` or `2d`. A job pattern is a glob that matches `job` or `namespace/job`.
 */
export interface DrainPolicyProps {
  /**
   * How many nodes may be out of service at once: a number, `'all'`, or a share such as `'25%'`. A share is taken of
   * the group's size when the run first starts. It is rounded down, but is at least 1.
   * @default 1
   */
  readonly maxUnavailable?: number | string;
  /**
   * How many nodes go first. No other node's job starts until they are done and their work is healthy.
   * @default - 1 in a maintenance, unless `maxUnavailable` is `'all'`; 0 in a drain
   */
  readonly canaryNodes?: number;
  /**
   * Keeps the nodes that are out inside one datacenter, rack or the like. Give `'datacenter'`, `'meta.KEY'` or `'attr.KEY'`: they
   * all have the same value of it.
   * @default - nodes mix freely
   */
  readonly topology?: string;
  /**
   * With `'waves'`, nodes go out together, and the next ones wait until all are back. With `'continuous'`, a node starts
   * as soon as `maxUnavailable` has a free slot and its services can spare their copies.
   * @default - `'continuous'`, unless `approval` is `'wave'`
   */
  readonly strategy?: 'waves' | 'continuous';
  /**
   * Saves time by not waiting: a node's job starts while the work that left it is still becoming healthy, and the next
   * node starts while this node's system jobs are. An unhealthy replacement is then found later, but no further copy of it is
   * stopped.
   * @default true
   */
  readonly overlap?: boolean;
  /**
   * Which nodes are closed to new work. `'wave'` closes only the nodes whose turn it is. `'group'` also closes those
   * that still wait, so that work moves only once. `'brief'` closes the waiting nodes only for the moment in which
   * replacements are placed. `'auto'` is `'brief'` in a maintenance, and `'group'` in a drain.
   * @default 'auto'
   */
  readonly cordon?: 'auto' | 'wave' | 'group' | 'brief';
  /**
   * How long work gets to leave a cordoned node by itself before it is evicted. With `'forever'`, nothing is evicted.
   * @default '0s'
   */
  readonly grace?: string;
  /**
   * How long it may take to empty a node, counted from the end of `grace`. With `'none'`, there is no limit.
   * @default '1h'
   */
  readonly deadline?: string;
  /**
   * What happens if work is left at the deadline. `'halt'` stops the run. `'force'` stops that work, and reports it.
   * @default 'halt'
   */
  readonly onDeadline?: 'halt' | 'force';
  /**
   * Stops all work on a node at once, without checking that there is room elsewhere or that replacements are healthy.
   * @default false
   */
  readonly force?: boolean;
  /**
   * Leaves system jobs running on the node. Give `true` for all of them, or a list of job patterns.
   * @default false
   */
  readonly ignoreSystemJobs?: boolean | readonly string[];
  /**
   * To surge is to start a replacement before the old copy stops. `'singletons'` does so for task groups with a count
   * of 1, and `'all'` for every group. `'auto'` does so for a group of 1 whose own `update` block has a `canary`. A job can
   * override this with its meta `maintenance_surge`.
   * @default 'auto'
   */
  readonly surge?: 'auto' | 'none' | 'singletons' | 'all';
  /**
   * Jobs that match one of these patterns are never surged, whatever their meta says.
   * @default []
   */
  readonly neverSurge?: readonly string[];
  /**
   * Jobs that match one of these patterns may run with fewer copies until their node returns. A group of several copies
   * still keeps `count - max_parallel` serving, and at least one. A copy with data on its node waits for that node.
   * @default []
   */
  readonly allowUnplaced?: readonly string[];
  /**
   * The run does not wait for jobs that match one of these patterns to become healthy.
   * @default []
   */
  readonly ignoreUnhealthy?: readonly string[];
  /**
   * For jobs that match one of these patterns, the run sets aside the terms that their owners state in the jobspec.
   * @default []
   */
  readonly ignoreOwners?: readonly string[];
  /**
   * Holds each node in Consul maintenance mode from when it is empty until it returns.
   * @default false
   */
  readonly consulMaintenance?: boolean;
  /**
   * How long to wait after a node or a wave, before another takes its place. Health is checked again after the wait.
   * @default '0s'
   */
  readonly waveInterval?: string;
  /**
   * How many nodes may fail before the run halts. A failed node stays out of service, so this must be below
   * `maxUnavailable`.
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
   * After this long, the run starts no further node, and pauses.
   * @default - no limit
   */
  readonly maxDuration?: string;
  /**
   * Checks that must pass. No node starts while one of them fails or gives no answer.
   * @default []
   */
  readonly checks?: readonly CheckProps[];
  /**
   * Pauses the run after the canary nodes, or after each wave, until somebody runs `nomad-maintenance resume`.
   * @default 'none'
   */
  readonly approval?: 'none' | 'canary' | 'wave';
  /**
   * Adds a last pass that spreads out each service whose copies the run has bunched together. With `false`, there is none.
   * @default - the pass only parts copies that were on several nodes, and have all ended up on one
   */
  readonly rebalance?: boolean;
}

/** Says how a node is rebooted after its job. */
export interface RebootOptions {
  /**
   * The command that reboots the node.
   * @default 'systemctl reboot'
   */
  readonly command?: string;
  /**
   * A script that says whether the node needs a reboot. 0 is yes, 1 is no, and any other code fails the node.
   * @default - always
   */
  readonly when?: string;
  /**
   * A command that prints a value which changes with each boot. It shows that the reboot has happened.
   * @default 'cat /proc/sys/kernel/random/boot_id'
   */
  readonly bootIdCommand?: string;
  /**
   * How long the node may take to come back with a new boot ID.
   * @default '15m'
   */
  readonly timeout?: string;
  /**
   * What `command` and `when` may use.
   * @default - 20 MHz, and 128 MB or with `when` 512 MB
   */
  readonly resources?: JobResources;
}

/** What a script may use. On a small node, the default memory shrinks so that the whole job fits. */
export interface JobResources {
  /**
   * The CPU, in MHz.
   * @default - see the prop that takes it
   */
  readonly cpu?: number;
  /**
   * The memory, in MB. If Nomad runs as root, `raw_exec` kills a task that uses more.
   * @default - see the prop that takes it
   */
  readonly memory?: number;
}

/** Says what runs on each node. Give exactly one of `script`, `scriptFile`, `jobspec` and `jobspecFile`. */
export interface MaintenanceJobProps {
  /**
   * The text of a script. It runs by its shebang line, or else under `sh -e`, where a failure in a pipe stops it too.
   * @default - none
   */
  readonly script?: string;
  /**
   * The path of a file that holds the script.
   * @default - none
   */
  readonly scriptFile?: string;
  /**
   * A Nomad job of type batch or sysbatch, in HCL or JSON. It runs as a sysbatch job for each node.
   * @default - none
   */
  readonly jobspec?: string | Readonly<Record<string, unknown>>;
  /**
   * The path of a file that holds the jobspec.
   * @default - none
   */
  readonly jobspecFile?: string;
  /**
   * Values for the variables of an HCL jobspec.
   * @default {}
   */
  readonly variables?: Readonly<Record<string, unknown>>;
  /**
   * The job's meta. It also gives a parameterized jobspec its parameters.
   * @default {}
   */
  readonly meta?: Readonly<Record<string, string>>;
  /**
   * Environment variables for every task. Nomad expands its own `${...}` names in the values.
   * @default {}
   */
  readonly env?: Readonly<Record<string, string>>;
  /**
   * The task driver that runs the script, `verify` and `reboot`. It must be one that takes `command` and `args`.
   * @default 'raw_exec'
   */
  readonly driver?: string;
  /**
   * The Nomad namespace in which the job is registered.
   * @default - the jobspec's, or else 'default'
   */
  readonly namespace?: string;
  /**
   * What the script may use. A jobspec states its own resources.
   * @default - 100 MHz and 1024 MB
   */
  readonly resources?: JobResources;
  /**
   * How long the job may take. Each other script gets the same time again. When the time is up, the node fails: a task
   * on the node is left to run, and a script on the deploying machine is ended.
   * @default '30m'
   */
  readonly timeout?: string;
  /**
   * A script that must pass before the node returns to service. It runs after any reboot.
   * @default - none
   */
  readonly verify?: string;
  /**
   * What `verify` may use.
   * @default - 50 MHz and 512 MB
   */
  readonly verifyResources?: JobResources;
  /**
   * A script that takes the job back, for a Maintenance with `state: 'undone'`. Writing or changing it starts no run.
   * @default - none
   */
  readonly undo?: string;
  /**
   * Reboots the node after the job. Give `{}` to reboot every node in the usual way.
   * @default - no reboot
   */
  readonly reboot?: RebootOptions;
  /**
   * A script that runs while the node still serves. If it exits with 0, the node needs nothing and is not drained. Any
   * other code means that the job runs, but a code from 126 up, a missing command or a syntax error fails the node.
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
   * Where the scripts run. With `'executor'`, each runs on the deploying machine, once for each node, and gets the
   * same environment variables as a hook.
   * @default 'node'
   */
  readonly runOn?: 'node' | 'executor';
  /**
   * Give this if the script destroys the machine. It selects the new node that takes its place, and needs `runOn:
   * 'executor'`.
   * @default - the node itself comes back
   */
  readonly replacedBy?: NodeSelector;
}

/**
 * Says how to reach an agent. A token or key is never given here, only where to find it. Whatever is left out comes
 * from the usual environment variables.
 */
export interface ConnectionProps {
  /**
   * The address of the agent's HTTP API: a URL, or a socket such as `unix:///run/nomad.sock`.
   * @default - NOMAD_ADDR or CONSUL_HTTP_ADDR, or else the local agent
   */
  readonly address?: string;
  /**
   * The name of the environment variable that holds the token.
   * @default - NOMAD_TOKEN or CONSUL_HTTP_TOKEN
   */
  readonly tokenEnv?: string;
  /**
   * The path of a file that holds the token.
   * @default - none, or CONSUL_HTTP_TOKEN_FILE
   */
  readonly tokenFile?: string;
  /**
   * The path of a PEM file with the certificate authority to trust.
   * @default - NOMAD_CACERT or CONSUL_CACERT
   */
  readonly caCert?: string;
  /**
   * The path of a folder of such files.
   * @default - NOMAD_CAPATH or CONSUL_CAPATH
   */
  readonly caPath?: string;
  /**
   * The path of a PEM file with the client's certificate.
   * @default - NOMAD_CLIENT_CERT or CONSUL_CLIENT_CERT
   */
  readonly clientCert?: string;
  /**
   * The path of a PEM file with the client's key.
   * @default - NOMAD_CLIENT_KEY or CONSUL_CLIENT_KEY
   */
  readonly clientKey?: string;
  /**
   * The name that the server's certificate must have.
   * @default - NOMAD_TLS_SERVER_NAME or CONSUL_TLS_SERVER_NAME
   */
  readonly tlsServerName?: string;
}

export interface ConsulProps extends ConnectionProps {
  /**
   * The HTTP port of the Consul agent on each node.
   * @default - the port of `address`
   */
  readonly agentPort?: number;
}

export interface NomadClusterProps extends ConnectionProps {
  /**
   * The Nomad region to work in.
   * @default - NOMAD_REGION, or else the agent's
   */
  readonly region?: string;
  /**
   * How to reach Consul.
   * @default - Consul is used if CONSUL_HTTP_ADDR or the policy's `consulMaintenance` is set
   */
  readonly consul?: ConsulProps;
  /**
   * How long a process may be silent before other runs take it for dead, and clean up after it.
   * @default - NOMAD_MAINTENANCE_LEASE, or else '30s'
   */
  readonly lease?: string;
}

/** Commands that run by `sh -ec` on the deploying machine, once for each node. After a crash, one may run again. */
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
  /** The name of the environment variable that holds the webhook's URL. The URL itself is a secret. */
  readonly urlEnv: string;
  /**
   * The occasions on which to post.
   * @default - all five
   */
  readonly on?: readonly ('started' | 'paused' | 'halted' | 'node-failed' | 'done')[];
  /**
   * Whether posts have the end of a failed script's output. Otherwise they give the `logs` command.
   * @default false
   */
  readonly output?: boolean;
}

/** When the controller runs a maintenance again. */
export interface ScheduleProps {
  /** A cron expression with five fields, such as `0 2 * * sat`. */
  readonly cron: string;
  /**
   * The IANA time zone of that expression, such as `Europe/Berlin`.
   * @default - that of the policy's windows, or else 'UTC'
   */
  readonly timeZone?: string;
}
