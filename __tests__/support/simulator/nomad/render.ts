// The API's forms. Lists, single reads and events each leave out what Nomad's leave out.
import { type GroupSpec, isPlugin, remembered } from '../spec';
import type { Alloc, Deployment, Evaluation, Node, Task, Variable } from '../state';
import type { Changed } from './store';

type Json = Record<string, unknown>;

const NEVER = '0001-01-01T00:00:00Z';
const indexes = (item: { createIndex: number; modifyIndex: number }): Json => ({
  CreateIndex: item.createIndex,
  ModifyIndex: item.modifyIndex,
});

function nodeBasics(node: Node): Json {
  const { lastDrain: last } = node;
  return {
    ID: node.id,
    Name: node.name,
    Datacenter: node.datacenter,
    NodePool: node.pool,
    NodeClass: node.nodeClass,
    Status: node.status,
    StatusDescription: '',
    SchedulingEligibility: node.eligible ? 'eligible' : 'ineligible',
    Drain: Boolean(node.drain),
    LastDrain: last
      ? {
          // Nomad keeps whole seconds, so two drains can have one time.
          StartedAt: new Date(last.startedAt).toISOString().replace(/\.\d+/, ''),
          Status: last.status,
          Meta: last.meta ?? null,
        }
      : null,
    Drivers: {
      raw_exec: { Detected: true, Healthy: true, HealthDescription: 'Healthy' },
      docker: node.docker === undefined ? undefined : { Detected: node.docker, Healthy: node.docker },
    },
    HostVolumes:
      node.hostVolumes.length > 0
        ? Object.fromEntries(node.hostVolumes.map((name) => [name, { Path: `/srv/${name}` }]))
        : null,
    CreateIndex: node.createIndex,
    ModifyIndex: node.modifyIndex,
  };
}

const nodeResources = (node: Node): Json => ({
  NodeResources: { Cpu: { CpuShares: node.cpu }, Memory: { MemoryMB: node.memory }, Disk: { DiskMB: 100_000 } },
  ReservedResources: { Cpu: { CpuShares: 0 }, Memory: { MemoryMB: 0 }, Disk: { DiskMB: 0 } },
});

export function nodeStub(node: Node, resources: boolean): Json {
  const own = { Address: node.host.address, Version: node.attributes['nomad.version'] };
  return Object.assign(nodeBasics(node), own, resources && nodeResources(node));
}

function pluginsOf({ live }: Node): Json | null {
  const plugins = [...live].filter(({ group }) => isPlugin(group));
  const entries = plugins.map(({ group, status, local }) => [
    group.Tasks[0]!.CSIPluginConfig!.ID,
    { Healthy: status === 'running' && !local.sick },
  ]);
  return plugins.length > 0 ? Object.fromEntries(entries) : null;
}

export function fullNode(node: Node): Json {
  const { drain } = node;
  return Object.assign(nodeBasics(node), nodeResources(node), {
    HTTPAddr: `${node.host.address}:4646`,
    Attributes: node.attributes,
    Meta: node.meta,
    CSINodePlugins: pluginsOf(node),
    DrainStrategy: drain ? { Deadline: drain.deadline, IgnoreSystemJobs: drain.ignoreSystem } : null,
  });
}

const allocatedResources = remembered((group: GroupSpec): Json => {
  const byTask = (value: (task: GroupSpec['Tasks'][number]) => unknown): Json =>
    Object.fromEntries(group.Tasks.map((task) => [task.Name, value(task)]));
  return {
    Tasks: byTask(({ Resources }) => ({
      Cpu: { CpuShares: Resources.CPU, ReservedCores: null },
      Memory: { MemoryMB: Resources.MemoryMB, MemoryMaxMB: 0 },
      Networks: null,
      Devices: null,
    })),
    TaskLifecycles: byTask(({ Lifecycle }) => (Lifecycle ? { Sidecar: false, ...Lifecycle } : null)),
    Shared: { DiskMB: 300, Networks: null, Ports: null },
  };
});

function allocBasics(alloc: Alloc): Json {
  const judged = alloc.healthy !== undefined || alloc.canary;
  return {
    ID: alloc.id,
    Name: `${alloc.spec.ID}.${alloc.group.Name}[${alloc.slot}]`,
    Namespace: alloc.spec.Namespace,
    NodeID: alloc.node.id,
    NodeName: alloc.node.name,
    JobID: alloc.spec.ID,
    TaskGroup: alloc.group.Name,
    DesiredStatus: alloc.desired,
    DesiredDescription: '',
    DesiredTransition: { Migrate: alloc.migrate || null, Reschedule: null, ForceReschedule: null },
    NextAllocation: alloc.next?.id ?? '',
    FollowupEvalID: alloc.followUp?.id ?? '',
    ClientStatus: alloc.status,
    ClientDescription: '',
    DeploymentStatus: judged
      ? {
          Healthy: alloc.healthy ?? null,
          Canary: alloc.canary,
          Timestamp: alloc.judgedAt ? new Date(alloc.judgedAt).toISOString() : NEVER,
        }
      : null,
    CreateTime: alloc.createdAt * 1e6,
    TaskStates: alloc.taskStates ?? null,
    CreateIndex: alloc.createIndex,
    ModifyIndex: alloc.modifyIndex,
  };
}

export function allocStub(alloc: Alloc, resources = false, taskStates = true): Json {
  const stub = allocBasics(alloc);
  stub.JobType = alloc.spec.Type;
  stub.JobVersion = alloc.spec.Version;
  if (resources) stub.AllocatedResources = allocatedResources(alloc.group);
  if (!taskStates) stub.TaskStates = null;
  return stub;
}

export function fullAlloc(alloc: Alloc, withJob = true): Json {
  const full = allocBasics(alloc);
  full.AllocatedResources = allocatedResources(alloc.group);
  full.PreviousAllocation = alloc.previous?.id;
  full.DeploymentID = alloc.deployment?.id;
  if (withJob) full.Job = alloc.spec;
  return full;
}

export const taskState = (task: Task): Json => ({
  State: task.state,
  Failed: task.failed,
  Restarts: task.restarts,
  StartedAt: task.startedAt === undefined ? NEVER : new Date(task.startedAt).toISOString(),
  Events: [...task.events],
});

export const deploymentJson = (deployment: Deployment): Json => ({
  ID: deployment.id,
  Namespace: deployment.spec.Namespace,
  JobID: deployment.spec.ID,
  JobVersion: deployment.spec.Version,
  Status: deployment.status,
  StatusDescription: deployment.description,
  TaskGroups: Object.fromEntries(
    [...deployment.groups].map(([name, group]) => [
      name,
      { DesiredTotal: group.total, DesiredCanaries: group.canaries, Promoted: group.promoted },
    ]),
  ),
  ...indexes(deployment),
});

export const evaluationJson = (evaluation: Evaluation): Json => ({
  ID: evaluation.id,
  Namespace: evaluation.spec.Namespace,
  JobID: evaluation.spec.ID,
  Type: evaluation.spec.Type,
  Status: evaluation.status,
  FailedTGAllocs: evaluation.failures,
  ...indexes(evaluation),
});

export const variableJson = (variable: Variable, withItems = true): Json => ({
  Namespace: variable.namespace,
  Path: variable.path,
  Items: withItems ? variable.items : undefined,
  ...indexes(variable),
});

export function renderEvent(Type: string, Index: number, item: Changed): Json {
  const event = (Topic: string, Key: string, body: unknown): Json => ({
    Topic,
    Type,
    Key,
    Namespace: item.kind === 'node' ? '' : item.spec.Namespace,
    Index,
    Payload: { [Topic]: body },
  });
  if (item.kind === 'node') return event('Node', item.id, fullNode(item));
  if (item.kind === 'alloc') return event('Allocation', item.id, fullAlloc(item, false));
  if (item.kind === 'deployment') return event('Deployment', item.id, deploymentJson(item));
  if (item.kind === 'evaluation') return event('Evaluation', item.id, evaluationJson(item));
  return event('Job', item.spec.ID, item.spec);
}
