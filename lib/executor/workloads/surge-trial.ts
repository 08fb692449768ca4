// Whether a surge can be placed and can finish.
import { uniq } from 'es-toolkit';
import type { Nomad } from '../../clients/nomad';
import type { DryRun } from '../../clients/replies';
import type { View } from '../../cluster/view';
import type { Policy } from '../../manifest/policy';
import { eachAtOnce } from '../../model/async';
import { whyNotElsewhere, type Demand, type Group } from '../../model/cluster';
import { surges } from '../../planner/surging';
import { surgeEdit } from './surge-edit';

/** Why the scheduler's plan for an edited job is not just the canaries that were asked for. */
export function obstacleIn(
  { failures, preempted, updates }: DryRun,
  group: string,
  canaries: number,
): string | undefined {
  const failure = failures.get(group);
  if (failure) return `there is no room for a second copy: ${whyNotElsewhere(failure)}`;
  if (preempted.length > 0) return `a second copy would preempt ${preempted[0]}`;
  const exact = Object.entries(updates).every(([name, { Canary, DestructiveUpdate, Stop }]) =>
    name === group
      ? Canary === canaries && DestructiveUpdate === 0 && Stop === 0
      : Canary + DestructiveUpdate + Stop === 0,
  );
  return exact && group in updates ? undefined : 'a new version of the job would replace other copies too';
}

/** A second copy needs no more room than a replacement, unless the old one counts against it. */
export const surgeIsInDoubt = ({ distinctProperty }: Group): boolean => Boolean(distinctProperty);

/** Why each of the demands that should be surged cannot be. Without `closed`, the scheduler is not asked. */
export async function unsurgeable(
  { nomad, view }: { readonly nomad: Nomad; readonly view: View },
  policy: Policy,
  demands: readonly Demand[],
  closed?: readonly string[],
): Promise<Map<string, string>> {
  const reasonOf = async ({ job, group, allocations }: Demand): Promise<string | undefined> => {
    if (view.deployment(job.key)?.status === 'failed') return 'its last deployment failed, and a surge is a deployment';
    // A deployment that is going on is waited for first, and says nothing of how it will be then.
    if (!surgeIsInDoubt(group) || view.deployment(job.key)?.active) return undefined;
    const document = closed && (await nomad.job(job));
    if (!document) return 'it has distinct_property, and the scheduler was not asked whether a second copy has a place';
    const others = new Set(view.allocationsOf(job.key).map((each) => each.nodeId));
    const off = uniq([...allocations.map((each) => each.nodeId), ...closed.filter((id) => !others.has(id))]);
    const { edited } = surgeEdit(document, group.name, off, allocations.length);
    return obstacleIn(await nomad.dryRun(edited), group.name, allocations.length);
  };
  const surged = demands.filter(({ job, group }) => surges(policy, job, group));
  const reasons = await eachAtOnce(surged, reasonOf);
  return new Map(surged.flatMap(({ key }, i) => (reasons[i] ? [[key, reasons[i]]] : [])));
}
