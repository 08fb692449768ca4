// Runs the stacks in the docs and in examples/, as they are written.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { runsIn } from '../../lib/cli/terraform/outdir';

export const read = (path: string) => readFileSync(join(PROJECT_ROOT, path), 'utf8');

export const codeBlocks = (page: string) =>
  [...read(page).matchAll(/^```(?:ts|typescript)\n(.*?)^```/gms)].map(([, block = '']) => block);

/** Each distinct run of lines that starts with `apt-get update`, in the README, the docs and examples/. */
export function aptScripts(): string[] {
  const files = ['docs', 'examples'].flatMap((folder) =>
    readdirSync(join(PROJECT_ROOT, folder), { recursive: true, encoding: 'utf8' }).map((file) => `${folder}/${file}`),
  );
  const texts = ['README.md', ...files.filter((file) => /\.(md|ts|tf|ya?ml)$/.test(file))].map(read);
  const scripts = texts.flatMap((text) => text.match(/^ *apt-get update.*\n( *(\w+=\w+ )?apt-get .*\n)*/gm) ?? []);
  return [...new Set(scripts.map((script) => script.replaceAll(/^ +/gm, '')))];
}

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
