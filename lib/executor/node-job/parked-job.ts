// Builds the sysbatch job that is placed on a node while it is open, and held back by gates until it is empty.
import { sum } from 'd3-array';
import { uniq } from 'es-toolkit';
import { type Constraint, type GroupDocument, isPoststop, type JobDocument } from '../../clients/job-document';
import type { Place } from '../../clients/variables';
import type { MaintenanceJobSpec } from '../../manifest/job';
import type { MaintenanceManifest } from '../../manifest/manifest';
import type { JobRef, Node, Size } from '../../model/cluster';
import type { Script, Stage } from '../../model/node-record';
import type { Needs } from '../../planner/unfit-nodes';
import { runnable } from '../../scripts/strict';
import { LOOKING_SIZE, stageSizes } from './stage-sizes';
import { jobWrapper, REBOOT_WRAPPER, SCRIPT_WRAPPER, VERIFY_WRAPPER } from './wrappers';

/** The groups that we add. Each has one task of the same name, with a wrapper. */
export const WRAPPED_GROUPS: Readonly<Record<Script, string>> = {
  job: 'maintenance-script',
  reboot: 'maintenance-reboot',
  verify: 'maintenance-verify',
  unless: 'maintenance-unless',
  prepare: 'maintenance-prepare',
  command: 'maintenance-command',
};

const SECOND_NS = 1e9;
/** Long enough for any reboot: after it, Nomad would give the parked work up as lost. */
const LOST_AFTER_NS = 30 * 24 * 3600 * SECOND_NS;
/** Too low to preempt any job, which would evict it with no regard for its health. */
const PRIORITY = 10;
const OPENED = '../alloc/maintenance-opened';
export const BOOT_BEFORE = 'local/boot-before';

type Template = Record<string, unknown>;

export const isWrapped = (group: string): boolean => Object.values(WRAPPED_GROUPS).includes(group);

const SCRIPTS_BY_GROUP = new Map(Object.entries(WRAPPED_GROUPS).map(([script, group]) => [group, script as Script]));

export const scriptOf = (group: string): Script => SCRIPTS_BY_GROUP.get(group) ?? 'job';

/** A task may read this variable by its own identity, with no policy. */
export const gatePlaceOf = ({ namespace, jobId }: JobRef, group: string, task: string): Place => ({
  namespace,
  path: `nomad/jobs/${jobId}/${group}/${task}`,
});

interface ParkingSpec {
  readonly manifest: MaintenanceManifest;
  /** The user's parsed jobspec, if the job is one. */
  readonly jobspec?: JobDocument;
  readonly ref: JobRef;
  readonly node: Node;
  readonly stages: readonly Stage[];
  /** An earlier job has been told to reboot the node, so this one must not. */
  readonly rebootBegun?: boolean;
}

/** A jobspec has no wrapper that could see a shutdown. One is added, if the node is known to have the driver for it. */
export const looksForShutdown = ({ reboot, driver }: MaintenanceJobSpec, jobspec: JobDocument | undefined): boolean =>
  !reboot && (jobspec?.TaskGroups ?? []).some(({ Tasks }) => Tasks.some(({ Driver }) => Driver === driver));

export function parkedJob(spec: ParkingSpec): JobDocument {
  const { manifest, jobspec, ref, node, stages } = spec;
  const groups = [...(jobspec?.TaskGroups ?? []), ...wrappedGroups(spec)]
    .filter((group) => stages.some((stage) => stage === scriptOf(group.Name)))
    .map((group) => ({ ...group, ...outlastingReboots(node) }));
  return pinnedJob({ ...jobspec, TaskGroups: groups }, { ...manifest.job, revision: manifest.revision, ref, node });
}

interface Pinning {
  readonly ref: JobRef;
  readonly node: Node;
  readonly env?: Readonly<Record<string, string>>;
  readonly meta?: Readonly<Record<string, string>>;
  readonly revision?: string;
}

/** One script that runs beside a node's work. */
export function sideJob(
  script: Script,
  text: string,
  task: TaskSettings,
  pinning: Pinning,
  wrapper = SCRIPT_WRAPPER,
): JobDocument {
  return pinnedJob({ TaskGroups: [wrappedGroup(script, task, { wrapper, script: text })] }, pinning);
}

/** `pinnedJob` adds the pin last. */
export const constraintsWithoutPin = ({ Constraints }: JobDocument): Constraint[] => (Constraints ?? []).slice(0, -1);

function pinnedJob(job: JobDocument, { ref, node, revision, meta, env: given }: Pinning): JobDocument {
  const env = {
    ...given,
    MAINTENANCE_NODE_ID: node.id,
    MAINTENANCE_NODE_NAME: '${node.unique.name}',
    MAINTENANCE_REVISION: revision ?? '',
  };
  return Object.assign({}, job, {
    ID: ref.jobId,
    Name: ref.jobId,
    Namespace: ref.namespace,
    Type: 'sysbatch',
    Priority: PRIORITY,
    Region: null,
    Datacenters: [node.datacenter],
    NodePool: node.pool,
    Meta: { ...job.Meta, ...meta },
    Constraints: [...(job.Constraints ?? []), { LTarget: '${node.unique.id}', Operand: '=', RTarget: node.id }],
    ...{ ParameterizedJob: null, Reschedule: null, Update: null, Migrate: null, Affinities: null, Spreads: null },
    Stop: false,
    TaskGroups: job.TaskGroups.map((group) => gated(group, ref, env, revisionTemplates(revision))),
  });
}

interface TaskSettings extends Size {
  readonly driver: string;
}

function wrappedGroup(
  script: Script,
  { driver, cpu, memory }: TaskSettings,
  files: Record<string, string | undefined>,
  ...more: Template[]
): GroupDocument {
  const scripts = Object.entries(files).flatMap(([name, content]) => {
    const question = name === 'when' ? name : name === 'script' && script === 'unless' ? script : undefined;
    return content ? [fileTemplate(name, runnable(content, question))] : [];
  });
  return {
    Name: WRAPPED_GROUPS[script],
    EphemeralDisk: { SizeMB: 110 },
    Tasks: [
      {
        Name: WRAPPED_GROUPS[script],
        Driver: driver,
        Config: { command: '/bin/sh', args: ['${NOMAD_TASK_DIR}/wrapper'] },
        Resources: { CPU: cpu, MemoryMB: memory },
        // One template that follows its variable rules `Once` out for all.
        Templates: [...scripts, ...more].map((template) => ({ ...template, Once: more.length === 0 })),
      },
    ],
  };
}

function wrappedGroups({ manifest: { job }, jobspec, ref, node, rebootBegun }: ParkingSpec): GroupDocument[] {
  const sizes = stageSizes(job, node);
  const wrapped = (stage: Stage, files: Record<string, string | undefined>, ...more: Template[]): GroupDocument =>
    wrappedGroup(stage, { ...sizes[stage], driver: job.driver }, files, ...more);
  const groups: GroupDocument[] = [];
  if (job.script) groups.push(wrapped('job', { wrapper: jobWrapper(job.reboot !== undefined), script: job.script }));
  if (job.reboot) {
    const { command, when, bootIdCommand } = job.reboot;
    const script = rebootBegun ? undefined : command;
    groups.push(
      wrapped('reboot', { wrapper: REBOOT_WRAPPER, script, when, 'boot-id': bootIdCommand }, bootTemplate(ref)),
    );
  }
  if (job.verify) groups.push(wrapped('verify', { wrapper: VERIFY_WRAPPER, script: job.verify }));
  else if (looksForShutdown(job, jobspec))
    groups.push(wrappedGroup('verify', { ...LOOKING_SIZE, driver: job.driver }, { wrapper: VERIFY_WRAPPER }));
  return groups;
}

/** Base64 keeps `{{ }}` and `${ }` in a user's text from Nomad's two kinds of expansion. */
const verbatim = (text: string): string => `"${Buffer.from(text).toString('base64')}" | base64Decode`;

function fileTemplate(name: string, content: string): Template {
  const EmbeddedTmpl = `{{ ${verbatim(content)} }}`;
  return { DestPath: `local/${name}`, EmbeddedTmpl, Perms: '755', ChangeMode: 'noop' };
}

function bootTemplate(ref: JobRef): Template {
  const { path } = gatePlaceOf(ref, WRAPPED_GROUPS.reboot, WRAPPED_GROUPS.reboot);
  const EmbeddedTmpl = `{{ with nomadVar "${path}" }}{{ with .boot }}{{ . }}{{ end }}{{ end }}`;
  return { DestPath: BOOT_BEFORE, EmbeddedTmpl, ChangeMode: 'noop' };
}

/** Nomad expands `${ }` in a task's `env`, but not in what a template adds to it. */
function revisionTemplates(revision = ''): Template[] {
  if (!revision.includes('${')) return [];
  const EmbeddedTmpl = `MAINTENANCE_REVISION={{ ${verbatim(revision)} | toJSON }}`;
  return [{ DestPath: 'local/maintenance-env', EmbeddedTmpl, Envvars: true, ChangeMode: 'noop' }];
}

function gated(
  group: GroupDocument,
  ref: JobRef,
  env: Record<string, string>,
  added: readonly Template[],
): GroupDocument {
  // The reboot's wrapper is safe to start again, and must be if the shutdown kills it while the agent still watches.
  const attempts = scriptOf(group.Name) === 'reboot' ? 20 : 0;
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
            EmbeddedTmpl: `{{ with nomadVar "${gatePlaceOf(ref, group.Name, task.Name).path}" }}open{{ end }}`,
            DestPath: OPENED,
          };
      // `Once` spares a running task when the servers are away, but must be on all of a task's templates or none.
      const Once = templates.every((template) => template.Once);
      const ours = [...added, { ...source, ChangeMode: 'noop' }].map((template) => ({ ...template, Once }));
      return {
        ...task,
        Affinities: null,
        RestartPolicy,
        Env: { ...task.Env, ...env },
        Templates: [...templates, ...ours],
      };
    }),
  };
}

/** Nomad 1.8 renamed the setting. An older client may have servers of either kind, so it gets both. */
function outlastingReboots({ version }: Node): Record<string, unknown> {
  const MaxClientDisconnect = /^1\.[0-7]\./.test(version) ? LOST_AFTER_NS : null;
  return { StopAfterClientDisconnect: null, MaxClientDisconnect, Disconnect: { LostAfter: LOST_AFTER_NS } };
}

/** The least that a job takes of a node. */
export function needsOf({ TaskGroups }: JobDocument, moreDrivers: readonly string[] = []): Needs {
  const tasks = TaskGroups.flatMap((group) => group.Tasks);
  const main = tasks.filter((task) => !task.Lifecycle || task.Lifecycle.Sidecar);
  const total = (field: string): number => sum(main, (task) => Number(task.Resources?.[field] ?? 0));
  return {
    drivers: uniq([...tasks.flatMap((task) => task.Driver ?? []), ...moreDrivers]),
    cpu: total('CPU'),
    memory: total('MemoryMB'),
  };
}
