// Findings about where a run stands, apart from the work that it would move.
import { note, refusal, warning, type Finding } from '../model/finding';
import { holds } from '../model/node-record';
import { command } from '../model/shell';
import { names } from '../model/words';
import { autoscalerFindings } from './autoscaler';
import { missedNodes, skippedRemedy } from './outcome';
import { joinedFinding } from './review';
import { scriptFindings } from './script-findings';
import type { Situation } from './situation';
import { type Triage } from './triage';
import { undoFindings } from './undo';

export function runFindings(situation: Situation, triaged: Triage): Finding[] {
  const { manifest, progress, snapshot, adhoc } = situation;
  const { name: subject, policy } = manifest;
  const findings = undoFindings(situation);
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
  const drained = (adhoc && !situation.chosen ? triaged.queue : []).filter(
    ({ id }) => progress.nodes.get(id)?.state === 'drained',
  );
  if (drained.length > 0) {
    const message = `an earlier drain of this name holds ${names(drained)} already, and one release ends both`;
    findings.push(warning({ code: 'already-held', subject, message, remedy: 'for a hold of your own, give --name' }));
  }
  const missed = missedNodes(situation, triaged, triaged.resumed.length + triaged.queue.length + triaged.failed.length);
  if (missed.length > 0) {
    const message = `the run will not end as done, since it skips ${names(missed)}`;
    findings.push(warning({ code: 'skipped', subject, message, remedy: skippedRemedy(situation) }));
  }
  if (triaged.joined.length > 0) findings.push(joinedFinding(subject, triaged.joined));
  if (triaged.queue.length + triaged.resumed.length === 0) return findings;
  findings.push(...scriptFindings(situation), ...autoscalerFindings(situation));
  if (policy.maxFailedNodes >= triaged.budget) {
    const message = `maxFailedNodes (${policy.maxFailedNodes}) must be below maxUnavailable, which comes to ${triaged.budget} here`;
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
    triaged.queue.length > triaged.budget - triaged.out.length
  ) {
    const message = `finished nodes stay out, so the run pauses whenever ${triaged.budget} are, until they are released`;
    findings.push(note({ code: 'kept', subject, message }));
  }
  return findings;
}
