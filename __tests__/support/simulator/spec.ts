// Jobs in Nomad's JSON, as the servers store them: with their defaults filled in.

export interface Constraint {
  LTarget?: string;
  Operand?: string;
  RTarget?: string;
}

interface Service {
  Name?: string;
  Provider?: string;
  Checks?: { Name?: string; Interval?: number }[] | null;
}

export interface TaskSpec {
  Name: string;
  Driver: string;
  Config?: { volumes?: string[] };
  Actions?: { Name: string; Args?: string[] }[] | null;
  Env?: Record<string, string> | null;
  Constraints?: Constraint[] | null;
  Services?: Service[] | null;
  Templates?: { DestPath?: string; SourcePath?: string; EmbeddedTmpl?: string; Once?: boolean }[] | null;
  Lifecycle?: { Hook: string; Sidecar?: boolean } | null;
  Resources: { CPU: number; MemoryMB: number };
  RestartPolicy?: { Attempts?: number; Delay?: number } | null;
  KillTimeout?: number;
  ShutdownDelay?: number;
  CSIPluginConfig?: { ID: string } | null;
}

interface HealthRules {
  MaxParallel: number;
  MinHealthyTime: number;
  HealthyDeadline: number;
}

export interface GroupSpec {
  Name: string;
  Count: number;
  Meta?: Record<string, string> | null;
  Constraints?: Constraint[] | null;
  Services?: Service[] | null;
  Tasks: TaskSpec[];
  Update?:
    (HealthRules & { Canary: number; AutoPromote: boolean; AutoRevert: boolean; ProgressDeadline: number }) | null;
  Migrate?: HealthRules | null;
  EphemeralDisk?: { Sticky?: boolean; Migrate?: boolean } | null;
  Networks?: { ReservedPorts?: { Value: number }[] | null }[] | null;
  Volumes?: Record<string, { Type: string; Source: string; AccessMode?: string; ReadOnly?: boolean }> | null;
  ReschedulePolicy?: { Attempts?: number; Unlimited?: boolean; Delay?: number } | null;
  Disconnect?: { LostAfter?: number } | null;
  MaxClientDisconnect?: number | null;
}

export interface JobSpec {
  ID: string;
  Namespace: string;
  Type: 'service' | 'batch' | 'system' | 'sysbatch';
  NodePool: string;
  Datacenters: string[];
  Meta?: Record<string, string> | null;
  Constraints?: Constraint[] | null;
  TaskGroups: GroupSpec[];
  Multiregion?: unknown;
  Stop: boolean;
  Stable: boolean;
  Version: number;
  CreateIndex: number;
  ModifyIndex: number;
  JobModifyIndex: number;
}

export interface Size {
  cpu: number;
  memory: number;
}

const SECOND_NS = 1e9;
const HEALTH = { MaxParallel: 1, MinHealthyTime: 10 * SECOND_NS, HealthyDeadline: 300 * SECOND_NS };
const UPDATE = { ...HEALTH, Canary: 0, AutoPromote: false, AutoRevert: false, ProgressDeadline: 600 * SECOND_NS };
const BOOKKEEPING = ['Stable', 'Version', 'CreateIndex', 'ModifyIndex', 'JobModifyIndex'];

export const millis = (nanoseconds: number | undefined): number => (nanoseconds ?? 0) / 1e6;
export const keyOf = (job: { Namespace: string; ID: string }): string => `${job.Namespace}/${job.ID}`;
export const onEveryNode = (job: JobSpec): boolean => job.Type === 'system' || job.Type === 'sysbatch';
export const isPlugin = (group: GroupSpec): boolean => group.Tasks.some((task) => task.CSIPluginConfig);

/** A copy with Nomad's defaults. Like Nomad, it takes `null` and an empty list for "not set". */
export function withDefaults(input: unknown, legacy: boolean): JobSpec {
  const job = sorted(input) as JobSpec;
  job.Namespace ||= 'default';
  job.Type ||= 'service';
  job.NodePool ||= 'default';
  job.Datacenters ??= ['*'];
  job.Stop ??= false;
  for (const group of job.TaskGroups) {
    group.Count ??= 1;
    if (legacy) delete group.Disconnect;
    else delete group.MaxClientDisconnect;
    if (job.Type === 'service') {
      group.Update = { ...UPDATE, ...group.Update };
      group.Migrate = { ...HEALTH, ...group.Migrate };
    }
    for (const task of group.Tasks) task.Resources = Object.assign({ CPU: 100, MemoryMB: 300 }, task.Resources);
  }
  return job;
}

function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).filter(
    ([, v]) => v !== null && v !== undefined && !(Array.isArray(v) && !v.length),
  );
  return Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)).map(([key, item]) => [key, sorted(item)]));
}

/** What its author wrote, as text to compare. */
export function contentOf(job: JobSpec): string {
  return JSON.stringify(sorted(Object.fromEntries(Object.entries(job).filter(([key]) => !BOOKKEEPING.includes(key)))));
}

/** Remembers a result for each object, since a stored version of a job never changes. */
export function remembered<K extends object, A extends unknown[], V>(
  compute: (key: K, ...rest: A) => V,
): (key: K, ...rest: A) => V {
  const known = new WeakMap<K, V>();
  return (key, ...rest) => {
    if (!known.has(key)) known.set(key, compute(key, ...rest));
    return known.get(key)!;
  };
}

/** If this differs between two versions, an allocation cannot be updated in place. */
export const tasksOf = remembered((group: GroupSpec, job: JobSpec) =>
  JSON.stringify(
    sorted([
      { ...job.Meta, ...group.Meta },
      group.Networks,
      group.Volumes,
      group.EphemeralDisk,
      group.Tasks.map((task) => [task.Name, task.Driver, task.Config, task.Env, task.Templates, task.Resources]),
    ]),
  ),
);

export const sizeOf = remembered((group: GroupSpec): Size => {
  const phaseOf = ({ Lifecycle: cycle }: TaskSpec): string =>
    cycle?.Sidecar ? 'always' : !cycle || cycle.Hook === 'poststart' ? 'main' : cycle.Hook;
  const peak = (field: 'CPU' | 'MemoryMB'): number => {
    const total = (phase: string): number =>
      group.Tasks.reduce((sum, task) => sum + (phaseOf(task) === phase ? task.Resources[field] : 0), 0);
    return total('always') + Math.max(total('prestart'), total('main'), total('poststop'));
  };
  return { cpu: peak('CPU'), memory: peak('MemoryMB') };
});

export function addSize(total: Size, group: GroupSpec, times: number): void {
  const { cpu, memory } = sizeOf(group);
  total.cpu += cpu * times;
  total.memory += memory * times;
}

export const checksOf = remembered((group: GroupSpec) =>
  [group, ...group.Tasks]
    .flatMap((owner) => owner.Services ?? [])
    .flatMap((service) =>
      (service.Checks ?? []).map((check) => ({
        name: check.Name ?? 'check',
        intervalMs: millis(check.Interval),
        service: service.Name ?? group.Name,
        provider: service.Provider === 'nomad' ? 'nomad' : 'consul',
      })),
    ),
);

export const csiVolumesOf = remembered((group: GroupSpec) =>
  Object.values(group.Volumes ?? {}).filter((volume) => volume.Type === 'csi'),
);

export const outlastsDisconnects = (group: GroupSpec): boolean =>
  Boolean(group.Disconnect?.LostAfter ?? group.MaxClientDisconnect);
