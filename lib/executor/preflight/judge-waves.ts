// Has the scheduler judge as many of a plan's waves as it can afford to.
import { sum } from 'd3-array';
import { note, type Finding } from '../../model/finding';
import { count } from '../../model/words';
import { demandsOn } from '../../planner/demands';
import type { Draft } from '../../planner/draft';
import type { Situation } from '../../planner/situation';
import { judge, judgedFit, type JudgeUses } from './judge';

/** A plan must not keep the servers' schedulers busy for long. */
const MOST_WAVES_JUDGED = 24;
const MOST_ALLOCATIONS_JUDGED = 2000;

export async function judgeWaves(use: JudgeUses, situation: Situation, { waves }: Draft): Promise<Finding[]> {
  const { view } = use;
  const { manifest, progress, inConsulMaintenance } = situation;
  const { policy } = manifest;
  if (policy.force || policy.grace === Infinity) return [];
  const batches = manifest.kind === 'drain' ? [waves] : waves.map((wave) => [wave]);
  const closedForNow = [...view.nodes.keys()].some((id) => {
    const own = progress.nodes.get(id)?.hold?.kind;
    const returns = own === 'wave' && manifest.kind === 'maintenance';
    return own === 'waiting' || returns || situation.claimsOn(id).some((claim) => claim.temporary);
  });
  let why = closedForNow ? 'a run holds nodes that will be open by then' : 'the run is too large to try it all now';
  let allocations = 0;
  for (const batch of closedForNow ? [] : batches.slice(0, MOST_WAVES_JUDGED)) {
    const nodes = batch.flatMap((wave) => wave.nodes);
    const demands = demandsOn(view, policy, nodes);
    allocations += sum(demands, (demand) => demand.allocations.length);
    if (allocations > MOST_ALLOCATIONS_JUDGED) break;
    const judged = await judge(use, policy, demands, [...nodes.map((node) => node.id), ...inConsulMaintenance.keys()]);
    if (typeof judged === 'string') {
      why = judged;
      break;
    }
    for (const wave of batch) wave.fit = await judgedFit(use, policy, wave.fit, wave.demands, judged);
  }
  for (const wave of waves) if (!wave.fit.unsurgeable) wave.fit = await judgedFit(use, policy, wave.fit, wave.demands);
  const unjudged = waves.filter((wave) => wave.fit.judgedBy === 'estimate' && wave.demands.length > 0);
  const unit = policy.strategy === 'waves' ? 'wave' : 'step';
  const message = `constraints, ports and volumes were not judged for ${count(unjudged.length, unit)}: ${why}`;
  const details = [
    `sizes, pools, datacenters and distinct_hosts were; the scheduler judges each ${unit} before it starts`,
  ];
  return unjudged.length > 0 ? [note({ code: 'room-estimated', subject: manifest.name, message, details })] : [];
}
