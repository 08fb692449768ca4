// Resources that act when Terraform destroys them. Such a hook can read only its own resource, and runs on every
// replacement too. So they are `terraform_data`, whose input an edit updates in place.
import { Annotations, type ITerraformDependable, TerraformResource, TerraformStack, Token } from 'cdktf';
import { Construct } from 'constructs';
import { HOOK_ENV, type HookInput } from '../manifest/hook-protocol';
import { isRecord } from '../model/collections';
import { addressOf, provisioner } from './provisioner';
import { Preview } from './preview';
import type { Template } from './template';

/** cdktf's own DataResource starts Terraform at synthesis to ask for its version. */
class TerraformData extends TerraformResource {
  constructor(
    owner: Construct,
    id: string,
    dependsOn: readonly ITerraformDependable[],
    private readonly values: { input: HookInput; triggers_replace?: HookInput },
  ) {
    super(owner, id, { terraformResourceType: 'terraform_data', dependsOn: [...dependsOn] });
  }

  protected override synthesizeAttributes(): object {
    return this.values;
  }
}

export const firstNameOf = (release: string): string => `jsonencode(${release}.triggers_replace)`;

/** Returns the nodes on destroy. It has no create hook, since a resource whose hook has failed runs no destroy hook. */
export function addRelease(
  owner: Construct,
  template: Template,
  dependsOn: readonly ITerraformDependable[],
): TerraformResource {
  const { name, cluster, hooks, policy } = template.data;
  const consulMaintenance = isRecord(policy) ? policy.consulMaintenance : undefined;
  const release = new TerraformData(owner, 'Release', dependsOn, {
    input: template.input({ name, cluster, hooks, consulMaintenance }),
    triggers_replace: template.input({ name }),
  });
  release.lifecycle = { ignoreChanges: ['triggers_replace'] };
  const environment = { [HOOK_ENV.input]: 'jsonencode(self.input)', [HOOK_ENV.firstName]: firstNameOf('self') };
  release.provisioners = [{ ...provisioner(owner, release, 'release', environment), when: 'destroy' }];
  return release;
}

/** Takes the run back from the controller on destroy, and under its old name when the name changes. */
export function addWithdraw(
  owner: Construct,
  template: Template,
  dependsOn: readonly ITerraformDependable[],
): TerraformResource {
  const { name, cluster } = template.data;
  const withdraw = new TerraformData(owner, 'Withdraw', dependsOn, {
    input: template.input({ name, cluster }),
    triggers_replace: template.input({ name }),
  });
  const environment = { [HOOK_ENV.input]: 'jsonencode(self.input)' };
  withdraw.provisioners = [{ ...provisioner(owner, withdraw, 'withdraw', environment), when: 'destroy' }];
  return withdraw;
}

/** Drains by the settings of the last deploy, which describe the machines that are about to go. */
export function addDrainOnDestroy(
  owner: Construct,
  template: Template,
  dependsOn: readonly ITerraformDependable[],
): void {
  const main = new TerraformData(owner, 'Resource', dependsOn, { input: template.input() });
  const ids = dependsOn.flatMap((dependency) => replacementSignals(owner, dependency));
  if (ids.length > 0) main.lifecycle = { replaceTriggeredBy: ids };
  const environment = { [HOOK_ENV.input]: 'jsonencode(self.input)' };
  main.provisioners = [{ ...provisioner(owner, main, 'drain', environment), when: 'destroy' }];
  new Preview(owner, template, main);
}

/** An ID changes on replacement alone, whereas a reference to the whole resource would fire on any edit. */
function replacementSignals(owner: Construct, dependency: ITerraformDependable): string[] {
  if (TerraformResource.isTerraformResource(dependency) && dependency.cdktfStack === TerraformStack.of(owner)) {
    const { count, forEach } = dependency;
    if (count === undefined && !forEach) return [`${addressOf(dependency)}.id`];
    if (typeof count === 'number' && !Token.isUnresolved(count)) {
      return Array.from({ length: count }, (_, i) => `${addressOf(dependency)}[${i}].id`);
    }
  }
  const name = Construct.isConstruct(dependency) ? dependency.node.path : 'one of dependsOn';
  Annotations.of(owner).addWarning(
    `drains before ${name} is destroyed with the stack, but not before it is replaced: ` +
      'that takes a resource of this stack, with no forEach and at most a fixed count',
  );
  return [];
}
