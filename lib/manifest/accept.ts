// The risks that a run refuses until somebody accepts them.
import { z } from 'zod';
import type { FindingCode } from '../model/finding-codes';
import { glob } from './values';

const ACCEPTABLE = ['disk-left-behind', 'consul-unseen'] as const satisfies readonly FindingCode[];
export type Acceptable = (typeof ACCEPTABLE)[number];

/** A job's ID may hold colons too, so only the first one divides. */
export function readAcceptance(entry: string): { readonly code: string; readonly jobs: string } {
  const colon = entry.indexOf(':');
  return colon < 0 ? { code: entry, jobs: '*' } : { code: entry.slice(0, colon), jobs: entry.slice(colon + 1) };
}

const acceptance = glob.refine(
  (entry) => {
    const { code, jobs } = readAcceptance(entry);
    return ACCEPTABLE.some((each) => each === code) && /^\S/.test(jobs);
  },
  `must be CODE or CODE:JOB-PATTERN, where CODE is ${ACCEPTABLE.map((code) => `'${code}'`).join(' or ')}`,
);

export const acceptSchema = z.array(acceptance).readonly().optional();
