// Installs the toolchain first, so that no download counts against a test's time limit, then runs jest.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { NOMAD_TESTED_VERSIONS, PROJECT_ROOT, toolchain } from './toolchain';
import { terraformEnv } from './toolchain-terraform';

interface Tally {
  readonly code: number;
  readonly numPassedTests?: number;
  readonly numFailedTests?: number;
}

function installTools(): void {
  for (const version of process.env.NOMAD_TEST_VERSION?.split(',') ?? NOMAD_TESTED_VERSIONS) toolchain.nomad(version);
  for (const program of ['consul', 'actionlint', 'prometheus', 'ansible-playbook'] as const) toolchain.program(program);
  terraformEnv('terraform');
  terraformEnv('tofu');
}

async function jest(args: readonly string[]): Promise<Tally> {
  const dir = mkdtempSync(join(tmpdir(), 'jest-result-'));
  const file = join(dir, 'result.json');
  const child = spawn(process.execPath, [require.resolve('jest/bin/jest'), '--json', `--outputFile=${file}`, ...args], {
    cwd: PROJECT_ROOT,
    stdio: 'inherit',
  });
  const [code] = (await once(child, 'exit')) as [number | null];
  const result = existsSync(file) ? (JSON.parse(readFileSync(file, 'utf8')) as object) : {};
  rmSync(dir, { recursive: true });
  return { ...result, code: code ?? 1 };
}

async function main(): Promise<number> {
  installTools();
  const args = process.argv.slice(2);
  // The tests on a real cluster mostly wait, so two run at once, and those that need none run beside them.
  const runs =
    args.length > 0
      ? [args]
      : [
          ['--selectProjects', 'integration', '--maxWorkers=2'],
          ['--selectProjects', 'unit', 'simulation'],
        ];
  const tallies = await Promise.all(runs.map(jest));
  const total = (field: keyof Tally): number => tallies.reduce((sum, tally) => sum + (tally[field] ?? 0), 0);
  console.log(`${total('numPassedTests')} passed, ${total('numFailedTests')} failed`);
  return total('code') === 0 ? 0 : 1;
}

main().then(
  (code) => process.exit(code),
  (error: unknown) => {
    console.error(error instanceof Error ? error.message : error);
    process.exit(1);
  },
);
