// System jobs stop with a node, and must be back and healthy before it counts as done.
import { ignoring } from '../../clients/http';
import type { Nomad } from '../../clients/nomad';
import { CHECKS_FRESH_FOR_MS, type Health } from '../../cluster/health';
import type { View } from '../../cluster/view';
import type { RunRecords } from '../../journal/run-records';
import { allOf, eachAtOnce } from '../../model/async';
import type { Batching } from '../../model/batching';
import type { Clock } from '../../model/clock';
import {
  groupKey,
  groupOf,
  isReady,
  jobRef,
  type Allocation,
  type Evaluation,
  type NodeRef,
} from '../../model/cluster';
import { unique } from '../../model/collections';
import { digest } from '../../model/digest';
import { warning } from '../../model/finding';
import { isListed } from '../../planner/rules';
import { awaitEvaluation } from '../evaluations';
import type { Reporter } from '../reporter';
import { atDeadline, type RunSpec } from '../run-spec';
import type { Waits } from '../waits';
import type { GroupRef } from './health-targets';
import { HEALTH_REMEDY } from './pacing';

interface Uses {
  readonly spec: RunSpec;
  readonly nomad: Nomad;
  readonly view: View;
  readonly clock: Clock;
  readonly batching: Batching;
  readonly health: Health;
  readonly records: RunRecords;
  readonly reporter: Reporter;
  readonly waits: Waits;
}

/** So that a node's record stays within its size. */
const MOST_REMEMBERED = 40;
/** Nomad's own, for a job with no `update` block. */
const DEFAULT_MIN_HEALTHY_MS = 10_000;

const CLIENT_ASKED = { times: 15, everyMs: 60 };

const markOf = ({ job, group }: GroupRef): string => digest([job, group], 6);

/** An uncordon does not always bring system jobs back, and an evaluation does. */
export async function recallSystemJobs({
  nomad,
  view,
  records,
}: Pick<Uses, 'nomad' | 'view' | 'records'>): Promise<void> {
  const jobs = unique([...records.targets.values()].map((target) => target.job));
  await view.loadJobs(jobs);
  const system = jobs.flatMap((key) => view.job(key) ?? []).filter((job) => job.type === 'system' && !job.stopped);
  // A client that returns itself may not ask for one.
  await eachAtOnce(system, (job) => nomad.evaluate(job).catch(ignoring((error) => error.denied)));
}

export class SystemJobs {
  /** Nodes that return at the same time share their evaluations. */
  private readonly evaluators = new Map<string, () => Promise<Evaluation | undefined>>();

  constructor(private readonly use: Uses) {}

  /** Before they are stopped. One that is ailing on this node is not waited for later. */
  async remember(node: NodeRef, allocations: readonly Allocation[]): Promise<void> {
    const { view, health, records, spec } = this.use;
    const serving = await eachAtOnce(allocations, async (allocation) => {
      const group = groupOf(view.job(allocation.job), allocation.group);
      await records.raiseTarget({ job: allocation.job, group: allocation.group, scope: spec.scope, healthy: 0 });
      return group && (await health.of(allocation, group)).state === 'healthy' ? [markOf(allocation)] : [];
    });
    if (spec.manifest.kind === 'drain' || serving.flat().length === 0) return;
    await records.update(node, (record) => ({
      ...record,
      systemJobs: unique([...(record.systemJobs ?? []), ...serving.flat()]).slice(0, MOST_REMEMBERED),
    }));
  }

  /** Calls them back to a reopened node. Gives those that were healthy on it, and so must be again. */
  async callBack(node: NodeRef): Promise<GroupRef[]> {
    const { view, records, reporter, spec } = this.use;
    const { policy } = spec;
    const own = [...records.targets.values()].filter((target) => target.healthy === 0 && target.scope === spec.scope);
    await view.loadJobs(own.map((target) => target.job));
    const met = own.filter(({ job }) => view.job(job)?.type === 'system' && !view.job(job)?.stopped);
    const isThere = (group: GroupRef): boolean => this.copyOn(node, group) !== undefined;
    if (met.some(isThere)) await view.confirmAllocationsOn(node);
    const evaluations = await eachAtOnce(met, async (group) => (isThere(group) ? undefined : this.evaluate(group.job)));
    const history = met.every(isThere) ? [] : await view.refreshAllocationsOn(node.id);

    return met.filter((group, i) => {
      const expected = records.of(node)?.systemJobs?.includes(markOf(group));
      if (!expected || policy.force || isListed(policy.ignoreUnhealthy, jobRef(group.job))) return false;
      const [latest] = history
        .filter((each) => each.job === group.job && each.group === group.group)
        .sort((a, b) => b.createIndex - a.createIndex);
      const placed = isThere(group) || latest?.wanted || latest?.clientStatus === 'failed';
      if (placed || /exhausted/.test(evaluations[i]?.failures.get(group.group) ?? '')) return true;
      const subject = subjectOf(node, group);
      const message = `the scheduler did not place ${subject} again; its constraints may no longer match the node`;
      reporter.addFinding(warning({ code: 'system-job-gone', subject, message }));
      return false;
    });
  }

  /** Until each has stayed healthy for its `min_healthy_time`. `onRunning` is called once all of them run. */
  async prove(node: NodeRef, groups: readonly GroupRef[], onRunning?: () => void): Promise<void> {
    const { clock, spec } = this.use;
    const deadline = clock.now() + spec.policy.deadline;
    const starting = new Set(groups);
    await eachAtOnce(groups, (group) => {
      const runs = (): unknown => starting.delete(group) && starting.size === 0 && onRunning?.();
      return allOf(this.proveOne(node, group, deadline, runs), this.askClient(node, group, onRunning && runs));
    });
  }

  /** A client may take a second to report a new task, and a slot would be idle for as long. */
  private async askClient(node: NodeRef, ref: GroupRef, onRunning?: () => unknown): Promise<void> {
    const { nomad, view, clock, batching, waits } = this.use;
    const [task, another] = groupOf(view.job(ref.job), ref.group)?.tasks ?? [];
    if (!onRunning || batching.crowded || !task || another) return;
    for (let asked = 0; asked < CLIENT_ASKED.times && !waits.signal.aborted; asked++) {
      await clock.sleep(CLIENT_ASKED.everyMs, waits.signal);
      const copy = this.copyOn(node, ref);
      if (copy && copy.clientStatus !== 'pending') return;
      if (copy && (await nomad.hasStarted(copy, task).catch(ignoring(() => true)))) return void onRunning();
    }
  }

  private async proveOne(node: NodeRef, ref: GroupRef, deadline: number, onRunning: () => unknown): Promise<void> {
    const { view, clock, health, waits, spec } = this.use;
    const subject = subjectOf(node, ref);
    /** A restart or another allocation starts the time afresh. */
    let streak: { readonly of: string; readonly until: number } | undefined;
    const everyMs = (): number => Math.min(CHECKS_FRESH_FOR_MS, (streak?.until ?? Infinity) - clock.now());
    // The deadline is for becoming healthy, and the job's own time comes on top.
    const until = deadline + (groupOf(view.job(ref.job), ref.group)?.minHealthyMs ?? DEFAULT_MIN_HEALTHY_MS);
    const late = await waits.until({ subject, keys: [node.id], everyMs, deadline: until, quiet: true }, async () => {
      const job = view.job(ref.job);
      const group = groupOf(job, ref.group);
      if (!group || job?.stopped || !isReady(view.nodes.get(node.id))) return undefined;
      const allocation = this.copyOn(node, ref);
      if (allocation?.clientStatus === 'running') onRunning();
      const condition = allocation && (await health.of(allocation, group));
      if (!condition || (condition.state !== 'healthy' && condition.state !== 'hidden')) {
        streak = undefined;
        return condition ? `it ${condition.why}` : 'it has failed, or has no room';
      }
      const of = `${allocation.id} ${allocation.restarts ?? 0}`;
      if (streak?.of !== of) streak = { of, until: clock.now() + (group.minHealthyMs ?? DEFAULT_MIN_HEALTHY_MS) };
      return clock.now() >= streak.until ? undefined : 'it has yet to stay healthy for its min_healthy_time';
    });
    if (late) atDeadline(spec.policy, subject, late, HEALTH_REMEDY);
    onRunning();
  }

  private copyOn(node: NodeRef, { job, group }: GroupRef): Allocation | undefined {
    return this.use.view.allocationsOn(node.id).find((each) => each.wanted && each.job === job && each.group === group);
  }

  private evaluate(job: string): Promise<Evaluation | undefined> {
    const { nomad, batching } = this.use;
    const next =
      this.evaluators.get(job) ??
      batching.shared(async () => awaitEvaluation(this.use, jobRef(job), await nomad.evaluate(jobRef(job))));
    this.evaluators.set(job, next);
    return next();
  }
}

const subjectOf = (node: NodeRef, { job, group }: GroupRef): string => `${groupKey(job, group)} on ${node.name}`;
