import { ignoring } from '../../clients/http';
import { dryRun } from '../../cluster/dry-run';
import type { Demand, NodeRef } from '../../model/cluster';
import { unique } from '../../model/collections';
import { isRefusal, Problem } from '../../model/finding';
import { fewestOpen } from '../../planner/cordon';
import { findingsOn, methodOf } from '../../planner/moves';
import { demandsOn, type Fit } from '../../planner/room';
import { isListed } from '../../planner/rules';
import { changesSinceReview } from '../../planner/standing';
import { atDeadline } from '../eviction';
import { withVerdict } from '../forecast';
import type { Run, Wave } from '../run';
import { cordonConsulMaintenance } from './shield';

/** Work that has just been stopped elsewhere holds its room for a moment. */
const ROOM_PATIENCE_MS = 5000;

/** On fresh state: nobody is deploying the wave's jobs, and there is room for them. */
export async function check(run: Run, wave: Wave): Promise<void> {
  const { policy, view } = run;
  const nodes = run.emptying(wave);
  if (nodes.length === 0) return;
  run.step('check', nodes);
  await view.loadJobsOn(nodes);
  if (policy.force || policy.grace === Infinity) return run.waiting.arrange(wave.waiting, nodes);
  await awaitDeployments(run, demandsOn(view, policy, nodes));

  let problem: Problem | undefined;
  await run.until({ subject: 'room', everyMs: 1000, deadline: run.clock.now() + ROOM_PATIENCE_MS }, async () => {
    await view.loadJobsOn(nodes);
    const demands = demandsOn(view, policy, nodes);
    if (demands.length > 0) await cordonConsulMaintenance(run);
    const fit = await makeRoom(run, wave, nodes, demands);
    const findings = findingsOn(run.situation, demands, fit, 'this wave');
    const refusals = [...findings, ...changesSinceReview(run.situation, findings)].filter(isRefusal);
    wave.short.clear();
    for (const demand of demands) if (methodOf(policy, demand, fit) === 'short') wave.short.add(demand.key);
    problem = refusals.length > 0 ? new Problem(refusals) : undefined;
    return fit.shortfalls.size > 0 ? refusals[0]?.message : undefined;
  });
  if (problem) throw problem;
}

export function deploymentWait({ view }: Run, job: string): string | undefined {
  const deployment = view.deployment(job);
  return deployment?.active
    ? `its deployment ${deployment.id.slice(0, 8)} is ${deployment.status}: ${deployment.description}`
    : undefined;
}

async function awaitDeployments(run: Run, demands: readonly Demand[]): Promise<void> {
  const deadline = run.clock.now() + run.policy.deadline;
  const jobs = demands.filter(({ job }) => !isListed(run.policy.ignoreUnhealthy, job)).map(({ job }) => job.key);
  await run.together(unique(jobs), async (job) => {
    const late = await run.until({ subject: job, keys: [job], deadline }, () => deploymentWait(run, job));
    if (late) atDeadline(run, job, late, 'promote or fail that deployment, then run it again');
  });
}

/** Cordons as many of the waiting nodes as the wave can do without, and has the scheduler judge the result. */
async function makeRoom(run: Run, wave: Wave, nodes: readonly NodeRef[], demands: readonly Demand[]): Promise<Fit> {
  const waiting = run.waiting.active ? wave.waiting : [];
  const estimate = fewestOpen(run.situation, demands, nodes, waiting);
  for (let { open } = estimate; ; open = Math.min(waiting.length, open * 2 + 1)) {
    await run.waiting.arrange(waiting.slice(0, waiting.length - open), nodes);
    const closed = [...nodes.map((node) => node.id), ...run.inMaintenance.keys()];
    const excused = ignoring((error) => error.denied && run.options.urgent === true);
    const judgement = await dryRun(run.nomad, run.view, demands, closed).catch(excused);
    const fit = judgement ? withVerdict(estimate.fit, demands, judgement) : estimate.fit;
    if (open === waiting.length || [...fit.shortfalls.keys()].every((key) => run.expectedShort.has(key))) return fit;
  }
}
