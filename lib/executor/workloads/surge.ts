// Starts a group's replacements as canaries, and lets the old copies go only when those serve.
import { uniq } from 'es-toolkit';
import { ApiError } from '../../clients/http';
import type { JobDocument } from '../../clients/job-document';
import type { Condition, Health } from '../../cluster/health';
import { CHECKS_FRESH_FOR_MS } from '../../cluster/live-checks';
import { type Allocation, type Demand, type Deployment, groupOf } from '../../model/cluster';
import { Problem } from '../../model/finding';
import type { SurgeRecord } from '../../model/progress';
import { count } from '../../model/words';
import { mayRunShort, termsFor } from '../../planner/owners';
import { surges } from '../../planner/surging';
import { deploymentInTheWay, hasStalled } from '../../planner/versions';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import type { RunKit } from '../kit';
import { stalledJobs } from '../stalled-jobs';
import { requireSeen } from '../unseen-checks';
import { haltUnlessForcing, type Missing } from '../waits';
import type { Consents } from './consents';
import type { Evictions } from './evictions';
import type { GapLimits } from './gap-limits';
import type { HealthTargets } from './health-targets';
import { describeHealth } from './pacing';
import {
  deploymentObstacle,
  isSurged,
  judgedBeside,
  obstacleIn,
  rejectionIn,
  replacesOthers,
  restoreJob,
  surgeEdit,
  surgeIsInDoubt,
} from './surge-edit';

interface Uses extends RunKit {
  readonly health: Health;
  readonly waiting: WaitingNodes;
  readonly evictions: Evictions;
  readonly targets: HealthTargets;
  readonly consents: Consents;
  readonly gapLimits: GapLimits;
  /** Closes the nodes on which a replacement would be of no use. */
  readonly beforeStopping: () => Promise<void>;
}

/** One group's way off some nodes. */
export interface Relocation extends Demand {
  /** Its allocations that are still to be stopped. */
  readonly remaining: () => Allocation[];
  readonly deadline: number;
}

const REMEDY = 'the old copy still serves; mend the job, or list it in neverSurge to move it with a gap';
const PLACED_WITHIN_MS = 10_000;

/** `again`: the owner changed the job. `plain`: what is left is stopped without a surge. */
type Next = 'again' | 'plain';

export class Surges {
  /** A job carries the edit of one group at a time. */
  private readonly editing = new Set<string>();

  constructor(private readonly use: Uses) {}

  isEditing(job: string): boolean {
    return this.editing.has(job);
  }

  async surge(relocation: Relocation): Promise<void> {
    const { clock, terms } = this.use;
    while (relocation.remaining().length > 0 && (await this.attempt(relocation)) === 'again') {
      if (clock.now() >= relocation.deadline)
        return haltUnlessForcing(terms.policy, relocation.key, 'its job keeps changing', REMEDY);
    }
  }

  private async attempt(relocation: Relocation): Promise<Next> {
    const { view, terms, clock, journal, claims, waits } = this.use;
    const { job, group } = relocation;
    let givesWay = false;
    const free = async (): Promise<string | undefined> => {
      const why = await this.unready(relocation, () => (givesWay = this.mayGoPlain(relocation)));
      if (givesWay) return undefined;
      return why ?? (this.isEditing(job.key) ? 'another of its groups is being surged' : undefined);
    };
    if (!(await this.waitFor(relocation, free)) || givesWay) return 'plain';
    if (this.isEditing(job.key)) return 'again';
    this.editing.add(job.key);
    const rival = await claims.take('move', job.key);
    try {
      if (rival)
        return await clock.sleep(CHECKS_FRESH_FOR_MS * (0.5 + clock.random()), waits.signal).then(() => 'again');
      const [document] = await Promise.all([
        view.refreshJob(job.key),
        view.refreshAllocationsOf(job.key),
        view.refreshDeployment(job.key),
        journal.refresh(),
        this.use.beforeStopping(),
      ]);
      const [current, old] = [view.job(job.key), relocation.remaining()];
      const now = groupOf(current, group.name);
      if (!document || !current || current.stopped || !now || old.length === 0) return 'plain';
      // Promoting would put a version into service that its owner has not, and the plain move knows what to do then.
      const failed = view.deployment(job.key)?.status === 'failed';
      if (!surges(terms.policy, current, now) || failed) return 'plain';
      // The copies are also behind for a moment after our own last edit.
      if (hasStalled(view, current)) return (await stalledJobs(this.use, [current])).length > 0 ? 'plain' : 'again';
      return (await this.unready(relocation)) ? 'again' : await this.edit(relocation, document, old);
    } finally {
      this.editing.delete(job.key);
      if (!rival) claims.drop('move', [job.key]);
    }
  }

  private async edit(relocation: Relocation, document: JobDocument, old: readonly Allocation[]): Promise<Next> {
    const { nomad, view, terms, records, reporter, waits, waiting } = this.use;
    const { key, job, group } = relocation;
    const { edited, ...settings } = surgeEdit(document, group.name, uniq(old.map((each) => each.nodeId)), old.length);
    // The way back registers the owner's version, so Nomad must accept that too.
    const trial = await nomad
      .dryRun(document)
      .then(() => nomad.dryRun(edited))
      .catch(rejectionIn);
    const isRejected = typeof trial === 'string';
    if (!isRejected && trial.failures.has(group.name) && mayRunShort(terms.policy, job, group)) return 'plain';
    const obstacle = isRejected ? trial : obstacleIn(trial, group.name, old.length);
    if (obstacle) {
      if ((await view.refreshJob(job.key))?.JobModifyIndex !== document.JobModifyIndex) return 'again';
      if ((isRejected || replacesOthers(trial, group.name)) && this.mayGoPlain(relocation)) return 'plain';
      if (surgeIsInDoubt(group) && group.count > 1) return 'plain';
      if (terms.policy.onDeadline === 'force' && !(await this.waitFor(relocation, () => obstacle))) return 'plain';
      const message = `${key} cannot be surged: ${obstacle}`;
      throw Problem.of({ code: 'cannot-surge', subject: key, message, remedy: REMEDY });
    }

    const record = { job: job.key, group: group.name, version: document.Version ?? 0, ...settings, scope: terms.scope };
    waits.signal.throwIfAborted();
    await records.setSurge(record);
    try {
      if (!(await waiting.whileClosed(() => this.register(edited, record)))) return 'again';
      reporter.say(`surging ${key}: ${count(old.length, 'replacement')} first`);
      return await this.replace(relocation, record, old);
    } finally {
      await restoreJob(this.use, records, record);
    }
  }

  /** Whether it can move without a surge, and with no gap beyond those that the plan showed. */
  private mayGoPlain({ group, remaining }: Relocation): boolean {
    const isPlanned = (copy: Allocation): boolean => group.count > 1 || !this.use.gapLimits.refusal(copy);
    return group.maxParallel > 0 && remaining().every(isPlanned);
  }

  /** Gives whether the edit stands. It returns when the scheduler has placed the canaries. */
  private async register(edited: JobDocument, { job, version }: SurgeRecord): Promise<boolean> {
    const { nomad, view, clock, waits } = this.use;
    await nomad.registerIfUnchanged(edited, edited.JobModifyIndex ?? 0);
    const registered = await view.refreshJob(job);
    if (!isSurged(registered) || registered?.Version !== version + 1) return false;
    const wait = { subject: job, keys: [job], deadline: clock.now() + PLACED_WITHIN_MS, quiet: true };
    await waits.until(wait, () =>
      (view.deployment(job)?.jobVersion ?? -1) > version
        ? undefined
        : 'the scheduler has yet to place its replacements',
    );
    return true;
  }

  /** Gives `false` at a deadline that forces. */
  private async waitFor({ key, job, deadline, remaining }: Relocation, check: Missing): Promise<boolean> {
    const { waits, terms } = this.use;
    const late = await waits.until({ subject: key, keys: [job.key], everyMs: CHECKS_FRESH_FOR_MS, deadline }, check);
    if (late) haltUnlessForcing(terms.policy, key, late, this.use.consents.remedyFor(remaining()) ?? REMEDY);
    return !late;
  }

  /** A deployment judges every copy anew, so all must be healthy. Those that leave and do not serve simply go. */
  private async unready(
    { job: { key }, group, remaining, deadline }: Relocation,
    onLasting?: () => void,
  ): Promise<string | undefined> {
    const { terms, view, health, journal, waiting, evictions, targets } = this.use;
    const job = view.job(key);
    if (remaining().length === 0 || !job || job.stopped) return undefined;
    const deployment = deploymentInTheWay(view, terms.policy, job.key);
    if (deployment) return deployment;
    const surging = journal.runSurging(job.key);
    if (surging) return `the run ${surging.name} is surging it`;
    const sibling = job.groups.find(
      ({ name }) => name !== group.name && targets.isRecovering({ job: job.key, group: name }),
    );
    if (sibling) return `its group "${sibling.name}" is still recovering`;
    await requireSeen(this.use, health.checks, [{ job, group: groupOf(job, group.name) ?? group }]);
    const conditions = await health.ofGroup(job.key, group);
    const here = new Set(remaining().map((allocation) => allocation.id));
    const idle = conditions.filter(
      ({ state, allocation }) => here.has(allocation.id) && (state === 'down' || state === 'hidden'),
    );
    const going = idle.map(({ allocation }) => allocation);
    const refused = await this.use.consents.clear(going, deadline);
    if (refused) return refused;
    if (going.length > 0)
      await waiting.whileClosed(async () => this.use.consents.mayStillStop(going) && evictions.evict(going));
    if (view.allocationsOf(job.key).some((each) => each.leaving)) return 'the scheduler has yet to replace a copy';
    if (going.length > 0) return 'a copy that does not serve is being replaced';
    const lasting = await deploymentObstacle(view, health, { job, group });
    if (lasting) onLasting?.();
    if (lasting) return lasting;
    const beside = await Promise.all(judgedBeside({ job, group }).map((each) => health.ofGroup(job.key, each)));
    const all = [...conditions, ...beside.flat()];
    // The surge's own deployment judges a copy that Nomad never has.
    const isSettled = ({ state, unjudged }: Condition): boolean =>
      state === 'healthy' || state === 'hidden' || unjudged === true;
    return all.every(isSettled)
      ? undefined
      : describeHealth(view, { job, group }, { conditions: all, alsoHealthy: 0 }, all.length);
  }

  private async replace(relocation: Relocation, record: SurgeRecord, old: readonly Allocation[]): Promise<Next> {
    const { view, health, reporter, evictions } = this.use;
    const { key, job, group } = relocation;
    const version = record.version + 1;
    const since = view.job(job.key)?.specIndex ?? 0;
    const overtaken = (): boolean => view.job(job.key)?.version !== version;
    const deployment = (): Deployment | undefined =>
      view.deployment(job.key)?.jobVersion === version ? view.deployment(job.key) : undefined;
    const oldIds = new Set(old.map((allocation) => allocation.id));
    let promoted = false;

    const inTime = await this.waitFor(relocation, async () => {
      const ours = deployment();
      const serving = relocation.remaining().filter(({ id }) => oldIds.has(id));
      if (overtaken() || (serving.length === 0 && !ours?.active)) return undefined;
      if (!ours) return 'the scheduler has yet to place its replacements';
      if (!ours.active && !promoted) {
        const message = `the replacement of ${key} did not become healthy: ${ours.description}`;
        throw Problem.of({ code: 'surge-failed', subject: key, message, remedy: REMEDY });
      }
      if (promoted || serving.length === 0) return ours.active ? 'its replacements are taking over' : undefined;
      const canaries = (await health.ofGroup(job.key, group)).filter(
        ({ allocation }) => allocation.createIndex > since && allocation.canary,
      );
      if (
        canaries.filter(({ state, allocation }) => state === 'healthy' && allocation.startedHealthy).length < old.length
      ) {
        return describeHealth(view, relocation, { conditions: canaries, alsoHealthy: 0 }, old.length, 'replacement');
      }
      // Promoting stops the old copies. Their owner may take long, so the replacements are judged again afterwards.
      const { consents } = this.use;
      consents.checkWindows(serving);
      if (termsFor(this.use.policy, job, group)?.actions.length && !serving.every((copy) => consents.isCleared(copy)))
        return (await consents.clear(serving, relocation.deadline)) ?? 'its replacements are taking over';
      const refusal = await this.promote(ours, job.namespace);
      promoted = refusal === undefined;
      return promoted ? 'its replacements are taking over' : `Nomad has not promoted its replacements: ${refusal}`;
    });
    const left = new Set(relocation.remaining().map((allocation) => allocation.id));
    for (const allocation of old) if (!left.has(allocation.id)) evictions.countMove(allocation);
    if (overtaken() && left.size > 0) reporter.say(`somebody has changed ${job.key}; their change stands`);
    return inTime ? 'again' : 'plain';
  }

  /** Nomad refuses while any canary is not healthy by its own account, and once the deployment is over. */
  private async promote({ id }: Deployment, namespace: string): Promise<string | undefined> {
    this.use.waits.signal.throwIfAborted();
    try {
      await this.use.nomad.promote(id, namespace);
      return undefined;
    } catch (error) {
      if (!(error instanceof ApiError) || error.denied) throw error;
      return error.text;
    }
  }
}
