import { status } from '../../executor/operations/status';
import type { Services } from '../../executor/services';
import { EXIT_CODES } from '../../model/events';
import { Problem } from '../../model/finding';
import type { RunStatus } from '../../model/status';
import { plainJson } from '../../report/plain';
import { statusLines, statusMarkdown } from '../../report/status';
import type { ConnectionOptions, ViewOptions } from '../options';
import { redactAll } from '../secrets';
import { print, read } from '../invocation';
import { namedTarget } from '../sources';

interface Options extends ConnectionOptions, ViewOptions {
  readonly source?: string;
}

export async function statusCommand(name: string | undefined, options: Options): Promise<number> {
  const found = redactAll(await read(namedTarget(options.source, name), options, (services) => status(services, name)));
  const everyNode = name !== undefined;
  if (options.format === 'text') print(options, statusLines(found, Date.now(), everyNode));
  else if (options.format === 'markdown') process.stdout.write(`${statusMarkdown(found, Date.now(), everyNode)}\n`);
  else process.stdout.write(`${plainJson(found, 2)}\n`);
  return EXIT_CODES.done;
}

export async function findRun(services: Services, name: string): Promise<RunStatus | undefined> {
  try {
    return (await status(services, name)).runs[0];
  } catch (error) {
    if (error instanceof Problem && error.findings[0]?.code === 'unknown-run') return undefined;
    throw error;
  }
}
