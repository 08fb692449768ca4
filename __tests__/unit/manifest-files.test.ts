import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { digestsOf } from '../../lib/manifest/identity';
import { readManifest } from '../../lib/manifest/manifest-file';
import { readPlan } from '../../lib/manifest/plan-file';
import { samplePlan } from './report-samples';

const dir = mkdtempSync(join(tmpdir(), 'manifest-test-'));
afterAll(() => rmSync(dir, { recursive: true }));

function file(name: string, content: string | Buffer | object) {
  const path = join(dir, name);
  writeFileSync(path, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  return path;
}

const BASE = { version: 1, kind: 'maintenance', name: 'größe', nodes: { all: true }, job: { script: 'true' } };
const read = (content: string | Buffer | object) => readManifest(file('manifest', content));
const withJob = (job: object) => read({ ...BASE, job });

const SCRIPT = '#!/bin/sh\necho "größe ${x} {{ y }}"\n';
const HCL = 'job "patch" {\n  type = "sysbatch"\n}\n';
const JOB = { ID: 'patch', Type: 'sysbatch', TaskGroups: [{ Name: 'g', Tasks: [{ Name: 't' }] }] };
const YAML = `# Reviewed monthly.
version: 1
kind: maintenance
name: größe
nodes: { all: true }
job:
  script: |
    #!/bin/sh
    echo "größe \${x} {{ y }}"
`;

const crlf = (text: string) => text.replaceAll('\n', '\r\n');
const SAVED_AS: Record<string, (text: string) => Buffer> = {
  'UTF-8 with a BOM': (text) => Buffer.from(`\ufeff${text}`),
  CRLF: (text) => Buffer.from(crlf(text)),
  'CR alone': (text) => Buffer.from(text.replaceAll('\n', '\r')),
  'UTF-16 from PowerShell': (text) => Buffer.from(`\ufeff${crlf(text)}`, 'utf16le'),
  'big-endian UTF-16': (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
  'UTF-16 without a BOM': (text) => Buffer.from(text, 'utf16le'),
};

describe.each(Object.entries(SAVED_AS))('saved as %s', (_, save) => {
  test('a manifest in JSON or YAML is the same run', () => {
    const json = JSON.stringify({ ...BASE, job: { script: SCRIPT } }, null, '\t');
    expect(read(save(json))).toEqual(withJob({ script: SCRIPT }));
    expect(read(save(YAML))).toEqual(withJob({ script: SCRIPT }));
  });

  test.each([
    ['script', SCRIPT],
    ['jobspec', HCL],
    ['jobspec', JSON.stringify(JOB, null, 2)],
  ])('a %s is the same job', (field, text) => {
    file('source', save(text));
    const fromFile = withJob({ [`${field}File`]: 'source' });
    expect(fromFile).toEqual(withJob({ [field]: text }));
    expect(digestsOf(fromFile)).toEqual(digestsOf(withJob({ [field]: text })));
  });

  test('a plan is the same plan', () => {
    expect(readPlan(file('plan', save(JSON.stringify(samplePlan(), null, 2))))).toEqual(samplePlan());
  });
});

test('a JSON jobspec is the same job as text or object, with or without its wrapper', () => {
  const forms = [JOB, { Job: JOB }, JSON.stringify(JOB), JSON.stringify({ Job: JOB })];
  for (const jobspec of forms) expect(withJob({ jobspec })).toMatchObject({ job: { jobspec: JOB } });
  expect(new Set(forms.map((jobspec) => digestsOf(withJob({ jobspec })).job)).size).toBe(1);
});

const keys = Array.from({ length: 48_000 }, (_, n) => `k${n.toString(36)}: a`);

test('a map of 48,000 keys is read', () => {
  const manifest = read(`${YAML}  env: { ${keys.join(', ')} }\n`);
  expect(manifest.kind === 'maintenance' && Object.keys(manifest.job.env)).toHaveLength(48_000);
});

test('aliases and merges are read, and a script is not taken for them', () => {
  const window = "[&w { start: '22:00', end: '04:00' }, { <<: *w, end: '05:00' }]";
  const manifest = read(`${YAML}${'    *\n'.repeat(2000)}policy: { window: ${window} }\n`);
  expect(manifest.policy.window).toMatchObject([{ end: '04:00' }, { start: '22:00', end: '05:00' }]);
});

describe('a manifest is refused with the cause', () => {
  const aliases = Array.from({ length: 9 }, (_, n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`);
  const merges = Array.from({ length: 20 }, (_, n) => `a${n + 1}: &a${n + 1} { <<: [${`*a${n},`.repeat(9)}] }`);
  const indented = Array.from({ length: 900 }, (_, n) => `${' '.repeat(n)}a:`).join('\n');

  test.each([
    ['nothing in it', ' \n', /is empty/],
    ['Latin-1', Buffer.from(YAML, 'latin1'), /is not UTF-8 or UTF-16 text\n {2}save it as UTF-8/],
    ['a repeated key', `${YAML}name: other\n`, /keys must be unique at line 10/],
    ['a missing brace', '{"version": 1,\n"kind": "drain"', /not valid JSON or YAML: .* at line 2/],
    ['two documents', `${YAML}---\n${YAML}`, /holds several YAML documents\n {2}keep one manifest in a file/],
    ['a verify that is switched off', `${YAML}  verify: false\n`, /verify .*read as a boolean.*put it in quotes/],
    ['a no-break space', YAML.replace('kind: ', 'kind:\u00a0'), /line 3.*\n.*no-break space/],
    ['a comment of JavaScript', `// Monthly\n${JSON.stringify(BASE, null, 2)}`, /a comment starts with #/],
    ['a misspelt code', { ...BASE, accept: ['disk-left-behnd:db'] }, /did you mean disk-left-behind\?/],
    ['a list', [BASE], /kind must be "maintenance" or "drain"/],
    ['too many bytes', `${YAML}# ${'x'.repeat(512 * 1024)}`, /over the limit of 512 KiB/],
    ['deep brackets', '['.repeat(100_000), /nested more than 32 levels/],
    ['maps as keys of maps', `${'{'.repeat(700)}${'}'.repeat(700)}`, /nested more than 32 levels/],
    ['deep indentation', indented, /nested more than 32 levels/],
    ['deep dashes', `${'- '.repeat(100_000)}a`, /nested more than 32 levels/],
    ['an alias of itself', 'a: &a [*a]', /with its aliases written out/],
    ['empty aliases that multiply', `a0: &a0 []\n${aliases.join('\n')}`, /with its aliases written out/],
    ['merges that multiply', `a0: &a0 {}\n${merges.join('\n')}`, /with its aliases written out/],
    ['thousands of aliases', `a: [${'&a x, *a, '.repeat(40_000)}]`, /more than 1000 anchors and aliases/],
    ['an ordered map', `%YAML 1.1\n---\na: !!omap [${keys.join()}]`, /Unresolved tag/],
    ['one key in two spellings', `${YAML}  env: { 1: a, '1': b }\n`, /keys must be unique at line 10/],
    ['a duration of 400,000 digits', { ...BASE, policy: { grace: '1'.repeat(400_000) } }, /at most 64 characters/],
    ['a duration beyond any date', { ...BASE, policy: { grace: `${'9'.repeat(30)}d` } }, /at most '1000000d'/],
    ['a pattern that would not end', { ...BASE, nodes: { names: [`${'{a,a}'.repeat(60)}b`] } }, /and 8 groups/],
    ['thousands of faults', { ...BASE, accept: Array(5000).fill(1) }, /has more faults than these 20$/],
    ['aliases that multiply', `a0: &a0 x\n${aliases.join('\n')}`, /alias/],
  ])('for %s', (_, content, cause) => {
    expect(() => read(content)).toThrow(cause);
  });

  test('for a jobspec that is nested too deep', () => {
    file('deep.json', `{"TaskGroups": ${'['.repeat(100_000)}${']'.repeat(100_000)}}`);
    expect(() => withJob({ jobspecFile: 'deep.json' })).toThrow(/job.jobspec is nested more than 32 levels/);
  });

  test('for a file that is missing, a folder or a device', () => {
    expect(() => withJob({ scriptFile: 'absent.sh' })).toThrow(`${dir}/absent.sh cannot be read: there is no such`);
    expect(() => withJob({ scriptFile: '.' })).toThrow('it is a folder');
    expect(() => withJob({ scriptFile: '/dev/null' })).toThrow('it is a device');
  });
});

describe('a saved plan', () => {
  test.each([
    ['is cut short', JSON.stringify(samplePlan()).slice(0, 200), /not JSON, or is cut short/],
    ['is a manifest', BASE, /is not a saved plan\n {2}save a plan with/],
    ['is of a later format', { ...samplePlan(), version: 2 }, /is a plan of format 2/],
    ['has lost its settings', { ...samplePlan(), settings: undefined }, /settings is required\n {2}it is damaged/],
    ['has 120 MB', Buffer.alloc(120e6, ' '), /over the limit of 65536 KiB/],
    ['has millions of values', `{"waves": [${'{},'.repeat(2e6)}{}]}`, /over the limit of 3000000 values/],
    ['has a million bad waves', { ...samplePlan(), waves: Array(1e6).fill(1) }, /waves\[0\] .*\n {2}it is damaged/],
    ['is nested deep', `{"waves": 1, "name": ${'['.repeat(1e5)}${']'.repeat(1e5)}}`, /nested more than 32 levels/],
    ['has lost its findings', { ...samplePlan(), findings: null }, /findings must be a list/],
  ])('is refused if it %s', (_, content, cause) => {
    expect(() => readPlan(file('plan', content))).toThrow(cause);
  });

  test('may have fields that this release does not know', () => {
    expect(readPlan(file('plan', { ...samplePlan(), later: true }))).toEqual(samplePlan());
  });
});
