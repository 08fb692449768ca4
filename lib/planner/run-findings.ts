// Findings about where a run stands, apart from the work that it would move.
import { uniq } from 'es-toolkit';
import { settingsOf } from '../manifest/identity';
import type { JobRef, NodeRef } from '../model/cluster';
import { note, refusal, warning, type Finding } from '../model/finding';
import { holds, type FailedRecord } from '../model/node-record';
import { riskOf } from '../model/plan';
import { command, count, names, shellWord, some } from '../model/words';
import type { Needs, Situation } from './situation';
import { mayRetry, type Triage } from './triage';

export const stopCommand = ({ namespace, jobId }: JobRef): string =>
  `nomad job stop -detach -namespace ${shellWord(namespace)} ${shellWord(jobId)}`;

function firstStep({ failure, parked, local }: FailedRecord): string {
  if (!failure.atWork) return '';
  if (local) return `first let its script end, which is process ${local.pid} on ${local.host}; then, `;
  return parked ? `first let its task end, or end it with \`${stopCommand(parked)}\`; then, ` : '';
}

export function failureFinding(run: string, record: FailedRecord): Omit<Finding, 'severity'> {
  const what = record.state === 'unknown' ? 'has an unknown outcome' : 'failed';
  return {
    code: record.state === 'unknown' ? 'outcome-unknown' : 'node-failed',
    subject: record.name,
    message: `${record.name} ${what}${holds(record) ? ' and is held out' : ''}: ${record.failure.message ?? 'no reason was recorded'}`,
    remedy:
      (record.parked && record.failure.exitCode ? `\`${command('logs', run, record.name)}\` shows its output; ` : '') +
      firstStep(record) +
      `to try again, run \`${command('retry', run, record.name)}\` or change the job; ` +
      `if you have mended it by hand, \`${command('release', run, record.name)} --done\``,
  };
}

/** Why the run waits for a person, if it does. */
export function blockers(situation: Situation, sorted: Triage): Finding[] {
  const { manifest, progress } = situation;
  const { name, policy } = manifest;
  const left = sorted.resumed.length + sorted.queue.length;
  if (left > 0 && progress.abort && !mayRetry(situation, progress.abort)) {
    const remedy = `run \`${command('retry', name)}\` to let it go on${manifest.kind === 'drain' ? '' : ', or change the revision'}`;
    return [
      refusal({ code: 'aborted', subject: name, message: `${name} was aborted, and waits for a person`, remedy }),
    ];
  }
  // Nodes that are out already are finished first, whatever else is wrong.
  if (sorted.resumed.some(({ id }) => progress.nodes.get(id)?.state !== 'begun')) return [];
  const failures = sorted.failed.map((record) => refusal(failureFinding(name, record)));
  if (failures.length > (left > 0 ? policy.maxFailedNodes : 0)) return failures;
  const kept = sorted.out.some(({ run, record }) => run === name && record.hold?.kind === 'kept');
  if (left === 0 || sorted.out.length < sorted.budget || kept) return [];
  const holders = uniq(sorted.out.map((each) => each.run));
  return [
    ...failures,
    refusal({
      code: 'budget-spent',
      subject: name,
      message: `maxUnavailable is ${sorted.budget}, and ${count(sorted.out.length, 'node')} of the group ${sorted.out.length === 1 ? 'is' : 'are'} out already`,
      details: [some(sorted.out.map(({ run, record }) => `${record.name} (held by ${run})`))],
      remedy: `resume ${some(holders)}, or return the nodes with \`${command('release', holders[0] ?? name)}\``,
    }),
  ];
}

export function runFindings(situation: Situation, sorted: Triage): Finding[] {
  const { manifest, progress, snapshot, adhoc } = situation;
  const { name: subject, policy } = manifest;
  const findings: Finding[] = [];
  const reopened = [...(adhoc ? [] : progress.nodes.values())].filter(
    (record) =>
      holds(record) &&
      record.hold?.kind !== 'waiting' &&
      record.state !== 'begun' &&
      snapshot.nodes.get(record.id)?.eligible,
  );
  if (reopened.length > 0) {
    const message = `somebody has reopened ${names(reopened)}, which ${subject} holds`;
    const again = manifest.kind === 'drain' ? 'apply again to drain, or ' : '';
    findings.push(
      warning({ code: 'reopened', subject, message, remedy: `${again}run \`${command('release', subject)}\`` }),
    );
  }
  const missed = missedNodes(situation, sorted.skipped);
  if (missed.length > 0) {
    const message = `the run will end as halted, since it skips ${names(missed)}`;
    findings.push(warning({ code: 'skipped', subject, message, remedy: SKIPPED_REMEDY }));
  }
  if (sorted.joined.length > 0) findings.push(joinedFinding(subject, sorted.joined));
  if (sorted.queue.length + sorted.resumed.length === 0) return findings;
  if (policy.maxFailedNodes >= sorted.budget) {
    const message = `maxFailedNodes (${policy.maxFailedNodes}) must be below maxUnavailable, which comes to ${sorted.budget} here`;
    const remedy = 'lower maxFailedNodes or raise maxUnavailable, since failed nodes stay out';
    findings.push(refusal({ code: 'bad-input', subject: 'policy.maxFailedNodes', message, remedy }));
  }
  if (policy.force || policy.onDeadline === 'force') {
    const when = policy.force ? 'at once, with no check of room or health' : 'if it is still there at the deadline';
    findings.push(warning({ code: 'forced', subject, message: `work is stopped ${when}, batch work too` }));
  }
  if (
    manifest.kind === 'maintenance' &&
    manifest.keepIneligible &&
    sorted.queue.length > sorted.budget - sorted.out.length
  ) {
    const message = `finished nodes stay out, so the run pauses whenever ${sorted.budget} are, until they are released`;
    findings.push(note({ code: 'kept', subject, message }));
  }
  return findings;
}

export const SKIPPED_REMEDY = "bring them back or leave them out, then run it again; onSkipped: 'warn' accepts this";

/**
 * The skipped nodes that keep a run from being a success. Unless the manifest says otherwise, those of a drain that were
 * named, or that are disconnected and so will come back with their work.
 */
export function missedNodes<T extends NodeRef>({ manifest, snapshot }: Situation, skipped: readonly T[]): T[] {
  const { onSkipped, nodes } = manifest;
  if (onSkipped || manifest.kind !== 'drain') return onSkipped === 'fail' ? [...skipped] : [];
  const isNamed = ({ name }: NodeRef): boolean =>
    manifest.drainOn === 'create' && (nodes.ids !== undefined || Boolean(nodes.names?.includes(name)));
  return skipped.filter((node) => {
    const status = snapshot.nodes.get(node.id)?.status;
    return status === 'disconnected' || (status !== undefined && isNamed(node));
  });
}

export function cannotPark({ name }: NodeRef, why: string): Finding {
  const message = `the maintenance job cannot be placed on ${name}: ${why.replace('of the other nodes, ', '')}`;
  const remedy = "check the job's constraints, volumes and driver, or exclude the node";
  return refusal({ code: 'cannot-park', subject: name, message, remedy });
}

export function unfitNodes({ snapshot }: Situation, nodes: readonly NodeRef[], needs: Needs): Finding[] {
  const known = nodes.flatMap(({ id }) => snapshot.nodes.get(id) ?? []).filter((node) => node.status === 'ready');
  const findings = needs.drivers.flatMap((driver) => {
    const lacking = known.filter((node) => !node.drivers.includes(driver));
    const message = `the job needs the driver ${driver}, which is missing or unhealthy on ${names(lacking)}`;
    const remedy = "enable it in those clients' configuration, choose another driver, or exclude the nodes";
    return lacking.length > 0 ? refusal({ code: 'no-driver', subject: driver, message, remedy }) : [];
  });
  const small = known.filter((node) => node.cpu < needs.cpu || node.memory < needs.memory);
  if (small.length > 0) {
    const message = `the job needs ${needs.cpu} MHz and ${needs.memory} MB, more than all of ${names(small)}`;
    findings.push(refusal({ code: 'job-too-large', subject: 'job.resources', message, remedy: 'lower its resources' }));
  }
  return findings;
}

/** What differs from the plan that was reviewed. */
export function changesSinceReview(
  { review, manifest }: Pick<Situation, 'review' | 'manifest'>,
  findings: readonly Finding[],
): Finding[] {
  if (!review) return [];
  const remedy = 'make a new plan, and have that reviewed';
  const now = settingsOf(manifest);
  const details = uniq([...Object.keys(review.settings), ...Object.keys(now)])
    .filter((field) => review.settings[field] !== now[field])
    .map((field) => `${field}: was ${review.settings[field] ?? 'not set'}, is ${now[field] ?? 'not set'}`);
  if (details.length > 0) {
    const message = 'the manifest has changed since the plan was made';
    return [refusal({ code: 'plan-changed', subject: manifest.name, message, details, remedy })];
  }
  const reviewed = new Set<string | undefined>([undefined, ...review.risks]);
  return findings
    .filter((finding) => !reviewed.has(riskOf(finding)))
    .map(({ subject, message }) =>
      refusal({ code: 'new-risk', subject, message: `the reviewed plan did not show that ${message}`, remedy }),
    );
}

export function joinedFinding(subject: string, nodes: readonly NodeRef[]): Finding {
  const message = `left alone, since the reviewed plan did not have them: ${names(nodes)}`;
  return warning({ code: 'joined', subject, message, remedy: 'plan and apply again to catch up' });
}
