// Answers a shell that asks how a command line could go on.
import { ShellCompDirective } from '@bomb.sh/tab';
import completionsOf from '@bomb.sh/tab/commander';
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

  // The library always turns the shell's own completion of files off, and has no option for that.
  let directive: number = ShellCompDirective.ShellCompDirectiveNoFileComp;
  Object.defineProperty(root, 'directive', { get: () => directive, set: () => undefined });
  const offerPaths = (): void => void (directive = ShellCompDirective.ShellCompDirectiveDefault);
  for (const command of commands) {
    const known = root.commands.get(command.name());
    const ofPaths = command.options.filter(({ flags }) => PATH.test(/<(\w+)>/.exec(flags)?.[1] ?? ''));
    for (const each of ofPaths) known?.option(each.name(), each.description, offerPaths);
    for (const each of known?.arguments.values() ?? []) if (PATH.test(each.name)) each.handler = offerPaths;
  }
  root.parse([...words]);
  return EXIT_CODES.done;
}
