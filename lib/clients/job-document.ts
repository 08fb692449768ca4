import { z } from 'zod';
import type { JobRef } from '../model/cluster';

// Loose objects keep every field that is not named here, so that a job can be sent back as it came.
const list = <T extends z.ZodType>(item: T): z.ZodOptional<z.ZodNullable<z.ZodArray<T>>> => z.array(item).nullish();
const strings = z.record(z.string(), z.string()).nullish();

const constraint = z.looseObject({
  LTarget: z.string().nullish(),
  Operand: z.string().nullish(),
  RTarget: z.string().nullish(),
});

const service = z.looseObject({
  Name: z.string().nullish(),
  Provider: z.string().nullish(),
  Cluster: z.string().nullish(),
  Checks: list(
    z.looseObject({
      Name: z.string().nullish(),
      OnUpdate: z.string().nullish(),
      InitialStatus: z.string().nullish(),
      Interval: z.number().nullish(),
      Timeout: z.number().nullish(),
      FailuresBeforeCritical: z.number().nullish(),
    }),
  ),
  Connect: z
    .looseObject({ SidecarService: z.looseObject({ DisableDefaultTCPCheck: z.boolean().nullish() }).nullish() })
    .nullish(),
});

const template = z.looseObject({
  EmbeddedTmpl: z.string().nullish(),
  LeftDelim: z.string().nullish(),
  RightDelim: z.string().nullish(),
  ChangeMode: z.string().nullish(),
  Once: z.boolean().nullish(),
  Splay: z.number().nullish(),
  Wait: z.looseObject({ Min: z.number().nullish() }).nullish(),
});

const affinities = list(z.unknown());

const spreads = list(z.looseObject({ Attribute: z.string().nullish() }));

const networks = list(
  z.looseObject({
    Mode: z.string().nullish(),
    ReservedPorts: list(z.looseObject({ IgnoreCollision: z.boolean().nullish(), HostNetwork: z.string().nullish() })),
    DynamicPorts: list(z.looseObject({ HostNetwork: z.string().nullish() })),
  }),
);

const task = z.looseObject({
  Name: z.string(),
  Driver: z.string().nullish(),
  Config: z.unknown().optional(),
  VolumeMounts: list(z.looseObject({ Volume: z.string().nullish(), ReadOnly: z.boolean().nullish() })),
  Env: strings,
  Meta: strings,
  Actions: list(z.looseObject({ Name: z.string() })),
  Constraints: list(constraint),
  Services: list(service),
  Affinities: affinities,
  Templates: list(template),
  Lifecycle: z.looseObject({ Hook: z.string().nullish(), Sidecar: z.boolean().nullish() }).nullish(),
  Resources: z.looseObject({ Cores: z.number().nullish(), Devices: list(z.unknown()), Networks: networks }).nullish(),
  KillTimeout: z.number().nullish(),
  ShutdownDelay: z.number().nullish(),
  CSIPluginConfig: z.looseObject({ ID: z.string().nullish(), Type: z.string().nullish() }).nullish(),
});

const group = z.looseObject({
  Name: z.string(),
  Count: z.number().nullish(),
  Meta: strings,
  Constraints: list(constraint),
  Services: list(service),
  Tasks: z.array(task),
  Spreads: spreads,
  Networks: networks,
  ShutdownDelay: z.number().nullish(),
  Consul: z.looseObject({ Namespace: z.string().nullish() }).nullish(),
  Affinities: affinities,
  Disconnect: z.looseObject({ Replace: z.boolean().nullish() }).nullish(),
  Migrate: z.looseObject({ MaxParallel: z.number().nullish(), MinHealthyTime: z.number().nullish() }).nullish(),
  Update: z
    .looseObject({
      Canary: z.number().nullish(),
      MaxParallel: z.number().nullish(),
      AutoPromote: z.boolean().nullish(),
      AutoRevert: z.boolean().nullish(),
      MinHealthyTime: z.number().nullish(),
      HealthyDeadline: z.number().nullish(),
      ProgressDeadline: z.number().nullish(),
    })
    .nullish(),
  EphemeralDisk: z.looseObject({ Sticky: z.boolean().nullish(), Migrate: z.boolean().nullish() }).nullish(),
  Volumes: z
    .record(
      z.string(),
      z.looseObject({
        Type: z.string().nullish(),
        Source: z.string().nullish(),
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
  Affinities: affinities,
  Spreads: spreads,
  TaskGroups: z.array(group),
});

/** A job in Nomad's own JSON. */
export type JobDocument = z.infer<typeof jobDocument>;
export type GroupDocument = z.infer<typeof group>;
export type TaskDocument = z.infer<typeof task>;
export type ServiceDocument = z.infer<typeof service>;
export type TemplateDocument = z.infer<typeof template>;
export type Constraint = z.infer<typeof constraint>;

export const notOnNode = (id: string): Constraint => ({ LTarget: '${node.unique.id}', Operand: '!=', RTarget: id });

export const inMs = (ns: number): number => ns / 1e6;

export const servicesOf = (group: GroupDocument): ServiceDocument[] =>
  [group, ...group.Tasks].flatMap((owner) => owner.Services ?? []);

export const isPoststop = (task: TaskDocument): boolean => task.Lifecycle?.Hook === 'poststop';

export const refOf = (job: JobDocument): JobRef => ({ namespace: job.Namespace ?? 'default', jobId: job.ID ?? '' });
