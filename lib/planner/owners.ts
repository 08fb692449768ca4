// The terms of jobs' owners, as they bind one run.
import type { Manifest } from '../manifest/manifest';
import type { Policy } from '../manifest/policy';
import {
  type Job,
  type Group,
  type Allocation,
  type Snapshot,
  type NodeRef,
  allocationsOnAll,
  groupOf,
  isService,
  groupKey,
} from '../model/cluster';
import type { OwnerTerms } from '../model/owner-terms';
import { shellWord } from '../model/shell';
import { isListed } from './globs';
import { isInWindow, describeWindows, nextOpening } from './window';
import { mustLeave } from './work-left';

export const setsAside = ({ force, ignoreOwners }: Policy, job: Job): boolean => force || isListed(ignoreOwners, job);

export const termsFor = (policy: Policy, job: Job, { terms }: Group): OwnerTerms | undefined =>
  terms && !setsAside(policy, job) ? terms : undefined;

/** Whether a copy may be stopped though it has no other place. */
export const mayRunShort = (policy: Policy, job: Job, group: Group | undefined): boolean =>
  isListed(policy.allowUnplaced, job) || (group !== undefined && termsFor(policy, job, group)?.stay === true);

export interface OwnedCopy {
  readonly copy: Allocation;
  readonly job: Job;
  readonly group: Group;
  readonly terms: OwnerTerms;
}

/** The copies that the turns of these nodes would stop, and whose owners state terms, set aside or not. */
export function copiesWithTerms(snapshot: Snapshot, policy: Policy, nodes: readonly NodeRef[]): OwnedCopy[] {
  const found: OwnedCopy[] = [];
  for (const copy of allocationsOnAll(snapshot, nodes, (each) => each.wanted)) {
    const job = snapshot.job(copy.job);
    const group = groupOf(job, copy.group);
    const leavesByItself = policy.grace === Infinity && isService(copy);
    if (job && group?.terms && mustLeave(policy, copy) && !leavesByItself)
      found.push({ copy, job, group, terms: group.terms });
  }
  return found;
}

/** Those whose terms bind the run. */
export const boundCopies = (snapshot: Snapshot, policy: Policy, nodes: readonly NodeRef[]): OwnedCopy[] =>
  copiesWithTerms(snapshot, policy, nodes).filter(({ job }) => !setsAside(policy, job));

export const isGoingDown = (manifest: Manifest): boolean => manifest.kind === 'drain' && manifest.goingDown === true;

/** Why a copy may not stop at this time, if it may not. A machine that goes down waits for no window. */
export function whyClosed(
  manifest: Manifest,
  { copy, terms: { windows } }: OwnedCopy,
  date: number,
): string | undefined {
  if (!windows || isGoingDown(manifest) || windows.some((window) => isInWindow(window, date))) return undefined;
  return `${groupKey(copy.job, copy.group)} stops only ${describeWindows(windows)}`;
}

/** The next time after `date` at which the policy and all of these owners let a node go. */
export const nextOpeningFor = (policy: Policy, copies: readonly OwnedCopy[], date: number): number | undefined =>
  nextOpening(
    policy,
    date,
    copies.flatMap(({ terms }) => (terms.windows ? [terms.windows] : [])),
  );

/** How to lift the terms of a job. */
export const ignoreRemedy = ({ key }: Pick<Job, 'key'>): string =>
  `to set its terms aside, list ${shellWord(key)} in ignoreOwners`;
