import { z } from 'zod';
import { exec } from '../../executor/operations/exec';
import { findLiving, findNodes } from '../../executor/operations/find-nodes';
import { memorySize, namespaceName, scriptDriver } from '../../manifest/job';
import { positiveNumber, timeLimit } from '../../manifest/values';
import { EXIT_CODES } from '../../model/events';
import { badInput } from '../../model/finding';
import { clip, count, names, shellWord } from '../../model/words';
import { execLines } from '../../report/exec-report';
import { plainJson } from '../../report/plain';
import { confirm } from '../confirm';
import { numeric, selectorOf, validateFlags } from '../flag-values';
import { print, read } from '../invocation';
import { flagOf, type ConnectionOptions, type ViewOptions } from '../options';
import { createOutput } from '../output';
import { redactAll } from '../secrets';
import { cancellable } from '../signals';
import { checkOneChoice, type ChoiceOptions } from './node-choice';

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
  driver: scriptDriver,
});

export async function execCommand(words: string[], options: Options): Promise<number> {
  const { command = [], format } = options;
  if (!command[0])
    throw badInput(
      'COMMAND',
      'no command is given',
      'put it after --, as in `nomad-maintenance exec --all -- uname -r`',
    );
  checkOneChoice(words, options, '--all and --match');
  const given = { ...options, parallel: numeric(options.parallel), memory: numeric(options.memory) };
  const { timeout: timeoutMs, ...settings } = validateFlags(settingsSchema, given, flagOf);
  const selector = options.match ? selectorOf(options.match) : { all: true };

  const found = await read({ cluster: {} }, options, (services) =>
    words.length > 0 ? findNodes(services, words) : findLiving(services, selector),
  );
  const nodes = [...new Map(found.map((node) => [node.id, node])).values()];
  // Standard output is the nodes' alone.
  const output = createOutput({ streams: { stdout: process.stderr, stderr: process.stderr } });
  output.notice(
    `runs ${clip(command.map(shellWord).join(' '), 500)} on ${count(nodes.length, 'node')}: ${names(nodes, 50)}`,
  );
  if (!options.yes) await confirm('Go on?');

  const request = { ...settings, timeoutMs, command, nodes };
  const report = redactAll(
    await cancellable(output, (signal) =>
      read({ cluster: {} }, options, (services) => exec({ ...services, signal }, request)),
    ),
  );
  if (format === 'json') process.stdout.write(`${plainJson(report, 2)}\n`);
  else print(options, execLines(report));
  return EXIT_CODES[report.outcome];
}
