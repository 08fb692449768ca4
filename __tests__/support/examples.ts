// Runs the stacks in the docs and in examples/, as they are written.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { runsIn } from '../../lib/cli/terraform/outdir';

export const read = (path: string) => readFileSync(join(PROJECT_ROOT, path), 'utf8');

export const codeBlocks = (page: string) =>
  [...read(page).matchAll(/^```(?:ts|typescript)\n(.*?)^```/gms)].map(([, block = '']) => block);

/** Gives the runs that a stack declares. */
export function synthesize(source: string, outdir: string) {
  process.env.CDKTF_OUTDIR = outdir;
  try {
    const { outputText } = ts.transpileModule(source, { compilerOptions: { module: ts.ModuleKind.CommonJS } });
    new Function('require', 'exports', outputText)(require, {});
    return runsIn(outdir);
  } finally {
    delete process.env.CDKTF_OUTDIR;
  }
}
