import { logs } from '../../executor/operations/logs';
import type { NodeRef } from '../../model/cluster';
import { EXIT_CODES } from '../../model/events';
import { redactOutput } from '../../model/secrets';
import { plainText } from '../../report/plain';
import { read } from '../invocation';
import type { ConnectionOptions } from '../options';
import { redact } from '../secrets';
import { namedTarget } from '../sources';

interface Options extends ConnectionOptions {
  readonly source?: string;
  readonly follow?: boolean;
}

export async function logsCommand(name: string, node: string | undefined, options: Options): Promise<number> {
  const onLine = (from: NodeRef, task: string, line: string): void =>
    void process.stdout.write(`${plainText(redact(`${from.name} ${task} | ${redactOutput(line)}`))}\n`);
  const silences = await read(namedTarget(options.source, name), options, (services) =>
    logs(services, name, { node, follow: options.follow, onLine }),
  );
  for (const why of silences) process.stderr.write(`${plainText(why)}\n`);
  return EXIT_CODES.done;
}
