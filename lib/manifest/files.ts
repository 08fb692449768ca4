import { closeSync, fstatSync, openSync, readSync, statSync } from 'node:fs';
import { badInput, type Problem } from '../model/finding';
import { messageOf } from '../model/words';
import { normalizeText } from './values';

/** The most that a manifest may hold, with its script or jobspec. */
export const MAX_MANIFEST_BYTES = 512 * 1024;
/** In place of a path. */
export const STANDARD_INPUT = 'standard input';

export function badFile(file: string, complaint: string, remedy: string): Problem {
  return badInput(file, `${file} ${complaint}`, remedy);
}

/** A text file as any editor saves it: UTF-8 or UTF-16, with or without a byte order mark, with any line ends. */
export function readText(file: string, maxBytes = MAX_MANIFEST_BYTES, remedy?: string): string {
  const bytes = readBytes(file, maxBytes);
  if (!bytes) {
    throw badFile(file, `is over the limit of ${maxBytes / 1024} KiB`, remedy ?? 'have the job download large content');
  }
  try {
    const text = new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
    if (!text.includes('\0')) return normalizeText(text.includes('\n') ? text : text.replaceAll('\r', '\n'));
  } catch {
    // Reported below. Guessing at a legacy encoding could change a script without a word.
  }
  throw badFile(file, 'is not UTF-8 or UTF-16 text', remedy ?? 'save it as UTF-8');
}

/** Gives `undefined` past the limit, without reading on: a pipe has no size, and may have no end. */
function readBytes(file: string, maxBytes: number): Buffer | undefined {
  let descriptor: number | undefined;
  try {
    const stats = file === STANDARD_INPUT ? fstatSync(0) : statSync(file);
    if (stats.isCharacterDevice()) throw new Error(file === STANDARD_INPUT ? 'nothing is piped in' : 'it is a device');
    if (stats.isDirectory()) throw new Error('it is a folder');
    if (stats.size > maxBytes) return undefined;
    if (file !== STANDARD_INPUT) descriptor = openSync(file, 'r');
    const bytes = Buffer.allocUnsafe(maxBytes + 1);
    for (let size = 0; size <= maxBytes;) {
      const added = readSync(descriptor ?? 0, bytes, { offset: size });
      if (added === 0) return bytes.subarray(0, size);
      size += added;
    }
    return undefined;
  } catch (error) {
    const missing = (error as NodeJS.ErrnoException).code === 'ENOENT';
    throw badFile(file, `cannot be read: ${missing ? 'there is no such file' : messageOf(error)}`, 'check the path');
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

function encodingOf([first, second]: Buffer): string {
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) return 'utf-16le';
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return 'utf-16be';
  return 'utf-8';
}
