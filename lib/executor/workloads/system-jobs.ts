// System jobs stop with a node, and are called back to it.
import { group as groupBy } from 'd3-array';
import { once, uniq, uniqBy } from 'es-toolkit';
import { ignoring } from '../../clients/http';
import type { NodeDetails } from '../../clients/replies';
import type { Health } from '../../cluster/health';
import { CHECKS_FRESH_FOR_MS } from '../../cluster/live-checks';
import { eachAtOnce } from '../../model/async';
import {
  type Allocation,
  type Group,
  groupKey,
  groupOf,
  type Job,
  type JobGroup,
  jobRef,
  type NodeFacts,
  type NodeRef,
  type NodeRule,
  type Snapshot,
} from '../../model/cluster';
import { usualLifeMs } from '../../model/crashes';
import { warning } from '../../model/finding';
import type { NodeRecord } from '../../model/node-record';
import { isListed } from '../../planner/globs';
import { breaksRule } from '../../planner/places';
import { mayRunOn } from '../../planner/room';
import { awaitEvaluation } from '../evaluations';
import type { RunKit } from '../kit';
import type { GroupRef, HealthTargets } from './health-targets';
import { groupDigest, markOf, marksOf, readMark, storeMarks } from './marks';

interface Uses extends RunKit {
  readonly health: Health;
  readonly targets: HealthTargets;
}

/** A group that must run on a node. */
export interface Expected extends JobGroup {
  /** Set if its copy kept ending by itself before the run: how long each run lasted. */
  readonly lifeMs?: number;
}

const CALL_AGAIN_MS = 5000;
const CLIENT_ASKED = { times: 15, everyMs: 60 };

const namesOneMachine = ({ target, operand }: NodeRule): boolean =>
  target.includes('.unique.') && ['=', '==', 'is', 'set_contains_any'].includes(operand);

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
  private readonly pasts = new Map<string, Promise<ReadonlyMap<string, Allocation[]>>>();
  private readonly calledAt = new Map<string, number>();

  constructor(private readonly use: Uses) {}

  /** Reads those that earlier processes met. */
  async load(): Promise<void> {
    const { view, records, terms } = this.use;
    const own = [...records.targets.values()].filter((target) => target.healthy === 0 && target.scope === terms.scope);
    await view.loadJobs(own.map((target) => target.job));
    for (const target of own) if (view.job(target.job)?.type === 'system') this.met.set(groupDigest(target), target);
  }

  /** A job's copies by node, ended ones too. It reads them once, after which the mirror also has their restarts. */
  pastOf(job: string): Promise<ReadonlyMap<string, Allocation[]>> {
    const past =
      this.pasts.get(job) ??
      this.use.view.refreshAllocationsOf(job).then((all) => groupBy(all, ({ nodeId }) => nodeId));
    this.pasts.set(job, past);
    return past;
  }

  /** Before they are stopped. A node is not held to one that is ailing on it, or that could never come back to it. */
  async remember(node: NodeRef, allocations: readonly Allocation[]): Promise<void> {
    const { view, clock, records, terms } = this.use;
    const readNode = once(() => view.refreshNode(node.id));
    const found = await eachAtOnce(allocations, async (allocation) => {
      const ref = { job: allocation.job, group: allocation.group };
      await records.raiseTarget({ ...ref, scope: terms.scope, healthy: 0 });
      this.met.set(groupDigest(ref), ref);
      if (!terms.provesNodes) return [];
      if (allocation.restarts === undefined) await this.pastOf(ref.job);
      const copy = view.allocation(allocation.id) ?? allocation;
      const lifeMs = usualLifeMs(copy, clock.date());
      const serves = (lifeMs && copy.restarting) || (await this.isServing(copy));
      return serves && (await this.canReturn(copy, readNode)) ? [markOf(ref, lifeMs)] : [];
    });
    if (found.flat().length === 0) return;
    // The first mark of a group stands, so that what our own job did to it is never taken for its habit.
    const marks = uniqBy([...marksOf(records, records.of(node) ?? {}), ...found.flat()], (mark) => readMark(mark).id);
    const systemJobs = await storeMarks(records, marks);
    const systemIndex = Math.max(...view.systemJobs().map((job) => job.specIndex));
    await records.update(node, (record) => ({ ...record, systemJobs, systemIndex: record.systemIndex ?? systemIndex }));
  }

  /** Those that must run on a node. Nomad places none on one that is cordoned. */
  expectedOn(record: NodeRecord): Expected[] {
    const { view, records, terms } = this.use;
    if (!record.systemJobs?.length || !view.nodes.get(record.id)?.eligible) return [];
    return marksOf(records, record).flatMap((mark) => {
      const { id, lifeMs } = readMark(mark);
      const ref = this.met.get(id);
      const [found] = ref ? this.running([ref]) : [];
      return found && !isListed(terms.policy.ignoreUnhealthy, found.job) ? { lifeMs, ...found } : [];
    });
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
    const { view, clock, health, waits, targets } = this.use;
    const group = groupOf(view.job(allocation.job), allocation.group);
    // One with a `schedule` may be outside its hours by then.
    if (!group || group.pauses) return false;
    let { state } = await health.of(allocation, group);
    if (state === 'unproven' && !allocation.restarting) {
      // One look that fails must not excuse it for good.
      await clock.sleep(CHECKS_FRESH_FOR_MS, waits.signal);
      ({ state } = await health.of(allocation, group));
    }
    const wasRestarted = (allocation.restarting && allocation.toldToRestart) || (await targets.hasServed(allocation));
    if (state !== 'healthy' && state !== 'hidden' && !wasRestarted) return false;
    return !group.nodePlugin || Boolean(hasPlugin(await view.factsOf(allocation.nodeId), group));
  }

  /** Nomad leaves a copy on a node that has ceased to suit it, but places no new one there. It warns if so. */
  private async canReturn(copy: Allocation, readNode: () => Promise<NodeDetails | undefined>): Promise<boolean> {
    const { view, terms, reporter } = this.use;
    const [found] = this.running([copy]);
    const node = view.nodes.get(copy.nodeId);
    if (!found || !node || !terms.policy.drains) return true;
    const { rules = [] } = found.group;
    const details = rules.length > 0 ? await readNode() : undefined;
    const isReplaced = terms.manifest.kind === 'maintenance' && terms.manifest.job.replacedBy !== undefined;
    const barred = rules.some(
      (rule) => (details && breaksRule(details, rule)) || (isReplaced && namesOneMachine(rule)),
    );
    if (!barred && mayRunOn(found.job, node)) return true;
    const subject = `${groupKey(copy.job, copy.group)} on ${node.name}`;
    const message = `Nomad will not place ${subject} again, since the job's constraints do not allow it`;
    reporter.addFinding(warning({ code: 'system-job-gone', subject, message }));
    return false;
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
