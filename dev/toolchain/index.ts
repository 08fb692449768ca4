import { accessSync, constants, existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { basename, delimiter, join, resolve } from 'node:path';
import { execaSync } from 'execa';
import semver from 'semver';

export const PROJECT_ROOT = resolve(__dirname, '../..');
export const DEFAULT_NOMAD_VERSION = '1.11.3';
export const NOMAD_TESTED_VERSIONS = [DEFAULT_NOMAD_VERSION, '1.6.3'];

export type Env = Record<string, string>;

/** A conda-forge package and the version of it that is installed when the machine has nothing suitable. */
export interface Pin {
  readonly name: string;
  readonly version: string;
}

export const PROGRAMS = {
  terraform: { name: 'terraform', version: '1.15.5', accepts: '>=1.5' },
  tofu: { name: 'opentofu', version: '1.11.5', accepts: '>=1.6' },
  consul: { name: 'consul', version: '1.7.3', accepts: '>=1.7' },
  prometheus: { name: 'prometheus', version: '2.34.0', accepts: '>=2.30' },
  'ansible-playbook': { name: 'ansible-core', version: '2.20.3', accepts: '>=2.14' },
  actionlint: { name: 'actionlint', version: '1.7.12', accepts: '>=1.7' },
  etcd: { name: 'etcd', version: '3.4.16', accepts: '>=3.4' },
  'redis-server': { name: 'redis-server', version: '8.8.0', accepts: '>=6.2' },
  // The newest long-term release. cdktn's command runs on it too.
  node: { name: 'nodejs', version: '24.16.0', accepts: '^24' },
};
const INSTALLERS = ['micromamba', 'mamba', 'conda'];

/** This process's environment without what would point a child at somebody's real cluster or Terraform set-up. */
export function cleanEnv(): Env {
  const kept = Object.entries(process.env).filter(
    (entry): entry is [string, string] => entry[1] !== undefined && !/^(NOMAD|CONSUL|VAULT|TF)_/.test(entry[0]),
  );
  return { ...Object.fromEntries(kept), CHECKPOINT_DISABLE: '1', DISABLE_VERSION_CHECK: '1' };
}

/** Finds programs on PATH, or installs pinned builds of them. */
export class Toolchain {
  private readonly found = new Map<string, string>();

  constructor(
    readonly dir = join(PROJECT_ROOT, '.toolchain'),
    readonly searchPath = (process.env.PATH ?? '').split(delimiter).filter(Boolean),
  ) {}

  /** The path of exactly this version of Nomad. */
  nomad(version = DEFAULT_NOMAD_VERSION): string {
    return this.locate('nomad', { name: 'nomad', version }, version);
  }

  program(command: keyof typeof PROGRAMS): string {
    return this.locate(command, PROGRAMS[command], PROGRAMS[command].accepts);
  }

  /** Installs the package unless it is there, and returns the path of `file` in it. */
  install(pin: Pin, file: string, wanted = `${pin.name} ${pin.version}`): string {
    const prefix = join(this.dir, `${pin.name}-${pin.version}`);
    const path = join(prefix, file);
    if (existsSync(path) && isComplete(prefix, pin)) return path;

    const installer = INSTALLERS.flatMap((command) => this.onPath(command))[0];
    if (!installer) {
      throw new Error(
        `${wanted} is not on PATH. Put it there, or install micromamba, mamba or conda ` +
          `and run this again to get ${pin.name}=${pin.version} from conda-forge.`,
      );
    }
    console.error(`Installing ${pin.name} ${pin.version} into ${prefix}`);
    rmSync(prefix, { recursive: true, force: true });
    const args = ['create', '-y', '-p', prefix, '--override-channels', '-c', 'conda-forge'];
    const result = execaSync(installer, [...args, `${pin.name}=${pin.version}`], { reject: false });
    if (!result.failed && existsSync(path)) return path;

    rmSync(prefix, { recursive: true, force: true });
    throw new Error(
      `${installer} could not install ${pin.name}=${pin.version}. Put ${wanted} on PATH instead.\n` +
        (result.stderr || result.shortMessage),
    );
  }

  private locate(command: string, pin: Pin, range: string): string {
    const wanted = `${command} ${range}`;
    const path =
      this.found.get(wanted) ??
      this.onPath(command).find((candidate) => semver.satisfies(versionOf(candidate), range)) ??
      this.install(pin, join('bin', command), wanted);
    this.found.set(wanted, path);
    return path;
  }

  private onPath(command: string): string[] {
    return this.searchPath.map((dir) => resolve(dir, command)).filter(isExecutable);
  }
}

export const toolchain = new Toolchain();

/** Installers write a package's record after its files, and its line in the history after the whole transaction. */
function isComplete(prefix: string, pin: Pin): boolean {
  const meta = join(prefix, 'conda-meta');
  const build = `${pin.name}-${pin.version}-`;
  return (
    existsSync(join(meta, 'history')) &&
    readFileSync(join(meta, 'history'), 'utf8').includes(build) &&
    readdirSync(meta).some((file) => file.startsWith(build))
  );
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function versionOf(path: string): string {
  const flag = /prometheus|ansible|node|etcd|redis/.test(basename(path)) ? '--version' : '-version';
  const { stdout } = execaSync(path, [flag], { env: cleanEnv(), extendEnv: false, timeout: 30_000, reject: false });
  return /\d+\.\d+\.\d+/.exec(stdout ?? '')?.[0] ?? '0.0.0';
}
