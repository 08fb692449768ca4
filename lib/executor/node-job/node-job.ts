import type { JobDocument } from '../../clients/job-document';
import type { Nomad } from '../../clients/nomad';
import type { MaintenanceManifest } from '../../manifest/manifest';
import { MAINTENANCE_JOB_PREFIX, type JobRef, type Node, type NodeRef } from '../../model/cluster';
import { digest, slug } from '../../model/digest';
import { attemptOf, STAGES, type NodeRecord, type Stage } from '../../model/node-record';
import { loadJobspec } from './jobspec';
import { parkedJob } from './parked-job';

/** What a maintenance runs on each node. */
export class NodeJob {
  private jobspec?: JobDocument;
  private readonly namePart: string;
  private readonly contentPart: string;

  constructor(readonly manifest: MaintenanceManifest) {
    this.namePart = slug(manifest.name);
    this.contentPart = digest([manifest.job, manifest.revision], 6);
  }

  /** Has Nomad parse the jobspec, if there is one. */
  async load(nomad: Nomad): Promise<void> {
    this.jobspec = await loadJobspec(nomad, this.manifest.job);
  }

  get namespace(): string {
    return this.manifest.job.namespace ?? this.jobspec?.Namespace ?? 'default';
  }

  stagesLeft(record: NodeRecord | undefined): Stage[] {
    const { resumeAt = 'job' } = attemptOf(record) ?? {};
    if (resumeAt === 'return') return [];
    return STAGES.slice(STAGES.indexOf(resumeAt)).filter((stage) => stage === 'job' || this.manifest.job[stage]);
  }

  timeoutOf(stage: Stage): number {
    const { job } = this.manifest;
    return (stage === 'reboot' ? job.reboot?.timeout : undefined) ?? job.timeout;
  }

  /** A job that was parked for other content, by an earlier attempt, has another prefix. */
  idPrefix(node: NodeRef): string {
    return `${MAINTENANCE_JOB_PREFIX}${this.namePart}-${node.id.slice(0, 8)}-${this.contentPart}`;
  }

  document(ref: JobRef, node: Node, stages: readonly Stage[]): JobDocument {
    return parkedJob({ manifest: this.manifest, jobspec: this.jobspec, ref, node, stages });
  }
}
