// Builds the sysbatch job that is placed on a node while it is open, and held back by gates until it is empty.
import { ApiError } from '../../clients/http';
import type { GroupDocument, JobDocument, TaskDocument } from '../../clients/job-document';
import type { Place } from '../../clients/variables';
import type { MaintenanceManifest } from '../../manifest/manifest';
import type { JobRef, Node } from '../../model/cluster';
import type { Stage } from '../../model/node-record';
import { REBOOT_WRAPPER, SCRIPT_WRAPPER } from './wrappers';

/** The groups that we add. Each has one task of the same name, with a wrapper. */
export const WRAPPED_GROUPS: Readonly<Record<Stage, string>> = {
  job: 'maintenance-script',
  reboot: 'maintenance-reboot',
  verify: 'maintenance-verify',
};

const SECOND_NS = 1e9;
/** Long enough for any reboot: after it, Nomad would give the parked work up as lost. */
const LOST_AFTER_NS = 30 * 24 * 3600 * SECOND_NS;
/** Too low to preempt any job, which would evict it with no regard for its health. */
const PRIORITY = 10;
const OPENED = '../alloc/maintenance-opened';

export const isWrapped = (group: string): boolean => Object.values(WRAPPED_GROUPS).includes(group);

export function stageOf(group: string): Stage {
  return group === WRAPPED_GROUPS.reboot ? 'reboot' : group === WRAPPED_GROUPS.verify ? 'verify' : 'job';
}

/** A task may read this variable by its own identity, with no policy. */
export const gateOf = ({ namespace, jobId }: JobRef, group: string, task: string): Place => ({
  namespace,
  path: `nomad/jobs/${jobId}/${group}/${task}`,
});

export const isPoststop = (task: TaskDocument): boolean => task.Lifecycle?.Hook === 'poststop';

interface Parking {
  readonly manifest: MaintenanceManifest;
  /** The user's parsed jobspec, if the job is one. */
  readonly jobspec?: JobDocument;
  readonly ref: JobRef;
  readonly node: Node;
  readonly stages: readonly Stage[];
}

export function parkedJob({ manifest, jobspec, ref, node, stages }: Parking): JobDocument {
  const env = {
    ...manifest.job.env,
    MAINTENANCE_NODE_ID: node.id,
    MAINTENANCE_NODE_NAME: '${node.unique.name}',
    MAINTENANCE_REVISION: manifest.revision ?? '',
  };
  const groups = [...(jobspec?.TaskGroups ?? []), ...wrappedGroups(manifest)];
  return {
    ...jobspec,
    ID: ref.jobId,
    Name: ref.jobId,
    Namespace: ref.namespace,
    Type: 'sysbatch',
    Priority: PRIORITY,
    Region: null,
    Datacenters: [node.datacenter],
    NodePool: node.pool,
    Meta: { ...jobspec?.Meta, ...manifest.job.meta },
    Constraints: [...(jobspec?.Constraints ?? []), { LTarget: '${node.unique.id}', Operand: '=', RTarget: node.id }],
    ...{ ParameterizedJob: null, Reschedule: null, Update: null, Migrate: null, Affinities: null, Spreads: null },
    Stop: false,
    TaskGroups: groups
      .filter((group) => stages.includes(stageOf(group.Name)))
      .map((group) => ({ ...gated(group, ref, env), ...outlastingReboots(node) })),
  };
}

function wrappedGroups({ job }: MaintenanceManifest): GroupDocument[] {
  const wrapped = (
    stage: Stage,
    files: Record<string, string | undefined>,
    cpu: number,
    memory: number,
  ): GroupDocument => ({
    Name: WRAPPED_GROUPS[stage],
    EphemeralDisk: { SizeMB: 110 },
    Tasks: [
      {
        Name: WRAPPED_GROUPS[stage],
        Driver: job.driver,
        Config: { command: '/bin/sh', args: ['${NOMAD_TASK_DIR}/wrapper'] },
        Resources: { CPU: cpu, MemoryMB: memory },
        Templates: Object.entries(files).flatMap(([name, content]) => (content ? [fileTemplate(name, content)] : [])),
      },
    ],
  });
  const groups: GroupDocument[] = [];
  if (job.script) {
    const { cpu = 100, memory = 512 } = job.resources ?? {};
    groups.push(wrapped('job', { wrapper: SCRIPT_WRAPPER, script: job.script }, cpu, memory));
  }
  if (job.reboot) {
    const { command, when, bootIdCommand } = job.reboot;
    groups.push(
      wrapped('reboot', { wrapper: REBOOT_WRAPPER, script: command, when, 'boot-id': bootIdCommand }, 20, 64),
    );
  }
  if (job.verify) groups.push(wrapped('verify', { wrapper: SCRIPT_WRAPPER, script: job.verify }, 50, 256));
  return groups;
}

/** Base64 keeps `{{ }}` and `${ }` in a script from Nomad's two kinds of expansion. */
function fileTemplate(name: string, content: string): Record<string, unknown> {
  const EmbeddedTmpl = `{{ "${Buffer.from(content).toString('base64')}" | base64Decode }}`;
  return { DestPath: `local/${name}`, EmbeddedTmpl, Perms: '755', ChangeMode: 'noop', Once: true };
}

function gated(group: GroupDocument, ref: JobRef, env: Record<string, string>): GroupDocument {
  // The reboot's wrapper is safe to start again, and must be if the shutdown kills it while the agent still watches.
  const attempts = stageOf(group.Name) === 'reboot' ? 20 : 0;
  const RestartPolicy = { Attempts: attempts, Delay: SECOND_NS, Interval: 3600 * SECOND_NS, Mode: 'fail' };
  return {
    ...group,
    ...{ ReschedulePolicy: null, Update: null, Migrate: null, Affinities: null, Spreads: null, Scaling: null },
    Count: 1,
    RestartPolicy,
    Tasks: group.Tasks.map((task) => {
      const templates = task.Templates ?? [];
      // Nomad stops a poststop task's siblings but not its wait for a variable. This fails at once if none of them ran.
      const source = isPoststop(task)
        ? { SourcePath: OPENED, DestPath: 'local/maintenance-gate' }
        : {
            EmbeddedTmpl: `{{ with nomadVar "${gateOf(ref, group.Name, task.Name).path}" }}open{{ end }}`,
            DestPath: OPENED,
          };
      // `Once` spares a running task when the servers are away, but must be on all of a task's templates or none.
      const gate = { ...source, ChangeMode: 'noop', Once: templates.every((template) => template.Once) };
      return {
        ...task,
        Affinities: null,
        RestartPolicy,
        Env: { ...task.Env, ...env },
        Templates: [...templates, gate],
      };
    }),
  };
}

/** Nomad 1.8 renamed the setting. An older client may have servers of either kind, so it gets both. */
function outlastingReboots({ version }: Node): Record<string, unknown> {
  const MaxClientDisconnect = /^1\.[0-7]\./.test(version) ? LOST_AFTER_NS : null;
  return { StopAfterClientDisconnect: null, MaxClientDisconnect, Disconnect: { LostAfter: LOST_AFTER_NS } };
}

/** Sends a parked job, and again with the new setting alone if the servers reject the two together. */
export function submit<T>(job: JobDocument, send: (job: JobDocument) => Promise<T>): Promise<T> {
  return send(job).catch((error: unknown) => {
    if (!(error instanceof ApiError) || !/max_?client_?disconnect/i.test(error.text)) throw error;
    return send({ ...job, TaskGroups: job.TaskGroups.map((group) => ({ ...group, MaxClientDisconnect: null })) });
  });
}
