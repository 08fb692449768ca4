import picomatch from 'picomatch/lib/picomatch';
import { type JobRef, jobKey } from '../model/cluster';

const compiled = new Map<string, (text: string) => boolean>();

/** `*` crosses slashes, which job IDs may hold. */
export function matchesGlob(pattern: string, text: string): boolean {
  if (text === pattern) return true;
  const test = compiled.get(pattern) ?? picomatch(pattern, { bash: true, dot: true, nonegate: true });
  compiled.set(pattern, test);
  return test(text);
}

export function isListed(patterns: readonly string[], job: JobRef): boolean {
  return patterns.some(
    (pattern) => matchesGlob(pattern, job.jobId) || (pattern.includes('/') && matchesGlob(pattern, jobKey(job))),
  );
}
