// Bundles the executor into dist/cli.js, one file that needs only Node.
import { build, type BuildOptions, type Plugin } from 'esbuild';
import { chmodSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { IDIOMORPH } from '../lib/report/page/idiomorph';

const root = join(__dirname, '..');
const outfile = join(root, 'dist/cli.js');
const packages = new Set<string>();

/** zod exports its messages in every language, which is a fifth of the bundle. */
const englishOnly: Plugin = {
  name: 'english-only',
  setup: (bundler) =>
    bundler.onLoad({ filter: /zod.v4.locales.index\.js$/ }, () => ({
      contents: "export { default as en } from './en.js';",
    })),
};

/**
 * Node parses all of a file before it runs any of it, but only skims a string. So the large libraries are kept as
 * strings and compiled when they are first imported, which --help and Terraform's launcher never do.
 */
const compiledOnUse: Plugin = {
  name: 'compiled-on-use',
  setup(bundler) {
    bundler.onResolve({ filter: /^(zod|undici|yaml|luxon|prom-client|unbash|execa)$/ }, ({ path }) => ({
      path,
      namespace: 'library',
    }));
    bundler.onLoad({ filter: /./, namespace: 'library' }, async ({ path }) => {
      const source = await bundle({ entryPoints: [path], minifyIdentifiers: true, plugins: [englishOnly] });
      const compiled = `compileFunction(${JSON.stringify(source)}, ['module', 'exports', 'require'], { filename: '${path}' })`;
      return { contents: `require('node:vm').${compiled}(module, exports, require);` };
    });
  },
};

/** The controller's page holds a library for the browser, which the command cannot read from node_modules. */
const browserLibrary: Plugin = {
  name: 'browser-library',
  setup: (bundler) =>
    bundler.onLoad({ filter: /page.idiomorph\.ts$/ }, () => ({
      contents: `export const IDIOMORPH = ${JSON.stringify(IDIOMORPH)};`,
    })),
};

async function bundle(options: BuildOptions): Promise<string> {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    platform: 'node',
    target: 'node20',
    bundle: true,
    minifyWhitespace: true,
    minifySyntax: true,
    // The single executable has `require`, but no loader for `import()`.
    supported: { 'dynamic-import': false },
    legalComments: 'none',
    ...options,
    write: false,
    metafile: true,
  });
  for (const input of Object.keys(metafile.inputs)) {
    const folder = /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0];
    if (folder) packages.add(folder);
  }
  return outputFiles.map((file) => file.text).join('');
}

function declaredLicence(folder: string): string {
  const { license, author } = JSON.parse(readFileSync(join(root, folder, 'package.json'), 'utf8')) as Record<
    string,
    unknown
  >;
  if (typeof license !== 'string' || typeof author !== 'string')
    throw new Error(`${folder} is bundled, but states no licence`);
  return `By ${author}, under the ${license} licence. The package has no licence file.`;
}

/** The bundled packages ask that their licences go with every copy. */
function licences(): string {
  const texts = [...packages].sort().map((folder) => {
    const file = readdirSync(join(root, folder)).find((name) => /^licen[cs]e/i.test(name));
    const text = file ? readFileSync(join(root, folder, file), 'utf8') : declaredLicence(folder);
    return `${folder.replace(/.*node_modules\//, '')}\n\n${text}`;
  });
  return texts.join('\n\n');
}

function asComment(text: string): string {
  // One character outside ASCII would make Node hold and scan the whole file at two bytes each.
  const ascii = text
    .replaceAll('©', '(c)')
    .normalize('NFD')
    .replace(/[^\n -~]/g, '');
  return `/*\n${ascii.replaceAll('*/', '* /')}*/\n`;
}

async function main(): Promise<void> {
  const { version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')) as { version: string };
  const code = await bundle({
    entryPoints: ['lib/cli/main.ts'],
    define: { PACKAGE_VERSION: JSON.stringify(version) },
    plugins: [compiledOnUse, browserLibrary],
  });
  // Put in place in one step, since a command may start from it at any moment.
  const draft = `${outfile}.${process.pid}`;
  mkdirSync(dirname(outfile), { recursive: true });
  writeFileSync(draft, `#!/usr/bin/env node\n${code}${asComment(licences())}`);
  writeFileSync(join(root, 'dist/cli.licences.txt'), licences());
  chmodSync(draft, 0o755);
  renameSync(draft, outfile);
}

main().catch((error: unknown) => {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
});
