// The plan: the planner's draft, judged by Nomad's scheduler as far as the token and the size allow.
import { outlineOf, revisionsIn } from '../../journal/displays';
import { eachAtOnce } from '../../model/async';
import type { NodeRef } from '../../model/cluster';
import { type Finding, note } from '../../model/finding';
import { isOut } from '../../model/node-record';
import { cannotRun, type Plan } from '../../model/plan';
import { aheadFindings } from '../../planner/ahead';
import { changesSince } from '../../planner/changes';
import { delayFindings } from '../../planner/delays';
import { draftWaves, type Draft } from '../../planner/draft';
import { estimateOf } from '../../planner/estimate/estimate';
import { ownerFindings, ownerWindowFindings, mayNotListSets } from '../../planner/owner-findings';
import { pauseFindings } from '../../planner/pauses';
import { planOf } from '../../planner/plan';
import { serverFindings } from '../../planner/servers';
import { setKeyOf } from '../../planner/sets';
import type { Situation } from '../../planner/situation';
import { surges } from '../../planner/surging';
import { triage } from '../../planner/triage';
import { jobsStartedAnew } from '../../planner/versions';
import type { RunKit } from '../kit';
import type { NodeJob } from '../node-job/node-job';
import { aheadSize } from '../node-job/stage-sizes';
import type { Services } from '../services';
import { stalledJobs } from '../stalled-jobs';
import { Disks } from '../workloads/disks';
import { droppedPins } from '../workloads/left-pins';
import { inputFindings } from './input-findings';
import { tryEdits } from './edits';
import { jobFindings } from './job-fit';
import { judgeWaves } from './judge';
import { checkFindings, consulFindings } from './outside-findings';
import { missingCapacity } from './selection';
import type { SituationReader } from './situation-reader';

interface Uses extends RunKit {
  readonly reader: SituationReader;
  readonly job?: NodeJob;
  readonly askCheck: Services['askCheck'];
  readonly applying: boolean;
  /** When the run is taken up. Without it, the plan has no estimate. */
  readonly from?: number;
  /** Its waves are as the scheduler has judged them once the plan is made. */
  readonly onDraft?: (draft: Draft) => unknown;
}

/** `loadWork` is called only if a node is left to do. */
export async function forecast(use: Uses, loadWork: () => Promise<unknown>): Promise<Plan> {
  const { view, clock, reader, job } = use;
  const triaged = triage(reader.current());
  const nodes = [...triaged.resumed, ...triaged.queue];
  const dropped = (await droppedPins(use, ({ scope }) => scope === use.scope)).map(({ finding }) => finding);
  if (nodes.length === 0) {
    const findings = [...dropped, ...(await inputFindings(use, reader.current(), false))];
    return planOf(reader.current(), triaged, draftWaves(reader.current(), triaged), { findings });
  }

  await Promise.all([loadWork(), reader.readTopology(), reader.readQuorums()]);
  await view.loadJobsOn(nodes);
  const stalled = await versionFindings(use, reader.current(), nodes);
  const resuming = triaged.resumed.some(({ id }) => isOut(reader.current().progress.nodes.get(id)));
  const situation = reader.current();
  const draft = draftWaves(situation, triaged);
  use.onDraft?.(draft);
  const findings = [
    ...dropped,
    ...(await inputFindings(use, situation, true)),
    // Nodes that are out already are not kept out for it. Each is checked again before a copy is stopped.
    ...stalled.map((finding): Finding => (resuming ? { ...finding, severity: 'warning' } : finding)),
    ...serverFindings(situation, nodes, resuming),
    ...(await workFindings(use, situation, nodes, draft)),
    ...(job?.runsOnNode ? await jobFindings({ ...use, job }, situation, nodes) : []),
    ...aheadFindings(situation, nodes, job?.runsOnNode ? aheadSize(job.manifest.job) : undefined),
    ...(await checkFindings(use.askCheck, situation.manifest.policy.checks, use.applying)),
    ...pauseFindings(situation, triaged, clock.date()),
    ...(await consulFindings(use, situation, nodes, draft)),
    ...(await judgeWaves(use, situation, draft)),
    ...(await tryEdits(use, situation, draft)),
    ...delayFindings(situation, nodes, draft),
  ];
  const missing = await missingCapacity(use, situation);
  const message = `it first waits for new capacity: ${missing}`;
  if (missing) findings.push(note({ code: 'waits-for-capacity', subject: 'waitFor', message }));
  const roomMayCome =
    missing || resuming ? 'room is checked again before each node starts, and the run halts without it' : undefined;
  const plan = planOf(situation, triaged, draft, { findings, roomMayCome });
  const earlier = revisionsIn(await outlineOf(use.nomad.variables, plan.name).read(), situation.progress);
  const timed = cannotRun(plan) || use.from === undefined ? undefined : estimateOf(situation, triaged, plan, use.from);
  return {
    ...plan,
    findings: [...plan.findings, ...(timed?.findings ?? [])],
    estimate: timed?.estimate,
    changed: changesSince(earlier, situation.digests, plan.settings),
  };
}

/** Of the owners' terms, and of the disks that are to move. */
async function workFindings(
  use: Uses,
  situation: Situation,
  nodes: readonly NodeRef[],
  { waves }: Draft,
): Promise<Finding[]> {
  const { view, clock, policy } = use;
  const demands = policy.grace === Infinity ? [] : waves.flatMap((wave) => wave.demands);
  const unlisted = [...view.unlisted].filter((namespace) =>
    demands.some((each) => each.job.namespace === namespace && setKeyOf(policy, each)),
  );
  return [
    ...ownerFindings(situation, nodes),
    ...ownerWindowFindings(situation, nodes, clock.date()),
    ...unlisted.map((namespace) => mayNotListSets(situation.manifest, namespace)),
    ...(await new Disks(use).findings(demands)),
  ];
}

async function versionFindings(use: Uses, { manifest }: Situation, nodes: readonly NodeRef[]): Promise<Finding[]> {
  const { view, reader } = use;
  // A dead run's surge is undone before anything moves.
  const jobs = jobsStartedAnew(view, manifest, nodes).filter((job) => !reader.isBeingSurged(job.key));
  const surged = jobs.filter((job) => job.groups.some((group) => surges(manifest.policy, job, group)));
  await eachAtOnce(surged, ({ key }) => view.refreshDeployment(key));
  return stalledJobs(use, jobs);
}
