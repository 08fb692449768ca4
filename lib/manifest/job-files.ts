import { resolve } from 'node:path';
import { isRecord } from '../model/collections';
import { readText } from './files';

/** Replaces `scriptFile` or `jobspecFile` by its content. A job with several sources is left for its schema to reject. */
export function inlineFiles<T>(job: T, directory: string): T {
  if (!isRecord(job)) return job;
  const { scriptFile, jobspecFile, ...rest } = job;
  if ([scriptFile, jobspecFile, job.script, job.jobspec].filter((source) => source !== undefined).length > 1)
    return job;
  if (typeof scriptFile === 'string') return { ...rest, script: readText(resolve(directory, scriptFile)) } as T;
  if (typeof jobspecFile === 'string') return { ...rest, jobspec: readText(resolve(directory, jobspecFile)) } as T;
  return job;
}
