import { dirname, join, relative, resolve, sep } from 'node:path';
import { App, Manifest, TerraformStack } from 'cdktf';
import type { Construct } from 'constructs';

/** The folder of cdktf.json, which is where cdktf runs the app. */
export function projectDir(owner: Construct): string {
  const config: unknown = owner.node.tryGetContext('cdktfJsonPath');
  return typeof config === 'string' ? dirname(resolve(config)) : process.cwd();
}

/** The project's folder as seen from where Terraform runs. */
export function projectDirFromStack(owner: Construct): string {
  const stackDir = join(App.of(owner).outdir, Manifest.stacksFolder, TerraformStack.of(owner).node.id);
  return relative(stackDir, projectDir(owner)).replaceAll(sep, '/');
}
