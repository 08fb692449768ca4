// Answers a shell that asks how a command line could go on.
import completionsOf from '@bomb.sh/tab/commander';
import { readdirSync } from 'node:fs';
import { EXIT_CODES } from '../model/events';
import { createProgram } from './program';

/** The names that the help gives to a value which is a path. */
const PATH = /^(sources?|file|folder)$/;

export function complete(words: readonly string[]): number {
  const program = createProgram('', () => undefined);
  const commands = [...program.commands];
  // A shell has one line for each.
  for (const command of commands) command.description(command.summary());
  const root = completionsOf(program);
  root.commands.delete('complete');

  const typed = (words.at(-1) ?? '').replace(/^-[^=]*=/, '');
  const offerPaths = (offer: (path: string, description: string) => void): void => {
    for (const path of pathsFrom(typed)) offer(path, '');
  };
  for (const command of commands) {
    const known = root.commands.get(command.name());
    const ofPaths = command.options.filter(({ flags }) => PATH.test(/<(\w+)>/.exec(flags)?.[1] ?? ''));
    for (const each of ofPaths) known?.option(each.name(), each.description, offerPaths);
    for (const each of known?.arguments.values() ?? []) if (PATH.test(each.name)) each.handler = offerPaths;
  }
  root.parse([...words]);
  return EXIT_CODES.done;
}

/** The library turns the shell's own completion of files off. */
function pathsFrom(typed: string): string[] {
  const paths = entriesOf(typed.replace(/[^/]*$/, '')).filter((path) => path.startsWith(typed));
  const [only = ''] = paths;
  // After a single match the shell would end the word, though it is a folder.
  return paths.length === 1 && only.endsWith('/') ? [only, ...entriesOf(only)] : paths;
}

function entriesOf(folder: string): string[] {
  try {
    const entries = readdirSync(folder || '.', { withFileTypes: true });
    // Bash's script would expand what is special in a name.
    const plain = entries.filter(({ name }) => /^[\p{L}\p{N}_.@%+,-]+$/u.test(name));
    return plain.map((entry) => folder + entry.name + (entry.isDirectory() ? '/' : ''));
  } catch {
    return [];
  }
}
