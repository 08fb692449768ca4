import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { render } from '../../lib/report/lines';
import { code, fenced, prose } from '../../lib/report/markdown';
import { wavePicture } from '../../lib/report/mermaid';
import { plainJson, plainLine } from '../../lib/report/plain';
import { planMarkdown } from '../../lib/report/plan-markdown';
import { planText } from '../../lib/report/plan-text';
import { reportMarkdown } from '../../lib/report/run-markdown';
import { reportLines } from '../../lib/report/run-text';
import { HOSTILE, node, planWith, sampleReport } from './report-samples';

const reportWith = (text: string) =>
  sampleReport({
    name: text,
    nodes: [{ ...node(1, text), result: 'failed', message: text, log: [text] }],
    findings: planWith(text).findings,
  });

/** What is left of Markdown once its code is taken out, which no renderer looks into. */
const outsideCode = (markdown: string) => markdown.replace(/^(`{3,})\w+\n[^]*?\n\1$/gm, '').replace(/`[^`\n]+`/g, '');

function expectHarmless(output: string) {
  expect(output).not.toMatch(/(?!\n)[\p{Cc}\u202a-\u202e\u2066-\u2069]/u);
  expect(output).not.toMatch(/^\s*::|##\w*\[|Enter a value:/m);
}

describe('plain text', () => {
  test.each([
    ['\x1b[31mred\x1b[0m', 'red'],
    ['\x1b]0;title\x07after', 'after'],
    ['one\r\ntwo\tthree\u2028four', 'one two three four'],
    ['evil\u202egpj.exe', 'evilgpj.exe'],
    ['  ::add-mask::x', '  : :add-mask::x'],
    ['\x00::error::x', ': :error::x'],
    ['a #\x1b[0m#[group] ###vso[x]', 'a ## [group] ### vso[x]'],
    ['Enter\ta value:', 'Enter\u00a0a\u00a0value:'],
    ['http://[::1]:4646 größe 日本 ## 5', 'http://[::1]:4646 größe 日本 ## 5'],
  ])('of %j is %j', (text, plain) => {
    expect(plainLine(text)).toBe(plain);
  });

  test('holds none of the phrases that the installed cdktf reacts to', () => {
    const sources = ['deploy-machine', 'terraform-cli'].map((file) =>
      readFileSync(require.resolve(`@cdktf/cli-core/src/lib/models/${file}.js`), 'utf8'),
    );
    const phrases = [...sources.join().matchAll(/\.includes\("([^"]+ [^"]+)"\)/g)]
      .map((match) => match[1] ?? '')
      // It counts only beside "No value for required variable".
      .filter((phrase) => phrase !== 'The root module input variable');
    expect(phrases).toEqual(expect.arrayContaining(['Enter a value:', 'approved using the UI or API']));
    expect(phrases.filter((phrase) => `${plainLine(phrase)}${plainJson(phrase)}`.includes(phrase))).toEqual([]);
  });

  test('stays harmless however hostile pieces are joined, and JSON keeps the exact value', () => {
    const pieces = [
      '#',
      '[',
      'vso',
      ':',
      ' ',
      '\n',
      '\x1b',
      '\x1b[0m',
      '\x9b',
      '\u200b',
      '\u202e',
      'Enter a',
      'value:',
    ];
    fc.assert(
      fc.property(fc.string({ unit: fc.constantFrom(...pieces, '\\', '"'), maxLength: 12 }), (text) => {
        expectHarmless(plainLine(text));
        expectHarmless(plainJson({ text }, 2));
        expect(JSON.parse(plainJson({ text }))).toEqual({ text });
      }),
      { seed: 1, numRuns: 2000 },
    );
  });
});

describe.each(HOSTILE)('the name %j', (text) => {
  const benign = [planMarkdown([planWith('x')]), reportMarkdown(reportWith('x'))].join('\n');
  const markdown = [planMarkdown([planWith(text)]), reportMarkdown(reportWith(text))].join('\n');

  test('does nothing to a terminal or a pipeline', () => {
    for (const output of [planText(planWith(text)), render(reportLines(reportWith(text))), markdown]) {
      expectHarmless(output);
    }
  });

  test('adds no line, cell, element, link or mention to Markdown', () => {
    const shape = (each: string) =>
      each.split('\n').map((line) => (line.startsWith('|') ? line.split('|').length : 'a line'));
    const markup = (each: string) => outsideCode(each).match(/<(?!\/?code>)[^>]*>|[*_[\]$\\`]/g);
    expect(shape(markdown)).toEqual(shape(benign));
    expect(markup(markdown)).toEqual(markup(benign));
    expect(outsideCode(markdown)).not.toMatch(/@\w|(?<!&)#\d|:\/\/|www\.|:boom:/);
  });

  test('stays inside its label in Mermaid', () => {
    const box = wavePicture(planWith(text).waves, 'Wave', () => 'down').split('\n')[2] ?? '';
    const label = '(\\w|-|#\\d+;)+';
    expect(box).toMatch(
      new RegExp(`^  w0\\["<b>Wave 1</b><br><i>${label}</i><br>${label}<br>1 move<br><b>gap</b>"\\]:::harm$`),
    );
  });
});

test('Markdown keeps what it escapes readable', () => {
  expect(prose('a_b <c> & d|e')).toBe('a&#95;b &#60;c&#62; &#38; d&#124;e');
  expect(code('web_1.example.com')).toBe('`web_1.example.com`');
  expect(code('a`b')).toBe('<code>a&#96;b</code>');
  expect(fenced(['````', 'x'])).toBe('`````text\n````\nx\n`````');
});
