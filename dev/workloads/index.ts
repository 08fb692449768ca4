import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { LocalCluster } from '../cluster';
import { deploy, type Placement } from './deploy';
import { type BatchOptions, buildJob, type Job, jobKey, type JobOptions } from './jobs';
import { WorkloadLog } from './log';
import { maintenanceScript, type ScriptOptions } from './tasks';
import { type EligibilityResult, probe, type ProbeResult, type Watch, watchEligibility } from './watch';

export type { BatchOptions, EligibilityResult, Job, JobOptions, Placement, ProbeResult, ScriptOptions, Watch };
export type { Instance, LogRecord, ScriptRun } from './log';

/**
 * `broken`: new instances exit at once. The others make HTTP instances answer 503: `sick-new` those that start from
 * now on, `sick` all, and `sick-on-NODE` those on one node.
 */
export type Fault = 'broken' | 'sick-new' | 'sick' | `sick-on-${string}`;

/** Jobs and maintenance scripts that record what happens to them. Outside the default namespace a job is `namespace/id`. */
export class Workloads {
  /** A folder for flag files, removed with the cluster. */
  readonly dir: string;
  readonly log: WorkloadLog;
  private readonly watches: Watch<unknown>[] = [];

  constructor(private readonly cluster: LocalCluster) {
    this.dir = mkdtempSync(join(cluster.dir, 'workloads-'));
    this.log = new WorkloadLog(join(this.dir, 'log'));
  }

  service(id: string, options: JobOptions = {}): Job {
    return this.build('service', id, options);
  }

  batch(id: string, options: BatchOptions = {}): Job {
    return this.build('batch', id, options);
  }

  system(id: string, options: JobOptions = {}): Job {
    return this.build('system', id, options);
  }

  /** The text of a maintenance script. */
  script(options: ScriptOptions = {}): string {
    return maintenanceScript(this.log.path, options);
  }

  /** Registers the job and waits until it is healthy. `on` does not hold a system job, which spreads once nodes reopen. */
  deploy(job: Job, on?: Placement['on']): Promise<void> {
    return this.deployAll([{ job, on }]);
  }

  /** Faster than one `deploy` after another, since the jobs start side by side. */
  deployAll(placements: readonly Placement[]): Promise<void> {
    return deploy(this.cluster, this.log, placements);
  }

  inject(job: string, fault: Fault): void {
    writeFileSync(`${this.flag(job)}.${encodeURIComponent(fault)}`, '');
  }

  cure(job: string, fault: Fault): void {
    rmSync(`${this.flag(job)}.${encodeURIComponent(fault)}`, { force: true });
  }

  probe(job: string, group?: string): Watch<ProbeResult> {
    return this.track(probe(this.log, job, group));
  }

  watchEligibility(): Watch<EligibilityResult> {
    return this.track(watchEligibility(this.cluster));
  }

  /** Stops the watches that a failure left running. */
  async close(): Promise<void> {
    await Promise.allSettled(this.watches.map((watch) => watch.stop()));
  }

  private build(type: Job['Type'], id: string, options: BatchOptions): Job {
    return buildJob(type, id, options, { log: this.log.path, flag: this.flag(jobKey(id, options.namespace)) });
  }

  private flag(job: string): string {
    return join(this.dir, encodeURIComponent(job));
  }

  private track<T>(watch: Watch<T>): Watch<T> {
    this.watches.push(watch);
    return watch;
  }
}
