// The plan: the planner's draft, judged by Nomad's scheduler as far as the token and the size allow.
import { hasKey } from '../../clients/filter';
import { ApiError } from '../../clients/http';
import type { Nomad } from '../../clients/nomad';
import { CONSUL_NAME_ATTRIBUTE, type ConsulView } from '../../cluster/consul-view';
import { dryRun } from '../../cluster/dry-run';
import type { View } from '../../cluster/view';
import type { Clock } from '../../model/clock';
import { isReady, type NodeRef } from '../../model/cluster';
import { sum, unique } from '../../model/collections';
import { badInput, note, Problem, refusal, type Finding } from '../../model/finding';
import { isOut, STAGES } from '../../model/node-record';
import type { Plan } from '../../model/plan';
import { clip, count, names } from '../../model/words';
import { delays } from '../../planner/delays';
import { draftWaves, planOf, type Draft } from '../../planner/plan';
import { demandsOn, withVerdict } from '../../planner/room';
import { unfitNodes } from '../../planner/run-findings';
import type { Needs, Situation } from '../../planner/situation';
import { triage } from '../../planner/triage';
import type { NodeJob } from '../node-job/node-job';
import { submit } from '../node-job/parked-job';
import { missingCapacity } from './capacity';
import type { SituationReader } from './situation-reader';

interface Uses {
  readonly nomad: Nomad;
  readonly view: View;
  readonly consul?: ConsulView;
  readonly clock: Clock;
  readonly reader: SituationReader;
  readonly job?: NodeJob;
}

/** A plan must not keep the servers' schedulers busy for long. */
const MOST_WAVES_JUDGED = 24;
const MOST_ALLOCATIONS_JUDGED = 2000;

/** `loadWork` is called only if a node is left to do. */
export async function forecast(use: Uses, loadWork: () => Promise<unknown>): Promise<Plan> {
  const { view, consul, clock, reader } = use;
  const sorted = triage(reader.current());
  const nodes = [...sorted.resumed, ...sorted.queue];
  if (nodes.length === 0)
    return planOf(reader.current(), sorted, draftWaves(reader.current(), sorted), { findings: [] });

  await Promise.all([loadWork(), reader.readTopology()]);
  await view.loadJobsOn(nodes);
  const situation = reader.current();
  const draft = draftWaves(situation, sorted);
  const findings = [
    ...(await jobFindings(use, situation, nodes)),
    ...(await consulFindings(use, situation, nodes)),
    ...(await askScheduler(use, situation, draft)),
    ...delays(situation, nodes, draft, { now: clock.now(), consul: consul !== undefined }),
  ];
  const missing = await missingCapacity(use, situation);
  const message = `it first waits for new capacity: ${missing}`;
  if (missing) findings.push(note({ code: 'waits-for-capacity', subject: 'waitFor', message }));
  const resuming = sorted.resumed.some(({ id }) => isOut(situation.progress.nodes.get(id)));
  const roomMayCome =
    missing || resuming ? 'room is checked again before each wave, which halts without it' : undefined;
  return planOf(situation, sorted, draft, { findings, roomMayCome });
}

async function askScheduler({ nomad, view }: Uses, situation: Situation, { waves }: Draft): Promise<Finding[]> {
  const { manifest, progress, inMaintenance } = situation;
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
    try {
      const judgement = await dryRun(nomad, view, demands, [...nodes.map((node) => node.id), ...inMaintenance.keys()]);
      for (const wave of batch) wave.fit = withVerdict(wave.fit, wave.demands, judgement);
    } catch (error) {
      if (!(error instanceof ApiError) || error.transient) throw error;
      why = error.denied
        ? 'the token may not ask the scheduler'
        : `Nomad rejected the dry run: ${clip(error.text, 200)}`;
      break;
    }
  }
  const unjudged = waves.filter((wave) => wave.fit.judgedBy === 'estimate' && wave.demands.length > 0);
  const unit = policy.strategy === 'waves' ? 'wave' : 'step';
  const message = `constraints, ports and volumes were not judged for ${count(unjudged.length, unit)}: ${why}`;
  const details = [
    `sizes, pools, datacenters and distinct_hosts were; the scheduler judges each ${unit} before it starts`,
  ];
  return unjudged.length > 0 ? [note({ code: 'room-estimated', subject: manifest.name, message, details })] : [];
}

async function jobFindings(
  { nomad, view, job }: Uses,
  situation: Situation,
  nodes: readonly NodeRef[],
): Promise<readonly Finding[]> {
  if (!job) return [];
  try {
    await job.load(nomad);
    const node = nodes.map(({ id }) => view.nodes.get(id)).find(isReady);
    if (!node) return [];
    const document = job.document({ namespace: job.namespace, jobId: `${job.idPrefix(node)}trial` }, node, STAGES);
    const tasks = document.TaskGroups.flatMap((group) => group.Tasks);
    const main = tasks.filter((task) => !task.Lifecycle || task.Lifecycle.Sidecar);
    const total = (field: string): number => sum(main, (task) => Number(task.Resources?.[field] ?? 0));
    const needs: Needs = {
      drivers: unique(tasks.flatMap((task) => task.Driver ?? [])),
      cpu: total('CPU'),
      memory: total('MemoryMB'),
    };
    await submit(document, (each) => nomad.dryRun(each)).catch((error: unknown) => {
      if (!(error instanceof ApiError) || error.transient) throw error;
      const message = `Nomad rejects the maintenance job: ${clip(error.text.replace(/\s+/g, ' '), 600)}`;
      if (!error.denied) throw badInput('job', message, 'mend the job');
    });
    return unfitNodes(situation, nodes, needs);
  } catch (error) {
    if (error instanceof Problem && !(error instanceof ApiError)) return error.findings;
    throw error;
  }
}

/** Consul hides what a token may not read, and hidden maintenance would read as none. */
async function consulFindings(
  { nomad, view, consul }: Uses,
  { manifest }: Situation,
  nodes: readonly NodeRef[],
): Promise<Finding[]> {
  if (!consul) return [];
  const [catalog, services] = await Promise.all([consul.consul.nodeNames(), consul.consul.serviceNames()]);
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
