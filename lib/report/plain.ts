// Names, reasons and logs come from the cluster, so anybody who can run a job there chooses them.
import { stripVTControlCharacters } from 'node:util';
import { PROMPTS, unicodeEscape } from '../model/escapes';

const BREAKS = /[\t\n\v\f\r\u0085\u2028\u2029]+/g;
const UNSEEN = /[\p{Cc}\p{Bidi_Control}\u200b\u2060\ufeff]/gu;

/** `##[...]` for GitHub, `##vso[...]` for Azure and `##teamcity[...]` are commands anywhere in a line. */
const CI_COMMAND = /##(?=\w{0,16}\[)/g;

/** One line that no terminal, pipeline or cdktf takes for anything but text. */
export function plainLine(text: string): string {
  return stripVTControlCharacters(text)
    .replace(BREAKS, ' ')
    .replace(UNSEEN, '')
    .replace(PROMPTS, (prompt) => prompt.replaceAll(' ', '\u00a0'))
    .replace(CI_COMMAND, '## ')
    .replace(/^(\s*):(?=:)/, '$1: ');
}

/** The same for a line of a script or a log, whose tabs may mean something. */
export const plainCode = (line: string): string => line.split('\t').map(plainLine).join('\t');

export function plainText(text: string): string {
  return text.split(/\r?\n/).map(plainLine).join('\n');
}

/** JSON that is as harmless to print, and yet parses to the exact values. */
export function plainJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, null, indent)
    .replace(/[\u007f-\u009f\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff]/gu, unicodeEscape)
    .replace(PROMPTS, (prompt) => prompt.replaceAll(' ', unicodeEscape(' ')))
    .replace(CI_COMMAND, `#${unicodeEscape('#')}`);
}
