// Whether the system jobs that a node had are back on it, and stay.
import type { Health } from '../../cluster/health';
import {
  type Allocation,
  type Group,
  groupKey,
  hasEnded,
  type Job,
  minHealthyMsOf,
  type NodeRef,
} from '../../model/cluster';
import { warning } from '../../model/finding';
import type { NodeRecord } from '../../model/node-record';
import type { Kit } from '../kit';
import { copyOn, hasPlugin, type SystemJobs } from '../workloads/system-jobs';

interface Uses extends Kit {
  readonly health: Health;
  readonly systemJobs: SystemJobs;
}

/** A copy, and since when it has been healthy without a restart. */
interface Streak {
  readonly id: string;
  readonly restarts: number;
  readonly since: number;
}

export interface CopyState {
  readonly lack?: string;
  readonly runs: boolean;
  /** It has used up its restarts, so waiting is of no use. */
  readonly failed?: boolean;
  /** When it will have proved itself, if nothing happens. */
  readonly provedAt?: number;
}

/** A copy that has restarted this often since its node was done does not stay up. */
const MOST_LATE_RESTARTS = 2;

export class SystemCopies {
  private readonly streaks = new Map<string, Streak>();
  private readonly lateRestarts = new Map<string, number>();

  constructor(private readonly use: Uses) {}

  /** By the mirror alone: whether each is the copy that has proved itself, and still runs. */
  seemWell(record: NodeRecord): boolean {
    const { view, health, systemJobs } = this.use;
    return systemJobs.expectedOn(record).every(({ job, group }) => {
      const copy = copyOn(view, record, job, group);
      if (!copy) return isRedeployed(record, job);
      const streak = this.streaks.get(keyOf(record, job, group));
      const same = streak?.id === copy.id && streak.restarts >= (copy.restarts ?? 0) && streak.since !== Infinity;
      return same && !health.byTasks(copy, group) && hasPlugin(view.nodes.get(record.id)?.facts, group) !== false;
    });
  }

  async stateOf(record: NodeRecord, job: Job, group: Group): Promise<CopyState> {
    const { view, clock } = this.use;
    const key = keyOf(record, job, group);
    const name = `its system job ${groupKey(job.key, group.name)}`;
    const before = this.streaks.get(key);
    const copy = copyOn(view, record, job, group);
    if (before && before.id !== copy?.id && !isRedeployed(record, job) && (await this.hasFailed(record, before.id))) {
      return { lack: `${name} has failed`, runs: false, failed: true };
    }
    if (!copy) return this.missing(record, job, group, name);

    const restarts = Math.max(copy.restarts ?? 0, before?.id === copy.id ? before.restarts : 0);
    const same = before?.id === copy.id && before.restarts === restarts;
    if (before?.id === copy.id && !same && record.state === 'done' && !copy.toldToRestart) {
      this.lateRestarts.set(key, (this.lateRestarts.get(key) ?? 0) + 1);
    }
    if ((this.lateRestarts.get(key) ?? 0) >= MOST_LATE_RESTARTS) {
      return { lack: `${name} keeps restarting`, runs: false, failed: true };
    }
    const why = await this.ailmentOf(copy, group);
    // On a node that an earlier process saw through, it has proved itself already, unless it has restarted.
    const first = !before && record.state === 'done' && !record.replaces && restarts === 0 ? -Infinity : clock.now();
    const since = why ? Infinity : Math.min(same ? before.since : Infinity, first);
    this.streaks.set(key, { id: copy.id, restarts, since });
    const runs = copy.clientStatus === 'running';
    if (why) return { lack: `${name} ${why}`, runs };
    const provedAt = since + minHealthyMsOf(group);
    return clock.now() >= provedAt
      ? { runs }
      : { lack: `${name} has yet to stay healthy for its min_healthy_time`, runs, provedAt };
  }

  private async ailmentOf(copy: Allocation, group: Group): Promise<string | undefined> {
    const { view, health } = this.use;
    const { state, why } = await health.of(copy, group);
    if (state !== 'healthy' && state !== 'hidden') return why;
    const serves = !group.nodePlugin || hasPlugin(await view.factsOf(copy.nodeId), group);
    return serves ? undefined : `runs, but its CSI plugin ${group.nodePlugin} is not healthy`;
  }

  private async missing(record: NodeRecord, job: Job, group: Group, name: string): Promise<CopyState> {
    const { view, reporter } = this.use;
    const [latest] = (await view.refreshAllocationsOn(record.id))
      .filter((each) => each.job === job.key && each.group === group.name)
      .sort((a, b) => b.createIndex - a.createIndex);
    if (latest?.wanted && !hasEnded(latest)) return { lack: `${name} is ${latest.clientStatus}`, runs: false };
    if (latest?.wanted && latest.clientStatus === 'failed')
      return { lack: `${name} has failed`, runs: false, failed: true };
    if (!isRedeployed(record, job)) {
      await this.use.systemJobs.evaluateAgain(job);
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

  /** Any evaluation replaces a failed copy, and would so hide it. */
  private async hasFailed({ id }: NodeRef, allocationId: string): Promise<boolean> {
    const history = await this.use.view.refreshAllocationsOn(id);
    return history.some((each) => each.id === allocationId && each.clientStatus === 'failed');
  }
}

const keyOf = ({ id }: NodeRef, job: Job, group: Group): string => `${id} ${groupKey(job.key, group.name)}`;

const isRedeployed = ({ systemIndex = Infinity }: NodeRecord, job: Job): boolean => job.specIndex > systemIndex;
