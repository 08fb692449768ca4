import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { NOMAD_VERSIONS, pathOf, planTests, type Suite } from '../../dev/test/plan';

const FILES = readdirSync(join(__dirname, '..'), { recursive: true, encoding: 'utf8' })
  .filter((path) => path.endsWith('.test.ts'))
  .map((path) => path.slice(0, -'.test.ts'.length));

/** How often a suite runs a test. Jest ignores case in a pattern. */
const runs = (suite: Suite, file: string, name: string) =>
  Object.values({ ...planTests(FILES, suite) })
    .flat()
    .filter(({ files, pattern = '' }) => files.includes(file) && new RegExp(pattern, 'i').test(name)).length;
const inEach = (file: string, name: string) =>
  (['quick', 'rest', 'all'] as const).map((suite) => runs(suite, file, name));

test('a test of any file runs once in the quick tests or in the rest, and once in all', () => {
  for (const file of FILES) {
    const [quick, rest, all] = inEach(file, 'any test');
    expect([file, quick! + rest!, all]).toEqual([file, 1, 1]);
  }
});

test('a chosen test is quick on the first version of Nomad, and in the rest on the others', () => {
  const on = (version: string) =>
    inEach('integration/surge', `surge on Nomad ${version} a singleton answers throughout`);

  expect(NOMAD_VERSIONS.map(on)).toEqual(NOMAD_VERSIONS.map((_, i) => (i === 0 ? [1, 0, 1] : [0, 1, 1])));
});

test('a chosen file that is gone is an error', () => {
  const left = FILES.filter((file) => file !== 'integration/surge');

  expect(() => planTests(left, 'quick')).toThrow('integration/surge, which is not a test file');
});

test('no quick test builds an earlier release, which a shallow clone lacks', () => {
  const { real, computing, longComputing } = planTests(FILES, 'quick');
  const files = [...real, ...computing, ...longComputing].flatMap((batch) => batch.files);
  expect(files.filter((file) => /earlier-releases';$/m.test(readFileSync(pathOf(file), 'utf8')))).toEqual([]);
});
