import { history } from '../../executor/operations/history';
import { EXIT_CODES } from '../../model/events';
import { historyLines, historyMarkdown } from '../../report/history';
import { plainJson } from '../../report/plain';
import { read } from '../invocation';
import type { ConnectionOptions, ViewOptions } from '../options';
import { print } from '../print';
import { redactAll } from '../secrets';
import { namedTarget } from '../sources';

interface Options extends ConnectionOptions, ViewOptions {
  readonly source?: string;
  readonly node?: string;
  readonly revision?: string;
}

export async function historyCommand(name: string | undefined, options: Options): Promise<number> {
  const target = namedTarget(options.source, name);
  const found = redactAll(
    await read(target, options, (services) => history(services, name, options.node, options.revision)),
  );
  if (options.format === 'text') print(options, historyLines(found));
  else process.stdout.write(`${options.format === 'markdown' ? historyMarkdown(found) : plainJson(found, 2)}\n`);
  return EXIT_CODES.done;
}
