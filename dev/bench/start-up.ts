import { join } from 'node:path';
import { execaSync } from 'execa';
import { PROJECT_ROOT } from '../toolchain';
import { median, spread, type Row } from './table';

const RUNS = 21;

function milliseconds(...args: string[]): number {
  const started = performance.now();
  // Without the environment, whose NODE_ variables could slow bare node and flatter the ratio.
  execaSync(process.execPath, args, { env: {}, extendEnv: false });
  return performance.now() - started;
}

export function startUpRows(): Row[] {
  const bare: number[] = [];
  const help: number[] = [];
  for (let i = 0; i < RUNS; i++) {
    bare.push(milliseconds('-e', ''));
    help.push(milliseconds(join(PROJECT_ROOT, 'dist/cli.js'), '--help'));
  }
  const scenario = 'start-up';
  return [
    { scenario, measure: 'bare node, ms', value: spread(bare) },
    { scenario, measure: 'nomad-maintenance --help, ms', value: spread(help) },
    { scenario, measure: 'ratio', value: (median(help) / median(bare)).toFixed(1) },
  ];
}
