// Jobs of many shapes, drawn from a seed, and what their tasks' records say of a drain.
import type { JobOptions, LogRecord } from '../../dev/workloads';
import { Random } from './simulator/random';

/** Times are in seconds. */
export interface Shape {
  readonly seed: number;
  /** How many copies are on the node that is drained, and on the one beside it. */
  readonly leaving: number;
  readonly staying: number;
  readonly maxParallel: number;
  readonly migrateHealthy: number;
  readonly updateHealthy: number;
  readonly update: 'rolling' | 'canary' | 'task_states' | 'none';
  readonly surge: boolean;
  readonly check: boolean;
  readonly startDelay: number;
  readonly stopDelay: number;
  readonly shutdownDelay: number;
  readonly data: 'none' | 'migrate' | 'sticky' | 'volume' | 'read-only-volume';
  readonly placing: 'any' | 'distinct' | 'affinity' | 'spread' | 'tied';
  readonly helper: 'none' | 'prestart' | 'sidecar' | 'poststart' | 'poststop';
}

export function drawShape(seed: number): Shape {
  const random = new Random(seed).fork();
  const one = <const T>(...items: T[]): T => random.pick(items)!;
  const placing = one('any', 'any', 'any', 'distinct', 'affinity', 'affinity', 'spread', 'spread', 'any', 'tied');
  const check = random.chance(0.3);
  return {
    seed,
    leaving: placing === 'distinct' || placing === 'tied' ? 1 : one(1, 2, 2, 2, 3),
    staying: placing === 'tied' ? 0 : one(0, 0, 1),
    maxParallel: one(1, 1, 1, 2),
    migrateHealthy: one(1, 2, 6, 8),
    updateHealthy: one(0.1, 1, 2),
    update: one('rolling', 'rolling', 'canary', 'task_states', 'none'),
    surge: random.chance(0.2),
    check,
    // Without a check, nobody could know of a slow start.
    startDelay: check ? one(0, 1, 4) : 0,
    stopDelay: one(0, 0, 2),
    shutdownDelay: one(0, 0, 1),
    data: one('none', 'none', 'none', 'none', 'none', 'migrate', 'migrate', 'read-only-volume', 'sticky', 'volume'),
    placing,
    helper: one('none', 'none', 'none', 'none', 'prestart', 'sidecar', 'poststart', 'poststop'),
  };
}

/** The codes with which a run may refuse it. */
export const fairRefusals = ({ data, placing }: Shape): string[] => [
  ...(data === 'sticky' || data === 'volume' ? ['disk-left-behind'] : []),
  ...(placing === 'tied' ? ['no-room'] : []),
];

/** The nodes of `datacenter` are named after it, and its first is the one to be drained. */
export function optionsOf(shape: Shape, datacenter: string): JobOptions {
  const { data, placing, update } = shape;
  const onFirst = { LTarget: '${node.unique.name}', Operand: '=', RTarget: `${datacenter}-1` };
  const HealthCheck = shape.check ? 'checks' : 'task_states';
  return {
    datacenters: [datacenter],
    meta: shape.surge ? { maintenance_surge: 'true' } : undefined,
    check: shape.check ? 'nomad' : 'none',
    startDelay: shape.startDelay,
    stopDelay: shape.stopDelay,
    shutdownDelay: shape.shutdownDelay,
    minHealthyTime: shape.updateHealthy,
    disk: data === 'migrate' || data === 'sticky' ? data : undefined,
    distinctHosts: placing === 'distinct',
    constraints: placing === 'tied' ? [onFirst] : [],
    update: { rolling: {}, canary: { Canary: 1 }, task_states: { HealthCheck: update }, none: { MaxParallel: 0 } }[
      update
    ],
    task: { LogConfig: { Disabled: true, MaxFiles: 1, MaxFileSizeMB: 1 } },
    group: {
      Migrate: { MaxParallel: shape.maxParallel, HealthCheck, MinHealthyTime: shape.migrateHealthy * 1e9 },
      Affinities: placing === 'affinity' ? [{ ...onFirst, Weight: 100 }] : [],
      Spreads: placing === 'spread' ? [{ Attribute: '${node.unique.name}', Weight: 100 }] : [],
      ...(data.endsWith('volume') && {
        Volumes: { data: { Name: 'data', Type: 'host', Source: 'data', ReadOnly: data !== 'volume' } },
      }),
    },
  };
}

export function helperTasks({ helper }: Shape): object[] {
  const Sidecar = helper === 'sidecar';
  const task = {
    Name: 'helper',
    Driver: 'raw_exec',
    Config: { command: '/bin/sleep', args: [Sidecar ? '3600' : '1'] },
    Lifecycle: { Hook: Sidecar ? 'prestart' : helper, Sidecar },
    Resources: { CPU: 10, MemoryMB: 16 },
    LogConfig: { Disabled: true, MaxFiles: 1, MaxFileSizeMB: 1 },
  };
  return helper === 'none' ? [] : [task];
}

export interface Outcome {
  readonly fewestServing: number;
  /** The least time for which a replacement had served when the copy that waited for it was stopped. */
  readonly shortestProofMs: number;
  /** How many replacements found the disk of an earlier copy. */
  readonly disksKept: number;
  readonly moved: number;
}

/** From one job's records since the drain began. */
export function outcomeOf({ leaving, staying, maxParallel }: Shape, records: readonly LogRecord[]): Outcome {
  const timesOf = (event: string): number[] => records.filter((each) => each.event === event).map(({ time }) => time);
  const [ready, stopping] = [timesOf('ready'), timesOf('stopping')];
  const servingAfter = stopping.map((time, i) => leaving + staying - i - 1 + ready.filter((at) => at <= time).length);
  const proofs = stopping.slice(maxParallel).map((time, i) => time - (ready[i] ?? Infinity));
  return {
    fewestServing: Math.min(leaving + staying, ...servingAfter),
    shortestProofMs: Math.min(...proofs),
    disksKept: records.filter(({ event, detail }) => event === 'start' && /,./.test(detail)).length,
    moved: ready.length,
  };
}

/** A task records its start a little after Nomad has. */
const RECORDING_LAG_MS = 500;

/** Nomad's drain often does better than it promises, by being slow. That part is luck, and is not compared. */
export function worseThanNomad(shape: Shape, ours: Outcome, nomads: Outcome): string[] {
  const promisedCopies = shape.leaving + shape.staying - shape.maxParallel;
  const promisedMs = (shape.migrateHealthy + shape.shutdownDelay) * 1000;
  return [
    ours.fewestServing < Math.min(nomads.fewestServing, promisedCopies) && 'fewer copies served',
    ours.shortestProofMs < Math.min(nomads.shortestProofMs, promisedMs) - RECORDING_LAG_MS && 'stopped sooner',
    ours.disksKept < nomads.disksKept && 'lost a disk',
    ours.moved !== shape.leaving && 'did not move each copy once',
  ].flatMap((fault) => fault || []);
}
