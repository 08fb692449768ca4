// The risks that a run refuses until somebody accepts them.
import { z } from 'zod';
import type { FindingCode } from '../model/finding-codes';
import { didYouMean } from './validate';
import { glob } from './values';

const JOB_RISKS = ['disk-left-behind', 'consul-unseen'] as const satisfies readonly FindingCode[];
/** These are about the run's own scripts, so a pattern of jobs would mean nothing. */
const SCRIPT_RISKS = ['hides-failure', 'script-reboots', 'script-drains'] as const satisfies readonly FindingCode[];
export type ScriptRisk = (typeof SCRIPT_RISKS)[number];
export type Acceptable = (typeof JOB_RISKS)[number] | ScriptRisk;

const anyOf = (codes: readonly string[]): string => codes.map((code) => `'${code}'`).join(' or ');

/** A job's ID may hold colons too, so only the first one divides. */
export function readAcceptance(entry: string): { readonly code: string; readonly jobs: string } {
  const colon = entry.indexOf(':');
  return colon < 0 ? { code: entry, jobs: '*' } : { code: entry.slice(0, colon), jobs: entry.slice(colon + 1) };
}

const RULE = `must be CODE or CODE:JOB-PATTERN, where CODE is ${anyOf(JOB_RISKS)}; or, with no pattern, ${anyOf(SCRIPT_RISKS)}`;

function complaintOf(entry: string): string {
  const { code } = readAcceptance(entry);
  const meant = didYouMean(code, [...JOB_RISKS, ...SCRIPT_RISKS]);
  return meant && meant !== code ? `${RULE}; did you mean ${meant}?` : RULE;
}

const acceptance = glob.refine(
  (entry) => {
    const { code, jobs } = readAcceptance(entry);
    if (SCRIPT_RISKS.some((each) => each === code)) return jobs === '*';
    return JOB_RISKS.some((each) => each === code) && /^\S/.test(jobs);
  },
  { error: ({ input }) => complaintOf(String(input)) },
);

export const acceptSchema = z.array(acceptance).readonly().optional();
