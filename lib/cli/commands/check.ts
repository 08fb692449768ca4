import { checkJob, checkNodes } from '../../executor/operations/check';
import { findNodes } from '../../executor/operations/find-nodes';
import type { JobFile } from '../../executor/preflight/job-file';
import type { Services } from '../../executor/services';
import { readText, STANDARD_INPUT } from '../../manifest/files';
import type { Check } from '../../model/check';
import { EXIT_CODES } from '../../model/events';
import { badInput } from '../../model/finding';
import { checkLines, checkMarkdown } from '../../report/check';
import { checkPage } from '../../report/page';
import { plainJson } from '../../report/plain';
import { pairsOf } from '../flag-values';
import { read } from '../invocation';
import { type ConnectionOptions, flagOf, type ViewOptions } from '../options';
import { print } from '../print';
import { redactAll } from '../secrets';
import { checkOneChoice, selectorOf } from './node-choice';

interface Options extends ConnectionOptions, ViewOptions {
  readonly match?: readonly string[];
  readonly job?: string;
  readonly var?: readonly string[];
  readonly varFile?: readonly string[];
  readonly namespace?: string;
}

const MOST_BYTES = 4 * 1024 * 1024;
const VARIABLE_PREFIX = 'NOMAD_VAR_';

export async function checkCommand(words: string[], options: Options): Promise<number> {
  const check = redactAll(await read({ cluster: {} }, options, operationOf(words, options)));
  if (options.format === 'text') print(options, checkLines(check));
  else if (options.format === 'json') process.stdout.write(`${plainJson(check, 2)}\n`);
  else process.stdout.write(`${options.format === 'html' ? checkPage(check) : checkMarkdown(check)}\n`);
  return check.verdict === 'refused' ? EXIT_CODES.halted : EXIT_CODES.done;
}

function operationOf(words: readonly string[], options: Options): (services: Services) => Promise<Check> {
  const { job, match } = options;
  if (job !== undefined) {
    if (words.length > 0 || match)
      throw badInput(
        '--job',
        `${match ? '--match' : 'NODE'} and --job cannot go together`,
        'check one jobspec at a time, or nodes',
      );
    const file = jobFileOf(job, options);
    return (services) => checkJob(services, file);
  }
  const stray = (['var', 'varFile', 'namespace'] as const).find((key) => options[key] !== undefined);
  if (stray) throw badInput(flagOf(stray), `${flagOf(stray)} is for a jobspec`, 'give --job, or leave it out');
  if (words.length === 0) {
    const selector = match ? selectorOf(match) : { all: true };
    return (services) => checkNodes(services, selector);
  }
  checkOneChoice(words, options, '--match and --job');
  return async (services) => checkNodes(services, { ids: (await findNodes(services, words)).map(({ id }) => id) });
}

function jobFileOf(path: string, options: Options): JobFile {
  const { env } = process;
  const source = path === '-' ? STANDARD_INPUT : path;
  const inherited = Object.entries(env).flatMap(([name, value = '']): [string, string][] =>
    name.startsWith(VARIABLE_PREFIX) ? [[name.slice(VARIABLE_PREFIX.length), value]] : [],
  );
  const namespace = options.namespace ?? env.NOMAD_NAMESPACE;
  return {
    name: source,
    text: readText(source, MOST_BYTES),
    inherited: Object.fromEntries(inherited),
    varFiles: options.varFile?.map((name) => ({ name, text: readText(name, MOST_BYTES) })),
    vars: Object.fromEntries(pairsOf('--var', options.var)),
    namespace: namespace && namespace !== '*' ? namespace : undefined,
  };
}
