import picomatch from 'picomatch/lib/picomatch';
import { type JobRef, jobKey } from '../model/cluster';
import { isPlainGlob } from '../model/globs';

const compiled = new Map<string, (text: string) => boolean>();

/** `*` crosses slashes, which job IDs may hold. */
export function matchesGlob(pattern: string, text: string): boolean {
  if (text === pattern) return true;
  const test = compiled.get(pattern) ?? compile(pattern);
  compiled.set(pattern, test);
  return test(text);
}

function compile(pattern: string): (text: string) => boolean {
  if (!isPlainGlob(pattern)) return picomatch(pattern, { bash: true, dot: true, nonegate: true });
  const [first = '', ...middle] = pattern.split('*');
  const last = middle.pop();
  return (text) => {
    if (last === undefined || !text.startsWith(first) || !text.endsWith(last)) return false;
    let end = first.length;
    for (const part of middle) {
      const at = text.indexOf(part, end);
      if (at < 0) return false;
      end = at + part.length;
    }
    return end <= text.length - last.length;
  };
}

export function isListed(patterns: readonly string[], job: JobRef): boolean {
  return patterns.some(
    (pattern) => matchesGlob(pattern, job.jobId) || (pattern.includes('/') && matchesGlob(pattern, jobKey(job))),
  );
}
