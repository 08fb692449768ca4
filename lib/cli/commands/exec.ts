import { z } from 'zod';
import { exec } from '../../executor/operations/exec';
import { findLiving, findNodes } from '../../executor/operations/find-nodes';
import { memorySize, namespaceName, scriptDriver } from '../../manifest/job';
import { positiveNumber, timeLimit } from '../../manifest/values';
import { EXIT_CODES } from '../../model/events';
import { badInput } from '../../model/finding';
import { typedWord } from '../../model/shell';
import { clip, count, names } from '../../model/words';
import { execLines } from '../../report/exec-report';
import { plainJson } from '../../report/plain';
import { confirm } from '../confirm';
import { validateFlags } from '../flag-values';
import { connect, read } from '../invocation';
import { flagOf, type ConnectionOptions, type ViewOptions } from '../options';
import { createOutput } from '../output';
import { print } from '../print';
import { redactAll } from '../secrets';
import { cancellable } from '../signals';
import { checkOneChoice, noticeOf, selectorOf, type ChoiceOptions } from './node-choice';

interface Options extends ConnectionOptions, ViewOptions, ChoiceOptions {
  readonly parallel: string;
  readonly timeout: string;
  readonly memory: string;
  readonly namespace: string;
  readonly driver: string;
  readonly yes?: boolean;
  /** What came after `--`. */
  readonly command?: readonly string[];
}

const settingsSchema = z.object({
  parallel: positiveNumber,
  timeout: timeLimit,
  memory: memorySize,
  namespace: namespaceName,
  driver: z
    .string()
    .refine((name) => scriptDriver.safeParse(name).success, "cannot run a command on the node itself; use 'raw_exec'"),
});

/** The arguments that somebody probably meant who left out the `--`. */
function guessAt(words: readonly string[], { all, match }: ChoiceOptions): string {
  const choice = all ? ['--all'] : (match?.flatMap((each) => ['--match', each]) ?? words.slice(0, 1));
  const command = words.slice(all || match ? 0 : 1);
  return [...(choice.length > 0 ? choice : ['--all']), '--', ...(command.length > 0 ? command : ['uname', '-r'])]
    .map((word) => (/^-[\w-]+$/.test(word) ? word : typedWord(word)))
    .join(' ');
}

export async function execCommand(words: string[], options: Options): Promise<number> {
  const { command = [], format } = options;
  if (!command[0]) {
    const remedy = `put it after --, as in \`nomad-maintenance exec ${guessAt(words, options)}\``;
    throw badInput('COMMAND', 'no command is given', remedy);
  }
  checkOneChoice(words, options, '--all and --match');
  const { timeout: timeoutMs, ...settings } = validateFlags(settingsSchema, options, flagOf);
  const selector = options.match ? selectorOf(options.match) : { all: true };

  // Standard output is the nodes' alone.
  const output = createOutput({ streams: { stdout: process.stderr, stderr: process.stderr } });
  const found = await read({ cluster: {} }, options, (services) =>
    words.length > 0 ? findNodes(services, words) : findLiving(services, selector, noticeOf(output)),
  );
  const nodes = [...new Map(found.map((node) => [node.id, node])).values()];
  output.notice(
    `runs ${clip(command.map(typedWord).join(' '), 500)} on ${count(nodes.length, 'node')}: ${names(nodes, 50)}`,
  );
  if (!options.yes) await confirm('Go on?');

  const request = { ...settings, timeoutMs, command, nodes };
  const report = redactAll(
    await cancellable(output, (signal) =>
      connect({ cluster: {} }, options, signal, (services) => exec(services, request)),
    ),
  );
  if (format === 'json') process.stdout.write(`${plainJson(report, 2)}\n`);
  else print(options, execLines(report));
  return EXIT_CODES[report.outcome];
}
