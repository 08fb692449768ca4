import { writeFileSync } from 'node:fs';
import { planDeploy } from '../../executor/operations/plan';
import { EXIT_CODES } from '../../model/events';
import { badInput } from '../../model/finding';
import type { Plan } from '../../model/plan';
import { messageOf } from '../../model/words';
import { sections } from '../../report/lines';
import { planPage } from '../../report/page';
import { plainJson } from '../../report/plain';
import { planMarkdown } from '../../report/plan-markdown';
import type { Unplanned } from '../../report/plan-summary';
import { planLines } from '../../report/plan-text';
import { read } from '../invocation';
import type { ConnectionOptions, ViewOptions } from '../options';
import { checkOutputs } from '../out-files';
import { print } from '../print';
import { redactAll } from '../secrets';
import { runsOfSource, runOf, targetOf, unresolvedIn, waitsForDestroy } from '../sources';
import type { SourceRun } from '../terraform/outdir';

interface PlanOptions extends ConnectionOptions, ViewOptions {
  readonly name?: string;
  readonly out?: string;
}

export async function planCommand(source: string, options: PlanOptions): Promise<number> {
  const { name, out, format } = options;
  const entries = out ? [runOf(source, name)] : runsOfSource(source, name);
  if (out) checkOutputs([out], [source]);
  const plans: (Plan | Unplanned)[] = [];
  for (const entry of entries) plans.push(redactAll(await planOf(source, entry, options)));

  if (out) save(out, plans[0]);
  if (format === 'text') print(options, sections(...plans.map((each) => planLines(each))));
  else if (format === 'markdown') process.stdout.write(`${planMarkdown(plans)}\n`);
  else if (format === 'html') process.stdout.write(`${planPage(plans)}\n`);
  else for (const each of plans) process.stdout.write(`${plainJson(each, 2)}\n`);

  if (plans.some((each) => each.verdict === 'refused')) return EXIT_CODES.refused;
  return plans.some((each) => each.verdict === 'blocked') ? EXIT_CODES.halted : EXIT_CODES.done;
}

async function planOf(source: string, entry: SourceRun, options: PlanOptions): Promise<Plan | Unplanned> {
  const { name, manifest } = entry;
  const unplanned = (...reasons: string[]): Unplanned => ({ version: 1, name, verdict: 'not-planned', reasons });
  if (!manifest) return unplanned(`it ${unresolvedIn(entry)}`, '`cdktf diff` shows its plan once they are known');
  if (options.name === undefined && waitsForDestroy(source, manifest)) {
    return unplanned('it drains only when Terraform destroys it', 'pick it with `--name` to see that drain');
  }
  return read(targetOf({ ...entry, manifest }), options, (services) => planDeploy(services, manifest));
}

function save(file: string, saved: unknown): void {
  try {
    writeFileSync(file, `${plainJson(saved, 2)}\n`);
  } catch (error) {
    throw badInput(file, `${file} cannot be written: ${messageOf(error)}`);
  }
}
