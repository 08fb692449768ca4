// Commands that a message tells its reader to run. Each must work when it is pasted, from wherever it is shown.
export const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

/** What a chat service, Markdown, HTML or a pipeline would act on or alter, even between backticks. */
const FRAGILE = /[`<|@\p{C}]|[^\S ]| {2}|\]\(|##|&#?\w+;/u;

const octal = (char: string): string =>
  [...Buffer.from(char)].map((byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('');

/** One word for a shell, as a person would write it. */
export const typedWord = (text: string): string => (/^\w[\w.:/=-]*$/.test(text) ? text : quoted(text));

/** One word of a command that a message tells the reader to run. */
export function shellWord(text: string): string {
  if (!FRAGILE.test(text)) return typedWord(text);
  return `"$(printf '${text.replace(/^-|[^\p{L}\p{N}_./-]/gu, octal)}')"`;
}

/** A flag with a value of the user's, which must not be taken for another flag. */
export const flagWith = (flag: string, value: string): string =>
  `${flag}${value.startsWith('-') ? '=' : ' '}${shellWord(value)}`;

/** `words` are ours, flags included, as in `release --done`. The operands are the user's. Nothing may be appended. */
export function commandOf(words: string, operands: readonly string[]): string {
  const at = words.includes(' --') ? words.indexOf(' --') : words.length;
  const given = operands.map((each) => ` ${shellWord(each)}`).join('');
  if (operands.some((each) => each.startsWith('-'))) return `${words} --${given}`;
  return words.slice(0, at) + given + words.slice(at);
}

export const command = (verb: string, ...operands: string[]): string =>
  commandOf(`nomad-maintenance ${verb}`, operands);

const COMMAND_SPAN = /`((?:nomad-maintenance |nomad |consul |cdktf |terraform |--)[^`\n]*)`/;
const OTHER_SPAN = /(?<![\w`])`(?!\s)([^`]+)(?<!\s)`(?![\w`])/;

/**
 * Our own wording puts commands in backticks, and these are the odd parts. They are found first, so that a backtick
 * in a name cannot turn them into prose.
 */
export function codeSpans(text: string): string[] {
  return text.split(COMMAND_SPAN).flatMap((part, index) => (index % 2 ? part : part.split(OTHER_SPAN)));
}
