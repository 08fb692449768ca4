import truncate from 'cli-truncate';
import { max } from 'd3-array';
import { unzip } from 'es-toolkit';
import pico from 'picocolors';
import stringWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';
import { clip } from '../model/words';
import { plainLine } from './plain';

/** Always on, since the caller of `render` says whether there is colour. */
const paint = pico.createColors(true);
const TONES = { strong: paint.bold, faint: paint.dim, bad: paint.red, good: paint.green, caution: paint.yellow };
export type Tone = keyof typeof TONES;

/** Not yet safe to print: `render` makes it so. */
export type Line = string | { readonly text: string; readonly tone: Tone };

const LONGEST_LINE = 2000;
const WIDEST_COLUMN = 48;
const COMMAND = /`[^`]*`/g;

export const toned = (tone: Tone | undefined, text: string): Line => (tone ? { text, tone } : text);

export const textOf = (line: Line): string => (typeof line === 'string' ? line : line.text);

const safeTextOf = (line: Line): string => clip(plainLine(textOf(line)), LONGEST_LINE).trimEnd();

const inToneOf = (line: Line, text: string): Line => (typeof line === 'string' ? text : { ...line, text });

export function render(lines: readonly Line[], colour = false): string {
  return lines
    .map((line) => {
      const text = safeTextOf(line);
      return colour && typeof line !== 'string' ? TONES[line.tone](text) : text;
    })
    .join('\n');
}

/** Cuts a line to `width` columns of a terminal. */
export const truncated = (line: Line, width: number): Line =>
  inToneOf(line, truncate(safeTextOf(line), width, { truncationCharacter: '...' }));

/** Breaks a line between words, where a terminal would break inside one. A command in backticks stays whole. */
export function wrapped(line: Line, width: number): Line[] {
  const text = safeTextOf(line);
  if (stringWidth(text) <= width) return [line];
  const margin = text.search(/\S/);
  const rowsOf = (words: string, indent: number): string[] =>
    (wrapAnsi(words, Math.max(1, width - indent)).match(/.+/g) ?? []).map((row) => ' '.repeat(indent) + row);
  // A word of the same width stands for each command. wrap-ansi normalizes, so that is done before any measuring.
  const commands: string[] = text.match(COMMAND) ?? [];
  const masked = text.replace(COMMAND, (command) => `${'`'.padEnd(stringWidth(command) - 1, '_')}\``).normalize();
  const [first = ''] = rowsOf(masked, margin);
  const rows = [first, ...rowsOf(masked.slice(first.length), margin + 4)];
  const unmasked = rows.join('\n').replace(COMMAND, () => commands.shift() ?? '');
  return unmasked.split('\n').map((row) => inToneOf(line, row));
}

/** The lines of the first `most` items, and one that counts the rest. */
export function firstOf<T>(
  items: readonly T[],
  most: number,
  linesOf: (item: T) => Line | Line[],
  rest: (left: number) => string,
): Line[] {
  const lines = items.slice(0, most).flatMap(linesOf);
  return items.length > most ? [...lines, rest(items.length - most)] : lines;
}

/** Sections with a blank line between them. Empty ones leave no trace. */
export function sections(...all: (readonly Line[])[]): Line[] {
  return all.filter((lines) => lines.length > 0).flatMap((lines, index) => (index > 0 ? ['', ...lines] : lines));
}

/** Pads each column but the last to its longest cell. One very long name does not widen all rows. */
export function columns(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map(plainLine));
  const widths = unzip(cells).map((column) => Math.min(max(column, (cell) => stringWidth(cell)) ?? 0, WIDEST_COLUMN));
  return cells.map((row) =>
    row
      .flatMap((cell, i) => (widths[i] ? cell + ' '.repeat(Math.max(0, widths[i] - stringWidth(cell))) : []))
      .join('  ')
      .trimEnd(),
  );
}
