// Which program reads a script.

/** A script in a template literal starts with a line end, and is indented. The kernel would not see its shebang. */
export function withShebangFirst(script: string): string {
  const start = script.search(/[^ \t\n]/);
  if (start <= 0 || !script.startsWith('#!', start)) return script;
  const indent = script.slice(script.lastIndexOf('\n', start) + 1, start);
  const lines = script.slice(start - indent.length).split('\n');
  const allIndented = lines.every((line) => line.startsWith(indent) || line.trim() === '');
  return allIndented ? lines.map((line) => line.slice(indent.length)).join('\n') : script.slice(start);
}

export interface Shebang {
  /** As it is written, or as `env` looks it up. */
  readonly program: string;
  readonly flags: readonly string[];
}

export const baseName = (path: string): string => path.slice(path.lastIndexOf('/') + 1);

export const isShell = (program: string): boolean => /^(|ba|da|a|k|mk|z)sh$/.test(baseName(program));

export function shebangOf(script: string): Shebang | undefined {
  const words = /^#!(.*)/.exec(withShebangFirst(script))?.[1]?.trim().split(/\s+/);
  if (!words) return undefined;
  const isLauncher = /^(env|busybox)$/.test(baseName(words[0] ?? ''));
  const at = isLauncher ? words.findIndex((word, i) => i > 0 && !/^-|=/.test(word)) : 0;
  return { program: words[at] ?? '', flags: words.slice(at + 1) };
}
