import fc from 'fast-check';
import picomatch from 'picomatch';
import { matchesGlob } from '../../lib/planner/globs';
import { idMeantBy, Known } from '../../lib/planner/near-match';

test.each([
  ['N2', 'n2'],
  ['dat', 'data'],
  ['biling', 'billing'],
  ['Biling', 'billing'],
  ['wbe-1', 'web-1'],
  ['web1', 'web-1'],
  ['web_1', 'web-1'],
  ['web-1', 'web-01'],
  ['web-1 ', 'web-1'],
  ['web-1', 'web-1.example.com'],
  ['web-1.example.com', 'web-1'],
  ['produktio-7', 'production-7'],
  ['True', 'true'],
])('%j is a slip of %j', (value, known) => {
  expect(new Known(['other', known]).meantBy(value)).toEqual([known]);
});

test.each([
  ['node-12', 'node-13'],
  ['node-1', 'node-12'],
  ['ip-10-0-1-23', 'ip-10-0-12-3'],
  ['10.0.0.1', '10.0.0.2'],
  ['eu-west-1a', 'eu-west-1b'],
  ['prod-us-east-1', 'prod-us-west-1'],
  ['db', 'lb'],
  ['cpu', 'gpu'],
  ['unpatched', 'patched'],
  ['internal', 'external'],
  ['batch', 'batch2'],
  ['web-2*', 'web-13'],
])('%j is no slip of %j', (value, known) => {
  expect(new Known([known]).meantBy(value)).toEqual([]);
});

test.each([
  ['biling-*', ['billing-*']],
  ['WEB-?', ['web-?']],
  ['web_[12]', ['web-[12]']],
  ['web-1,web-2', ['web-1', 'web-2']],
])('the pattern %j is mended as %j', (value, meant) => {
  expect(new Known(['billing-api', 'web-1', 'web-2']).meantBy(value)).toEqual(meant);
});

test('an ID is a slip of one that differs in one place', () => {
  const ids = ['0a1b2c3d-4e5f', '99887766-5544'];
  expect(['0a1b2c3e', '0a1b2cd3', '0a1b9999'].map((each) => idMeantBy(each, ids))).toEqual([
    ['0a1b2c3d'],
    ['0a1b2c3d'],
    [],
  ]);
});

test('a plain pattern matches what the library says it does, without its backtracking', () => {
  const from = (chars: string) => fc.string({ unit: fc.constantFrom(...chars), minLength: 1, maxLength: 7 });
  const agree = (pattern: string, text: string) =>
    matchesGlob(pattern, text) === picomatch(pattern, { bash: true, dot: true, nonegate: true })(text);
  fc.assert(fc.property(from('ab-*'), from('ab-'), agree), { seed: 1, numRuns: 2000 });
  expect(matchesGlob(`${'*a'.repeat(40)}*b`, 'a'.repeat(200))).toBe(false);
});
