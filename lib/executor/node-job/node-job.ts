import type { JobDocument } from '../../clients/job-document';
import type { Nomad } from '../../clients/nomad';
import { digestsOf } from '../../manifest/identity';
import type { MaintenanceManifest } from '../../manifest/manifest';
import { MAINTENANCE_JOB_PREFIX, type JobRef, type Node, type NodeRef } from '../../model/cluster';
import { digest, slug } from '../../model/digest';
import { attemptOf, STAGES, type AheadScript, type NodeRecord, type Script, type Stage } from '../../model/node-record';
import { aheadLeft, aheadOf } from '../../planner/ahead';
import type { Terms } from '../terms';
import { loadJobspec } from './jobspec';
import { looksForShutdown, parkedJob, sideJob } from './parked-job';
import { aheadSize } from './stage-sizes';
import { PREPARE_WRAPPER } from './wrappers';

/** The start of the IDs of a node's jobs that have this content. The rest is random. */
export const jobIdPrefix = (name: string, node: NodeRef, content: string): string =>
  `${MAINTENANCE_JOB_PREFIX}${name}-${node.id.slice(0, 8)}-${content}`;

/** What a maintenance runs for each node. */
export class NodeJob {
  private jobspec?: JobDocument;
  private jobspecNamespace?: string;
  private readonly namePart: string;
  private readonly contentParts: Readonly<Record<'stages' | AheadScript, string>>;
  private readonly run: Pick<Terms, 'manifest' | 'digests'>;

  constructor(readonly manifest: MaintenanceManifest) {
    const part = (...more: string[]): string => digest([manifest.job, manifest.revision, ...more], 6);
    this.namePart = slug(manifest.name);
    this.contentParts = { stages: part(), unless: part('unless'), prepare: part('prepare') };
    this.run = { manifest, digests: digestsOf(manifest) };
  }

  /** Has Nomad parse the jobspec, if there is one. */
  async load(nomad: Nomad): Promise<void> {
    const { job, undoes } = this.manifest;
    const jobspec = await loadJobspec(nomad, undoes?.job ?? job);
    // An undo runs where the job ran, since the token may have no other namespace.
    this.jobspecNamespace = jobspec?.Namespace ?? undefined;
    this.jobspec = undoes ? undefined : jobspec;
  }

  get namespace(): string {
    return this.manifest.job.namespace ?? this.jobspecNamespace ?? 'default';
  }

  get runsOnNode(): boolean {
    return this.manifest.job.runOn !== 'executor';
  }

  aheadLeft(record: NodeRecord | undefined): AheadScript[] {
    return aheadLeft(this.run, record);
  }

  stagesLeft(record: NodeRecord | undefined): Stage[] {
    const { resumeAt = 'job' } = attemptOf(record) ?? {};
    if (resumeAt === 'return' || aheadOf(this.run, record)?.needless) return [];
    const { job } = this.manifest;
    const has = { job: true, reboot: job.reboot, verify: job.verify ?? looksForShutdown(job, this.jobspec) };
    return STAGES.slice(STAGES.indexOf(resumeAt)).filter((stage) => has[stage]);
  }

  timeoutOf(script: Script): number {
    const { job } = this.manifest;
    return (script === 'reboot' ? job.reboot?.timeout : undefined) ?? job.timeout;
  }

  /** A job that was parked for other content, by an earlier attempt, has another prefix. */
  idPrefix(node: NodeRef, ahead?: AheadScript): string {
    return jobIdPrefix(this.namePart, node, this.contentParts[ahead ?? 'stages']);
  }

  document(ref: JobRef, node: Node, stages: readonly Stage[], rebootBegun = false): JobDocument {
    return parkedJob({ manifest: this.manifest, jobspec: this.jobspec, ref, node, stages, rebootBegun });
  }

  aheadDocument(ref: JobRef, node: Node, script: AheadScript): JobDocument {
    const { job, revision } = this.manifest;
    return sideJob(
      script,
      job[script] ?? '',
      { ...aheadSize(job), driver: job.driver },
      { ...job, revision, ref, node },
      script === 'prepare' ? PREPARE_WRAPPER : undefined,
    );
  }
}
