// Why a run waits for a person.
import { uniq } from 'es-toolkit';
import type { JobRef } from '../model/cluster';
import { refusal, type Finding } from '../model/finding';
import { exceedsFailures, hasFailed, holds, type FailedRecord, digestsIn, isUndo } from '../model/node-record';
import { command, commandOf, flagWith } from '../model/shell';
import { count, some } from '../model/words';
import type { Situation } from './situation';
import { mayRetry, type Triage } from './triage';

export const stopCommand = ({ namespace, jobId }: JobRef): string =>
  commandOf(`nomad job stop -detach ${flagWith('-namespace', namespace)}`, [jobId]);

function firstStep({ failure, parked, local }: FailedRecord): string {
  if (!failure.atWork) return '';
  if (local) return `first let its script end, which is process ${local.pid} on ${local.host}; then, `;
  return parked ? `first let its task end, or end it with \`${stopCommand(parked)}\`; then, ` : '';
}

export function failureFinding(run: string, record: FailedRecord): Omit<Finding, 'severity'> {
  const { name, failure } = record;
  const undo = isUndo(digestsIn(record));
  const change = undo ? 'change its undo' : 'change the job';
  if (failure.harmed) {
    const remedy =
      `mend it and run \`${command('retry', run, name)}\`, or ${change}, then apply again unless a controller has the run; ` +
      `to go on as it is, run \`${command('release', run, name)}\``;
    return { code: 'node-harmed', subject: name, message: `${name} ${failure.message?.replace(/^it /, '')}`, remedy };
  }
  const what = record.state === 'unknown' ? 'has an unknown outcome' : undo ? 'failed to undo the job' : 'failed';
  return {
    code: record.state === 'unknown' ? 'outcome-unknown' : 'node-failed',
    subject: record.name,
    message: `${record.name} ${what}${holds(record) ? ' and is held out' : ''}: ${record.failure.message ?? 'no reason was recorded'}`,
    remedy:
      (record.parked && record.failure.exitCode ? `\`${command('logs', run, record.name)}\` shows its output; ` : '') +
      firstStep(record) +
      `to try again, run \`${command('retry', run, record.name)}\` or ${change}, then apply again unless a controller has the run; ` +
      `if you have mended it by hand, \`${command('release --done', run, record.name)}\``,
  };
}

/** Why the run waits for a person, if it does. */
export function blockers(situation: Situation, triaged: Triage): Finding[] {
  const { manifest, progress } = situation;
  const { name, policy } = manifest;
  const left = triaged.resumed.length + triaged.queue.length;
  if (left > 0 && progress.abort && !mayRetry(situation, progress.abort)) {
    const remedy = `run \`${command('retry', name)}\` to let it go on${manifest.kind === 'drain' ? '' : ', or change the revision'}`;
    return [
      refusal({ code: 'aborted', subject: name, message: `${name} was aborted, and waits for a person`, remedy }),
    ];
  }
  // Nodes that are out already are finished first, whatever else is wrong.
  if (triaged.resumed.some(({ id }) => progress.nodes.get(id)?.state !== 'begun')) return [];
  const failures = triaged.failed.map((record) => refusal(failureFinding(name, record)));
  if (exceedsFailures(triaged.failed, left > 0 ? policy.maxFailedNodes : 0)) return failures;
  const kept = triaged.out.some(({ run, record }) => run === name && record.hold?.kind === 'kept');
  if (left === 0 || triaged.out.length < triaged.budget || kept) return [];
  const holders = uniq(triaged.out.map((each) => each.run));
  return [
    ...failures,
    refusal({
      code: 'budget-spent',
      subject: name,
      message: `maxUnavailable is ${triaged.budget}, and ${count(triaged.out.length, 'node')} of the group ${triaged.out.length === 1 ? 'is' : 'are'} out already`,
      details: [
        some(
          triaged.out.map(
            ({ run, record }) => `${record.name} (${hasFailed(record) ? 'failed, and ' : ''}held by ${run})`,
          ),
        ),
      ],
      remedy: `finish ${some(holders)} or return its nodes first; \`${command('status', holders[0] ?? name)}\` says how`,
    }),
  ];
}
