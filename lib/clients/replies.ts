// Nomad's replies, checked and cut down to the model's types.
import { sum } from 'd3-array';
import { mapValues } from 'es-toolkit';
import { z, type ZodType } from 'zod';
import {
  isParkedJobId,
  jobKey,
  type Allocation,
  type Deployment,
  type Evaluation,
  type Legacy,
  type Node,
  type NodeFacts,
  type PlacementFailure,
  type Size,
  type TaskState,
} from '../model/cluster';
import { crashesIn, wasToldToRestart } from './task-crashes';

/** The key in a drain's metadata that names our run. */
export const DRAIN_META_KEY = 'nomad_maintenance';
export const CONSUL_NAME_ATTRIBUTE = 'unique.consul.name';

/** The fields that the executor needs of one kind of object, and how they become its model. */
export interface Reply<F, T> {
  readonly fields: ZodType<F>;
  readonly read: (fields: F) => T;
  readonly one: ZodType<T>;
}

export type Fields<R> = R extends Reply<infer F, unknown> ? F : never;

export function replyOf<F, T>(fields: ZodType<F>, read: (fields: F) => T): Reply<F, T> {
  return { fields, read, one: fields.transform(read) };
}

const indexes = { CreateIndex: z.number(), ModifyIndex: z.number() };
const strings = z.record(z.string(), z.string()).nullish();
const counts = z.record(z.string(), z.number()).nullish();

const resources = z.object({
  Cpu: z.object({ CpuShares: z.number() }).nullish(),
  Memory: z.object({ MemoryMB: z.number() }).nullish(),
});

function sizeOf(reply: z.infer<typeof resources> | null | undefined): Size {
  return { cpu: reply?.Cpu?.CpuShares ?? 0, memory: reply?.Memory?.MemoryMB ?? 0 };
}

const nodeFields = z.object({
  ID: z.string(),
  Name: z.string(),
  Datacenter: z.string(),
  Address: z.string().nullish(),
  HTTPAddr: z.string().nullish(),
  NodePool: z.string().nullish(),
  NodeClass: z.string().nullish(),
  Version: z.string().nullish(),
  Attributes: strings,
  Meta: strings,
  Status: z.string(),
  SchedulingEligibility: z.string(),
  Drain: z.boolean().nullish(),
  DrainStrategy: z.object({ Deadline: z.number().nullish() }).nullish(),
  LastDrain: z.object({ StartedAt: z.string(), Meta: strings }).nullish(),
  Drivers: z.record(z.string(), z.object({ Detected: z.boolean(), Healthy: z.boolean() })).nullish(),
  CSINodePlugins: z.record(z.string(), z.object({ Healthy: z.boolean() })).nullish(),
  HostVolumes: z.record(z.string(), z.object({ Path: z.string().nullish() })).nullish(),
  NodeResources: resources.nullish(),
  ReservedResources: resources.nullish(),
  ...indexes,
});

function factsOf({ Attributes: attributes, CSINodePlugins: plugins }: z.infer<typeof nodeFields>): NodeFacts {
  const name = attributes?.[CONSUL_NAME_ATTRIBUTE];
  const partition = attributes?.['consul.partition'];
  return {
    plugins: Object.entries(plugins ?? {}).flatMap(([id, plugin]) => (plugin.Healthy ? id : [])),
    consul: name
      ? {
          name,
          datacenter: attributes['consul.datacenter'],
          partition: partition === 'default' ? undefined : partition,
        }
      : undefined,
  };
}

function toNode(reply: z.infer<typeof nodeFields>): Node {
  const total = sizeOf(reply.NodeResources);
  const reserved = sizeOf(reply.ReservedResources);
  const { LastDrain: last } = reply;
  return {
    id: reply.ID,
    name: reply.Name,
    address: reply.Address ?? reply.HTTPAddr?.replace(/^\[|\]?:\d+$/g, '') ?? '',
    datacenter: reply.Datacenter,
    pool: reply.NodePool || 'default',
    nodeClass: reply.NodeClass ?? '',
    version: reply.Version ?? reply.Attributes?.['nomad.version'] ?? '',
    status: reply.Status,
    eligible: reply.SchedulingEligibility === 'eligible',
    draining: Boolean(reply.Drain || reply.DrainStrategy),
    drainHasDeadline: Boolean(reply.DrainStrategy?.Deadline),
    lastDrain: last
      ? {
          startedAt: last.StartedAt,
          run: last.Meta?.[DRAIN_META_KEY],
          onShutdown: last.Meta?.message === 'shutting down',
        }
      : undefined,
    drivers: Object.entries(reply.Drivers ?? {}).flatMap(([name, d]) => (d.Detected && d.Healthy ? name : [])),
    hostVolumes: reply.HostVolumes ? mapValues(reply.HostVolumes, ({ Path }) => Path ?? '') : undefined,
    facts: reply.HTTPAddr ? factsOf(reply) : undefined,
    cpu: total.cpu - reserved.cpu,
    memory: total.memory - reserved.memory,
    createIndex: reply.CreateIndex,
    modifyIndex: reply.ModifyIndex,
  };
}

export interface NodeDetails extends Node {
  readonly Meta: Readonly<Record<string, string>>;
  readonly Attributes: Readonly<Record<string, string>>;
  /** One name for each address. */
  readonly hostNetworks: readonly string[];
}

const nodeNetwork = z.object({ Addresses: z.array(z.object({ Alias: z.string() })).nullish() });
const nodeDetailsFields = nodeFields.extend({
  NodeResources: resources.extend({ NodeNetworks: z.array(nodeNetwork).nullish() }).nullish(),
});

export const nodes = replyOf(nodeFields, toNode);
export const nodeDetailsReply = nodeDetailsFields.transform((reply): NodeDetails => ({
  ...toNode(reply),
  Meta: reply.Meta ?? {},
  Attributes: reply.Attributes ?? {},
  hostNetworks: (reply.NodeResources?.NodeNetworks ?? []).flatMap(
    ({ Addresses }) => Addresses?.map(({ Alias }) => Alias) ?? [],
  ),
}));

const taskState = z.object({
  State: z.string(),
  Failed: z.boolean(),
  Restarts: z.number().nullish(),
  StartedAt: z.string().nullish(),
  Events: z
    .array(
      z.object({
        Type: z.string(),
        DisplayMessage: z.string().nullish(),
        ExitCode: z.number().nullish(),
        Time: z.number().nullish(),
      }),
    )
    .nullish(),
});

function toTaskState(reply: z.infer<typeof taskState>): TaskState {
  return {
    state: reply.State,
    failed: reply.Failed,
    started: Boolean(reply.StartedAt) && !reply.StartedAt?.startsWith('0001'),
    events: (reply.Events ?? []).map((event) => ({
      type: event.Type,
      message: event.DisplayMessage ?? '',
      exitCode: event.ExitCode ?? 0,
    })),
  };
}

const allocatedResources = z.object({
  Tasks: z.record(z.string(), resources).nullish(),
  TaskLifecycles: z.record(z.string(), z.object({ Hook: z.string(), Sidecar: z.boolean() }).nullable()).nullish(),
});

function allocationSize(reply: z.infer<typeof allocatedResources> | null | undefined): Size {
  const sizes = Object.entries(reply?.Tasks ?? {});
  if (sizes.length <= 1) return sizeOf(sizes[0]?.[1]);
  return sharedSize(sizes.map(([name, task]) => ({ lifecycle: reply?.TaskLifecycles?.[name], size: sizeOf(task) })));
}

interface SizedTask {
  readonly lifecycle?: { readonly Hook?: string | null; readonly Sidecar?: boolean | null } | null;
  readonly size: Size;
}

/** Tasks that never run together share their room, as in Nomad's own accounting. */
export function sharedSize(sized: readonly SizedTask[]): Size {
  const tasks = sized.map(({ lifecycle, size }) => {
    const phase = lifecycle?.Sidecar ? 'always' : lifecycle && lifecycle.Hook !== 'poststart' ? lifecycle.Hook : 'main';
    return { phase, ...size };
  });
  const peak = (dimension: keyof Size): number => {
    const during = (phase: string): number => sum(tasks, (task) => (task.phase === phase ? task[dimension] : 0));
    return during('always') + Math.max(during('prestart'), during('main'), during('poststop'));
  };
  return { cpu: peak('cpu'), memory: peak('memory') };
}

const groupDisk = z.object({ Name: z.string(), EphemeralDisk: z.object({ Migrate: z.boolean().nullish() }).nullish() });

const allocationFields = z.object({
  ID: z.string(),
  Namespace: z.string(),
  JobID: z.string(),
  JobType: z.string().nullish(),
  JobVersion: z.number().nullish(),
  Job: z
    .object({ Type: z.string(), Version: z.number().nullish(), TaskGroups: z.array(groupDisk).nullish() })
    .nullish(),
  NextAllocation: z.string().nullish(),
  FollowupEvalID: z.string().nullish(),
  TaskGroup: z.string(),
  NodeID: z.string(),
  DesiredStatus: z.string(),
  DesiredTransition: z.object({ Migrate: z.boolean().nullish() }).nullish(),
  ClientStatus: z.string(),
  DeploymentID: z.string().nullish(),
  DeploymentStatus: z
    .object({ Healthy: z.boolean().nullish(), Canary: z.boolean().nullish(), Timestamp: z.string().nullish() })
    .nullish(),
  CreateTime: z.number().nullish(),
  AllocatedResources: allocatedResources.nullish(),
  TaskStates: z.record(z.string(), taskState).nullish(),
  ...indexes,
});

function legacyOf(reply: z.infer<typeof allocationFields>): Legacy | undefined {
  const { Job: job, TaskGroup, ClientStatus, DesiredStatus, NextAllocation, FollowupEvalID } = reply;
  if (!job || (ClientStatus !== 'complete' && ClientStatus !== 'failed')) return undefined;
  if (!job.TaskGroups?.find(({ Name }) => Name === TaskGroup)?.EphemeralDisk?.Migrate) return undefined;
  return {
    heir: NextAllocation || undefined,
    awaitsHeir: !NextAllocation && DesiredStatus === 'run' && Boolean(FollowupEvalID),
  };
}

function healthyAfterMsOf(
  healthyAt: number | undefined,
  { CreateTime }: z.infer<typeof allocationFields>,
): number | undefined {
  const ms = healthyAt && CreateTime ? healthyAt - CreateTime / 1e6 : 0;
  return ms > 0 ? Math.round(ms) : undefined;
}

/** Lists give `JobType`, single reads give `Job`, and events give neither, which leaves `jobType` empty. */
export const allocations = replyOf(allocationFields, (reply): Allocation => {
  const ref = { namespace: reply.Namespace, jobId: reply.JobID };
  const tasks = Object.entries(reply.TaskStates ?? {});
  const restarted = tasks.filter(([, task]) => task.Restarts);
  const crashed = tasks.filter(([, task]) => task.Restarts || task.Failed);
  const leaving = reply.DesiredStatus === 'run' && Boolean(reply.DesiredTransition?.Migrate);
  const size = allocationSize(reply.AllocatedResources);
  const verdict = reply.DeploymentStatus;
  const healthyAt = verdict?.Healthy && verdict.Timestamp ? Date.parse(verdict.Timestamp) : undefined;
  return {
    id: reply.ID,
    namespace: ref.namespace,
    jobId: ref.jobId,
    job: jobKey(ref),
    jobType: reply.JobType ?? reply.Job?.Type ?? '',
    group: reply.TaskGroup,
    nodeId: reply.NodeID,
    wanted: reply.DesiredStatus === 'run' && !leaving,
    leaving,
    clientStatus: reply.ClientStatus,
    startedHealthy: reply.DeploymentStatus?.Healthy ?? undefined,
    healthyAfterMs: healthyAfterMsOf(healthyAt, reply),
    healthyAt,
    inDeployment: Boolean(reply.DeploymentID),
    canary: reply.DeploymentStatus?.Canary ?? false,
    restarting: tasks.some(([, task]) => task.State === 'pending' && Boolean(task.Restarts)),
    pendingTasks:
      tasks.length > 1 ? tasks.flatMap(([name, task]) => (task.State === 'pending' ? name : [])) : undefined,
    restarts: reply.TaskStates ? sum(tasks, ([, task]) => task.Restarts ?? 0) : undefined,
    toldToRestart: restarted.length > 0 && restarted.every(([, task]) => wasToldToRestart(task.Events ?? [])),
    crashes:
      crashed.length > 0
        ? crashed.flatMap(([, task]) => crashesIn(task.Events ?? [])).sort((a, b) => a.at - b.at)
        : undefined,
    jobVersion: reply.JobVersion ?? reply.Job?.Version ?? undefined,
    legacy: legacyOf(reply),
    tasks: isParkedJobId(reply.JobID)
      ? Object.fromEntries(tasks.map(([name, task]) => [name, toTaskState(task)]))
      : undefined,
    cpu: size.cpu,
    memory: size.memory,
    createIndex: reply.CreateIndex,
    modifyIndex: reply.ModifyIndex,
  };
});

const deploymentFields = z.object({
  ID: z.string(),
  Namespace: z.string(),
  JobID: z.string(),
  JobVersion: z.number(),
  Status: z.string(),
  StatusDescription: z.string().nullish(),
  TaskGroups: z
    .record(
      z.string(),
      z
        .object({
          DesiredTotal: z.number(),
          HealthyAllocs: z.number(),
          DesiredCanaries: z.number(),
          Promoted: z.boolean(),
        })
        .partial(),
    )
    .nullish(),
  ...indexes,
});

export const deployments = replyOf(deploymentFields, (reply): Deployment => ({
  id: reply.ID,
  job: jobKey({ namespace: reply.Namespace, jobId: reply.JobID }),
  jobVersion: reply.JobVersion,
  status: reply.Status,
  description: reply.StatusDescription ?? '',
  active: !['successful', 'failed', 'cancelled'].includes(reply.Status),
  succeeding:
    reply.Status === 'running' &&
    Object.values(reply.TaskGroups ?? {}).every(
      ({ DesiredTotal = 1, HealthyAllocs = 0, DesiredCanaries, Promoted }) =>
        HealthyAllocs >= DesiredTotal && (Promoted || !DesiredCanaries),
    ),
  createIndex: reply.CreateIndex,
  modifyIndex: reply.ModifyIndex,
}));

const placementMetrics = z.object({
  ConstraintFiltered: counts,
  DimensionExhausted: counts,
  QuotaExhausted: z.array(z.string()).nullish(),
});
const placementFailures = z.record(z.string(), placementMetrics).nullish();
const NO_FAILURES: ReadonlyMap<string, PlacementFailure> = new Map();

function describeFailure(metrics: z.infer<typeof placementMetrics>): PlacementFailure {
  const reasons = [
    ...Object.entries(metrics.DimensionExhausted ?? {}).map(([what, n]) => `${what} exhausted on ${n}`),
    ...Object.entries(metrics.ConstraintFiltered ?? {})
      // These are our own, which keep the dry run off the wave.
      .filter(([what]) => !what.startsWith('${node.unique.id} '))
      .map(([what, n]) => `${what} rules out ${n}`),
    ...(metrics.QuotaExhausted ?? []).map((what) => `quota: ${what}`),
  ];
  const full = Object.keys(metrics.DimensionExhausted ?? {}).length > 0;
  return {
    kind: metrics.QuotaExhausted?.length ? 'quota' : full ? 'full' : 'unsuited',
    reasons,
  };
}

const failuresOf = (groups: z.infer<typeof placementFailures>): ReadonlyMap<string, PlacementFailure> =>
  groups ? new Map(Object.entries(groups).map(([group, metrics]) => [group, describeFailure(metrics)])) : NO_FAILURES;

const evaluationFields = z.object({
  ID: z.string(),
  Namespace: z.string(),
  JobID: z.string(),
  Status: z.string(),
  FailedTGAllocs: placementFailures,
});

export const evaluations = replyOf(evaluationFields, (reply): Evaluation => ({
  id: reply.ID,
  job: jobKey({ namespace: reply.Namespace, jobId: reply.JobID }),
  status: reply.Status,
  failures: failuresOf(reply.FailedTGAllocs),
}));

const tally = z.number().default(0);

export const dryRunReply = z
  .object({
    FailedTGAllocs: placementFailures,
    Annotations: z
      .object({
        DesiredTGUpdates: z
          .record(z.string(), z.object({ Place: tally, Canary: tally, DestructiveUpdate: tally, Stop: tally }))
          .nullish(),
        PreemptedAllocs: z.array(z.object({ JobID: z.string() })).nullish(),
      })
      .nullish(),
  })
  .transform((reply) => ({
    failures: failuresOf(reply.FailedTGAllocs),
    updates: reply.Annotations?.DesiredTGUpdates ?? {},
    preempted: (reply.Annotations?.PreemptedAllocs ?? []).map((allocation) => allocation.JobID),
  }));

export type DryRun = z.infer<typeof dryRunReply>;
