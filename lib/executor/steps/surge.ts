// Starts a group's replacements as canaries, and lets the old copies go only when those serve.
import { ApiError } from '../../clients/http';
import type { DryRun } from '../../clients/replies';
import { CHECKS_FRESH_FOR_MS } from '../../cluster/health';
import { groupOf, type Allocation, type Deployment } from '../../model/cluster';
import { unique } from '../../model/collections';
import { Problem } from '../../model/finding';
import type { SurgeRecord } from '../../model/progress';
import { count } from '../../model/words';
import { isListed, surges } from '../../planner/rules';
import { atDeadline, countMove, evict } from '../eviction';
import type { Run } from '../run';
import { isSurged, restoreJob, surgeEdit } from '../surge-edit';
import { deploymentWait } from './check';
import type { Journey } from './move';
import { describeHealth } from './settle';
import { cordonConsulMaintenance } from './shield';

const REMEDY = 'the old copy still serves; mend the job, or list it in neverSurge to move it with a gap';
const LONGEST_UNLEASED_MS = 24 * 3600_000;

/** `again`: the owner changed the job. `plain`: what is left is stopped without a surge. */
type Next = 'again' | 'plain';

export async function surge(run: Run, journey: Journey): Promise<void> {
  while (journey.remaining().length > 0 && (await attempt(run, journey)) === 'again') {
    if (run.clock.now() >= journey.deadline) return atDeadline(run, journey.key, 'its job keeps changing', REMEDY);
  }
}

async function attempt(run: Run, journey: Journey): Promise<Next> {
  const { nomad, view } = run;
  const { key, job, group } = journey;
  if (!(await waitFor(run, journey, () => unready(run, journey)))) return 'plain';
  const [document] = await Promise.all([
    view.refreshJob(job.key),
    view.refreshAllocationsOf(job.key),
    view.refreshDeployment(job.key),
    cordonConsulMaintenance(run),
  ]);
  const [current, old] = [view.job(job.key), journey.remaining()];
  const now = groupOf(current, group.name);
  if (!document || !current || current.stopped || !now || !surges(run.policy, current, now) || old.length === 0)
    return 'plain';
  if (await unready(run, journey)) return 'again';

  const { edited, ...settings } = surgeEdit(document, group.name, unique(old.map((each) => each.nodeId)), old.length);
  const trial = await nomad.dryRun(edited);
  if (trial.failures.has(group.name) && isListed(run.policy.allowUnplaced, job)) return 'plain';
  const obstacle = obstacleIn(trial, group.name, old.length);
  if (obstacle) {
    if ((await view.refreshJob(job.key))?.JobModifyIndex !== document.JobModifyIndex) return 'again';
    if (run.policy.onDeadline === 'force' && !(await waitFor(run, journey, () => obstacle))) return 'plain';
    throw Problem.of({
      code: 'cannot-surge',
      subject: key,
      message: `${key} cannot be surged: ${obstacle}`,
      remedy: REMEDY,
    });
  }

  const until = Math.min(journey.deadline, run.clock.now() + LONGEST_UNLEASED_MS);
  const unleased = run.leased ? undefined : { scope: run.scope ?? '', until };
  const record: SurgeRecord = {
    job: job.key,
    group: group.name,
    version: document.Version ?? 0,
    ...settings,
    unleased,
  };
  run.signal.throwIfAborted();
  await run.ledger.setSurge(record);
  try {
    await nomad.registerIfUnchanged(edited, document.JobModifyIndex ?? 0);
    const registered = await view.refreshJob(job.key);
    if (!isSurged(registered) || registered?.Version !== record.version + 1) return 'again';
    run.say(`surging ${key}: ${count(old.length, 'replacement')} first`);
    return await replace(run, journey, record, old);
  } finally {
    await restoreJob(run, record);
  }
}

/** Gives `false` at a deadline that forces. */
async function waitFor(
  run: Run,
  { key, job, deadline }: Journey,
  check: () => Promise<string | undefined> | string | undefined,
): Promise<boolean> {
  const late = await run.until({ subject: key, keys: [job.key], everyMs: CHECKS_FRESH_FOR_MS, deadline }, check);
  if (late) atDeadline(run, key, late, REMEDY);
  return !late;
}

/** A deployment judges every copy anew, so all must be healthy. Those on the wave that do not serve simply go. */
async function unready(run: Run, { job, group, remaining }: Journey): Promise<string | undefined> {
  if (remaining().length === 0 || run.view.job(job.key)?.stopped !== false) return undefined;
  const deployment = deploymentWait(run, job.key);
  if (deployment) return deployment;
  const surging = run.journal
    .ledgers()
    .find((ledger) => [...ledger.surges.values()].some((each) => each.job === job.key));
  if (surging) return `the run ${surging.name} is surging it`;
  const conditions = await run.health.ofGroup(job.key, group);
  const here = new Set(remaining().map((allocation) => allocation.id));
  const idle = conditions.filter(
    ({ state, allocation }) => here.has(allocation.id) && (state === 'down' || state === 'hidden'),
  );
  await evict(
    run,
    idle.map(({ allocation }) => allocation),
  );
  const leaving = run.view.allocationsOf(job.key).some((allocation) => allocation.leaving);
  if (leaving) return 'the scheduler has yet to replace a copy';
  const settled = conditions.every(
    ({ state, allocation }) => state === 'healthy' || (state === 'hidden' && !here.has(allocation.id)),
  );
  return settled ? undefined : describeHealth(run, conditions, conditions.length);
}

function obstacleIn({ failures, preempted, updates }: DryRun, group: string, canaries: number): string | undefined {
  const failure = failures.get(group);
  if (failure) return `there is no room for a second copy: ${failure}`;
  if (preempted.length > 0) return `a second copy would preempt ${preempted[0]}`;
  const exact = Object.entries(updates).every(([name, { Canary, DestructiveUpdate, Stop }]) =>
    name === group
      ? Canary === canaries && DestructiveUpdate === 0 && Stop === 0
      : Canary + DestructiveUpdate + Stop === 0,
  );
  return exact && group in updates
    ? undefined
    : 'a new version of the job would replace other copies too, as after a failed deployment';
}

async function replace(run: Run, journey: Journey, record: SurgeRecord, old: readonly Allocation[]): Promise<Next> {
  const { view } = run;
  const { key, job, group } = journey;
  const version = record.version + 1;
  const since = view.job(job.key)?.specIndex ?? 0;
  const overtaken = (): boolean => view.job(job.key)?.version !== version;
  const deployment = (): Deployment | undefined =>
    view.deployment(job.key)?.jobVersion === version ? view.deployment(job.key) : undefined;
  const oldIds = new Set(old.map((allocation) => allocation.id));
  let promoted = false;
  let refusal: string | undefined;

  const inTime = await waitFor(run, journey, async () => {
    const ours = deployment();
    const serving = journey.remaining().filter(({ id }) => oldIds.has(id));
    if (overtaken() || (serving.length === 0 && ours?.active === false)) return undefined;
    if (!ours) return 'the scheduler has yet to place its replacements';
    if (!ours.active && !promoted) {
      const message = `the replacement of ${key} did not become healthy: ${ours.description}`;
      throw Problem.of({ code: 'surge-failed', subject: key, message, remedy: REMEDY });
    }
    if (promoted || serving.length === 0) return ours.active ? 'its replacements are taking over' : undefined;
    const canaries = (await run.health.ofGroup(job.key, group)).filter(
      ({ allocation }) => allocation.createIndex > since && allocation.canary,
    );
    if (canaries.filter(({ state, allocation }) => state === 'healthy' && allocation.verdict).length < old.length) {
      return describeHealth(run, canaries, old.length, 'replacement');
    }
    run.signal.throwIfAborted();
    try {
      await run.nomad.promote(ours.id, job.namespace);
      promoted = true;
    } catch (error) {
      // Nomad refuses while any canary is not healthy by its own account, and once the deployment is over.
      if (!(error instanceof ApiError) || error.denied) throw error;
      refusal = error.text;
    }
    return promoted ? 'its replacements are taking over' : `Nomad has not promoted its replacements: ${refusal}`;
  });
  const left = new Set(journey.remaining().map((allocation) => allocation.id));
  for (const allocation of old) if (!left.has(allocation.id)) countMove(run, allocation);
  if (overtaken() && left.size > 0) run.say(`somebody has changed ${job.key}; their change stands`);
  return inTime ? 'again' : 'plain';
}
