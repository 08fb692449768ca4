import { Aspects, TerraformProvider, TerraformStack } from 'cdktf';
import type { Construct } from 'constructs';

/** The prebuilt bindings would pin one exact version each. */
const VERSIONS = { null: '~> 3.2', external: '~> 2.3' } as const;
type ProviderName = keyof typeof VERSIONS;

class DefaultProvider extends TerraformProvider {
  constructor(stack: TerraformStack, name: ProviderName) {
    super(stack, `nomad-maintenance-${name}`, {
      terraformResourceType: name,
      terraformProviderSource: `hashicorp/${name}`,
      terraformGeneratorMetadata: { providerName: name, providerVersionConstraint: VERSIONS[name] },
    });
  }
}

/** Decides at synthesis, since the stack may declare its own provider after this construct. */
export function requireProvider(owner: Construct, name: ProviderName): void {
  const stack = TerraformStack.of(owner);
  Aspects.of(owner).add({
    visit(construct): void {
      if (construct !== owner || stack.allProviders().some((one) => one.terraformResourceType === name)) return;
      new DefaultProvider(stack, name);
    },
  });
}
