// The folder in which one plays: a cdktf project that uses this clone, and a file that points a shell at the cluster.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT_ROOT, toolchain } from '../toolchain';
import { terraformEnv } from '../toolchain/terraform';
import { shellQuote } from '../workloads/tasks';

const installed = (...path: string[]): string => join(PROJECT_ROOT, 'node_modules', ...path);

/** Gives the folder of its programs. */
export function furnish(dir: string): string {
  const bin = join(dir, 'bin');
  const modules = join(dir, 'node_modules');
  for (const folder of [bin, modules]) mkdirSync(folder);
  const program = (name: string, text: string): void =>
    writeFileSync(join(bin, name), `#!/bin/sh\n${text}\n`, { mode: 0o755 });

  program('nomad-maintenance', `exec node ${shellQuote(join(PROJECT_ROOT, 'dist', 'cli.js'))} "$@"`);
  program(
    'cdktf',
    `# Locking providers ignores the local mirror and goes to the network.
case $1 in diff | plan | deploy | apply | destroy) set -- "$@" --skip-provider-lock ;; esac
exec ${shellQuote(installed('.bin', 'cdktf'))} "$@"`,
  );
  program(
    'upgrade-packages',
    `# Stands in for a package manager, and changes nothing.
echo 'Reading package lists...'
if [ -e ${shellQuote(dir)}/"$MAINTENANCE_NODE_NAME.lock" ]; then
  echo "E: could not get the lock $MAINTENANCE_NODE_NAME.lock" >&2
  exit 100
fi
echo '3 packages upgraded'`,
  );
  symlinkSync(toolchain.nomad(), join(bin, 'nomad'));
  symlinkSync(toolchain.program('terraform'), join(bin, 'terraform'));

  symlinkSync(PROJECT_ROOT, join(modules, 'cdktf-nomad-maintenance'));
  for (const name of ['cdktf', 'constructs']) symlinkSync(installed(name), join(modules, name));
  const app = `${shellQuote(installed('.bin', 'tsx'))} main.ts`;
  const config = { language: 'typescript', app, projectId: 'playground', sendCrashReports: 'false' };
  writeFileSync(join(dir, 'cdktf.json'), JSON.stringify(config, null, 2));
  writeFileSync(join(dir, 'package.json'), '{ "private": true }\n');
  return bin;
}

/** Gives the file that a shell must source. */
export function writeEntry(dir: string, bin: string, address: string): string {
  const env = { ...terraformEnv(), CDKTF_HOME: join(dir, '.cdktf'), NOMAD_ADDR: address };
  const lines = [
    '# Nothing in this shell may point at another cluster.',
    String.raw`unset NOMAD_ADDR $(env | sed -nE 's/^((NOMAD|CONSUL|TF)_[A-Za-z0-9_]*)=.*/\1/p')`,
    ...Object.entries(env).map(([name, value]) => `export ${name}=${shellQuote(value)}`),
    `export PATH=${shellQuote(bin)}:"$PATH"`,
    `cd ${shellQuote(dir)}`,
  ];
  const file = join(dir, 'enter.sh');
  writeFileSync(file, `${lines.join('\n')}\n`);
  return file;
}
