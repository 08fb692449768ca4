// What a turn's scripts write to the file MAINTENANCE_OUTPUT.
import { stripVTControlCharacters } from 'node:util';
import type { Outputs } from './history';
import { redactOutput } from './secrets';
import { some } from './words';

/** Of a turn's outputs, as `KEY=VALUE` lines. */
export const MAX_OUTPUT_BYTES = 1024;
/** So much of a file is read. Blank lines, comments and repeated keys may make it longer than what is kept. */
export const READ_OUTPUT_BYTES = 4096;

const ENTRY = /^([A-Za-z_][\w.-]*)\s*=\s*(.*)$/;

/** Adds a file's lines to the `earlier` outputs. A fault quotes no line, which may hold a part of a secret. */
export function readOutputs(file: Buffer, earlier: Outputs = {}): { outputs: Outputs; faults: string[] } {
  const lines = file.toString().split(/\r*\n|\r/);
  const isCut = file.length >= READ_OUTPUT_BYTES;
  if (isCut) lines.pop();
  const outputs = new Map(Object.entries(earlier));
  const malformed: string[] = [];
  const leftOut = new Set<string>();
  lines.forEach((raw, i) => {
    // Before anything is trimmed or parted, so that a secret is still whole.
    const line = stripVTControlCharacters(redactOutput(raw))
      .replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, ' ')
      .trim();
    if (line === '' || line.startsWith('#')) return;
    const [, key, value = ''] = ENTRY.exec(line) ?? [];
    if (!key || key === '__proto__') return void malformed.push(String(i + 1));
    leftOut.delete(key);
    if (bytesOf(outputs.set(key, redactOutput(value))) <= MAX_OUTPUT_BYTES) return;
    // An earlier value of this key is out of date, so it goes too.
    outputs.delete(key);
    leftOut.add(key);
  });
  const faults = [
    malformed.length > 0 && `${malformed.length > 1 ? 'lines' : 'line'} ${some(malformed)}: not KEY=VALUE`,
    leftOut.size > 0 && `${some([...leftOut].map((key) => key.slice(0, 40)))}: over the 1 KiB that a turn keeps`,
    isCut && `all after its first ${READ_OUTPUT_BYTES / 1024} KiB: not read`,
  ].flatMap((fault) => fault || []);
  return { outputs: Object.fromEntries(outputs), faults };
}

const bytesOf = (outputs: ReadonlyMap<string, string>): number =>
  Buffer.byteLength([...outputs].map(([key, value]) => `${key}=${value}`).join('\n'));

export const describeOutputs = (outputs: Outputs): string =>
  Object.entries(outputs)
    .map(([key, value]) => `${key}=${/[\s"]/.test(value) ? JSON.stringify(value) : value}`)
    .join(' ');
