import type { ITerraformDependable } from 'cdktf';
import { Construct } from 'constructs';
import { jobContent } from '../manifest/identity';
import type { MaintenanceJobProps } from '../manifest/props';
import type { MaintenanceJob } from './maintenance-job';
import type { RunProps } from './run-props';
import { addRun } from './run-resources';
import { runTemplate } from './run-template';

export interface MaintenanceProps extends RunProps {
  readonly job: MaintenanceJob;
  /**
   * Any label, such as `2026-12`. A new one runs the job on every node again.
   * @default - none
   */
  readonly revision?: string;
  /**
   * With `'revision'`, editing the job repeats no finished node.
   * @default 'change'
   */
  readonly rerunOn?: 'change' | 'revision';
  /**
   * Whether a deploy tries failed, unknown and aborted work again without `nomad-maintenance retry`.
   * @default false
   */
  readonly retryFailed?: boolean;
  /**
   * Holds finished nodes until `nomad-maintenance release`.
   * @default false
   */
  readonly keepIneligible?: boolean;
  /**
   * With `false`, the job runs beside each node's work, and nothing is cordoned or moved.
   * @default true
   */
  readonly drain?: boolean;
}

/** Drains each node, runs the job on it and returns it to service, in waves, during `cdktf deploy`. */
export class Maintenance extends Construct implements ITerraformDependable {
  /** What has this construct in its `dependsOn` waits until the run has finished. */
  readonly fqn: string;

  constructor(scope: Construct, id: string, props: MaintenanceProps) {
    super(scope, id);
    const template = runTemplate(this, 'maintenance', props);
    const { revision, rerunOn, job } = template.data;
    this.fqn = addRun(this, {
      template,
      texts: { revision },
      contents: rerunOn === 'revision' ? {} : { job: jobContent(job as MaintenanceJobProps) },
      dependsOn: props.dependsOn ?? [],
    }).fqn;
  }
}
