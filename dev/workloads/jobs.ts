import { HTTP_SERVER, HTTP_TASK, SHELL_TASK } from './tasks';

type Fields = Record<string, unknown>;

/** A job in the form of Nomad's JSON API. */
export interface Job extends Fields {
  ID: string;
  Namespace: string;
  Type: 'service' | 'batch' | 'system';
  TaskGroups: (Fields & { Name: string; Count: number })[];
}

export interface Constraint {
  readonly LTarget?: string;
  readonly Operand: string;
  readonly RTarget?: string;
}

/** Times are in seconds. */
export interface GroupOptions {
  /** @default 1 */
  readonly count?: number;
  /** Until the task is ready. @default 0 */
  readonly startDelay?: number;
  /** From the signal until the task ends. @default 0 */
  readonly stopDelay?: number;
  /** At most 30. @default 5 more than stopDelay */
  readonly killTimeout?: number;
  readonly shutdownDelay?: number;
  /** Who checks the task over HTTP. @default 'none' */
  readonly check?: 'nomad' | 'consul' | 'none';
  /** Run an HTTP server, which can be probed and made sick, rather than a shell. @default whether there is a check */
  readonly http?: boolean;
  /** @default 0.5 */
  readonly minHealthyTime?: number;
  /** @default 120 */
  readonly healthyDeadline?: number;
  /** Of `migrate`. @default 1 */
  readonly maxParallel?: number;
  readonly constraints?: readonly Constraint[];
  readonly distinctHosts?: boolean;
  /** In MHz. @default 50 */
  readonly cpu?: number;
  /** In MB. @default 128 for an HTTP server, else 32 */
  readonly memory?: number;
  /** Each start record lists the nodes that the disk has been on. */
  readonly disk?: 'migrate' | 'sticky';
  /** The name of a host volume to claim. */
  readonly hostVolume?: string;
  /** Fields laid over the group's `Update`, the group and its task. */
  readonly update?: Fields;
  readonly group?: Fields;
  readonly task?: Fields;
}

export interface JobOptions extends GroupOptions {
  /** It is created on deploy. @default 'default' */
  readonly namespace?: string;
  readonly meta?: Readonly<Record<string, string>>;
  /** @default all */
  readonly datacenters?: readonly string[];
  readonly nodePool?: string;
  /** By name, each over the job's own options. @default one group, `main` */
  readonly groups?: Readonly<Record<string, GroupOptions>>;
  /** Fields laid over the job. */
  readonly job?: Fields;
}

export interface BatchOptions extends JobOptions {
  /** How long the task works. @default 1 */
  readonly seconds?: number;
  /** @default 0 */
  readonly exitCode?: number;
}

/** Where a job's tasks write, and the prefix of the flag files that they obey. */
export interface JobFiles {
  readonly log: string;
  readonly flag: string;
}

const A_YEAR = 365 * 24 * 3600;
const nanos = (seconds: number): number => Math.round(seconds * 1e9);
const hasCheck = ({ check = 'none' }: GroupOptions): boolean => check !== 'none';
const servesHttp = (options: GroupOptions): boolean => options.http ?? hasCheck(options);

/** How the log names a job: its ID, after its namespace unless that is the default one. */
export function jobKey(id: string, namespace = 'default'): string {
  return namespace === 'default' ? id : `${namespace}/${id}`;
}

export function buildJob(type: Job['Type'], id: string, options: BatchOptions, files: JobFiles): Job {
  return {
    ID: id,
    Name: id,
    Type: type,
    Namespace: options.namespace ?? 'default',
    Datacenters: options.datacenters ?? ['*'],
    NodePool: options.nodePool,
    Meta: options.meta,
    TaskGroups: Object.entries(options.groups ?? { main: {} }).map(([name, own]) => {
      const merged = { ...options, ...own };
      return {
        Name: name,
        Count: merged.count ?? 1,
        ...placement(merged),
        ...(type === 'service' && rollout(merged)),
        ...(type === 'system' && { Update: rollout(merged).Update }),
        ...(servesHttp(merged) && { Networks: [{ DynamicPorts: [{ Label: 'http' }] }] }),
        ...(hasCheck(merged) && { Services: [service(options.groups ? `${id}-${name}` : id, merged)] }),
        // A failed task stays failed, so that every new allocation in a test is one that a move caused.
        RestartPolicy: { Attempts: 0, Mode: 'fail' },
        ...(type !== 'system' && { ReschedulePolicy: { Attempts: 0, Unlimited: false } }),
        Tasks: [task(type, jobKey(id, options.namespace), merged, files)],
        ...merged.group,
      };
    }),
    ...options.job,
  };
}

function placement({ constraints = [], distinctHosts, check, disk, hostVolume }: GroupOptions): Fields {
  // Recent Nomad asks for Consul 1.8 unless the group has a constraint of its own on the version.
  const anyConsul = { LTarget: '${attr.consul.version}', Operand: 'semver', RTarget: '>= 1.7.0' };
  return {
    Constraints: [
      ...constraints,
      ...(distinctHosts ? [{ Operand: 'distinct_hosts', RTarget: 'true' }] : []),
      ...(check === 'consul' ? [anyConsul] : []),
    ],
    EphemeralDisk: { SizeMB: 20, Sticky: disk !== undefined, Migrate: disk === 'migrate' },
    ...(hostVolume && { Volumes: { data: { Name: 'data', Type: 'host', Source: hostVolume } } }),
  };
}

function rollout(options: GroupOptions): Fields {
  const health = {
    HealthCheck: hasCheck(options) ? 'checks' : 'task_states',
    MinHealthyTime: nanos(options.minHealthyTime ?? 0.5),
    HealthyDeadline: nanos(options.healthyDeadline ?? 120),
  };
  return {
    Update: { ...health, MaxParallel: 1, ...options.update },
    Migrate: { ...health, MaxParallel: options.maxParallel ?? 1 },
  };
}

function service(name: string, { check }: GroupOptions): Fields {
  return {
    Name: name.replace(/[^a-zA-Z0-9]+/g, '-').replace(/^-|-$/g, ''),
    Provider: check,
    PortLabel: 'http',
    Checks: [{ Name: 'http', Type: 'http', Path: '/', Interval: nanos(1), Timeout: nanos(2) }],
  };
}

function task(type: Job['Type'], key: string, options: BatchOptions, files: JobFiles): Fields {
  const http = servesHttp(options);
  const { startDelay = 0, stopDelay = 0 } = options;
  return {
    Name: 'work',
    Driver: 'raw_exec',
    Config: {
      command: '/bin/sh',
      args: http ? ['-c', HTTP_TASK, 'sh', process.execPath, HTTP_SERVER] : ['-c', SHELL_TASK],
    },
    Env: {
      LOG: files.log,
      FLAG: files.flag,
      JOB: key,
      NODE: '${node.unique.name}',
      START_SECONDS: String(startDelay),
      STOP_SECONDS: String(stopDelay),
      RUN_SECONDS: String(type === 'batch' ? (options.seconds ?? 1) : A_YEAR),
      EXIT_CODE: String(options.exitCode ?? 0),
    },
    KillTimeout: nanos(options.killTimeout ?? stopDelay + 5),
    ShutdownDelay: nanos(options.shutdownDelay ?? 0),
    Resources: { CPU: options.cpu ?? 50, MemoryMB: options.memory ?? (http ? 128 : 32) },
    LogConfig: { MaxFiles: 1, MaxFileSizeMB: 1 },
    ...options.task,
  };
}
