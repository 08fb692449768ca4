// Has Nomad's scheduler judge the estimate for some work, and as much of a plan as it can afford to.
import { sum } from 'd3-array';
import { chunk } from 'es-toolkit';
import { ApiError } from '../../clients/http';
import { dryRun } from '../../cluster/dry-run';
import type { Policy } from '../../manifest/policy';
import type { Demand, Judgement } from '../../model/cluster';
import { type Finding, note } from '../../model/finding';
import { clip, count } from '../../model/words';
import { demandsOn } from '../../planner/demands';
import { type Draft, markTied, whyNoRoom } from '../../planner/draft';
import { needsPlaces } from '../../planner/pace';
import { type Fit, withJudgement } from '../../planner/room';
import type { Situation } from '../../planner/situation';
import type { Kit, RunKit } from '../kit';
import { unsurgeable } from '../workloads/surge-edit';
import { outOfPorts } from './ports';

type JudgeUses = Pick<Kit, 'nomad' | 'view'>;

export interface Judged {
  readonly judgement: Judgement;
  readonly unsurgeable: ReadonlyMap<string, string>;
}

/** Gives the reason instead if the scheduler will not say, as under Sentinel or without the permission. */
export async function judge(
  use: JudgeUses,
  policy: Policy,
  demands: readonly Demand[],
  closed: readonly string[],
): Promise<Judged | string> {
  try {
    const judgement = await dryRun(use.nomad, use.view, demands, closed);
    if (judgement.overQuota) return 'Nomad rejected the dry run for a quota, which a move does not add to';
    return { judgement, unsurgeable: await unsurgeable(use, policy, demands, closed) };
  } catch (error) {
    if (!(error instanceof ApiError) || error.transient) throw error;
    return error.denied
      ? 'the token may not ask the scheduler'
      : `Nomad rejected the dry run: ${clip(error.text, 200)}`;
  }
}

export async function judgedFit(
  use: JudgeUses,
  policy: Policy,
  estimate: Fit,
  demands: readonly Demand[],
  judged?: Judged,
): Promise<Fit> {
  if (judged) return { ...withJudgement(estimate, demands, judged.judgement), unsurgeable: judged.unsurgeable };
  return { ...estimate, unsurgeable: await unsurgeable(use, policy, demands) };
}

/** A plan must not keep the servers' schedulers busy for long. */
const MOST_WAVES_JUDGED = 24;
const MOST_ALLOCATIONS_JUDGED = 2000;

export async function judgeWaves(use: RunKit, situation: Situation, { waves, draftOf }: Draft): Promise<Finding[]> {
  const { view, policy, terms } = use;
  const { progress, inConsulMaintenance } = situation;
  if (!needsPlaces(policy)) return [];
  const batches = terms.returnsNodes ? waves.map((wave) => [wave]) : [waves];
  const pools = new Set(waves.flatMap(({ demands }) => demands.map(({ job }) => job.pool)));
  const closedForNow = [...view.nodes.values()].some(({ id, pool }) => {
    if (!pools.has(pool) && !pools.has('all')) return false;
    const own = progress.nodes.get(id)?.hold?.kind;
    const returns = own === 'wave' && terms.returnsNodes;
    return own === 'waiting' || returns || situation.holdsOn(id).some((claim) => claim.temporary);
  });
  let why = closedForNow ? 'a run holds nodes that will be open by then' : 'the run is too large to try it all now';
  let allocations = 0;
  for (let runs = 0, batch; !closedForNow && runs < MOST_WAVES_JUDGED && (batch = batches.shift()); runs++) {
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
    // A maintenance is refused only for a node that cannot go even alone.
    const [wave] = terms.returnsNodes && nodes.length > 1 ? batch : [];
    const fewer = wave && whyNoRoom(policy, wave);
    if (!wave || !fewer) continue;
    const halves = chunk(nodes, Math.ceil(nodes.length / 2)).map((half) =>
      draftOf({ nodes: half, topology: wave.topology, fewer }),
    );
    waves.splice(waves.indexOf(wave), 1, ...halves);
    batches.unshift(...halves.map((half) => [half]));
  }
  for (const wave of waves) if (!wave.fit.unsurgeable) wave.fit = await judgedFit(use, policy, wave.fit, wave.demands);
  const unjudged = waves.filter((wave) => wave.fit.judgedBy === 'estimate' && wave.demands.length > 0);
  if (terms.returnsNodes) markTied(view, unjudged, await outOfPorts(use, unjudged));
  const message = `constraints, ports and volumes were not judged for ${count(
    sum(unjudged, ({ nodes }) => nodes.length),
    'node',
  )}: ${why}`;
  const details = [
    'sizes, pools, datacenters and distinct_hosts were; the scheduler judges each node before it starts',
  ];
  return unjudged.length > 0 ? [note({ code: 'room-estimated', subject: terms.name, message, details })] : [];
}
