import type { ITerraformDependable } from 'cdktf';
import { Construct } from 'constructs';
import { jobContent, keysLeftOutIfAny } from '../manifest/identity';
import type { MaintenanceJobProps, ScheduleProps } from '../manifest/props';
import type { MaintenanceJob } from './maintenance-job';
import type { RunProps } from './run-props';
import { addRun, noDependents } from './run-resources';
import { runTemplate } from './run-template';

export interface MaintenanceProps extends RunProps {
  /** What runs on each node. */
  readonly job: MaintenanceJob;
  /**
   * Any label, such as `2026-12`. A new one runs the job on every node again.
   * @default - none
   */
  readonly revision?: string;
  /**
   * With `'undone'`, the job's `undo` runs once on each node on which this revision's job began.
   * @default 'applied'
   */
  readonly state?: 'applied' | 'undone';
  /**
   * With `'change'`, editing the job runs it on every node again. With `'revision'`, only a new revision does.
   * @default 'change'
   */
  readonly rerunOn?: 'change' | 'revision';
  /**
   * Whether a deploy tries failed, unknown and aborted work again without `nomad-maintenance retry`.
   * @default false
   */
  readonly retryFailed?: boolean;
  /**
   * Keeps finished nodes out of service until somebody runs `nomad-maintenance release`.
   * @default false
   */
  readonly keepIneligible?: boolean;
  /**
   * With `false`, the job runs beside each node's work, and nothing is cordoned or moved.
   * @default true
   */
  readonly drain?: boolean;
  /**
   * When the controller runs the job on every node again. Each firing is a new revision. It needs `runBy: 'controller'`.
   * @default - the job runs once for each revision
   */
  readonly schedule?: ScheduleProps;
}

/** Drains each node, runs the job on it and returns it to service, in waves, during `cdktf deploy`. */
export class Maintenance extends Construct implements ITerraformDependable {
  private readonly finished?: ITerraformDependable;

  constructor(scope: Construct, id: string, props: MaintenanceProps) {
    super(scope, id);
    const template = runTemplate(this, 'maintenance', props);
    const { revision, state, rerunOn, job } = template.data;
    const written = job as MaintenanceJobProps;
    this.finished = addRun(this, {
      template,
      texts: { revision, state },
      contents: rerunOn === 'revision' ? {} : { job: jobContent(written), keys: keysLeftOutIfAny(written) },
      dependsOn: props.dependsOn ?? [],
    });
  }

  /** A resource that has this construct in its `dependsOn` waits until the run has finished. */
  get fqn(): string {
    if (this.finished) return this.finished.fqn;
    throw noDependents(this);
  }
}
