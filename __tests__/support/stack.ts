import { App, LocalBackend, TerraformStack } from 'cdktf';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { execaSync } from 'execa';
import type { LocalCluster } from '../../dev/cluster';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { type Engine, terraformEnv } from '../../dev/toolchain/terraform';
import { built } from './cli';
import { type Result, Running, type RunOptions, type Target } from './cli-process';

/** What Terraform, cdktf, Nomad's templates, a shell or Unicode normalization would each like to change. */
export const HOSTILE_TEXT = [
  '${var.x} $${y} $$${z} %{ if a } %%{b} {{ env "HOME" }} ${node.unique.name} $(id) `id`',
  '"double" \'single\' \\n \\u0041 \\ 1e+21 </a> &',
  'e\u0301 \u00e9 \u65e5\u672c \u{1f600}\ttab',
  'var.x Enter a value:',
].join('\n');

export interface StackOptions {
  /** @default 'terraform' */
  readonly engine?: Engine;
  /** The stack's name. @default 'test' */
  readonly name?: string;
}

/** Runs Terraform or OpenTofu in one folder. */
abstract class TerraformFolder {
  private readonly env: Record<string, string>;
  protected abstract readonly workDir: string;

  constructor(
    private readonly target: Target,
    engine: Engine,
  ) {
    this.env = terraformEnv(engine);
  }

  /** Exits 0 without changes, 2 with changes and 1 on an error. */
  plan(args: readonly string[] = [], options?: RunOptions): Promise<Result> {
    return this.spawn(['plan', '-input=false', '-detailed-exitcode', ...args], options).done;
  }

  apply(args: readonly string[] = [], options?: RunOptions): Promise<Result> {
    return this.spawnApply(args, options).done;
  }

  spawnApply(args: readonly string[] = [], options?: RunOptions): Running {
    return this.spawn(['apply', '-input=false', '-auto-approve', ...args], options);
  }

  destroy(args: readonly string[] = [], options?: RunOptions): Promise<Result> {
    return this.spawn(['destroy', '-input=false', '-auto-approve', ...args], options).done;
  }

  spawn(args: readonly string[], options: RunOptions = {}): Running {
    const env = { ...this.env, TF_CLI_ARGS: '-no-color', ...options.env };
    return new Running(this.target, this.env.TERRAFORM_BINARY_NAME!, args, { cwd: this.workDir, ...options, env });
  }
}

/** A stack that is synthesized in this process and run by Terraform directly, which is seconds faster than cdktf. */
export class TestStack extends TerraformFolder {
  /** Holds cdktf.json, cdktf.out and the state, which lasts from one `synth` to the next. */
  readonly dir: string;
  readonly outdir: string;
  /** Where Terraform runs. */
  readonly stackDir: string;
  private readonly name: string;
  protected readonly workDir: string;
  private initialized = false;

  constructor(target: Target, { engine = 'terraform', name = 'test' }: StackOptions = {}) {
    super(target, engine);
    this.name = name;
    this.dir = mkdtempSync(join(target.dir, 'stack-'));
    this.outdir = join(this.dir, 'cdktf.out');
    this.workDir = this.stackDir = join(this.outdir, 'stacks', name);
    writeFileSync(join(this.dir, 'cdktf.json'), '{}');
  }

  /** Synthesizes, and the first time runs `init`. Call it again to change the stack. */
  async synth(define: (stack: TerraformStack) => unknown): Promise<void> {
    // Relative paths in props are resolved against cdktf.json.
    const app = new App({ outdir: this.outdir, context: { cdktfJsonPath: join(this.dir, 'cdktf.json') } });
    const stack = new TerraformStack(app, this.name);
    new LocalBackend(stack, { path: '../../../terraform.tfstate' });
    define(stack);
    app.synth();
    if (!this.initialized) exited(0, await this.spawn(['init', '-input=false']).done);
    this.initialized = true;
  }
}

/** Unpacks what `npm pack` makes of this package, as npm would install it. The modules need none of its dependencies. */
export function installPackage(dir: string): string {
  const installed = join(dir, 'installed');
  mkdirSync(installed, { recursive: true });
  // The tests run on a fresh build already.
  const pack = ['pack', '--ignore-scripts', '--silent', '--pack-destination', dir];
  execaSync('npm', pack, { cwd: PROJECT_ROOT });
  const tarball = readdirSync(dir).find((name) => name.endsWith('.tgz'))!;
  execaSync('tar', ['-xzf', join(dir, tarball), '-C', installed, '--strip-components=1']);
  return installed;
}

export const moduleSource = (module: 'maintenance' | 'node-drain') =>
  `./node_modules/cdktf-nomad-maintenance/terraform/${module}`;

/** A root module in plain Terraform, with the installed package in its node_modules. */
export class RootModule extends TerraformFolder {
  readonly dir: string;
  protected readonly workDir: string;
  private initialized = false;

  constructor(target: Target, installed: string, engine: Engine = 'terraform') {
    super(target, engine);
    this.workDir = this.dir = mkdtempSync(join(target.dir, 'root module-'));
    cpSync(installed, join(this.dir, 'node_modules/cdktf-nomad-maintenance'), { recursive: true });
  }

  /** Writes main.tf, and the first time runs `init`. */
  async write(hcl: string): Promise<void> {
    writeFileSync(join(this.dir, 'main.tf'), hcl);
    if (!this.initialized) exited(0, await this.spawn(['init', '-input=false']).done);
    this.initialized = true;
  }
}

/** A project that uses the built package, run by the real cdktf CLI. */
export class CdktfProject {
  readonly dir: string;
  readonly stackDir: string;
  private readonly name: string;
  private readonly env: Record<string, string>;

  constructor(
    private readonly target: Target,
    { engine = 'terraform', name = 'test' }: StackOptions = {},
  ) {
    this.name = name;
    this.dir = mkdtempSync(join(target.dir, 'project-'));
    this.stackDir = join(this.dir, 'cdktf.out', 'stacks', name);
    this.env = { ...terraformEnv(engine), CDKTF_HOME: join(this.dir, '.cdktf'), FORCE_COLOR: '0' };
    const config = { language: 'typescript', app: 'node main.js', projectId: 'test', sendCrashReports: 'false' };
    writeFileSync(join(this.dir, 'cdktf.json'), JSON.stringify(config));
    writeFileSync(join(this.dir, 'package.json'), JSON.stringify({ name: 'test', private: true }));
    symlinkSync(join(PROJECT_ROOT, 'node_modules'), join(this.dir, 'node_modules'));
  }

  /** Writes main.js around JavaScript that sees `stack`, `cdktf` and this package as `lib`. */
  write(body: string): void {
    const main = `const cdktf = require('cdktf');
const lib = require(${JSON.stringify(built('lib/index.js'))});
const app = new cdktf.App();
const stack = new cdktf.TerraformStack(app, ${JSON.stringify(this.name)});
${body}
app.synth();
`;
    writeFileSync(join(this.dir, 'main.js'), main);
  }

  diff(options?: RunOptions): Promise<Result> {
    return this.spawn('diff', options).done;
  }

  deploy(options?: RunOptions): Promise<Result> {
    return this.spawn('deploy', options).done;
  }

  destroy(options?: RunOptions): Promise<Result> {
    return this.spawn('destroy', options).done;
  }

  spawn(command: 'synth' | 'diff' | 'deploy' | 'destroy', options: RunOptions = {}): Running {
    // Locking providers ignores the mirror and goes to the network.
    const flags = command === 'synth' ? [] : ['--skip-provider-lock', '--no-color'];
    if (command === 'deploy' || command === 'destroy') flags.push('--auto-approve');
    const cdktf = join(PROJECT_ROOT, 'node_modules', '.bin', 'cdktf');
    const env = { ...this.env, ...options.env };
    return new Running(this.target, cdktf, [command, ...flags], { cwd: this.dir, ...options, env });
  }
}

/** The names of the nodes that take no new work, in order. */
export async function ineligible(cluster: LocalCluster): Promise<string[]> {
  const nodes = await cluster.nodes();
  return nodes.flatMap((node) => (node.SchedulingEligibility === 'eligible' ? [] : [node.Name])).sort();
}

/** Shows the command's output if its exit code is another. */
export function exited(code: number, result: Result): string {
  if (result.code !== code) throw new Error(`Expected exit code ${code}, not ${result.code}:\n${result.output}`);
  return stripVTControlCharacters(result.output);
}
