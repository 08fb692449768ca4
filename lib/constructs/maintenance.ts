import type { ITerraformDependable } from 'cdktf';
import { Construct } from 'constructs';
import { jobContent, type JobContent, keysLeftOutIfAny } from '../manifest/identity';
import type { ScheduleProps } from '../manifest/props';
import type { MaintenanceJob } from './maintenance-job';
import type { RunProps } from './run-props';
import { addRun, noDependents } from './run-resources';
import { dependenciesOf, runTemplate } from './run-template';

export interface MaintenanceProps extends RunProps {
  /**
   * What runs on each node.
   *
   * It has exactly one of `script`, `scriptFile`, `jobspec` and `jobspecFile`.
   * @see docs/constructs.md#maintenancejob
   */
  readonly job: MaintenanceJob;
  /**
   * Any label. A new one runs the job on every node again.
   * @default - none
   */
  readonly revision?: string | number;
  /**
   * With `'undone'`, the job's `undo` runs once on each node on which this revision's job began.
   * @default 'applied'
   * @see docs/recipes.md#undo-a-patch
   */
  readonly state?: 'applied' | 'undone';
  /**
   * With `'revision'`, editing the job repeats no finished node.
   * @default 'change'
   */
  readonly rerunOn?: 'change' | 'revision';
  /**
   * Each deploy tries failed, unknown and aborted work again, without `retry`.
   * @default false
   */
  readonly retryFailed?: boolean;
  /**
   * Finished nodes stay out of service until `release`.
   * @default false
   */
  readonly keepIneligible?: boolean;
  /**
   * With `false`, the job runs beside each node's work.
   * @default true
   * @see docs/constructs.md#without-a-drain
   */
  readonly drain?: boolean;
  /**
   * When the controller runs the job again, each time as a new revision. It needs `runBy: 'controller'`.
   * @default - none
   * @see docs/controller.md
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
    const written = job as JobContent;
    this.finished = addRun(this, {
      template,
      texts: { revision, state },
      contents: rerunOn === 'revision' ? {} : { job: jobContent(written), keys: keysLeftOutIfAny(written) },
      dependsOn: dependenciesOf(props),
    });
  }

  /** A resource that has this construct in its `dependsOn` waits until the run has finished. */
  get fqn(): string {
    if (this.finished) return this.finished.fqn;
    throw noDependents(this);
  }
}
