// The program of the `external` data source. Its failure would block every plan and destroy, so it reports instead.
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { planDeploy } from '../../executor/operations/plan';
import type { HookContext } from '../../manifest/hook-protocol';
import { parseManifest, type Manifest } from '../../manifest/manifest';
import { findingsOf, isRefusal, type Finding } from '../../model/finding';
import { reviewOf } from '../../model/plan';
import { hideValuesOf } from '../../model/secrets';
import { redactAll } from '../secrets';
import { withServices } from '../wiring';
import { withValuesHidden } from './hidden-values';
import { fillInput, readContext, readInput } from './input';
import { inSnakeCase } from './module-variables';
import { packPayload, type Payload } from './payload';
import { invalidText, planTexts, unavailableTexts } from './preview-texts';

type Result = Record<string, string>;

interface Props {
  readonly written: unknown;
  readonly manifest: Manifest;
}

export async function runPreview(): Promise<number> {
  process.stdout.write(JSON.stringify(await answer(await text(process.stdin))));
  return 0;
}

async function answer(query: string): Promise<Result> {
  const context = readContext(z.object({ context: z.string() }).parse(JSON.parse(query)).context);
  let props: Props;
  try {
    const written = fillInput(query);
    props = { written, manifest: parseManifest(written, context.construct) };
  } catch (error) {
    if (readInput(query).from === 'construct') return unavailable(findingsOf(error), context);
    // A module has no synthesis at which this could have been found.
    const findings = inSnakeCase(error);
    return { ...unavailable(findings, context), problem: '', invalid: invalidText(findings, context) };
  }
  return preview(props, query, context).catch((error: unknown) =>
    unavailable(redactAll(findingsOf(error)), context, props.manifest),
  );
}

const refused = (findings: readonly Finding[], manifest?: Manifest): Payload => ({
  verdict: 'refused',
  findings,
  told: manifest && { name: manifest.name, notify: manifest.notify },
});

function unavailable(findings: readonly Finding[], context: HookContext, manifest?: Manifest): Result {
  return { ...unavailableTexts(findings, context, new Date()), ...packPayload(refused(findings, manifest)) };
}

async function preview({ written, manifest }: Props, query: string, context: HookContext): Promise<Result> {
  hideValuesOf(manifest);
  const wiring = {
    cluster: manifest.cluster,
    needsConsul: manifest.policy.consulMaintenance,
    baseDir: context.baseDir,
    signal: new AbortController().signal,
    emit: (): void => undefined,
  };
  const planned = await withServices(wiring, (services) => planDeploy(services, manifest));
  const shown = redactAll(withValuesHidden(planned, query));
  const payload: Payload =
    planned.verdict === 'refused'
      ? refused(shown.findings.filter(isRefusal), manifest)
      : { verdict: planned.verdict, manifest: written, review: reviewOf(planned) };
  const onDestroy = manifest.kind === 'drain' && manifest.drainOn === 'destroy';
  return { ...planTexts(shown, context, new Date(), onDestroy), ...packPayload(payload) };
}
