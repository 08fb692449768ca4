// The checkers share no code with lib/. They read a manifest as its author wrote it, by the documented meaning.
import type { Constraint, GroupSpec, JobSpec } from '../spec';
import type { Actor, Alloc, Job, Node } from '../state';
import type { World } from '../world';
import type { Records } from './records';

export interface RawManifest {
  readonly version: 1;
  readonly kind: 'maintenance' | 'drain';
  readonly name: string;
  readonly nodes: {
    readonly names?: readonly string[];
    readonly ids?: readonly string[];
    readonly nodePools?: readonly string[];
    readonly datacenters?: readonly string[];
    readonly meta?: Record<string, string>;
    readonly [key: string]: unknown;
  };
  readonly accept?: readonly string[];
  readonly policy?: {
    readonly maxUnavailable?: number | string;
    readonly force?: boolean;
    readonly deadline?: string;
    readonly onDeadline?: string;
    readonly ignoreSystemJobs?: boolean | readonly string[];
    readonly allowUnplaced?: readonly string[];
    readonly ignoreOwners?: readonly string[];
    readonly ignoreUnhealthy?: readonly string[];
    readonly [key: string]: unknown;
  };
  readonly job?: Record<string, unknown>;
  readonly revision?: string;
  readonly state?: string;
  readonly retryFailed?: boolean;
  readonly [key: string]: unknown;
}

/** An undo is held to the same promises as a job of its own, whose script is `undo`. */
export function asCarriedOut(manifest: RawManifest): RawManifest {
  if (manifest.state !== 'undone') return manifest;
  const dropped = { jobspec: undefined, unless: undefined, prepare: undefined, verify: undefined };
  return { ...manifest, job: { ...manifest.job, ...dropped, script: manifest.job?.undo } };
}

/** What a process of the executor was asked to do. */
export interface Order {
  readonly manifest: RawManifest;
  readonly urgent: boolean;
  readonly seesConsul: boolean;
  readonly at: number;
}

export interface Violation {
  readonly promise: 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 'terms' | 'servers' | 'deadline' | 'gates' | 'exec';
  readonly text: string;
}

/** What each checker is given. */
export interface Watch {
  now(): number;
  orderOf(actor: Actor): Order | undefined;
  /** The order under which a maintenance job was registered. */
  orderBehind(alloc: Alloc): Order | undefined;
  /** Who last opened a gate of a maintenance job. */
  openerOf(alloc: Alloc): Actor | undefined;
  readonly orders: readonly Order[];
  readonly records: Records;
  readonly tasks: { isAtWork(run: string, node: Node): boolean };
  /** Nobody can act on what happened a moment ago. Gives the time up to which this process must know. */
  knownUntil(actor: Actor): number;
  /** Whether any request of this process has failed or been late. */
  wasTroubled(actor: Actor): boolean;
  report(promise: Violation['promise'], text: string): void;
}

function globMatches(pattern: string, text: string): boolean {
  return new RegExp(`^${pattern.replace(/[.+?^${}()|[\]\\]/g, '\\$&').replaceAll('*', '.*')}$`).test(text);
}

export const named = (patterns: readonly string[] | undefined, { spec, job }: Pick<Alloc, 'spec' | 'job'>): boolean =>
  (patterns ?? []).some((pattern) => globMatches(pattern, spec.ID) || globMatches(pattern, job.key));

export const isOfPin = ({ LTarget, RTarget }: Constraint): boolean =>
  [LTarget, RTarget].some((text) => text?.startsWith('nomad-maintenance-pin'));

export const isPinned = (spec: JobSpec | undefined): boolean =>
  Boolean(spec?.TaskGroups.some(({ Constraints }) => Constraints?.some(isOfPin)));

export const metaOf = (spec: JobSpec, group: GroupSpec): Record<string, string> => ({ ...spec.Meta, ...group.Meta });

/** A group, by its name. */
export interface Member {
  readonly job: Job;
  readonly name: string;
}

/** The groups of a `maintenance_set` that a job is in. */
export function membersOf(
  { store }: World,
  { Namespace }: JobSpec,
  set: string,
  ignored?: readonly string[],
): Member[] {
  return [...store.jobs.values()].flatMap((job) => {
    const [spec] = job.versions;
    if (spec?.Namespace !== Namespace || named(ignored, { job, spec })) return [];
    return spec.TaskGroups.flatMap((group) =>
      metaOf(spec, group).maintenance_set === set ? { job, name: group.Name } : [],
    );
  });
}

/** Whether the terms of its owner hold for a run. */
export const bindsRun = ({ policy }: RawManifest, alloc: Alloc): boolean =>
  !policy?.force && !named(policy?.ignoreOwners, alloc);

/** Whether a deadline at which it forces may have come. */
export const isPastForcing = ({ manifest: { policy }, at }: Order, now: number): boolean =>
  policy?.onDeadline === 'force' && now - at >= toMillis(policy.deadline ?? '1h');

export function isExempt({ policy, drain }: RawManifest, alloc: Alloc): boolean {
  if (drain === false) return true;
  const ignored = policy?.ignoreSystemJobs ?? false;
  return alloc.spec.Type === 'system' && (typeof ignored === 'boolean' ? ignored : named(ignored, alloc));
}

/** It knows the criteria that `RawManifest` names, and takes others to match. */
export function selects({ nodes }: RawManifest, node: Node): boolean {
  const byName = nodes.names?.some((pattern) => globMatches(pattern, node.name)) ?? true;
  const byId = nodes.ids?.some((id) => node.id.startsWith(id)) ?? true;
  const byPlace =
    (nodes.nodePools?.includes(node.pool) ?? true) && (nodes.datacenters?.includes(node.datacenter) ?? true);
  return (
    byName && byId && byPlace && Object.entries(nodes.meta ?? {}).every(([key, value]) => node.meta[key] === value)
  );
}

export function canariesOf({ kind, name, policy = {} }: RawManifest, { records }: Watch): number {
  const byDefault = kind === 'maintenance' && policy.maxUnavailable !== 'all' && !records.isOlder(name);
  return Number(policy.canaryNodes ?? byDefault);
}

export function toMillis(duration: string): number {
  const unit: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000 };
  return [...duration.matchAll(/(\d+)([smh])/g)].reduce((ms, [, n, name]) => ms + Number(n) * unit[name!]!, 0);
}
