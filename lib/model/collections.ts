export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Orders `node-2` before `node-10`, the same on every machine. */
export const naturalOrder = new Intl.Collator('en', { numeric: true }).compare;
