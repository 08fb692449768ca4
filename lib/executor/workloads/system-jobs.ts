// System jobs stop with a node, and are called back to it.
import { uniq } from 'es-toolkit';
import { ignoring } from '../../clients/http';
import type { Health } from '../../cluster/health';
import { CHECKS_FRESH_FOR_MS } from '../../cluster/live-checks';
import { eachAtOnce } from '../../model/async';
import {
  type Allocation,
  type Group,
  groupOf,
  type Job,
  jobRef,
  type NodeFacts,
  type NodeRef,
  type Snapshot,
} from '../../model/cluster';
import { digest } from '../../model/digest';
import type { NodeRecord } from '../../model/node-record';
import { isListed } from '../../planner/globs';
import { awaitEvaluation } from '../evaluations';
import type { RunKit } from '../kit';
import type { GroupRef } from './health-targets';

interface Uses extends RunKit {
  readonly health: Health;
}

/** So that a node's record stays within its size. */
const MOST_REMEMBERED = 40;
const CALL_AGAIN_MS = 5000;
const CLIENT_ASKED = { times: 15, everyMs: 60 };

const groupDigest = ({ job, group }: GroupRef): string => digest([job, group], 6);

export const copyOn = (snapshot: Snapshot, { id }: NodeRef, job: Job, group: Group): Allocation | undefined =>
  snapshot.allocationsOn(id).find((each) => each.wanted && each.job === job.key && each.group === group.name);

/** Gives nothing if that is not known. */
export const hasPlugin = (facts: NodeFacts | undefined, { nodePlugin }: Group): boolean | undefined =>
  !nodePlugin || facts?.plugins.includes(nodePlugin);

/** An uncordon does not always bring system jobs back, and an evaluation does. */
export async function evaluateSystemJobs({
  nomad,
  view,
  records,
}: Pick<Uses, 'nomad' | 'view' | 'records'>): Promise<void> {
  const jobs = uniq([...records.targets.values()].map((target) => target.job));
  await view.loadJobs(jobs);
  const system = jobs.flatMap((key) => view.job(key) ?? []).filter((job) => job.type === 'system' && !job.stopped);
  // A client that returns itself may not ask for one.
  await eachAtOnce(system, (job) => nomad.evaluate(job).catch(ignoring((error) => error.denied)));
}

export class SystemJobs {
  /** The groups that the run has met, by the digests that nodes' records have of them. */
  private readonly met = new Map<string, GroupRef>();
  /** Nodes that return at the same time share their evaluations. */
  private readonly evaluators = new Map<string, () => Promise<unknown>>();
  private readonly calledAt = new Map<string, number>();

  constructor(private readonly use: Uses) {}

  /** Reads those that earlier processes met. */
  async load(): Promise<void> {
    const { view, records, terms } = this.use;
    const own = [...records.targets.values()].filter((target) => target.healthy === 0 && target.scope === terms.scope);
    await view.loadJobs(own.map((target) => target.job));
    for (const target of own) if (view.job(target.job)?.type === 'system') this.met.set(groupDigest(target), target);
  }

  /** Before they are stopped. One that is ailing on this node is not waited for later. */
  async remember(node: NodeRef, allocations: readonly Allocation[]): Promise<void> {
    const { view, records, terms } = this.use;
    const marks = await eachAtOnce(allocations, async (allocation) => {
      const ref = { job: allocation.job, group: allocation.group };
      await records.raiseTarget({ ...ref, scope: terms.scope, healthy: 0 });
      this.met.set(groupDigest(ref), ref);
      return (await this.isServing(allocation)) ? [groupDigest(ref)] : [];
    });
    if (!terms.provesNodes || marks.flat().length === 0) return;
    const systemIndex = Math.max(...view.systemJobs().map((job) => job.specIndex));
    await records.update(node, (record) => ({
      ...record,
      systemJobs: uniq([...(record.systemJobs ?? []), ...marks.flat()]).slice(0, MOST_REMEMBERED),
      systemIndex: record.systemIndex ?? systemIndex,
    }));
  }

  /** Those that must run on a node. Nomad places none on one that is cordoned. */
  expectedOn({ id, systemJobs = [] }: NodeRecord): { job: Job; group: Group }[] {
    const { view, terms } = this.use;
    if (systemJobs.length === 0 || !view.nodes.get(id)?.eligible) return [];
    return this.running(systemJobs.flatMap((mark) => this.met.get(mark) ?? [])).filter(
      ({ job }) => !isListed(terms.policy.ignoreUnhealthy, job),
    );
  }

  /** Calls them back to a reopened node. */
  async evaluateFor(node: NodeRef): Promise<void> {
    const { view } = this.use;
    await view.loadJobs([...this.met.values()].map(({ job }) => job));
    const met = this.running([...this.met.values()]);
    const absent = (): Job[] => met.filter(({ job, group }) => !copyOn(view, node, job, group)).map(({ job }) => job);
    if (absent().length < met.length) await view.confirmAllocationsOn(node);
    await eachAtOnce(uniq(absent()), ({ key }) => this.evaluate(key));
    if (absent().length > 0) await view.confirmAllocationsOn(node);
  }

  /** What kept it from a node may have passed, as when the CSI plugin of its volume has started since. */
  async evaluateAgain({ key }: Job): Promise<void> {
    if (this.use.clock.now() - (this.calledAt.get(key) ?? -Infinity) >= CALL_AGAIN_MS) await this.evaluate(key);
  }

  /** Asks the node's client, which may take a second to report a new task. Gives `false` if that does not tell. */
  async haveStarted(record: NodeRecord): Promise<boolean> {
    const { nomad, view, clock, batching, waits } = this.use;
    const started = await eachAtOnce(this.expectedOn(record), async ({ job, group }) => {
      const [task, another] = group.tasks ?? [];
      for (let asked = 0; task && !another && !batching.manyInFlight && asked < CLIENT_ASKED.times; asked++) {
        await clock.sleep(CLIENT_ASKED.everyMs, waits.signal);
        const copy = copyOn(view, record, job, group);
        if (waits.signal.aborted || (copy && copy.clientStatus !== 'pending')) return copy?.clientStatus === 'running';
        if (copy && (await nomad.hasStarted(copy, task).catch(ignoring(() => true)))) return true;
      }
      return false;
    });
    return started.length > 0 && started.every(Boolean);
  }

  private async isServing(allocation: Allocation): Promise<boolean> {
    const { view, clock, health, waits } = this.use;
    const group = groupOf(view.job(allocation.job), allocation.group);
    if (!group) return false;
    let { state } = await health.of(allocation, group);
    if (state === 'unproven' && !allocation.restarting) {
      // One look that fails must not excuse it for good.
      await clock.sleep(CHECKS_FRESH_FOR_MS, waits.signal);
      ({ state } = await health.of(allocation, group));
    }
    if (state !== 'healthy' && state !== 'hidden' && !(allocation.restarting && allocation.toldToRestart)) return false;
    return !group.nodePlugin || Boolean(hasPlugin(await view.factsOf(allocation.nodeId), group));
  }

  /** Without those that their owners have stopped or removed. */
  private running(refs: readonly GroupRef[]): { job: Job; group: Group }[] {
    return refs.flatMap((ref) => {
      const job = this.use.view.job(ref.job);
      const group = groupOf(job, ref.group);
      return job?.type === 'system' && group && group.count > 0 && !job.stopped ? { job, group } : [];
    });
  }

  private evaluate(job: string): Promise<unknown> {
    const { nomad, clock, batching } = this.use;
    this.calledAt.set(job, clock.now());
    const next =
      this.evaluators.get(job) ??
      batching.shared(async () => awaitEvaluation(this.use, jobRef(job), await nomad.evaluate(jobRef(job))));
    this.evaluators.set(job, next);
    return next();
  }
}
