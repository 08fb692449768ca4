import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { signal } from '../cluster/processes';

export interface LogRecord {
  /** Milliseconds since the epoch. */
  readonly time: number;
  /** Of a workload: start, ready, sick, stopping, stop or fail. Else script-start, -beside, -end, or deployed. */
  readonly event: string;
  readonly job: string;
  readonly group: string;
  readonly alloc: string;
  readonly node: string;
  readonly pid: number;
  /** The nodes the disk has been on (start), the port (ready), the revision (script-start) or the exit code. */
  readonly detail: string;
}

/** One process of a workload. Without an `end` it is still running, or was killed outright. */
export interface Instance extends Pick<LogRecord, 'job' | 'group' | 'alloc' | 'node' | 'pid'> {
  readonly start: number;
  readonly end?: number;
  /** Whether a batch task got to the end of its work. */
  readonly finished: boolean;
  /** The nodes that its disk has been on, its own last. */
  readonly visited: string[];
}

export interface ScriptRun extends Pick<LogRecord, 'node' | 'pid'> {
  readonly revision: string;
  readonly start: number;
  readonly end?: number;
  readonly exitCode?: number;
}

/** What the tasks themselves recorded, which is independent of what Nomad or the executor report. */
export class WorkloadLog {
  constructor(readonly path: string) {
    writeFileSync(path, '', { flag: 'a' });
  }

  records(): LogRecord[] {
    const lines = readFileSync(this.path, 'utf8').split('\n').slice(0, -1);
    return lines
      .map((line) => {
        const [time, event = '', job = '', group = '', alloc = '', node = '', pid, detail = ''] = line.split('\t');
        return { time: Number(time), event, job, group, alloc, node, pid: Number(pid), detail };
      })
      .sort((a, b) => a.time - b.time);
  }

  /** Moves and serving instances are counted from here. */
  markDeployed(job: string): void {
    appendFileSync(this.path, `${Date.now()}\tdeployed\t${job}\n`);
  }

  instances(job?: string): Instance[] {
    const records = this.records().filter((record) => job === undefined || record.job === job);
    return pairs(records, 'start', 'stop').map(([{ job, group, alloc, node, pid, time, detail }, stop]) => {
      const visited = detail.split(',').filter(Boolean);
      return { job, group, alloc, node, pid, visited, start: time, end: stop?.time, finished: !!stop?.detail };
    });
  }

  /** The instances whose process exists right now. */
  alive(job?: string): Instance[] {
    return this.instances(job).filter(({ end, pid }) => end === undefined && signal(pid, 0));
  }

  runs(): ScriptRun[] {
    return pairs(this.records(), 'script-start', 'script-end').map(([{ node, pid, time, detail }, end]) => {
      return { node, pid, revision: detail, start: time, end: end?.time, exitCode: end && Number(end.detail) };
    });
  }

  /** How often the maintenance script started on each node where it did. */
  runsPerNode(revision?: string): Record<string, number> {
    const counts: Record<string, number> = {};
    for (const run of this.runs()) {
      if (revision === undefined || run.revision === revision) counts[run.node] = (counts[run.node] ?? 0) + 1;
    }
    return counts;
  }

  /** For each deployed job, how many new allocations have started since. */
  movesPerJob(): Record<string, number> {
    const instances = this.instances();
    const moves = [...this.deployedAt()].map(([job, time]): [string, number] => {
      const own = instances.filter((instance) => instance.job === job);
      const count = (some: Instance[]): number => new Set(some.map(({ alloc }) => alloc)).size;
      return [job, count(own) - count(own.filter(({ start }) => start <= time))];
    });
    return Object.fromEntries(moves);
  }

  /** The workloads that were alive on a node while the maintenance script ran there. */
  aliveDuringScripts(): Instance[] {
    const seen = this.records().filter(({ event }) => event === 'script-beside');
    const runs = this.runs();
    const overlaps = (instance: Instance, run: ScriptRun): boolean => {
      const runEnd = run.end ?? (signal(run.pid, 0) ? Infinity : run.start);
      if (instance.node !== run.node || instance.start > runEnd) return false;
      if (instance.end !== undefined) return instance.end > run.start;
      return instance.start >= run.start || seen.some((s) => s.pid === run.pid && Number(s.detail) === instance.pid);
    };
    return this.instances().filter((instance) => runs.some((run) => overlaps(instance, run)));
  }

  /** The fewest instances that served at once since the deploy. Only a probe notices one that was killed outright. */
  fewestServing(job: string, { group, since }: { group?: string; since?: number } = {}): number {
    const from = since ?? this.deployedAt().get(job);
    if (from === undefined) throw new Error(`${job} was not deployed`);
    const serving = new Set<string>();
    let fewest = Infinity;
    for (const record of this.records()) {
      if (record.job !== job || (group !== undefined && record.group !== group)) continue;
      if (record.time > from) fewest = Math.min(fewest, serving.size);
      if (record.event === 'ready') serving.add(record.alloc);
      else serving.delete(record.alloc);
    }
    return Math.min(fewest, serving.size);
  }

  private deployedAt(): Map<string, number> {
    return new Map(this.records().flatMap(({ event, job, time }) => (event === 'deployed' ? [[job, time]] : [])));
  }
}

function pairs(records: LogRecord[], first: string, last: string): [LogRecord, LogRecord | undefined][] {
  const ends = records.filter(({ event }) => event === last);
  return records
    .filter(({ event }) => event === first)
    .map((start) => [start, ends.find(({ alloc, pid }) => alloc === start.alloc && pid === start.pid)]);
}
