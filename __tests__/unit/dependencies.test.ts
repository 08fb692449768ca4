import { isBuiltin } from 'node:module';
import { buildSync } from 'esbuild';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { read } from '../support/examples';

test('the constructs import only packages that an install brings', () => {
  const { dependencies, peerDependencies } = JSON.parse(read('package.json')) as Record<string, object>;
  const { metafile } = buildSync({
    ...{ absWorkingDir: PROJECT_ROOT, entryPoints: ['lib/index.ts'], platform: 'node', packages: 'external' },
    ...{ bundle: true, write: false, metafile: true },
  });
  const imported = Object.values(metafile!.inputs)
    .flatMap(({ imports }) => imports)
    .filter(({ external, path }) => external && !isBuiltin(path) && !path.startsWith('.'))
    .map(({ path }) => /^(@[^/]+\/)?[^/]+/.exec(path)![0]);

  expect(imported).toContain('zod');
  expect(imported.filter((name) => !(name in { ...dependencies, ...peerDependencies }))).toEqual([]);
});
