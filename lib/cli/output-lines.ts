import { StringDecoder } from 'node:string_decoder';

/** Far longer than any line that is shown. */
const LONGEST_LINE = 64 * 1024;

/** Relays a child's output by lines. Unlike `readline`, it drops the rest of a line that is too long to keep. */
export async function relayLines(output: AsyncIterable<Buffer>, onLine: (line: string) => void): Promise<void> {
  const decoder = new StringDecoder();
  let line = '';
  let afterReturn = false;
  try {
    for await (const chunk of output) {
      const text = decoder.write(chunk);
      const parts = text.slice(afterReturn && text.startsWith('\n') ? 1 : 0).split(/\r\n?|\n/);
      afterReturn = text.endsWith('\r');
      for (const [i, part] of parts.entries()) {
        if (i > 0) onLine(line);
        line = i > 0 ? part.slice(0, LONGEST_LINE) : line + part.slice(0, LONGEST_LINE - line.length);
      }
    }
  } finally {
    if (line) onLine(line);
  }
}
