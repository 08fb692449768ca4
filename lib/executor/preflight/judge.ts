// Has Nomad's scheduler judge the estimate for some work.
import { ApiError } from '../../clients/http';
import type { Nomad } from '../../clients/nomad';
import { dryRun } from '../../cluster/dry-run';
import type { View } from '../../cluster/view';
import type { Policy } from '../../manifest/policy';
import type { Demand, Judgement } from '../../model/cluster';
import { clip } from '../../model/words';
import { withJudgement, type Fit } from '../../planner/room';
import { unsurgeable } from '../workloads/surge-trial';

export interface JudgeUses {
  readonly nomad: Nomad;
  readonly view: View;
}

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
