import {
  existsSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import semver from 'semver';
import { type Env, type Toolchain, toolchain } from './index';

export type Engine = 'terraform' | 'tofu';

const PROVIDERS = [
  { type: 'null', version: '3.3.0', accepts: '^3.2' },
  { type: 'external', version: '2.4.0', accepts: '^2.3' },
];
// Each engine looks a provider up under its own default registry. These are only folder names in the mirror.
const TERRAFORM_FOLDER = 'registry.terraform.io';
const TOFU_FOLDER = 'registry.opentofu.org';
const PLATFORM = `${process.platform}_${process.arch === 'x64' ? 'amd64' : process.arch}`;

/** Variables that make Terraform, OpenTofu and cdktf work offline. Add them to `cleanEnv()` or a cluster's `env`. */
export function terraformEnv(engine: Engine = 'terraform', tools: Toolchain = toolchain): Env {
  return {
    TERRAFORM_BINARY_NAME: tools.program(engine),
    TF_CLI_CONFIG_FILE: writeMirror(tools),
    TF_IN_AUTOMATION: '1',
    CHECKPOINT_DISABLE: '1',
    DISABLE_VERSION_CHECK: '1',
  };
}

/** Links the providers into one mirror, and returns the path of a CLI configuration that allows no other source. */
function writeMirror(tools: Toolchain): string {
  const mirror = join(tools.dir, 'mirror');
  for (const provider of PROVIDERS) {
    const { version, file } = providerOnPath(tools, provider) ?? installProvider(tools, provider);
    for (const folder of [TERRAFORM_FOLDER, TOFU_FOLDER]) {
      const name = `terraform-provider-${provider.type}_v${version}`;
      link(file, join(mirror, folder, 'hashicorp', provider.type, version, PLATFORM, name));
    }
  }
  const config = join(tools.dir, 'mirror.tfrc');
  const text = `disable_checkpoint = true
provider_installation {
  filesystem_mirror {
    path = ${JSON.stringify(mirror)}
  }
}
`;
  replace(config, (draft) => writeFileSync(draft, text));
  return config;
}

type Provider = (typeof PROVIDERS)[number];
interface Plugin {
  readonly version: string;
  readonly file: string;
}

/** A provider cannot be asked for its version, so only one with the version in its name, as released, will do. */
function providerOnPath(tools: Toolchain, { type, accepts }: Provider): Plugin | undefined {
  const pattern = new RegExp(`^terraform-provider-${type}_v(\\d+\\.\\d+\\.\\d+)`);
  return tools.searchPath
    .flatMap((dir) => list(dir).map((name) => ({ version: pattern.exec(name)?.[1] ?? '', file: resolve(dir, name) })))
    .find(({ version }) => version !== '' && semver.satisfies(version, accepts));
}

function installProvider(tools: Toolchain, { type, version }: Provider): Plugin {
  const name = `terraform-provider-${type}`;
  const binary = `${name}_v${version}`;
  const path = join('plugins', TERRAFORM_FOLDER, 'hashicorp', type, version, PLATFORM, binary);
  return { version, file: tools.install({ name, version }, path, binary) };
}

function list(dir: string): string[] {
  try {
    return readdirSync(dir);
  } catch {
    return [];
  }
}

function link(target: string, path: string): void {
  if (existsSync(path) && readlinkSync(path) === target) return;
  replace(path, (draft) => symlinkSync(target, draft));
}

/** Swaps the file in at once, since another process may be reading it. */
function replace(path: string, write: (draft: string) => void): void {
  const draft = join(dirname(path), `.draft-${process.pid}`);
  mkdirSync(dirname(path), { recursive: true });
  rmSync(draft, { force: true });
  write(draft);
  renameSync(draft, path);
}
