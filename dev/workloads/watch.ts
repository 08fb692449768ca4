import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import { type LocalCluster, sleep } from '../cluster';
import type { WorkloadLog } from './log';

export interface Watch<T> {
  stop(): Promise<T>;
}

export interface Sample<T> {
  readonly time: number;
  readonly value: T;
}

export interface ProbeResult {
  readonly samples: Sample<number>[];
  readonly fewestServing: number;
  readonly secondsDown: number;
}

export interface EligibilityResult {
  /** The names of the ineligible nodes, at each time. */
  readonly samples: Sample<string[]>[];
  readonly mostIneligible: number;
  readonly everIneligible: string[];
  /** Whether the node was ineligible in every sample of the period, or in the nearest one if there is none. */
  ineligibleThroughout(node: string, period: { start: number; end?: number }): boolean;
}

/** Asks every instance of an HTTP job for an answer every 50 ms. */
export function probe(log: WorkloadLog, job: string, group?: string): Watch<ProbeResult> {
  const countServing = async (): Promise<number> => {
    const ports = new Map<string, string>();
    for (const record of log.records()) {
      if (record.job !== job || (group !== undefined && record.group !== group)) continue;
      if (record.event === 'ready' && record.detail) ports.set(record.alloc, record.detail);
      if (record.event === 'stop') ports.delete(record.alloc);
    }
    return (await Promise.all([...ports].map(([alloc, port]) => answers(alloc, port)))).filter(Boolean).length;
  };

  return watch(countServing, (samples) => {
    const gaps = samples.map(({ time, value }, i) => (value === 0 ? (samples[i + 1]?.time ?? time) - time : 0));
    return {
      samples,
      fewestServing: samples.reduce((fewest, { value }) => Math.min(fewest, value), Infinity),
      secondsDown: gaps.reduce((sum, gap) => sum + gap, 0) / 1000,
    };
  });
}

export function watchEligibility(cluster: LocalCluster): Watch<EligibilityResult> {
  const ineligible = async (): Promise<string[]> =>
    (await cluster.nodes()).flatMap((node) => (node.SchedulingEligibility === 'ineligible' ? [node.Name] : [])).sort();

  return watch(ineligible, (samples) => ({
    samples,
    mostIneligible: samples.reduce((most, { value }) => Math.max(most, value.length), 0),
    everIneligible: [...new Set(samples.flatMap(({ value }) => value))].sort(),
    ineligibleThroughout(node, { start, end = Infinity }): boolean {
      const within = samples.filter(({ time }) => time >= start && time <= end);
      const nearest = samples.toSorted((a, b) => Math.abs(a.time - start) - Math.abs(b.time - start)).slice(0, 1);
      return (within.length > 0 ? within : nearest).every(({ value }) => value.includes(node));
    },
  }));
}

function watch<T, R>(read: () => Promise<T>, summarize: (samples: Sample<T>[]) => R): Watch<R> {
  const samples: Sample<T>[] = [];
  const take = async (): Promise<void> => {
    try {
      const value = await read();
      samples.push({ time: Date.now(), value });
    } catch {
      // There is no sample while the cluster has no leader.
    }
  };
  let stopped = false;
  const loop = (async (): Promise<void> => {
    while (!stopped) await Promise.all([take(), sleep(50)]);
  })();

  return {
    async stop(): Promise<R> {
      if (!stopped) {
        stopped = true;
        await loop;
        await take();
      }
      if (samples.length === 0) throw new Error('The watch took no sample');
      return summarize(samples);
    },
  };
}

/** The body names the allocation, in case its port has passed to another. */
function answers(alloc: string, port: string): Promise<boolean> {
  return new Promise((resolve) => {
    const request = get({ host: '127.0.0.1', port, agent: false, timeout: 2000 }, (response) => {
      text(response).then(
        (body) => resolve(response.statusCode === 200 && body === alloc),
        () => resolve(false),
      );
    });
    request.on('error', () => resolve(false)).on('timeout', () => request.destroy());
  });
}
