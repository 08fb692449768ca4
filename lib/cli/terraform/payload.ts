// What the preview hands to the hooks. It is kept in Terraform's plan, so a saved plan runs what it showed.
import { deflateSync, inflateSync } from 'node:zlib';
import { CHUNK_LENGTH, PAYLOAD_KEYS } from '../../manifest/hook-protocol';
import type { Notified } from '../notify';
import { type Finding, Problem } from '../../model/finding';
import type { Plan, Review } from '../../model/plan';

export type Payload =
  | { readonly verdict: Exclude<Plan['verdict'], 'refused'>; readonly manifest: unknown; readonly review: Review }
  | { readonly verdict: 'refused'; readonly findings: readonly Finding[]; readonly told?: Notified };

export function packPayload(payload: Payload): Record<string, string> {
  const text = deflateSync(JSON.stringify(payload)).toString('base64');
  const most = PAYLOAD_KEYS.length * CHUNK_LENGTH;
  if (text.length > most) {
    throw Problem.of({
      code: 'too-large',
      subject: 'plan',
      message: `the job and the list of nodes take ${text.length} bytes, and Terraform can hand over ${most}`,
      remedy: 'have the job download large content, or split the group between several runs',
    });
  }
  return Object.fromEntries(PAYLOAD_KEYS.map((key, i) => [key, text.slice(i * CHUNK_LENGTH, (i + 1) * CHUNK_LENGTH)]));
}

/** A module's saved plan may be applied by a later release, which must still read it. */
export function unpackPayload(chunks: Readonly<Record<string, string | undefined>>): Payload {
  const text = PAYLOAD_KEYS.map((key) => chunks[key] ?? '').join('');
  return JSON.parse(inflateSync(Buffer.from(text, 'base64')).toString()) as Payload;
}
