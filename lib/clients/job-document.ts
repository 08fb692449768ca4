import { z } from 'zod';
import { jobKey, type Group, type Job } from '../model/cluster';

// Loose objects keep every field that is not named here, so that a job can be sent back as it came.
const list = <T extends z.ZodType>(item: T): z.ZodOptional<z.ZodNullable<z.ZodArray<T>>> => z.array(item).nullish();
const strings = z.record(z.string(), z.string()).nullish();

const constraint = z.looseObject({
  LTarget: z.string().nullish(),
  Operand: z.string().nullish(),
  RTarget: z.string().nullish(),
});

const service = z.looseObject({
  Provider: z.string().nullish(),
  Checks: list(z.looseObject({ Name: z.string().nullish(), OnUpdate: z.string().nullish() })),
  Connect: z.unknown().optional(),
});

const task = z.looseObject({
  Name: z.string(),
  Driver: z.string().nullish(),
  Env: strings,
  Constraints: list(constraint),
  Services: list(service),
  Templates: list(z.looseObject({})),
  Lifecycle: z.looseObject({ Hook: z.string().nullish(), Sidecar: z.boolean().nullish() }).nullish(),
  Resources: z.looseObject({}).nullish(),
});

const group = z.looseObject({
  Name: z.string(),
  Count: z.number().nullish(),
  Constraints: list(constraint),
  Services: list(service),
  Tasks: z.array(task),
  Migrate: z.looseObject({ MaxParallel: z.number().nullish() }).nullish(),
  Update: z
    .looseObject({
      Canary: z.number().nullish(),
      MaxParallel: z.number().nullish(),
      AutoPromote: z.boolean().nullish(),
      AutoRevert: z.boolean().nullish(),
      MinHealthyTime: z.number().nullish(),
    })
    .nullish(),
  EphemeralDisk: z.looseObject({ Sticky: z.boolean().nullish(), Migrate: z.boolean().nullish() }).nullish(),
  Volumes: z
    .record(
      z.string(),
      z.looseObject({
        Type: z.string().nullish(),
        AccessMode: z.string().nullish(),
        ReadOnly: z.boolean().nullish(),
        PerAlloc: z.boolean().nullish(),
        Sticky: z.boolean().nullish(),
      }),
    )
    .nullish(),
});

export const jobDocument = z.looseObject({
  ID: z.string().nullish(),
  Namespace: z.string().nullish(),
  Type: z.string().nullish(),
  Stop: z.boolean().nullish(),
  Version: z.number().nullish(),
  JobModifyIndex: z.number().nullish(),
  NodePool: z.string().nullish(),
  Datacenters: list(z.string()),
  Meta: strings,
  Constraints: list(constraint),
  ParameterizedJob: z.looseObject({ Payload: z.string().nullish(), MetaRequired: list(z.string()) }).nullish(),
  TaskGroups: z.array(group),
});

/** A job in Nomad's own JSON. */
export type JobDocument = z.infer<typeof jobDocument>;
export type GroupDocument = z.infer<typeof group>;
export type TaskDocument = z.infer<typeof task>;
export type Constraint = z.infer<typeof constraint>;

export const notOnNode = (id: string): Constraint => ({ LTarget: '${node.unique.id}', Operand: '!=', RTarget: id });

export function summarizeJob(document: JobDocument): Job {
  const ref = { namespace: document.Namespace ?? 'default', jobId: document.ID ?? '' };
  const surge = document.Meta?.maintenance_surge;
  return {
    ...ref,
    key: jobKey(ref),
    type: document.Type ?? 'service',
    stopped: document.Stop ?? false,
    version: document.Version ?? 0,
    specIndex: document.JobModifyIndex ?? 0,
    pool: document.NodePool || 'default',
    datacenters: document.Datacenters ?? ['*'],
    surge: surge === 'true' ? true : surge === 'false' ? false : undefined,
    groups: document.TaskGroups.map((each) => summarizeGroup(document, each)),
  };
}

function summarizeGroup(job: JobDocument, document: GroupDocument): Group {
  const uses = (operand: string, constraints: Constraint[] | null | undefined): boolean =>
    (constraints ?? []).some((each) => each.Operand === operand && each.RTarget !== 'false');
  const services = [document, ...document.Tasks].flatMap((owner) => owner.Services ?? []);
  const checked = services.filter((each) => each.Checks?.some((check) => check.OnUpdate !== 'ignore'));
  const ignored = services.flatMap((each) => each.Checks ?? []).filter((check) => check.OnUpdate === 'ignore');
  const volumes = Object.values(document.Volumes ?? {});
  const groupHosts = uses('distinct_hosts', document.Constraints) ? 'group' : undefined;
  const minHealthyNs = document.Update?.MinHealthyTime;
  const sticky = document.EphemeralDisk?.Sticky ? 'sticky' : undefined;
  return {
    name: document.Name,
    count: document.Count ?? 1,
    maxParallel: document.Migrate?.MaxParallel ?? 1,
    minHealthyMs: typeof minHealthyNs === 'number' ? minHealthyNs / 1e6 : undefined,
    tasks: document.Tasks.map((each) => each.Name),
    distinctHosts: uses('distinct_hosts', job.Constraints) ? 'job' : groupHosts,
    needsOwnDryRun:
      uses('distinct_property', job.Constraints) ||
      uses('distinct_property', document.Constraints) ||
      volumes.some((volume) => volume.Type === 'csi' || volume.PerAlloc || volume.Sticky),
    disk: document.EphemeralDisk?.Migrate ? 'migrating' : sticky,
    singleWriterVolume: volumes.some(({ AccessMode, ReadOnly, Type, PerAlloc, Sticky }) => {
      if (PerAlloc || Sticky) return true;
      // A plain host volume is one directory per node; the copy on another node writes to another.
      if (Type !== 'csi') return AccessMode === 'single-node-single-writer';
      return (
        !/^multi-node-(multi-writer|reader-only)$/.test(AccessMode ?? '') &&
        !(ReadOnly && /^multi/.test(AccessMode ?? ''))
      );
    }),
    csiPlugin: document.Tasks.some((each) => Boolean(each.CSIPluginConfig)),
    manualHealth: document.Update?.HealthCheck === 'manual',
    checks: {
      nomad: checked.some((each) => each.Provider === 'nomad'),
      consul: checked.some((each) => each.Provider !== 'nomad'),
    },
    ignoredChecks: ignored.map((check) => check.Name ?? ''),
    inConsul: services.some((each) => each.Provider !== 'nomad'),
  };
}
