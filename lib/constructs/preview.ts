import { DataExternal } from '@cdktf/provider-external/lib/data-external';
import { TerraformElement, type TerraformResource } from 'cdktf';
import type { Construct } from 'constructs';
import type { HookName, PreviewTexts } from '../manifest/hook-protocol';
import { executorCommand } from './executor-asset';
import { allSensitive, hasValues } from './job-values';
import { hookContext } from './provisioner';
import { requireProvider } from './providers';
import type { Template } from './template';

/** A `check` block, which cdktf has no class for. It warns, and so blocks neither a plan nor a destroy. */
class Check extends TerraformElement {
  readonly assertions: { name: string; condition: string; message: string }[] = [];

  override toTerraform(): object {
    // Terraform prints every value that a failed condition names, which would be whole previews without the local.
    const id = this.friendlyUniqueId;
    const conditions = this.assertions.map(({ name, condition }) => [`no_${name}`, `\${${condition}}`] as const);
    const assert = this.assertions.map(({ name, message }) => ({
      condition: `\${local.${id}.no_${name}}`,
      error_message: `\${${message}}`,
    }));
    return { locals: { [id]: Object.fromEntries(conditions) }, check: { [id]: { assert } } };
  }
}

/** Plans against the cluster whenever Terraform plans. It has no `depends_on`, which would put that off until apply. */
export class Preview {
  private readonly source: DataExternal;
  private readonly check: Check;

  constructor(owner: Construct, template: Template, main: TerraformResource) {
    requireProvider(owner, 'external');
    // A plan shows the query whenever a part of it is not known yet.
    const input = template.input();
    this.source = new DataExternal(owner, 'Preview', {
      program: [...executorCommand(owner), 'preview' satisfies HookName],
      query: { ...(hasValues(template.data.job) ? allSensitive(input) : input), context: hookContext(owner, main) },
    });
    this.check = new Check(owner, 'Check');
    this.warn('problem');
  }

  /** The expression for one key of the result. */
  result(key: string): string {
    return `data.external.${this.source.friendlyUniqueId}.result.${key}`;
  }

  /** Has Terraform show that text as a warning, unless it is empty or one of the conditions holds. */
  warn(key: keyof PreviewTexts, ...unless: string[]): void {
    const condition = [`${this.result(key)} == ""`, ...unless].join(' || ');
    this.check.assertions.push({ name: key, condition, message: this.result(key) });
  }
}
