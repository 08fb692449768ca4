// Commands that a message tells its reader to run.
export const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

/** One word of a command that a message tells the reader to run, safe to paste. */
export function shellWord(text: string): string {
  return /^\w[\w.:/=-]*$/.test(text) ? text : quoted(text);
}

export function command(...words: string[]): string {
  return `nomad-maintenance ${words.map(shellWord).join(' ')}`;
}
