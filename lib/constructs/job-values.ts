// The values of a job's `env` and `variables`, which no plan may show.
import { SENSITIVE_MARK } from '../manifest/hook-protocol';
import { isPlaceholder } from '../manifest/placeholders';
import { isRecord } from '../model/collections';

const NOT_SHOWN = '(not shown)';

type Job = Readonly<Record<string, unknown>>;

const mapValues = <T>(map: Readonly<Record<string, T>>, change: (value: T) => unknown): Job =>
  Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));

export const valuesOf = (job: Job): Job =>
  Object.fromEntries(
    ['env', 'variables'].flatMap((key) => (Object.keys(job[key] ?? {}).length ? [[key, job[key]]] : [])),
  );

export const hasValues = (job: unknown): boolean => isRecord(job) && Object.keys(valuesOf(job)).length > 0;

/** The names stay, unless the whole map is one Terraform value. */
export function withoutValues(job: Job): Job {
  const names = (map: unknown): unknown =>
    isRecord(map) && !isPlaceholder(map) ? mapValues(map, () => NOT_SHOWN) : NOT_SHOWN;
  return { ...job, ...mapValues(valuesOf(job), names) };
}

export const allSensitive = (texts: Readonly<Record<string, string>>): Record<string, string> =>
  Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, text + SENSITIVE_MARK]));
