import { describeOutputs, READ_OUTPUT_BYTES, readOutputs } from '../../lib/model/outputs';
import { hide } from '../../lib/model/secrets';

const read = (text: string | Buffer, earlier = {}) => readOutputs(Buffer.from(text), earlier);

test.each([
  ['CRLF, and no last newline', 'a=1\r\nb=2', { a: '1', b: '2' }],
  ['a byte order mark, blank lines and comments', '\uFEFFa=1\n\n  \n# b=2\n', { a: '1' }],
  ['spaces', ' os.name = Debian 12 \n', { 'os.name': 'Debian 12' }],
  ['an empty value, and one with =', 'a=\nb=x=y\n', { a: '', b: 'x=y' }],
  ['the last of a repeated key', 'a=1\na=2\n', { a: '2' }],
  ['text as text', 'constructor="$(x)" <b> ${y} é\n', { constructor: '"$(x)" <b> ${y} é' }],
  ['no control character', 'a=\x1b[31mred\x1b[0m\0\tb\n', { a: 'red  b' }],
])('reads %s', (_, text, outputs) => {
  expect(read(text)).toEqual({ outputs, faults: [] });
});

test('keeps the sound lines of a malformed file, and quotes none of the others', () => {
  const { outputs, faults } = read('a=1\nwords alone\n=x\ntwo words=x\n__proto__=x\nb=2\n');
  expect([outputs, faults]).toEqual([
    { a: '1', b: '2' },
    [expect.stringMatching(/^lines 2, 3, 4,? (and )?5\b[^=]*KEY=VALUE$/)],
  ]);
});

test("a later script's outputs add to the earlier ones, up to 1 KiB in all", () => {
  const earlier = { a: 'é'.repeat(500), b: 'old' };
  expect(read(`b=${'x'.repeat(19)}`, earlier)).toEqual({ outputs: { ...earlier, b: 'x'.repeat(19) }, faults: [] });
  expect(read(`b=${'x'.repeat(20)}\nc=1`, earlier)).toEqual({
    outputs: { a: earlier.a, c: '1' },
    faults: [expect.stringMatching(/^b: /)],
  });
});

test('a line that the reading has cut is left out', () => {
  const file = Buffer.from(`a=1\n${'\n'.repeat(READ_OUTPUT_BYTES - 8)}b=12345`).subarray(0, READ_OUTPUT_BYTES);
  expect(read(file)).toMatchObject({ outputs: { a: '1' }, faults: { length: 1 } });
  expect(read(file).outputs).not.toHaveProperty('b');
});

test('no secret shows, as a value, a key, or across the =', () => {
  ['hunter2hunter2', 'c2VjcmV0cw=='].forEach(hide);
  const { outputs, faults } = read('url=https://u:hunter2hunter2@h\nhunter2hunter2=1\nc2VjcmV0cw==\n');
  expect(outputs).toEqual({ url: 'https://u:[redacted]@h' });
  expect(faults.join()).not.toMatch(/hunter|c2Vj/);
});

test('on one line, each value can be told from the next key', () => {
  expect(describeOutputs({ kernel: '6.1.0-28', os: 'Debian <b>=12' })).toBe('kernel=6.1.0-28 os="Debian <b>=12"');
});
