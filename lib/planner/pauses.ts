// What pauses a run: the time, the command `pause`, and an approval that is owed.
import type { Manifest } from '../manifest/manifest';
import { type Finding, note } from '../model/finding';
import type { FindingCode } from '../model/finding-codes';
import { type Approval, describePoint, lastApprovalOf } from '../model/progress';
import { command } from '../model/shell';
import { describeWho } from '../model/who';
import { adviceToGoOn, formatTime, names, some } from '../model/words';
import { canariesOwed } from './order';
import type { Situation } from './situation';
import type { Triage } from './triage';
import { blackoutAt, nextOpening, whyNotNow } from './window';

export interface Pausing {
  readonly reason: string;
  readonly remedy?: string;
}

type Named = Pick<Manifest, 'name' | 'runBy'>;

const resumeRemedy = ({ name, runBy }: Named): string => `run \`${command('resume', name)}\`, ${adviceToGoOn(runBy)}`;

/** Why no node may start now, by the clock or on a person's word. */
export function whyPaused(
  {
    manifest,
    progress,
    outOfTurn,
    whyRecalled,
  }: Pick<Situation, 'manifest' | 'progress' | 'outOfTurn' | 'whyRecalled'>,
  date: number,
): Pausing | undefined {
  const { pause } = progress;
  if (whyRecalled)
    return { reason: whyRecalled, remedy: `\`${command('status', manifest.name)}\` shows how far it came` };
  if (pause && !outOfTurn) return { reason: `${describeWho(pause.by)} has paused it`, remedy: resumeRemedy(manifest) };
  const reason = whyNotNow(manifest.policy, date);
  return reason === undefined ? undefined : { reason };
}

export function latestApproval({ progress, digests }: Pick<Situation, 'progress' | 'digests'>): Approval | undefined {
  return lastApprovalOf([...(progress.approvals?.values() ?? [])], digests);
}

/** The approval that the next node needs, if it has not been given. */
export function approvalOwed(situation: Situation, { turnsEnded, turnsPassed }: Triage): Approval | undefined {
  const { manifest, digests } = situation;
  const { approval: point } = manifest.policy;
  if (point === 'none' || (point === 'canary' && canariesOwed(situation, turnsPassed) > 0)) return undefined;
  const { after: before = 0, spentOn = 0, given } = latestApproval(situation) ?? {};
  // The count of turns falls when nodes are purged or released.
  const after = Math.max(turnsEnded, before + spentOn);
  const approved = point === 'canary' ? given : after === 0 || (given && after === before);
  return approved ? undefined : { work: digests, point, after };
}

export const awaitingApproval = (manifest: Named, approval: Approval): Pausing => ({
  reason: `it needs an approval ${describePoint(approval)}`,
  remedy: resumeRemedy(manifest),
});

/** What a plan says of windows, blackouts, pauses, approvals and checks. */
export function pauseFindings(situation: Situation, triaged: Triage, date: number): Finding[] {
  const { name: subject, policy } = situation.manifest;
  const { approval, blackouts, checks } = policy;
  const findings: Finding[] = [];
  const add = (code: FindingCode, message: string, remedy?: string): number =>
    findings.push(note({ code, subject, message, remedy }));
  const closed = whyNotNow(policy, date);
  const inBlackout = blackoutAt(policy, date) !== undefined;
  const coming = blackouts
    .filter(({ startsAt }) => startsAt > date)
    .map(({ from, to, timeZone }) => `from ${from} to ${to} ${timeZone}`);
  const owed = approvalOwed(situation, triaged);
  const { pause } = situation.progress;
  const opening = closed && nextOpening(policy, date);
  const next = opening ? `nodes may start from ${formatTime(opening)}` : undefined;
  if (closed && inBlackout) add('blackout', `it pauses at once: ${closed}`, next);
  else if (closed) add('window-closed', `the window is closed now; ${closed}`, next);
  if (coming.length > 0) add('blackout', `no node starts ${some(coming, 3)}`);
  if (pause) add('paused', `${describeWho(pause.by)} has paused it`, resumeRemedy(situation.manifest));
  if (owed) add('approval', awaitingApproval(situation.manifest, owed).reason, resumeRemedy(situation.manifest));
  else if (approval === 'wave') add('approval', 'it pauses for an approval after each wave');
  else if (approval === 'canary' && canariesOwed(situation, triaged.turnsPassed) > 0)
    add('approval', 'it pauses for an approval after the canary nodes');
  if (checks.length > 0) add('checks', `no node starts while a check fails: ${names(checks)}`);
  return findings;
}
