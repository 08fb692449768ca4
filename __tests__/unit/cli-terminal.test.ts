import { Terminal as Emulator } from '@xterm/headless';
import fc from 'fast-check';
import stringWidth from 'string-width';
import { Terminal } from '../../lib/cli/terminal';
import { columns, textOf, toned, wrapped } from '../../lib/report/lines';

beforeEach(() => jest.replaceProperty(process, 'env', {}));
afterEach(() => jest.restoreAllMocks());

/** Our terminal, in front of an emulator that tells what a person would see. */
function open(size = { columns: 30, rows: 8 }) {
  const emulator = new Emulator({ cols: 30, rows: 8, convertEol: true, allowProposedApi: true });
  const terminal = new Terminal({ isTTY: true, ...size, write: (text) => emulator.write(text) }, true);
  const seen = async () => {
    await new Promise<void>((written) => emulator.write('', written));
    const { active } = emulator.buffer;
    const rows = Array.from({ length: active.length }, (_, y) => active.getLine(y)!.translateToString(true));
    return rows.join('\n').trimEnd();
  };
  return { terminal, seen };
}

test('the screen always holds the whole log, and under it the last frame alone', async () => {
  const line = fc.constantFrom('', 'one', 'two', '日本語', 'a longer line');
  const write = fc.tuple(fc.array(line, { maxLength: 1 }), fc.array(line, { maxLength: 7 }));
  await fc.assert(
    fc.asyncProperty(fc.array(write), async (writes) => {
      const { terminal, seen } = open();
      const log: string[] = [];
      for (const [lines, frame] of writes) {
        terminal.write(
          lines,
          frame.map((text) => toned(text ? 'strong' : undefined, text)),
        );
        log.push(...lines);
        expect(await seen()).toBe([...log, ...frame].join('\n').trimEnd());
      }
    }),
    { seed: 1, numRuns: 200 },
  );
});

test('a line of the frame is cut to the width, however wide its characters are', async () => {
  const { terminal, seen } = open();
  terminal.write([], ['語'.repeat(25), 'x'.repeat(50)]);
  expect(await seen()).toBe(`${'語'.repeat(13)}...\n${'x'.repeat(26)}...`);
  terminal.write(['done']);
  expect(await seen()).toBe('done');
});

test('a terminal that tells no size is taken for a usual one', async () => {
  const { terminal, seen } = open({ columns: 0, rows: 0 });
  terminal.write(['log'], ['frame']);
  expect(await seen()).toBe('log\nframe');
});

test('columns line up under wide characters', () => {
  expect(
    columns([
      ['日本', 'a'],
      ['node-1', 'b'],
    ]),
  ).toEqual(['日本    a', 'node-1  b']);
});

test('wrapping goes by width on the screen, and keeps a command exactly', () => {
  const command = "`retry 'e\u0301  日本' $& worker-2`";
  expect(wrapped(`  語語語 語語語 語語語 run ${command}, or not`, 16)).toEqual([
    '  語語語 語語語',
    '      語語語 run',
    `      ${command},`,
    '      or not',
  ]);
});

test('wrapping loses no word, and only a single word may be too wide', () => {
  const word = fc.constantFrom('a', 'word', '日本', '`a b`', 'x'.repeat(25), '');
  fc.assert(
    fc.property(fc.array(word, { maxLength: 30 }), fc.integer({ min: 1, max: 40 }), (words, width) => {
      const rows = wrapped(words.join(' '), width).map((row) => textOf(row).trimEnd());
      const wordsIn = (text: string) => text.match(/`a b`|\S+/g) ?? [];
      expect(rows.flatMap(wordsIn)).toEqual(words.filter(Boolean));
      expect(rows.filter((row) => stringWidth(row) > width && wordsIn(row).length > 1)).toEqual([]);
    }),
    { seed: 1, numRuns: 500 },
  );
});
