// What a plan says of the terms of jobs' owners.
import { group as groupBy } from 'd3-array';
import { uniq, uniqBy } from 'es-toolkit';
import type { Manifest } from '../manifest/manifest';
import { type NodeRef, groupKey, type Job } from '../model/cluster';
import { note, refusal, warning, type Finding } from '../model/finding';
import { type OwnerTerms, type ActionName, MAY_STOP, BEFORE_STOP } from '../model/owner-terms';
import { names, formatTime, some } from '../model/words';
import {
  copiesWithTerms,
  type OwnedCopy,
  setsAside,
  ignoreRemedy,
  isGoingDown,
  boundCopies,
  whyClosed,
  nextOpeningFor,
} from './owners';
import type { Situation } from './situation';
import { describeWindows, whyNotNow } from './window';

export function ownerFindings({ manifest, snapshot }: Situation, nodes: readonly NodeRef[]): Finding[] {
  const groups = uniqBy(copiesWithTerms(snapshot, manifest.policy, nodes), ({ group }) => group);
  return groups.flatMap((each) => findingOn(manifest, each) ?? []);
}

function findingOn(manifest: Manifest, { job, group, terms }: OwnedCopy): Finding | undefined {
  const subject = groupKey(job.key, group.name);
  const details = describeTerms(terms);
  if (setsAside(manifest.policy, job)) {
    const message = `${manifest.policy.force ? 'force' : 'ignoreOwners'} sets aside the terms that the owner of ${subject} states`;
    return details.length + terms.faults.length > 0
      ? warning({ code: 'owners-ignored', subject, message, details })
      : undefined;
  }
  if (terms.faults.length > 0) {
    const message = `the terms of ${subject} cannot be read`;
    const remedy = `have its owner mend the jobspec, or leave its nodes out; ${ignoreRemedy(job)}`;
    return (isGoingDown(manifest) ? warning : refusal)({
      code: 'bad-terms',
      subject,
      message,
      details: terms.faults,
      remedy,
    });
  }
  return details.length > 0
    ? note({ code: 'owner-terms', subject, message: `the owner of ${subject} states terms`, details })
    : undefined;
}

function describeTerms({ actions, set, windows, stay }: OwnerTerms): string[] {
  const has = (action: ActionName): boolean => actions.some(({ name }) => name === action);
  return [
    has(MAY_STOP) && `a copy stops only when its action ${MAY_STOP} agrees`,
    has(BEFORE_STOP) && `its action ${BEFORE_STOP} runs before a copy stops`,
    set && `it is in the set "${set}", which loses one copy at a time`,
    windows && `its copies stop only ${describeWindows(windows)}`,
    stay !== undefined && (stay ? 'its copies wait for their own nodes' : 'it can do without the data on its node'),
  ].filter((line) => typeof line === 'string');
}

/** The nodes that must wait for an owner's window, and those for which none ever comes. */
export function ownerWindowFindings(
  { manifest, snapshot }: Situation,
  nodes: readonly NodeRef[],
  date: number,
): Finding[] {
  const { policy, name: subject } = manifest;
  const timed = isGoingDown(manifest) ? [] : boundCopies(snapshot, policy, nodes).filter(({ terms }) => terms.windows);
  const onNodes = [...groupBy(timed, ({ copy }) => copy.nodeId)].flatMap(([id, copies]) => {
    const groups = uniq(copies.map(({ copy }) => groupKey(copy.job, copy.group))).sort();
    return { name: snapshot.nodes.get(id)?.name ?? id, copies, groups };
  });
  return [...groupBy(onNodes, ({ groups }) => groups.join()).values()].flatMap((alike) => {
    const { copies = [], groups = [] } = alike[0] ?? {};
    const closed = copies.some((each) => whyClosed(manifest, each, date));
    if (!closed && !whyNotNow(policy, date)) return [];
    const opening = nextOpeningFor(policy, copies, date);
    if (opening) {
      const message = `${names(alike)} must wait for the window of ${some(groups)}; the run pauses when only such nodes are left`;
      return closed
        ? note({ code: 'window-closed', subject, message, remedy: `they may start from ${formatTime(opening)}` })
        : [];
    }
    const message = `${names(alike)} could never start: the windows of ${some(groups)}${policy.window ? ' and of the policy' : ''} have no time in common`;
    return refusal({
      code: 'windows-apart',
      subject: some(groups),
      message,
      remedy: 'widen a window, or list a job in ignoreOwners',
    });
  });
}

export function mayNotRunActions({ key, namespace }: Job, onHost: boolean): Finding {
  const subject = `alloc-exec${onHost ? ' and alloc-node-exec' : ''} in namespace "${namespace}"`;
  return refusal({
    code: 'permission-denied',
    subject,
    message: `the token needs ${subject}, to run the actions of ${key}`,
    remedy: `add the policy examples/acl/nomad-actions.hcl to it; or, ${ignoreRemedy({ key })}`,
  });
}

/** A member that has no copy would be overlooked. */
export function mayNotListSets(manifest: Manifest, namespace: string): Finding {
  const subject = `list-jobs in namespace "${namespace}"`;
  const message = `the token lacks ${subject}, which it needs to find all members of a maintenance_set`;
  return (isGoingDown(manifest) ? warning : refusal)({
    code: 'permission-denied',
    subject,
    message,
    remedy: 'add that to its policy; examples/acl has the least that works',
  });
}
