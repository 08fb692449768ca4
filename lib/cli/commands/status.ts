import { status } from '../../executor/operations/status';
import { EXIT_CODES } from '../../model/events';
import { badInput } from '../../model/finding';
import { plainJson } from '../../report/plain';
import { statusLines, statusMarkdown } from '../../report/status';
import { read } from '../invocation';
import type { ConnectionOptions, ViewOptions } from '../options';
import { print } from '../print';
import { redactAll } from '../secrets';
import { namedTarget } from '../sources';
import { watchStatus } from './watch';

interface Options extends ConnectionOptions, ViewOptions {
  readonly source?: string;
  readonly watch?: boolean;
}

export async function statusCommand(name: string | undefined, options: Options): Promise<number> {
  const target = namedTarget(options.source, name);
  if (options.watch) {
    if (options.format === 'markdown') throw badInput('--watch', '--watch cannot give Markdown', 'use text or json');
    await read(target, options, (services) => watchStatus(services, name, options));
    return EXIT_CODES.done;
  }
  const found = redactAll(await read(target, options, (services) => status(services, name)));
  const everyNode = name !== undefined;
  if (options.format === 'text') print(options, statusLines(found, Date.now(), everyNode));
  else if (options.format === 'markdown') process.stdout.write(`${statusMarkdown(found, Date.now(), everyNode)}\n`);
  else process.stdout.write(`${plainJson(found, 2)}\n`);
  return EXIT_CODES.done;
}
