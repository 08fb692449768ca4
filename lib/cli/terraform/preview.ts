// The program of the `external` data source. Its failure would block every plan and destroy, so it reports instead.
import { text } from 'node:stream/consumers';
import { plan } from '../../executor/operations/plan';
import type { HookContext } from '../../manifest/hook-protocol';
import { parseManifest } from '../../manifest/manifest';
import { findingsOf, isRefusal } from '../../model/finding';
import { reviewOf } from '../../model/plan';
import { redactAll } from '../secrets';
import { withServices } from '../wiring';
import { fillInput, inputSchema, readContext } from './input';
import { packPayload, type Payload } from './payload';
import { planTexts, unavailableTexts } from './preview-texts';

export async function runPreview(): Promise<number> {
  const query = await text(process.stdin);
  const context = readContext(inputSchema.parse(JSON.parse(query)).context);
  const result = await preview(query, context).catch((error: unknown) => {
    const findings = redactAll(findingsOf(error));
    return { ...unavailableTexts(findings, context, new Date()), ...packPayload({ verdict: 'refused', findings }) };
  });
  process.stdout.write(JSON.stringify(result));
  return 0;
}

async function preview(query: string, context: HookContext): Promise<Record<string, string>> {
  const input = fillInput(query);
  const manifest = parseManifest(input, context.construct);
  const wiring = {
    cluster: manifest.cluster,
    needsConsul: manifest.policy.consulMaintenance,
    baseDir: context.baseDir,
    signal: new AbortController().signal,
    emit: (): void => undefined,
  };
  const planned = await withServices(wiring, (services) => plan(services, manifest));
  const shown = redactAll(planned);
  const payload: Payload =
    planned.verdict === 'refused'
      ? { verdict: 'refused', findings: shown.findings.filter(isRefusal) }
      : { verdict: planned.verdict, manifest: input, review: reviewOf(planned) };
  const onDestroy = manifest.kind === 'drain' && manifest.drainOn === 'destroy';
  return { ...planTexts(shown, context, new Date(), onDestroy), ...packPayload(payload) };
}
