import { createHash } from 'node:crypto';
import { isRecord } from './collections';

/** JSON with sorted keys. Journals and Terraform state hold digests of it, so its output may never change. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_key, item: unknown) =>
    isRecord(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item,
  );
}

export function digest(value: unknown, length = 16): string {
  return createHash('sha256')
    .update(canonicalJson(value ?? null))
    .digest('hex')
    .slice(0, length);
}

/** A readable name that is safe in a job ID or a variable path, and that no other name shares. */
export function slug(name: string): string {
  return `${name.replace(/[^A-Za-z0-9_-]+/g, '-').slice(0, 16)}-${digest(name, 8)}`;
}
