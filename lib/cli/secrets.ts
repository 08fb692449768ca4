// Tokens and passwords. Unlike a job's values, they are hidden in every field and in every line.
import { hide, mapTexts, REDACTED, redactData, SHORTEST_SECRET } from '../model/secrets';

const credentials = new Set<string>();

/** From now on, nothing that this process prints or saves holds `secret`. */
export function keepSecret(secret: string | undefined): void {
  if (!secret || secret.length < SHORTEST_SECRET) return;
  credentials.add(secret);
  hide(secret);
}

export function redact(text: string): string {
  let redacted = text;
  for (const secret of credentials) redacted = redacted.replaceAll(secret, REDACTED);
  return redacted;
}

/** Data is redacted before it is worded, since escaping or clipping would leave a secret unrecognised. */
export function redactAll<T>(data: T): T {
  const redacted = redactData(data);
  return credentials.size === 0 ? redacted : mapTexts(redacted, (_, text) => redact(text));
}
