import { type ITerraformDependable } from 'cdktf';
import { Construct } from 'constructs';
import { HOOK_ENV } from '../manifest/hook-protocol';
import type { MapValue } from '../manifest/props';
import { badProp } from './bad-prop';
import { addDrainOnDestroy, addRelease, firstNameOf } from './destroy-hooks';
import { addressOf } from './provisioner';
import type { RunProps } from './run-props';
import { addRun, noDependents } from './run-resources';
import { dependenciesOf, runTemplate } from './run-template';

export interface NodeDrainProps extends RunProps {
  /**
   * A text that Nomad shows with the drain.
   * @default - none
   */
  readonly reason?: string;
  /**
   * More metadata for Nomad's drain.
   * @default {}
   */
  readonly meta?: Readonly<Record<string, MapValue>>;
  /**
   * `'released'` returns the nodes to service.
   *
   * Deleting the drain from the code does not, since Terraform then runs no hook.
   * @default 'drained'
   */
  readonly state?: 'drained' | 'released';
  /**
   * `'destroy'` drains only before machines are destroyed.
   *
   * That is when Terraform destroys this drain, or replaces something that it depends on.
   * @default 'create'
   * @see docs/terraform.md#draining-before-a-machine-goes
   */
  readonly drainOn?: 'create' | 'destroy';
}

/** Takes nodes out of service and holds them. With `drainOn: 'create'`, `cdktf destroy` returns them. */
export class NodeDrain extends Construct implements ITerraformDependable {
  private readonly finished?: ITerraformDependable;
  private readonly drainsOnDestroy: boolean;

  constructor(scope: Construct, id: string, props: NodeDrainProps) {
    super(scope, id);
    const template = runTemplate(this, 'drain', props);
    const dependsOn = dependenciesOf(props);
    this.drainsOnDestroy = template.data.drainOn === 'destroy';
    if (this.drainsOnDestroy) {
      addDrainOnDestroy(this, template, dependsOn);
      return;
    }
    const release = addRelease(this, template, dependsOn);
    this.finished = addRun(this, {
      template,
      texts: { state: template.data.state ?? 'drained' },
      dependsOn: [release, ...dependsOn],
      environment: { [HOOK_ENV.firstName]: firstNameOf(addressOf(release)) },
    });
  }

  /** A resource that has this construct in its `dependsOn` waits until the drain has finished. */
  get fqn(): string {
    if (this.finished) return this.finished.fqn;
    if (!this.drainsOnDestroy) throw noDependents(this);
    // A dependent's create_before_destroy would spread to our resource, and Terraform would then skip its hook.
    const remedy = "list the machines in this construct's dependsOn instead";
    throw badProp(this, 'drainOn', "is 'destroy', so nothing can depend on this drain", remedy);
  }
}
