// The plan: the planner's draft, judged by Nomad's scheduler as far as the token and the size allow.
import { ApiError } from '../clients/http';
import { dryRun, type Judgement } from '../cluster/dry-run';
import { isBatch, isReady, type Demand, type NodeRef } from '../model/cluster';
import { sum, unique } from '../model/collections';
import { badInput, note, Problem, warning, type Finding } from '../model/finding';
import type { Plan } from '../model/plan';
import { isOut, STAGES } from '../model/progress';
import { clip, count, formatDuration, some } from '../model/words';
import { draftWaves, planOf, type Draft } from '../planner/plan';
import { demandsOn, type Fit } from '../planner/room';
import type { Needs } from '../planner/situation';
import { unfitNodes } from '../planner/standing';
import { triage } from '../planner/triage';
import { describeWindow, isOpen } from '../planner/window';
import { consulFindings } from './access';
import { loadJobspec } from './jobspec';
import { submit } from './parked-job';
import { jobFor } from './parking';
import type { Run } from './run';
import { missingCapacity, readTopology } from './survey';

/** A plan must not keep the servers' schedulers busy for long. */
const MOST_WAVES_JUDGED = 24;
const MOST_ALLOCATIONS_JUDGED = 2000;

/** `loadWork` is called only if a node is left to do. */
export async function forecast(run: Run, loadWork: () => Promise<unknown>): Promise<Plan> {
  const sorted = triage(run.situation);
  const nodes = [...sorted.resumed, ...sorted.queue];
  run.groupSize = sorted.groupSize;
  if (nodes.length === 0) return planOf(run.situation, sorted, draftWaves(run.situation, sorted), { findings: [] });

  await Promise.all([loadWork(), readTopology(run)]);
  await run.view.loadJobsOn(nodes);
  const draft = draftWaves(run.situation, sorted);
  const findings = [
    ...(await jobFindings(run, nodes)),
    ...(await consulFindings(run, nodes)),
    ...(await askScheduler(run, draft)),
    ...delays(run, nodes, draft),
  ];
  const missing = await missingCapacity(run);
  if (missing)
    findings.push(
      note({ code: 'waits-for-capacity', subject: 'waitFor', message: `it first waits for new capacity: ${missing}` }),
    );
  const resuming = sorted.resumed.some((node) => isOut(run.record(node)));
  const roomMayCome =
    missing || resuming ? 'room is checked again before each wave, which halts without it' : undefined;
  return planOf(run.situation, sorted, draft, { findings, roomMayCome });
}

/** The scheduler is trusted over the estimate, unless it saw the work only in parts. */
export function withVerdict(fit: Fit, demands: readonly Demand[], { shortfalls, whole }: Judgement): Fit {
  const agreed = demands.flatMap(({ key }): [string, string][] => {
    const estimate = fit.shortfalls.get(key);
    const why = shortfalls.has(key) ? (estimate ?? shortfalls.get(key)) : whole ? undefined : estimate;
    return why ? [[key, why]] : [];
  });
  // The two may leave out different jobs of those that compete.
  return { ...fit, shortfalls: new Map(agreed), judgedBy: 'scheduler' };
}

async function askScheduler(run: Run, { waves }: Draft): Promise<Finding[]> {
  const { policy, view, manifest } = run;
  if (policy.force || policy.grace === Infinity) return [];
  const batches = manifest.kind === 'drain' ? [waves] : waves.map((wave) => [wave]);
  const closedForNow = [...view.nodes.keys()].some((id) => {
    const own = run.ledger.nodes.get(id)?.hold;
    return (
      own === 'waiting' ||
      (own === 'wave' && manifest.kind === 'maintenance') ||
      run.situation.claimsOn(id).some((claim) => claim.temporary)
    );
  });
  let why = closedForNow ? 'a run holds nodes that will be open by then' : 'the run is too large to try it all now';
  let allocations = 0;
  for (const batch of closedForNow ? [] : batches.slice(0, MOST_WAVES_JUDGED)) {
    const nodes = batch.flatMap((wave) => wave.nodes);
    const demands = demandsOn(view, policy, nodes);
    allocations += sum(demands, (demand) => demand.allocations.length);
    if (allocations > MOST_ALLOCATIONS_JUDGED) break;
    try {
      const judgement = await dryRun(run.nomad, view, demands, [
        ...nodes.map((node) => node.id),
        ...run.inMaintenance.keys(),
      ]);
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
  const message = `constraints, ports and volumes were not judged for ${count(unjudged.length, 'wave')}: ${why}`;
  const details = [
    'sizes, pools, datacenters and distinct_hosts were; the scheduler judges each wave before it starts',
  ];
  return unjudged.length > 0 ? [note({ code: 'room-estimated', subject: run.name, message, details })] : [];
}

async function jobFindings(run: Run, nodes: readonly NodeRef[]): Promise<readonly Finding[]> {
  if (run.manifest.kind === 'drain') return [];
  try {
    run.jobspec = await loadJobspec(run.nomad, run.manifest.job);
    const node = nodes.map(({ id }) => run.view.nodes.get(id)).find(isReady);
    if (!node) return [];
    const job = jobFor(run, node, STAGES);
    const tasks = job.TaskGroups.flatMap((group) => group.Tasks);
    const main = tasks.filter((task) => !task.Lifecycle || task.Lifecycle.Sidecar);
    const total = (field: string): number => sum(main, (task) => Number(task.Resources?.[field] ?? 0));
    const needs: Needs = {
      drivers: unique(tasks.flatMap((task) => task.Driver ?? [])),
      cpu: total('CPU'),
      memory: total('MemoryMB'),
    };
    await submit(job, (each) => run.nomad.dryRun(each)).catch((error: unknown) => {
      if (!(error instanceof ApiError) || error.transient) throw error;
      const message = `Nomad rejects the maintenance job: ${clip(error.text.replace(/\s+/g, ' '), 600)}`;
      if (!error.denied) throw badInput('job', message, 'mend the job');
    });
    return unfitNodes(run.situation, nodes, needs);
  } catch (error) {
    if (error instanceof Problem && !(error instanceof ApiError)) return error.findings;
    throw error;
  }
}

/** What the run will wait for, or cannot see. */
function delays(run: Run, nodes: readonly NodeRef[], { waves }: Draft): Finding[] {
  const { policy, view, name: subject } = run;
  const findings: Finding[] = [];
  const list = (code: string, jobs: string[], word: (shown: string) => string, remedy?: string): void => {
    if (jobs.length > 0)
      findings.push((remedy ? warning : note)({ code, subject, message: word(some(unique(jobs))), remedy }));
  };
  if (policy.window && !isOpen(policy.window, run.clock.now())) {
    findings.push(
      note({
        code: 'window-closed',
        subject,
        message: `the window is closed now; waves start ${describeWindow(policy.window)}`,
      }),
    );
  }
  if (policy.force) return findings;
  const demands = waves.flatMap((wave) => wave.demands);
  const limit =
    policy.deadline === Infinity ? '' : `, for up to ${formatDuration(policy.grace + policy.deadline)} in each wave`;
  const batch = nodes.flatMap(({ id }) => view.allocationsOn(id)).filter(isBatch);
  list(
    'batch-work',
    batch.map((each) => each.job),
    (jobs) => `it waits for the batch work of ${jobs} to finish${limit}`,
  );
  const deploying = demands.filter(({ job }) => view.deployment(job.key)?.active);
  list(
    'deployment',
    deploying.map(({ job }) => job.key),
    (jobs) => `it waits for the deployment of ${jobs} to end${limit}`,
  );
  const unseen = run.consul ? [] : demands.filter(({ group }) => group.checks.consul);
  list(
    'consul-unseen',
    unseen.map(({ job }) => job.key),
    (jobs) => `the Consul checks of ${jobs} are known only from when each copy started`,
    'set CONSUL_HTTP_ADDR to have them read live',
  );
  return findings;
}
