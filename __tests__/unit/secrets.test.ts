import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { redactAll } from '../../lib/cli/secrets';
import { parseManifest } from '../../lib/manifest/manifest';
import { readManifest } from '../../lib/manifest/manifest-file';
import { hideValuesOf, redactOutput, redactProse } from '../../lib/model/secrets';
import { clip } from '../../lib/model/words';

const LICENCE = 'Xq7-licence-93bd41aa';
const AWKWARD = `a"b\\c<d>'e' \u00e9&  f`;
const KEY = '-----BEGIN KEY-----\r\n  MIIEvQIBADANBgkq\r\nQw==\r\n-----END KEY-----\r\n';

beforeAll(() => {
  const env = { LICENCE, AWKWARD, KEY, SHORT: 'seven77', A: 'abcdefgh12', B: 'gh12345678', V: '2026-12-01' };
  const words = {
    DOLLARS: 'pa$$w0rd-x',
    ONE: 'finished',
    TWO: 'worker-10',
    THREE: 'redacted',
    FILLED: 'for-${node.unique.name}-Zk81mmq2',
    DSN: 'postgres://app:in%2Fa-url-77@db/shop',
    LOGIN: '{"user":"app","auth":{"password":"in-json-4711"}}',
    NO_JSON: '{ not json at all',
  };
  const variables = { nested: { list: ['deep-in-a-list'], pin: 123456789 } };
  hideValuesOf({ name: 'patch', revision: '2026-12-01', job: { env: { ...env, ...words }, variables } });
});

test.each([
  ['whole', `key=${LICENCE}.`, 'key=[redacted].'],
  ['in a nested variable', 'deep-in-a-list 123456789 .', '[redacted] [redacted] .'],
  ['overlapping another', '(abcdefgh12345678)', '([redacted])'],
  ['as JSON', JSON.stringify({ AWKWARD, KEY }), '{"AWKWARD":"[redacted]","KEY":"[redacted]"}'],
  ["as Go's JSON", String.raw`"a\"b\\c\u003cd\u003e'e' é\u0026  f"`, '"[redacted]"'],
  ['in a URL', `?k=${encodeURIComponent(AWKWARD)}&`, '?k=[redacted]&'],
  ['under sh -x', `+ echo '${AWKWARD.replaceAll("'", `'\\''`)}'`, "+ echo '[redacted]'"],
  ["by dash's set", `A='${AWKWARD.replaceAll("'", `'"'"'`)}'`, "A='[redacted]'"],
  ["by bash's export -p", String.raw`declare -x A="pa\$\$w0rd-x"`, 'declare -x A="[redacted]"'],
  ['line by line', KEY.replaceAll('\r', ''), '[redacted]\n  [redacted]\n[redacted]\n[redacted]\n'],
  ['once Nomad has filled it in', 'is for-node-1-Zk81mmq2 .', 'is for-node-1[redacted] .'],
  ["a URL's password alone", 'app: in%2Fa-url-77 or in/a-url-77 .', 'app: [redacted] or [redacted] .'],
  ['a field of its JSON alone', '+ password=in-json-4711 .', '+ password=[redacted] .'],
  ['that only starts like JSON', 'is { not json at all .', 'is [redacted] .'],
  ['cut at its end', `key=${LICENCE.slice(0, 12)}`, 'key=[redacted]'],
  ['cut at its start', `${LICENCE.slice(5)} is it`, '[redacted] is it'],
  ['clipped', clip(`key=${LICENCE}`, 18), 'key=[redacted]...'],
  ['with a part in colour', `=${LICENCE.replace('licence', '\x1b[31mlicence\x1b[m')}.`, '=[redacted].'],
])('a value is redacted in output: %s', (_, printed, shown) => {
  expect(redactOutput(printed)).toBe(shown);
});

test('what is short, labels the run, or only starts like a value is left alone', () => {
  const text = 'seven77 2026-12-01 Xq7-licence-of-another [redacted]';
  expect([redactOutput(text), redactProse(text)]).toEqual([text, text]);
});

test('names, types and remedies stay as they are, even if a value is the same', () => {
  const finding = { message: `no ${LICENCE}`, details: [LICENCE], remedy: 'nomad-maintenance retry patch worker-10' };
  const event = { type: 'finished', nodes: [{ name: 'worker-10', log: [LICENCE] }], finding };

  expect(redactAll(event)).toEqual({
    type: 'finished',
    nodes: [{ name: 'worker-10', log: ['[redacted]'] }],
    finding: { ...finding, message: 'no [redacted]', details: ['[redacted]'] },
  });
});

test("a command in a controller's post still works, though a value is a word of it", () => {
  const advice = 'run `nomad-maintenance retry patch worker-10`';
  expect(redactProse(`${LICENCE}; ${advice}, not \`${LICENCE}\``)).toBe(`[redacted]; ${advice}, not \`[redacted]\``);
});

test.each([{ env: { PIN: [987654321] } }, { env: 'PIN=987654321' }, { variables: ['987654321'] }])(
  'the complaint about %j does not repeat the value',
  (bad) => {
    const manifest = { version: 1, kind: 'maintenance', name: 'a', nodes: { all: true }, job: { script: 'x', ...bad } };
    expect(() => parseManifest(manifest, 'file')).toThrow(/^(?!.*987654321).*job\.(env|variables)/s);
  },
);

test.each(['!hunter2222', '*hunter2222', '|hunter2222', '"a"hunter2222'])('nor does that about %s in YAML', (value) => {
  const dir = mkdtempSync(join(tmpdir(), 'secrets-'));
  writeFileSync(join(dir, 'patch.yaml'), `job:\n  env:\n    PASSWORD: ${value}\n`);
  try {
    expect(() => readManifest(join(dir, 'patch.yaml'))).toThrow(/^(?!.*hunter2).*not valid JSON or YAML/s);
  } finally {
    rmSync(dir, { recursive: true });
  }
});
