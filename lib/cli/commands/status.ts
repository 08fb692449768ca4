import { whyNotCovered } from '../../executor/operations/coverage';
import { status } from '../../executor/operations/status';
import { EXIT_CODES } from '../../model/events';
import { badInput, findingsOf, Problem } from '../../model/finding';
import { outcomeOf } from '../../planner/outcome';
import { plainJson } from '../../report/plain';
import { statusLines, statusMarkdown } from '../../report/status';
import { read, type Target } from '../invocation';
import type { ConnectionOptions, ViewOptions } from '../options';
import { createOutput } from '../output';
import { colourOf, print } from '../print';
import { redactAll } from '../secrets';
import { namedTarget } from '../sources';
import { watchStatus } from './watch';

interface Options extends ConnectionOptions, ViewOptions {
  readonly source?: string;
  readonly watch?: boolean;
  readonly exitCode?: boolean;
}

export async function statusCommand(name: string | undefined, options: Options): Promise<number> {
  if (options.exitCode && name === undefined)
    throw badInput('--exit-code', '--exit-code needs the NAME of a run', '`nomad-maintenance status` lists them');
  const { manifest, ...target } = namedTarget(options.source, name);
  if (name === undefined || !options.exitCode) return show(target, name, options).then(() => EXIT_CODES.done);

  const findings = await show(target, name, options).then(
    () => read(target, options, (services) => whyNotCovered(services, name, manifest)),
    (error: unknown) => {
      // No node has the revision of a run that has never begun.
      if (findingsOf(error).every(({ code }) => code === 'unknown-run')) return findingsOf(error);
      throw error;
    },
  );
  if (findings.length > 0) createOutput({ colour: colourOf(options) }).problem(new Problem(findings));
  return EXIT_CODES[outcomeOf('finished', findings)];
}

async function show(target: Target, name: string | undefined, options: Options): Promise<void> {
  if (options.watch) {
    if (options.format === 'markdown') throw badInput('--watch', '--watch cannot give Markdown', 'use text or json');
    return read(target, options, (services) => watchStatus(services, name, options));
  }
  const found = redactAll(await read(target, options, (services) => status(services, name)));
  const everyNode = name !== undefined;
  if (options.format === 'text') print(options, statusLines(found, Date.now(), everyNode));
  else if (options.format === 'markdown') process.stdout.write(`${statusMarkdown(found, Date.now(), everyNode)}\n`);
  else process.stdout.write(`${plainJson(found, 2)}\n`);
}
