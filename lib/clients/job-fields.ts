// Every field of a Nomad job, and what it means for stopping, placing, health and data. A test fails when Nomad returns
// a field that is not here, so that none is missed for want of a look.

/** One answer for a whole block, or one for each of its fields. A key may name several fields. */
export type Answers = string | { readonly [fields: string]: Answers };

const NOTHING = 'Nothing.';
const PLACING = "Placing. It is copied into the scheduler's dry run.";
const AS_CONSTRAINT = 'Placing. Nomad turns it into a constraint.';

const constraints = {
  'LTarget Operand RTarget': `${PLACING} A distinct_* one is judged by the job's own dry run.`,
};
const affinities = { 'LTarget Operand RTarget Weight': `${PLACING} It decides whose room a copy takes.` };
const spreads = {
  Attribute: 'Placing. `rebalance` tells nodes apart by it.',
  'Weight SpreadTarget': 'Placing, as a preference only. They never deny a copy a place.',
};

const update = {
  MaxParallel: 'At 0 there are no deployments. A surge raises it to 1. It does not pace a move.',
  Canary: "The owner runs two copies at each deploy, so `surge: 'auto'` may.",
  'AutoPromote AutoRevert': 'Off during a surge, and then put back.',
  HealthCheck: "Health. `manual` rules out a surge. A verdict that skipped the checks is not enough for `migrate`'s.",
  MinHealthyTime: "Health. It decides the verdict in a deployment, and a system job's proof.",
  HealthyDeadline: "Health. A returned node's system jobs get at least this long.",
  ProgressDeadline: 'It can fail a deployment, so a job that lacks a copy is not edited.',
  Stagger: 'Nothing, since we pace the stops.',
};

const networks = {
  Mode: 'Placing. Few nodes may have a `cni/` network.',
  'ReservedPorts DynamicPorts': {
    'Value IgnoreCollision': 'Placing. A static port rules nodes out.',
    HostNetwork: 'Placing. Few nodes may have it.',
    'Label To': NOTHING,
  },
  'Device CIDR IP MBits': PLACING,
  'Hostname DNS CNI': NOTHING,
};

const services = {
  Name: 'A move restarts the copies whose templates read this name.',
  Provider: 'Health. It says where the checks are read.',
  'Namespace Cluster': "Health. Another Consul cluster's checks are out of sight, which is `consul-unseen`.",
  OnUpdate: 'Health. Nomad copies it into each check.',
  Checks: {
    'Name OnUpdate': 'Health. Each is expected, and must pass unless it is to be ignored.',
    CheckRestart: "Health. Such a restart counts as a failure, unlike a template's.",
    'Interval Timeout InitialStatus SuccessBeforePassing FailuresBeforeCritical FailuresBeforeWarning':
      'Health. A result lags by these. The run waits that long after a script beside a copy, and for a new copy whose check starts as passing.',
    'Type Command Args Path Protocol PortLabel Expose AddressMode Method Header Body TaskName Notes': NOTHING,
    'TLSServerName TLSSkipVerify GRPCService GRPCUseTLS': NOTHING,
  },
  Connect: {
    SidecarService: {
      DisableDefaultTCPCheck: "Health. A sidecar's checks are expected: two, or one with this.",
      'Tags Port Proxy Meta': 'Nothing. A proxy follows its upstreams with no restart.',
    },
    'SidecarTask Gateway': 'Nomad adds the proxy to the tasks, where it counts like any other.',
    Native: NOTHING,
  },
  'CanaryTags CanaryMeta': "A surge's new copy has these until it is promoted.",
  'TaskName PortLabel AddressMode Address TaggedAddresses EnableTagOverride Tags Meta Weights Identity Kind': NOTHING,
};

const consul = { Namespace: 'Health. The checks are read there.', 'Cluster Partition': AS_CONSTRAINT };
const restartPolicy = 'Health. A copy that restarts is not healthy. How often it may is for Nomad to say.';
const meta = "The owner's terms.";

const task = {
  Name: 'Health. A copy is unproven while a task has yet to start.',
  Driver: PLACING,
  Config: 'Data: its volumes, mounts, binds and unveiled paths. What a task with no isolation writes cannot be known.',
  VolumeMounts: {
    'Volume ReadOnly': 'Data. A volume that is only read holds none.',
    'Destination PropagationMode SELinuxLabel': NOTHING,
  },
  Constraints: constraints,
  Affinities: affinities,
  Resources: {
    'CPU MemoryMB MemoryMaxMB DiskMB SecretsMB IOPS': PLACING,
    'Cores NUMA Devices': `${PLACING} Free MHz do not show a place, so the scheduler is asked before each stop.`,
    Networks: networks,
  },
  Lifecycle: {
    'Hook Sidecar': 'Health and room. A task that ends is not waited for, and shares its room with the main ones.',
  },
  'KillTimeout ShutdownDelay': 'Stopping. They bound how long a copy takes to end.',
  'Leader KillSignal': 'Stopping, which Nomad does. The bound allows for any order.',
  Services: services,
  Consul: consul,
  Templates: {
    'EmbeddedTmpl LeftDelim RightDelim': 'They name the services whose moves it hears of.',
    'ChangeMode Once': 'With `restart`, such a move restarts every copy. The plan says so, and the run waits.',
    'Splay Wait': 'They say how long after the move that restart may come.',
    SourcePath: 'Its text is not in the job, so what it reads cannot be known.',
    'DestPath ChangeSignal ChangeScript Perms Uid Gid Envvars VaultGrace ErrMissingKey': NOTHING,
  },
  RestartPolicy: restartPolicy,
  Schedule: 'Health. A paused copy is never healthy, so the plan warns.',
  CSIPluginConfig: {
    'ID Type': 'Stopping and health. A plugin leaves last, and must be healthy on a node that returns.',
    'MountDir StagePublishBaseDir HealthTimeout': NOTHING,
  },
  Actions: { Name: meta, 'Command Args': NOTHING },
  'Vault Secrets': AS_CONSTRAINT,
  Artifacts: 'Health. A replacement fetches them again, and fails if it cannot, which halts the run.',
  LogConfig: `${PLACING} Logs are not data.`,
  'Meta User Env Kind Identity Identities DispatchPayload ScalingPolicies': NOTHING,
};

const group = {
  Name: 'Each group is paced by itself.',
  Count: 'With `migrate`, it gives the floor. A group of one has a gap, or is surged.',
  Migrate: {
    MaxParallel: 'Stopping. This many may be missing, and one always serves. At 0 the group is refused.',
    'MinHealthyTime HealthCheck': 'Health. A replacement meets them before the next stop, even in a deployment.',
    HealthyDeadline: "Health. Nomad's drain goes on after it. We wait for health until the run's own deadline.",
  },
  Update: update,
  Constraints: constraints,
  Affinities: affinities,
  Spreads: spreads,
  Networks: networks,
  Services: services,
  Consul: consul,
  EphemeralDisk: {
    'Sticky Migrate': 'Data. A sticky disk is refused, and a migrating one must be seen to arrive.',
    SizeMB: PLACING,
  },
  Volumes: {
    'Type Source ReadOnly': 'Data. A writable host volume ties a copy to its node.',
    'AccessMode PerAlloc Sticky': "One writer rules out a surge, and a claim needs the job's own dry run.",
    'Name AttachmentMode MountOptions': NOTHING,
  },
  ShutdownDelay: 'Stopping. It adds to how long a copy takes to end.',
  Disconnect: {
    Replace: 'False says that it must never run twice, which rules out a surge.',
    'LostAfter StopOnClientAfter Reconcile': 'A node is empty before it reboots. Elsewhere, an unknown copy is down.',
  },
  PreventRescheduleOnLost: 'The earlier form of `Disconnect.Replace = false`.',
  'MaxClientDisconnect StopAfterClientDisconnect': 'The earlier forms of the rest of `Disconnect`.',
  ReschedulePolicy: 'A stop is replaced whatever it says. A failed copy that awaits its heir holds its migrating disk.',
  RestartPolicy: restartPolicy,
  MaxRunDuration: 'Nothing. Batch work is left to end in any case.',
  Scaling: 'Nothing. A surge leaves the count alone, and a new count is followed.',
  Meta: meta,
  Tasks: task,
};

export const JOB_FIELDS: Answers = {
  'ID Namespace Name': 'They name it, in patterns and in the names of its services.',
  Type: 'Services move, batch work finishes, and system jobs stop last and come back.',
  Stop: 'A stopped job is owed nothing.',
  'Datacenters NodePool': PLACING,
  Constraints: constraints,
  Affinities: affinities,
  Spreads: spreads,
  Priority: 'Placing. Room that only preemption would give does not count.',
  AllAtOnce: 'Nothing. It only changes how the scheduler retries.',
  Update: update,
  Multiregion: 'An edit would be deployed in every region, which rules out a surge.',
  'Periodic ParameterizedJob ParentID Dispatched DispatchIdempotencyToken Payload': 'Their children are batch work.',
  Meta: meta,
  TaskGroups: group,
  'Version JobModifyIndex': 'An edit of ours is made only to the version that was read.',
  'Stable VersionTag': 'A temporary edit gets neither, so that no revert returns to it.',
  'ConsulToken VaultToken': 'Nomad does not give them back, so an edit of a job that needs one is refused.',
  'Region ConsulNamespace VaultNamespace NomadTokenID UI': NOTHING,
  'Status StatusDescription SubmitTime CreateIndex ModifyIndex': NOTHING,
};
