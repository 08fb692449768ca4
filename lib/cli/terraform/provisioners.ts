// What the provisioners do. Any exit code but 0 fails the resource, so that the next deploy calls its hook again.
import { uniq } from 'es-toolkit';
import { z } from 'zod';
import { release } from '../../executor/operations/release';
import { hasFinished, isDone } from '../../executor/operations/status';
import { withdraw } from '../../executor/operations/hand-over';
import type { ApplyOptions } from '../../executor/terms';
import type { Services } from '../../executor/services';
import { clusterSchema, type ClusterSettings } from '../../manifest/cluster';
import { HOOK_ENV, type HookContext, type HookName } from '../../manifest/hook-protocol';
import { isRelease } from '../../manifest/kinds';
import { hooksSchema, parseManifest, type Manifest } from '../../manifest/manifest';
import { validate } from '../../manifest/validate';
import { runName } from '../../manifest/values';
import { EXIT_CODES } from '../../model/events';
import { badInput, Problem } from '../../model/finding';
import type { Plan } from '../../model/plan';
import { hideValuesOf } from '../../model/secrets';
import { some } from '../../model/words';
import { deploy } from '../carry-out';
import { announce } from '../notify';
import { withServices } from '../wiring';
import { createHookOutput, type HookOutput } from './hook-output';
import { fillInput, readContext } from './input';
import type { HookVariables } from './launcher';
import { unpackPayload } from './payload';
import { redeploy } from './preview-texts';

interface Call {
  readonly variables: HookVariables;
  readonly context: HookContext;
  readonly signal: AbortSignal;
  readonly output: HookOutput;
}

interface Connected {
  readonly cluster: ClusterSettings;
  readonly policy: { readonly consulMaintenance: boolean };
}

const releaseSchema = z.object({
  name: runName,
  cluster: clusterSchema.prefault({}),
  hooks: hooksSchema.default({}),
  consulMaintenance: z.boolean().default(false),
});

type Hook = (call: Call) => Promise<number>;

const HOOKS: Record<Exclude<HookName, 'preview' | 'verdict'>, Hook> = {
  run,
  resume,
  confirm,
  drain,
  release: releaseAll,
  withdraw: withdrawRun,
};

export async function runProvisioner(name: string, variables: HookVariables, signal: AbortSignal): Promise<number> {
  const output = createHookOutput();
  try {
    const hook = new Map(Object.entries(HOOKS)).get(name);
    if (!hook || !variables[HOOK_ENV.context]) {
      throw badInput(
        name,
        'the terraform command is for the constructs and modules to call',
        'use `cdktf deploy`, or `nomad-maintenance apply cdktf.out`',
      );
    }
    return await hook({ variables, context: readContext(variables[HOOK_ENV.context]), signal, output });
  } catch (error) {
    output.problem(error);
    return error instanceof Problem ? EXIT_CODES.refused : EXIT_CODES.halted;
  } finally {
    output.close();
  }
}

/** A run whose preview was refused never begins, so nothing else would tell its webhooks. */
async function tellOfRefusal({ variables, output }: Call): Promise<void> {
  const payload = unpackPayload(variables);
  if (payload.verdict !== 'refused' || !payload.told) return;
  const causes = payload.findings.map(({ message, remedy }) => (remedy ? `${message} (${remedy})` : message));
  const text = `refused when Terraform planned, nothing was changed: ${some(causes)}. Mend that, and deploy again.`;
  for (const { message } of await announce(payload.told, 'halted', text)) output.notice(message);
}

async function run(call: Call): Promise<number> {
  await tellOfRefusal(call);
  const { manifest, options, verdict } = previewed(call);
  if (isRelease(manifest)) {
    const first = firstName(call);
    const code = first === manifest.name ? 0 : await releaseName(call, manifest, first, manifest.hooks);
    if (code !== 0) return code;
  }
  const code = await applyManifest(call, manifest, options);
  if (code !== 0 || verdict !== 'blocked') return code;
  // The nodes that were blocked were not in the preview, so they are still to do.
  call.output.notice('The run was blocked when Terraform planned it. Deploy again to go on.');
  return EXIT_CODES.halted;
}

async function resume(call: Call): Promise<number> {
  if (await isFinished(call)) return 0;
  call.output.notice('Terraform has this run as created, but the cluster has not seen it finish. Going on with it.');
  return run(call);
}

async function confirm(call: Call): Promise<number> {
  if (await isFinished(call)) return 0;
  // A run that somebody finished by the command line no longer has our ticket.
  const { manifest, options, verdict } = previewed(call);
  const ask = (services: Services): Promise<boolean> => isDone(services, manifest, options.review);
  if (verdict === 'nothing-to-do' && (await connect(call, manifest, ask))) return 0;
  throw Problem.of({
    code: 'unfinished',
    subject: call.context.construct,
    message: `Terraform has ${call.context.construct} as created, but the cluster has not seen its run finish`,
    remedy: `go on with it by ${redeploy(call.context, call.variables[HOOK_ENV.ticket])}`,
  });
}

function isFinished(call: Call): Promise<boolean> {
  const { manifest, options } = previewed(call);
  return connect(call, manifest, (services) => hasFinished(services, manifest, options.ticket ?? ''));
}

/** Terraform shows no preview of a destroy hook, so there is no review to keep to. */
function drain(call: Call): Promise<number> {
  return applyManifest(call, parseManifest(fillInput(call.variables[HOOK_ENV.input]), call.context.construct), {});
}

async function releaseAll(call: Call): Promise<number> {
  const input = validate(releaseSchema, fillInput(call.variables[HOOK_ENV.input]), call.context.construct);
  for (const name of uniq([firstName(call), input.name])) {
    const code = await releaseName(call, { cluster: input.cluster, policy: input }, name, input.hooks);
    if (code !== 0) return code;
  }
  return 0;
}

async function withdrawRun(call: Call): Promise<number> {
  const input = validate(releaseSchema, fillInput(call.variables[HOOK_ENV.input]), call.context.construct);
  const target = { cluster: input.cluster, policy: input };
  const { outcome } = await connect(call, target, (services) => withdraw(services, input.name));
  return EXIT_CODES[outcome];
}

function previewed({ variables, context }: Call): {
  manifest: Manifest;
  options: ApplyOptions;
  verdict: Plan['verdict'];
} {
  const payload = unpackPayload(variables);
  if (payload.verdict === 'refused') {
    const message = `${context.construct} was not run: its preview was refused or unavailable when Terraform planned`;
    const { findings } = Problem.of({
      code: 'not-previewed',
      subject: 'plan',
      message,
      remedy: 'mend the above and deploy again',
    });
    throw new Problem([...payload.findings, ...findings]);
  }
  const manifest = parseManifest(payload.manifest, context.construct);
  hideValuesOf(manifest);
  return {
    manifest,
    options: { review: payload.review, ticket: variables[HOOK_ENV.ticket] },
    verdict: payload.verdict,
  };
}

function firstName({ variables, context }: Call): string {
  return validate(releaseSchema, fillInput(variables[HOOK_ENV.firstName]), context.construct).name;
}

async function applyManifest(call: Call, manifest: Manifest, options: ApplyOptions): Promise<number> {
  const emit = call.output.emitAfter(options.review);
  const { outcome } = await connect(call, manifest, (services) => deploy({ ...services, emit }, manifest, options));
  if (outcome === 'paused')
    call.output.notice('Terraform reports a pause as an error. The next deploy resumes the run.');
  return EXIT_CODES[outcome];
}

async function releaseName(call: Call, target: Connected, name: string, hooks: Manifest['hooks']): Promise<number> {
  const { outcome } = await connect(call, target, (services) =>
    release(services, name, { hooks, ignoreMissing: true, keepController: true }),
  );
  return EXIT_CODES[outcome];
}

function connect<T>(call: Call, { cluster, policy }: Connected, use: (services: Services) => Promise<T>): Promise<T> {
  const { signal, output, context } = call;
  const needsConsul = policy.consulMaintenance;
  return withServices({ cluster, needsConsul, signal, emit: output.emit, baseDir: context.baseDir }, use);
}
