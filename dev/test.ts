// Installs the toolchain first, so that no download counts against a test's time limit, then runs jest.
import { spawnSync } from 'node:child_process';
import { NOMAD_TESTED_VERSIONS, PROJECT_ROOT, toolchain } from './toolchain';
import { terraformEnv } from './toolchain-terraform';

try {
  for (const version of process.env.NOMAD_TEST_VERSION?.split(',') ?? NOMAD_TESTED_VERSIONS) toolchain.nomad(version);
  toolchain.program('consul');
  toolchain.program('actionlint');
  terraformEnv('terraform');
  terraformEnv('tofu');
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exit(1);
}

const jest = spawnSync(process.execPath, [require.resolve('jest/bin/jest'), ...process.argv.slice(2)], {
  cwd: PROJECT_ROOT,
  stdio: 'inherit',
});
process.exit(jest.status ?? 1);
