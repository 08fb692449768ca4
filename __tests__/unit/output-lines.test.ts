import { Readable } from 'node:stream';
import { runHook } from '../../lib/cli/hooks';
import { relayLines } from '../../lib/cli/output-lines';
import { keepSecret } from '../../lib/cli/secrets';

test('output may be cut anywhere, and a line ends as readline ends it', async () => {
  const bytes = Buffer.from('café\r\n\n10%\r20%\nlast');
  for (let cut = 1; cut < bytes.length; cut++) {
    const lines: string[] = [];
    await relayLines(Readable.from([bytes.subarray(0, cut), bytes.subarray(cut)]), (line) => lines.push(line));
    expect(lines).toEqual(['café', '', '10%', '20%', 'last']);
  }
});

test("only the start of a hook's endless line is kept, and the next line is whole", async () => {
  const lines: string[] = [];
  const command = 'head -c 20000000 /dev/zero; echo; echo next';
  const hook = { command, env: {}, signal: new AbortController().signal, onLine: (line: string) => lines.push(line) };

  expect(await runHook(hook, __dirname)).toBe(0);

  expect(lines.map(({ length }) => length)).toEqual([1000, 4]);
});

test('a line that is too long shows no part of a secret', async () => {
  keepSecret('hunter2-hunter3');
  const lines: string[] = [];

  await relayLines(Readable.from([Buffer.from(`start ${'hunter2-hunter3 '.repeat(9000)}`)]), (line) =>
    lines.push(line),
  );

  expect(lines).toEqual([expect.not.stringContaining('hunter')]);
});
