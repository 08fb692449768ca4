import { planDeploy } from '../../executor/operations/plan';
import type { ApplyOptions } from '../../executor/terms';
import type { Manifest } from '../../manifest/manifest';
import { readPlan } from '../../manifest/plan-file';
import { badInput, isRefusal } from '../../model/finding';
import { cannotRun, reviewOf, type Plan } from '../../model/plan';
import { deploy } from '../carry-out';
import { confirm } from '../confirm';
import { Invocation } from '../invocation';
import type { ConnectionOptions, RunOptions } from '../options';
import { runOf, isFolder, targetOf } from '../sources';

interface Options extends ConnectionOptions, RunOptions {
  readonly name?: string;
  readonly plan?: string;
  readonly yes?: boolean;
}

export async function applyCommand(source: string, options: Options): Promise<number> {
  const saved = options.plan === undefined ? undefined : readApprovable(options.plan);
  const entry = runOf(source, options.name ?? (isFolder(source) ? saved?.name : undefined));
  const invocation = new Invocation(targetOf(entry), options, {
    inputs: [source, ...(options.plan ? [options.plan] : [])],
  });
  return confirmAndApply(invocation, entry.manifest, { yes: options.yes, saved });
}

/** What a person agrees to, in a saved plan or at the terminal, is all that runs. */
export async function confirmAndApply(
  invocation: Invocation,
  manifest: Manifest,
  { yes, saved, ...manner }: ApplyOptions & { readonly yes?: boolean; readonly saved?: Plan },
): Promise<number> {
  const run = (reviewed?: Plan): Promise<number> =>
    invocation.act((services) => deploy(services, manifest, { ...manner, review: reviewed && reviewOf(reviewed) }));
  if (yes) return run(saved);

  const startedAt = Date.now();
  const shown = saved ?? (await invocation.read((services) => planDeploy(services, manifest, manner)));
  invocation.output.preview(shown);
  if (cannotRun(shown)) {
    const outcome = shown.verdict === 'refused' ? 'refused' : 'halted';
    const findings = shown.findings.filter(isRefusal);
    return invocation.finish({ name: manifest.name, outcome, startedAt, nodes: [], findings });
  }
  if (shown.verdict === 'ready' || shown.controller) await confirm(manner.detach ? 'Cordon these nodes?' : 'Go on?');
  return run(shown);
}

function readApprovable(file: string): Plan {
  const saved = readPlan(file);
  if (!cannotRun(saved)) return saved;
  throw badInput(file, `${file} is a plan that was ${saved.verdict}`, 'mend what it names, and plan again');
}
