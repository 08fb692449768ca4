import type { LocalExecProvisioner, TerraformResource } from 'cdktf';
import type { Construct } from 'constructs';
import { HOOK_ENV, type HookContext, type HookName } from '../manifest/hook-protocol';
import { executorCommand } from './executor-asset';
import { projectDirFromStack } from './project';
import { terraformJson } from './terraform-text';

export const addressOf = (resource: TerraformResource): string =>
  `${resource.terraformResourceType}.${resource.friendlyUniqueId}`;

export function hookContext(owner: Construct, main: TerraformResource): string {
  const context: HookContext = {
    construct: owner.node.path,
    resource: addressOf(main),
    baseDir: projectDirFromStack(owner),
  };
  return terraformJson(context);
}

/** Calls the executor with no shell between. `environment` holds expressions. */
export function provisioner(
  owner: Construct,
  main: TerraformResource,
  name: HookName,
  environment: Readonly<Record<string, string>>,
): LocalExecProvisioner {
  // One sensitive value would hide all of the hook's output. `nonsensitive` accepts only what is sensitive.
  const values = Object.entries(environment).map(([key, value]): [string, string] => [
    key,
    `\${nonsensitive(sensitive(${value}))}`,
  ]);
  return {
    type: 'local-exec',
    interpreter: executorCommand(owner),
    command: name,
    environment: { [HOOK_ENV.context]: hookContext(owner, main), ...Object.fromEntries(values) },
  };
}
