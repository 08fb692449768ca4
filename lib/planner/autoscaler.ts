// The Nomad Autoscaler, from 0.5.0, measures a pool by its eligible nodes alone. If a run closed all but the emptiest
// ones to steer work, it would find the pool idle, and destroy machines.
import type { Snapshot } from '../model/cluster';
import { note, type Finding } from '../model/finding';
import type { Situation } from './situation';

/** Its cluster policies are files that Nomad does not show, so only the name of its job tells of it. */
export const autoscalerIn = (snapshot: Snapshot): string | undefined =>
  snapshot.placedJobs().find((job) => /autoscaler/i.test(job) && snapshot.allocationsOf(job).length > 0);

export const whyNotSteered = (job: string): string => `${job} would take the open nodes for the whole pool`;

export function autoscalerFindings({ manifest, snapshot }: Situation): Finding[] {
  const job = manifest.policy.drains && autoscalerIn(snapshot);
  if (!job) return [];
  const message =
    manifest.kind === 'drain'
      ? `${job} may pick a drained node to scale in, and destroy its machine`
      : `${job} does not scale a pool while one of its nodes is out, as a failed node is until it is released`;
  const remedy =
    manifest.kind === 'drain' ? undefined : 'to let it, give the autoscaler node_filter_ignore_drain = true';
  return [note({ code: 'autoscaler', subject: job, message, remedy })];
}
