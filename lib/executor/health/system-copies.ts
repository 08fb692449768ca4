// Whether the system jobs that a node had are back on it, and stay.
import type { Health } from '../../cluster/health';
import {
  type Allocation,
  type Crash,
  type Group,
  groupKey,
  hasEnded,
  isSystem,
  type Job,
  type JobGroup,
  minHealthyMsOf,
  type NodeRef,
} from '../../model/cluster';
import { canBeOutlived, isUsual, stayMsAfter } from '../../model/crashes';
import { warning } from '../../model/finding';
import type { NodeRecord } from '../../model/node-record';
import { formatDuration } from '../../model/words';
import type { Kit } from '../kit';
import { copyOn, type Expected, hasPlugin, type SystemJobs } from '../workloads/system-jobs';

interface Uses extends Kit {
  readonly health: Health;
  readonly systemJobs: SystemJobs;
}

/** A copy, and since when it has been healthy without a restart. */
interface Streak {
  readonly id: string;
  readonly restarts: number;
  readonly since: number;
  /** When the last crash was that has been looked at. */
  readonly crashedAt: number;
  /** How often it has crashed since its node was done. */
  readonly lateCrashes: number;
  /** It has used up its restarts in its usual way, which is none of the node's doing. */
  readonly spent?: boolean;
}

export interface CopyState {
  readonly lack?: string;
  readonly runs: boolean;
  /** It has used up its restarts, so waiting is of no use. */
  readonly failed?: boolean;
  /** When it will have proved itself, if nothing happens. */
  readonly provedAt?: number;
}

/** A copy that has crashed this often since its node was done does not stay up. */
const MOST_LATE_CRASHES = 2;

export class SystemCopies {
  /** By node, and then by group. */
  private readonly streaks = new Map<string, Map<string, Streak>>();
  /** When a script last ended on each node, and the copies that ran beside it. */
  private readonly scripts = new Map<string, { readonly at: number; readonly beside: readonly string[] }>();

  constructor(private readonly use: Uses) {}

  /** After a script: what their checks said before it is no evidence. */
  doubtChecks({ id }: NodeRef): void {
    const { view, clock } = this.use;
    const running = view.allocationsOn(id).filter((each) => isSystem(each) && each.clientStatus === 'running');
    if (running.length > 0) this.scripts.set(id, { at: clock.now(), beside: running.map((each) => each.id) });
  }

  /** Nor is the time for which they were healthy. */
  startOver(node: NodeRef): void {
    this.streaks.delete(node.id);
    this.doubtChecks(node);
  }

  /** By the mirror alone: whether each is the copy that has proved itself, and still runs. */
  seemWell(record: NodeRecord): boolean {
    const { view, health, systemJobs } = this.use;
    return systemJobs.expectedOn(record).every(({ job, group }) => {
      const copy = copyOn(view, record, job, group);
      const streak = this.streakOf(record, { job, group });
      if (!copy) return streak?.spent ?? isRedeployed(record, job);
      const same = streak?.id === copy.id && streak.restarts >= (copy.restarts ?? 0) && streak.since !== Infinity;
      return same && !health.byTasks(copy, group) && hasPlugin(view.nodes.get(record.id)?.facts, group) !== false;
    });
  }

  async stateOf(record: NodeRecord, expected: Expected): Promise<CopyState> {
    const { view, clock } = this.use;
    const { job, group, lifeMs } = expected;
    const name = nameOf(expected);
    const failed = await this.failedBefore(record, expected);
    if (failed) return this.failure(record, expected, failed);
    const copy = copyOn(view, record, job, group);
    if (!copy) return this.missing(record, expected);

    const known = this.streakOf(record, expected);
    const before = known?.id === copy.id ? known : undefined;
    const isDone = record.state === 'done';
    const crashedAt = before?.crashedAt ?? (isDone ? record.endedAt : undefined) ?? record.startedAt ?? Infinity;
    const fresh = (copy.crashes ?? []).filter(({ at }) => at > crashedAt);
    const crashes = fresh.filter((each) => !isUsual(each, lifeMs));
    // Those from before this process count as one, if the copy can still show that they are over.
    const counted = !known && crashes.every(canBeOutlived) ? crashes.slice(-1) : crashes;
    const lateCrashes = (known?.lateCrashes ?? 0) + (isDone ? counted.length : 0);
    const stayMs = await this.noteCrashes(record, crashes);
    const restarts = Math.max(copy.restarts ?? 0, before?.restarts ?? 0);
    // A whole run of the usual length is all that such a copy can show.
    const asUsual = fresh.length > 0 && crashes.length === 0;
    // On a node that an earlier process saw through, it has proved itself already, unless it has restarted.
    const trusted = !known && isDone && record.endedAt !== undefined && !stayMs && restarts === 0;
    const since = asUsual || trusted ? -Infinity : before?.restarts === restarts ? before.since : Infinity;
    const streak = { id: copy.id, restarts, since, crashedAt: fresh.at(-1)?.at ?? crashedAt, lateCrashes };
    this.setStreak(record, expected, streak);
    if (lateCrashes >= MOST_LATE_CRASHES) return { lack: `${name} keeps restarting`, runs: false, failed: true };

    const isBetweenRuns = since === -Infinity && copy.restarting && isUsual(copy.crashes?.at(-1), lifeMs);
    if (isBetweenRuns) return { runs: true };
    const why = await this.ailmentOf(copy, group);
    streak.since = why ? Infinity : Math.min(since, clock.now());
    const runs = copy.clientStatus === 'running';
    if (why) return { lack: `${name} ${why}`, runs };

    const script = this.scripts.get(record.id);
    const checkedAt = script?.beside.includes(copy.id) ? script.at + (group.checkLagMs ?? 0) : -Infinity;
    const stayedAt = streak.since + Math.max(minHealthyMsOf(group), stayMs);
    const provedAt = Math.max(stayedAt, checkedAt);
    if (clock.now() >= provedAt) return { runs };
    if (clock.now() >= stayedAt) return { lack: `${name} has yet to be checked again`, runs, provedAt };
    const span = stayMs > minHealthyMsOf(group) ? `${formatDuration(stayMs)}, after a crash` : 'its min_healthy_time';
    return { lack: `${name} has yet to stay healthy for ${span}`, runs, provedAt };
  }

  private streakOf({ id }: NodeRef, { job, group }: JobGroup): Streak | undefined {
    return this.streaks.get(id)?.get(groupKey(job.key, group.name));
  }

  private setStreak({ id }: NodeRef, { job, group }: JobGroup, streak: Streak): void {
    this.streaks.set(
      id,
      (this.streaks.get(id) ?? new Map<string, Streak>()).set(groupKey(job.key, group.name), streak),
    );
  }

  /** Recorded at once, so that no later process trusts a copy that has yet to outlive them. Gives for how long. */
  private async noteCrashes(record: NodeRecord, crashes: readonly Crash[]): Promise<number> {
    const { startedAt = Infinity } = record;
    const { stayMs: known = 0 } = this.use.records.of(record) ?? record;
    // A run that began before the node's turn was cut short by that, and says nothing of the next.
    const stayMs = stayMsAfter(crashes.filter(({ at, lastedMs }) => at - lastedMs >= startedAt));
    if (stayMs <= known) return known;
    await this.use.records.update(record, (now) =>
      now.systemJobs ? { ...now, stayMs: Math.max(stayMs, now.stayMs ?? 0) } : now,
    );
    return stayMs;
  }

  private async failure(record: NodeRecord, expected: Expected, copy: Allocation): Promise<CopyState> {
    await this.noteCrashes(record, copy.crashes ?? []);
    return { lack: `${nameOf(expected)} has failed`, runs: false, failed: true };
  }

  /** Any evaluation replaces a failed copy, and would so hide it. It may have failed while no process was looking. */
  private async failedBefore(record: NodeRecord, expected: Expected): Promise<Allocation | undefined> {
    const { view, systemJobs } = this.use;
    const { job, group, lifeMs } = expected;
    const isHarm = (copy: Allocation): boolean =>
      copy.clientStatus === 'failed' && !isRedeployed(record, job) && !isUsual(copy.crashes?.at(-1), lifeMs);
    const streak = this.streakOf(record, expected);
    if (streak) {
      if (streak.spent || streak.id === copyOn(view, record, job, group)?.id) return undefined;
      return (await view.refreshAllocationsOn(record.id)).find((each) => each.id === streak.id && isHarm(each));
    }
    const isNews = ({ at }: Crash): boolean => record.state !== 'done' || at > (record.endedAt ?? Infinity);
    const past = ((await systemJobs.pastOf(job.key)).get(record.id) ?? []).filter(
      (each) => each.group === group.name && isHarm(each),
    );
    // A person may have mended that since, which the next copy shows by outliving them, if there is time for that.
    await this.noteCrashes(record, past.flatMap((each) => each.crashes ?? []).filter(isNews));
    const binds = (crash: Crash): boolean => record.state === 'done' && isNews(crash) && !canBeOutlived(crash);
    return past.find((each) => each.crashes?.slice(-1).some(binds));
  }

  private async ailmentOf(copy: Allocation, group: Group): Promise<string | undefined> {
    const { view, health } = this.use;
    const { state, why } = await health.of(copy, group);
    if (state !== 'healthy' && state !== 'hidden') return why;
    const serves = !group.nodePlugin || hasPlugin(await view.factsOf(copy.nodeId), group);
    return serves ? undefined : `runs, but its CSI plugin ${group.nodePlugin} is not healthy`;
  }

  private async missing(record: NodeRecord, expected: Expected): Promise<CopyState> {
    const { view, reporter, systemJobs } = this.use;
    const { job, group, lifeMs } = expected;
    const name = nameOf(expected);
    const [latest] = (await view.refreshAllocationsOn(record.id))
      .filter((each) => each.job === job.key && each.group === group.name)
      .sort((a, b) => b.createIndex - a.createIndex);
    if (latest?.wanted && !hasEnded(latest)) return { lack: `${name} is ${latest.clientStatus}`, runs: false };
    if (latest?.wanted && latest.clientStatus === 'failed') {
      if (!isUsual(latest.crashes?.at(-1), lifeMs)) return this.failure(record, expected, latest);
      const spent = { id: latest.id, restarts: 0, since: -Infinity, crashedAt: Infinity, lateCrashes: 0, spent: true };
      this.setStreak(record, expected, spent);
      return { runs: true };
    }
    if (!isRedeployed(record, job)) {
      await systemJobs.evaluateAgain(job);
      return {
        lack: `${name} is not placed on it, for lack of room or since its constraints no longer match`,
        runs: false,
      };
    }
    const subject = `${groupKey(job.key, group.name)} on ${record.name}`;
    const message = `the scheduler did not place ${subject} again, and its owner has changed the job since`;
    reporter.addFinding(warning({ code: 'system-job-gone', subject, message }));
    return { runs: true };
  }
}

const nameOf = ({ job, group }: JobGroup): string => `its system job ${groupKey(job.key, group.name)}`;

const isRedeployed = ({ systemIndex = Infinity }: NodeRecord, job: Job): boolean => job.specIndex > systemIndex;
