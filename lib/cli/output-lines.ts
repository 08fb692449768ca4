import { StringDecoder } from 'node:string_decoder';
import { redactOutput } from '../model/secrets';
import { clip } from '../model/words';

const LONGEST_LINE = 64 * 1024;

/** Of a line that was cut, only the start is worth showing. */
const shown = (line: string): string => (line.length < LONGEST_LINE ? line : clip(redactOutput(line), 1000));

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
        if (i > 0) onLine(shown(line));
        line = i > 0 ? part.slice(0, LONGEST_LINE) : line + part.slice(0, LONGEST_LINE - line.length);
      }
    }
  } finally {
    if (line) onLine(shown(line));
  }
}
