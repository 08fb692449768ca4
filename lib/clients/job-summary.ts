// What the executor needs to know of a job.
import { max, sum } from 'd3-array';
import { uniq } from 'es-toolkit';
import { jobKey, type Group, type Job, type NodeRule } from '../model/cluster';
import {
  inMs,
  isPoststop,
  refOf,
  servicesOf,
  type Constraint,
  type GroupDocument,
  type JobDocument,
  type ServiceDocument,
} from './job-document';
import { isPinned, withoutPin, pinOf } from './job-pin';
import { readingOf, registeredBy } from './job-services';
import { containerDataOf, hostVolumesOf } from './job-storage';
import { termsOf } from './job-terms';

const DEFAULT_KILL_TIMEOUT_NS = 5e9;
const SIDECAR_CHECK_INTERVAL_NS = 10e9;
/** Nomad adds these by itself, and a fleet meets them throughout. */
const IMPLICIT_TARGET = /^\$\{attr\.((consul|vault)\.version|nomad\.service_discovery|plugins\.cni\..*)\}$/;

const inMsIfSet = (ns: number | null | undefined): number | undefined =>
  typeof ns === 'number' ? inMs(ns) : undefined;

/** Nomad gives a Connect sidecar a check that follows its service, and by default one of its own port. */
const sidecarChecksOf = ({ Connect }: ServiceDocument): number =>
  Connect?.SidecarService ? (Connect.SidecarService.DisableDefaultTCPCheck ? 1 : 2) : 0;

export function summarizeJob(stored: JobDocument): Job {
  const document = isPinned(stored) ? withoutPin(stored) : stored;
  const pins = stored.TaskGroups.map(pinOf);
  const ref = refOf(document);
  return {
    key: jobKey(ref),
    ...ref,
    type: document.Type ?? 'service',
    stopped: document.Stop ?? false,
    version: document.Version ?? 0,
    specIndex: document.JobModifyIndex ?? 0,
    pool: document.NodePool || 'default',
    datacenters: document.Datacenters ?? ['*'],
    multiregion: Boolean(document.Multiregion),
    groups: document.TaskGroups.map((each, i) => summarizeGroup(document, each, pins[i])),
  };
}

function summarizeGroup(job: JobDocument, document: GroupDocument, pinnedTo?: string[]): Group {
  const uses = (operand: string, constraints: Constraint[] | null | undefined): boolean =>
    (constraints ?? []).some((each) => each.Operand === operand && each.RTarget !== 'false');
  const services = servicesOf(document);
  const checked = services.filter(
    (each) => sidecarChecksOf(each) > 0 || each.Checks?.some((check) => check.OnUpdate !== 'ignore'),
  );
  const ignored = services.flatMap((each) => each.Checks ?? []).filter((check) => check.OnUpdate === 'ignore');
  const volumes = Object.values(document.Volumes ?? {});
  const groupHosts = uses('distinct_hosts', document.Constraints) ? 'group' : undefined;
  const distinctProperty =
    uses('distinct_property', job.Constraints) || uses('distinct_property', document.Constraints);
  const distinctHosts = uses('distinct_hosts', job.Constraints) ? 'job' : groupHosts;
  const plugin = document.Tasks.find((each) => each.CSIPluginConfig)?.CSIPluginConfig;
  const sticky = document.EphemeralDisk?.Sticky ? 'sticky' : undefined;
  return {
    name: document.Name,
    count: document.Count ?? 1,
    maxParallel: document.Migrate?.MaxParallel ?? 1,
    hasCanary: (document.Update?.Canary ?? 0) > 0,
    minHealthyMs: inMsIfSet(document.Update?.MinHealthyTime),
    migrateHealthyMs: inMsIfSet(document.Migrate?.MinHealthyTime),
    checkLagMs: checkLagMsOf(checked),
    deploysUnchecked:
      document.Update?.HealthCheck === 'manual' ||
      (document.Update?.HealthCheck === 'task_states' &&
        document.Migrate?.HealthCheck === 'checks' &&
        checked.length > 0),
    undeployed: !document.Update?.MaxParallel,
    presumedMs: presumedMsOf(services),
    healthyDeadlineMs: inMsIfSet(document.Update?.HealthyDeadline),
    stopMs: stopMsOf(document),
    shutdownDelayMs: inMs((document.ShutdownDelay ?? 0) + (max(document.Tasks, (each) => each.ShutdownDelay) ?? 0)),
    killTimeoutMs: inMsIfSet(max(document.Tasks, (each) => each.KillTimeout)),
    drivers: uniq(document.Tasks.flatMap((each) => each.Driver ?? [])),
    constrained: isConstrained(job, document),
    distinctProperty,
    staticPortsOn: staticPortsOn(document),
    spreads: uniq([job, document].flatMap((owner) => owner.Spreads ?? []).flatMap((spread) => spread.Attribute ?? [])),
    tasks: document.Tasks.filter((each) => !isPoststop(each)).map((each) => each.Name),
    distinctHosts,
    needsOwnDryRun:
      distinctProperty ||
      (distinctHosts === 'job' && job.TaskGroups.length > 1) ||
      volumes.some((volume) => volume.Type === 'csi' || volume.PerAlloc || volume.Sticky),
    disk: document.EphemeralDisk?.Migrate ? 'migrating' : sticky,
    hostVolumes: hostVolumesOf(document),
    containerData: containerDataOf(document),
    rules: rulesOf(job, document),
    pinnedTo,
    terms: termsOf(job, document),
    singleWriterVolume: volumes.some(({ AccessMode, ReadOnly, Type, PerAlloc, Sticky }) => {
      if (PerAlloc || Sticky) return true;
      // A plain host volume is one directory per node; the copy on another node writes to another.
      if (Type !== 'csi') return AccessMode === 'single-node-single-writer';
      return (
        !/^multi-node-(multi-writer|reader-only)$/.test(AccessMode ?? '') &&
        !(ReadOnly && /^multi/.test(AccessMode ?? ''))
      );
    }),
    neverTwice: document.Disconnect?.Replace === false || document.PreventRescheduleOnLost === true,
    pauses: document.Tasks.some((each) => each.Schedule),
    registers: registeredBy(job, document),
    reading: readingOf(document),
    csiPlugin: Boolean(plugin),
    nodePlugin: (plugin?.Type !== 'controller' && plugin?.ID) || undefined,
    manualHealth: document.Update?.HealthCheck === 'manual',
    checks: {
      nomad: checked.some((each) => each.Provider === 'nomad'),
      consul: checked.some((each) => each.Provider !== 'nomad'),
    },
    ignoredChecks: ignored.map((check) => check.Name ?? ''),
    inConsul: services.some((each) => each.Provider !== 'nomad'),
    consulChecks: consulChecksOf(document),
  };
}

/** A check runs again one interval after its last run has ended, and Consul may want several failures in a row. */
function checkLagMsOf(services: readonly ServiceDocument[]): number | undefined {
  const lags = services.flatMap((service) => [
    ...(sidecarChecksOf(service) > 1 ? [SIDECAR_CHECK_INTERVAL_NS] : []),
    ...(service.Checks ?? [])
      .filter((check) => check.OnUpdate !== 'ignore')
      .map((check) => ((check.Interval ?? 0) + (check.Timeout ?? 0)) * Math.max(1, check.FailuresBeforeCritical ?? 1)),
  ]);
  return lags.length > 0 ? inMs(Math.max(...lags)) : undefined;
}

/** Consul first runs a check at some time within its interval. */
const presumedMsOf = (services: readonly ServiceDocument[]): number | undefined =>
  checkLagMsOf(services.map(({ Checks }) => ({ Checks: Checks?.filter((each) => each.InitialStatus === 'passing') })));

/** Tasks may be stopped one after another: the leader, the main tasks, and then their sidecars. */
function stopMsOf({ ShutdownDelay, Tasks }: GroupDocument): number {
  const ofTasks = sum(Tasks, (task) => (task.ShutdownDelay ?? 0) + (task.KillTimeout ?? DEFAULT_KILL_TIMEOUT_NS));
  return inMs((ShutdownDelay ?? 0) + ofTasks);
}

function rulesOf(job: JobDocument, group: GroupDocument): NodeRule[] {
  return [job, group, ...group.Tasks]
    .flatMap((owner) => owner.Constraints ?? [])
    .flatMap(({ LTarget: target, Operand: operand, RTarget: value }) =>
      target && !IMPLICIT_TARGET.test(target) && !operand?.startsWith('distinct_')
        ? { target, operand: operand || '=', value: value ?? '' }
        : [],
    );
}

/** A network whose name differs from node to node is left to the scheduler. */
function staticPortsOn({ Networks }: GroupDocument): string[] | undefined {
  const networks = (Networks ?? [])
    .flatMap(({ ReservedPorts }) => ReservedPorts ?? [])
    .flatMap(({ IgnoreCollision, HostNetwork }) => (IgnoreCollision ? [] : HostNetwork || 'default'))
    .filter((name) => !name.includes('${'));
  return networks.length > 0 ? uniq(networks) : undefined;
}

function isConstrained(job: JobDocument, group: GroupDocument): boolean {
  const constraints = [job, group, ...group.Tasks].flatMap((owner) => owner.Constraints ?? []);
  const networks = [group, ...group.Tasks.map((task) => task.Resources)].flatMap((owner) => owner?.Networks ?? []);
  return (
    constraints.some(({ LTarget }) => !IMPLICIT_TARGET.test(LTarget ?? '')) ||
    networks.some(({ Mode, ReservedPorts }) => ReservedPorts?.length || Mode?.startsWith('cni/')) ||
    networks.some(({ DynamicPorts }) => DynamicPorts?.some((port) => (port.HostNetwork || 'default') !== 'default')) ||
    group.Tasks.some((task) => task.Resources?.Devices?.length || task.Resources?.Cores) ||
    Object.keys(group.Volumes ?? {}).length > 0
  );
}

/** A task that does not run beside the main ones has no service then, and another Consul cluster is out of sight. */
function consulChecksOf(group: GroupDocument): Group['consulChecks'] {
  const lasting = group.Tasks.filter(({ Lifecycle }) => !Lifecycle || Lifecycle.Sidecar);
  const services = [group, ...lasting]
    .flatMap((owner) => owner.Services ?? [])
    .filter(({ Provider, Cluster }) => Provider !== 'nomad' && (Cluster || 'default') === 'default');
  const checks = services.flatMap((service) => service.Checks ?? []);
  const expected = checks.length + sum(services, sidecarChecksOf);
  if (expected === 0) return undefined;
  const namespace = group.Consul?.Namespace;
  return {
    expected,
    // The free edition rejects any, even this one.
    namespace: namespace && namespace !== 'default' ? namespace : undefined,
    mayWarn: checks.filter((check) => check.OnUpdate === 'ignore_warnings').map((check) => check.Name ?? ''),
  };
}
