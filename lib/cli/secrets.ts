import { cloneDeepWith } from 'es-toolkit';

/** A shorter one is no secret worth the name, and hiding it would garble ordinary words. */
const SHORTEST = 8;

const secrets = new Set<string>();

/** From now on, nothing that this process prints or saves holds `secret`. */
export function keepSecret(secret: string | undefined): void {
  if (secret && secret.length >= SHORTEST) secrets.add(secret);
}

export function redact(text: string): string {
  let redacted = text;
  for (const secret of secrets) redacted = redacted.replaceAll(secret, '[redacted]');
  return redacted;
}

/** Data is redacted before it is worded, since escaping or clipping would leave a token unrecognised. */
export function redactAll<T>(data: T): T {
  if (secrets.size === 0) return data;
  return cloneDeepWith(data, (value) => (typeof value === 'string' ? redact(value) : undefined));
}
