// Builds an earlier release from this repository's history, to leave behind what its users may have.
import { copyFileSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { execaSync } from 'execa';
import { buildSync } from 'esbuild';
import { PROJECT_ROOT } from '../../dev/toolchain';
import type * as lib from '../../lib';

/** By commit. fccfb64 wrote journal format 1, and e321406 wrote 1 or 2. */
export type Release = 'fccfb64' | 'e321406';

const LIBRARY = `
export { Consul } from './lib/clients/consul';
export { Nomad } from './lib/clients/nomad';
export { abort } from './lib/executor/operations/abort';
export { apply } from './lib/executor/operations/apply';
export { parseManifest } from './lib/manifest/manifest';`;

/** d76c924 wrote format 3, as today's code does. */
type Built = Release | 'd76c924';

const LIBRARIES: Record<Built, string> = {
  d76c924: LIBRARY,
  fccfb64: LIBRARY,
  e321406: `${LIBRARY}\nexport { pause } from './lib/executor/operations/pause';`,
};

export const releasedFile = (release: Release, path: string): string =>
  execaSync('git', ['show', `${release}:${path}`], { cwd: PROJECT_ROOT, stripFinalNewline: false }).stdout;

/** Those of the release with this command. They are laid out as in its package, where they look for their executor. */
export function constructsOf(command: string) {
  const dir = dirname(command);
  const outfile = join(dir, 'dist/lib/constructs/index.js');
  buildSync({
    entryPoints: [join(dir, 'lib/index.ts')],
    bundle: true,
    platform: 'node',
    packages: 'external',
    outfile,
  });
  copyFileSync(command, join(dir, 'dist/cli.js'));
  symlinkSync(join(PROJECT_ROOT, 'node_modules'), join(dir, 'node_modules'));
  return jest.requireActual<typeof lib>(outfile);
}

/** For the enclosing `describe`: the path of its command, or of a module with what a simulated process needs. */
export function useRelease(release: Built, what: 'command' | 'library'): () => string {
  let dir: string;
  beforeAll(() => {
    dir = mkdtempSync(join(tmpdir(), `release-${release}-`));
    if (execaSync('git', ['cat-file', '-e', release], { cwd: PROJECT_ROOT, reject: false }).failed)
      throw new Error(`This test builds the release ${release}, which this clone lacks. Run: git fetch --unshallow`);
    execaSync('git', ['archive', '--output', join(dir, 'lib.tar'), release, 'lib'], { cwd: PROJECT_ROOT });
    execaSync('tar', ['-xf', 'lib.tar'], { cwd: dir });
    buildSync({
      stdin: { contents: what === 'library' ? LIBRARIES[release] : "import './lib/cli/main';", resolveDir: dir },
      ...{ bundle: true, platform: 'node', target: 'node20', define: { PACKAGE_VERSION: '"0.1.0"' } },
      nodePaths: [join(PROJECT_ROOT, 'node_modules')],
      outfile: join(dir, 'built.js'),
    });
  });
  afterAll(() => rmSync(dir, { recursive: true, force: true }));
  return () => join(dir, 'built.js');
}
