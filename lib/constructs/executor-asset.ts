import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { App, AssetType, TerraformAsset, TerraformStack } from 'cdktf';
import type { Construct } from 'constructs';
import { HOOK_ARGUMENT } from '../manifest/hook-protocol';

const ID = 'nomad-maintenance-executor';
/** As seen from dist/lib/constructs, and from the sources. */
const BUNDLES = ['../../cli.js', '../../dist/cli.js'].map((path) => join(__dirname, path));

class ExecutorAsset extends TerraformAsset {
  constructor(stack: TerraformStack) {
    const path = BUNDLES.find((bundle) => existsSync(bundle));
    if (!path) throw new Error('cdktf-nomad-maintenance has no dist/cli.js; run "npm run build" in that package');
    super(stack, ID, { path, type: AssetType.FILE });
    // cdktf's HCL writer drops check blocks, and quotes JSON in a way that changes it.
    const complaint = 'cdktf-nomad-maintenance needs JSON output; leave out --hcl and hclOutput';
    this.node.addValidation({ validate: () => (App.of(this).hclOutput ? [complaint] : []) });
  }

  /** In a project of `"type": "module"`, Node would not run the copy as CommonJS if it ended in `.js`. */
  override get fileName(): string {
    return 'nomad-maintenance.cjs';
  }
}

/** The command that takes a hook's name. Its path holds a hash, so it must never be part of a trigger. */
export function executorCommand(owner: Construct): string[] {
  const stack = TerraformStack.of(owner);
  const asset = (stack.node.tryFindChild(ID) as TerraformAsset | undefined) ?? new ExecutorAsset(stack);
  return ['node', asset.path, HOOK_ARGUMENT];
}
