import type { Policy } from '../manifest/policy';
import { Problem } from '../model/finding';
import { formatDuration } from '../model/words';

/** For a wait that has reached the policy's deadline. */
export function haltUnlessForcing(policy: Policy, subject: string, reason: string, remedy: string): void {
  if (policy.onDeadline === 'force') return;
  const message = `the deadline of ${formatDuration(policy.deadline)} passed while waiting for ${subject}`;
  throw Problem.of({ code: 'deadline', subject, message, details: [reason], remedy });
}
