// The plan: the planner's draft, judged by Nomad's scheduler as far as the token and the size allow.
import { sum } from 'd3-array';
import { hasKey } from '../../clients/filter';
import type { Nomad } from '../../clients/nomad';
import { CONSUL_NAME_ATTRIBUTE } from '../../clients/replies';
import type { ConsulView } from '../../cluster/consul-view';
import type { View } from '../../cluster/view';
import { outlineOf, revisionsIn } from '../../journal/displays';
import { eachAtOnce } from '../../model/async';
import type { Clock } from '../../model/clock';
import { isReady, type NodeRef } from '../../model/cluster';
import { note, refusal, type Finding } from '../../model/finding';
import { isOut } from '../../model/node-record';
import type { Plan } from '../../model/plan';
import { count, names } from '../../model/words';
import { aheadFindings } from '../../planner/ahead';
import { changesSince } from '../../planner/changes';
import { delays } from '../../planner/delays';
import { pauseFindings } from '../../planner/pauses';
import { draftWaves, planOf, type Draft } from '../../planner/plan';
import { surges } from '../../planner/policy-effects';
import { demandsOn } from '../../planner/room';
import { serverFindings } from '../../planner/servers';
import type { Situation } from '../../planner/situation';
import { triage } from '../../planner/triage';
import { jobsStartedAnew } from '../../planner/versions';
import type { NodeJob } from '../node-job/node-job';
import { aheadSize } from '../node-job/stage-sizes';
import type { Services } from '../services';
import { stalledJobs } from '../stalled-jobs';
import { missingCapacity } from './capacity';
import { checkFindings } from './check-findings';
import { jobFindings } from './job-fit';
import { judge, judgedFit } from './judge';
import type { SituationReader } from './situation-reader';

interface Uses {
  readonly nomad: Nomad;
  readonly view: View;
  readonly consul?: ConsulView;
  readonly clock: Clock;
  readonly reader: SituationReader;
  readonly job?: NodeJob;
  readonly askCheck: Services['askCheck'];
  readonly applying: boolean;
}

/** A plan must not keep the servers' schedulers busy for long. */
const MOST_WAVES_JUDGED = 24;
const MOST_ALLOCATIONS_JUDGED = 2000;

/** `loadWork` is called only if a node is left to do. */
export async function forecast(use: Uses, loadWork: () => Promise<unknown>): Promise<Plan> {
  const { view, consul, clock, reader, job } = use;
  const triaged = triage(reader.current());
  const nodes = [...triaged.resumed, ...triaged.queue];
  if (nodes.length === 0)
    return planOf(reader.current(), triaged, draftWaves(reader.current(), triaged), { findings: [] });

  await Promise.all([loadWork(), reader.readTopology(), reader.readQuorums()]);
  await view.loadJobsOn(nodes);
  const stalled = await versionFindings(use, reader.current(), nodes);
  const resuming = triaged.resumed.some(({ id }) => isOut(reader.current().progress.nodes.get(id)));
  const situation = reader.current();
  const draft = draftWaves(situation, triaged);
  const findings = [
    // Nodes that are out already are not kept out for it. Each is checked again before a copy is stopped.
    ...stalled.map((finding): Finding => (resuming ? { ...finding, severity: 'warning' } : finding)),
    ...serverFindings(situation, nodes, resuming),
    ...(job?.runsOnNode ? await jobFindings({ ...use, job }, situation, nodes) : []),
    ...aheadFindings(situation, nodes, job?.runsOnNode ? aheadSize(job.manifest.job) : undefined),
    ...(await checkFindings(use.askCheck, situation.manifest.policy.checks, use.applying)),
    ...pauseFindings(situation, triaged, clock.date()),
    ...(await consulFindings(use, situation, nodes)),
    ...(await askScheduler(use, situation, draft)),
    ...delays(situation, nodes, draft, { consul: consul !== undefined }),
  ];
  const missing = await missingCapacity(use, situation);
  const message = `it first waits for new capacity: ${missing}`;
  if (missing) findings.push(note({ code: 'waits-for-capacity', subject: 'waitFor', message }));
  const roomMayCome =
    missing || resuming ? 'room is checked again before each wave, which halts without it' : undefined;
  const plan = planOf(situation, triaged, draft, { findings, roomMayCome });
  const earlier = revisionsIn(await outlineOf(use.nomad.variables, plan.name).read(), situation.progress);
  return { ...plan, changed: changesSince(earlier, situation.work, plan.settings) };
}

/** A dead run's surge is undone before anything moves. */
async function versionFindings(use: Uses, { manifest }: Situation, nodes: readonly NodeRef[]): Promise<Finding[]> {
  const { view, reader } = use;
  const jobs = jobsStartedAnew(view, manifest, nodes).filter((job) => !reader.isBeingSurged(job.key));
  const surged = jobs.filter((job) => job.groups.some((group) => surges(manifest.policy, job, group)));
  await eachAtOnce(surged, ({ key }) => view.refreshDeployment(key));
  return stalledJobs(use, jobs);
}

async function askScheduler(use: Uses, situation: Situation, { waves }: Draft): Promise<Finding[]> {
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

/** Consul hides what a token may not read, and hidden maintenance would read as none. */
async function consulFindings(
  { nomad, view, consul }: Uses,
  { manifest }: Situation,
  nodes: readonly NodeRef[],
): Promise<Finding[]> {
  if (!consul) return [];
  const [catalog, services] = await Promise.all([consul.client.nodeNames(), consul.client.serviceNames()]);
  if (catalog.length === 0 || services.length === 0) {
    const message = `Consul shows no ${catalog.length === 0 ? 'node' : 'service'} to this token, so health and maintenance cannot be read`;
    const remedy = 'give CONSUL_HTTP_TOKEN read on all nodes and services; examples/acl has a policy';
    return [refusal({ code: 'permission-denied', subject: 'Consul', message, remedy })];
  }
  if (!manifest.policy.consulMaintenance) return [];
  const having = new Set(await nomad.nodeIds(hasKey('Attributes', CONSUL_NAME_ATTRIBUTE)));
  const lacking = nodes.filter(({ id }) => !having.has(id) && isReady(view.nodes.get(id)));
  const message = `consulMaintenance is set, but Nomad has found no Consul agent on ${names(lacking)}`;
  const remedy = 'start their agents, or exclude those nodes';
  return lacking.length > 0
    ? [refusal({ code: 'consul-agent', subject: 'policy.consulMaintenance', message, remedy })]
    : [];
}
