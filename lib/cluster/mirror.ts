import {
  ruleKey,
  hasEnded,
  isBatch,
  isOfMaintenanceJob,
  isService,
  type Allocation,
  type Copies,
  type Deployment,
  type Evaluation,
  type Job,
  type Node,
  type Snapshot,
  type NodeRule,
  type PlacementFailure,
} from '../model/cluster';
import { Recent } from '../model/recent';
import { AllocationIndex } from './allocation-index';

/** Lists leave fields out, so they replace only what is older than they are. */
export type HeardBy = 'list' | 'read';

/** It is given the allocation that has changed or gone, if that is the news. */
type Listener = (allocation?: Allocation) => void;

/** The cluster as last heard of. News may come in any order: the higher Raft index wins. */
export class Mirror implements Snapshot {
  readonly nodes = new Map<string, Node>();
  /** Told of a node that was cordoned, and is not any more. */
  onOpened?: (node: Node) => void;
  /** Told of each allocation that has come, changed or gone. */
  readonly allocationListeners = new Set<(before: Allocation | undefined, now: Allocation | undefined) => void>();
  protected readonly allocations = new AllocationIndex((allocation) => this.isOnReadyNode(allocation));
  protected readonly jobs = new Map<string, Job>();
  protected readonly deployments = new Map<string, Deployment>();
  protected readonly listeners = new Map<string, Set<Listener>>();
  /** Told of an allocation that Nomad has deleted before it was seen to end. */
  protected onVanished?: (allocation: Allocation) => void;
  /** So that a slow answer cannot bring an ended allocation back. */
  private readonly endedAtIndex = new Recent<number>();
  /** Stops of ours that the scheduler has yet to act on. */
  private readonly awaitingScheduler = new Set<string>();
  protected readonly purged = new Recent<true>();
  /** The evaluation that waits for room, by job. */
  protected readonly blocked = new Map<string, Evaluation>();
  /** The last copy of each service that failed or was lost. */
  private readonly casualties = new Map<string, Allocation>();
  /** The IDs of the nodes that fail a rule, by its key. A node that has joined since is not among them. */
  protected readonly ruledOut = new Map<string, ReadonlySet<string>>();
  private readonly systemJobKeys = new Set<string>();
  private readonly setJobKeys = new Set<string>();
  private readonly readingJobKeys = new Set<string>();
  private readonly unready = new Set<string>();
  private readonly idsByName = new Map<string, Set<string>>();

  get schedulerIsBehind(): boolean {
    return this.awaitingScheduler.size > 0;
  }

  /** Quicker than a look at the node, in a fleet where nearly all are. */
  isOnReadyNode({ nodeId }: Allocation): boolean {
    return this.unready.size === 0 || !this.unready.has(nodeId);
  }

  unreadyNodes(): Node[] {
    return [...this.unready].flatMap((id) => this.nodes.get(id) ?? []);
  }

  allocation(id: string): Allocation | undefined {
    return this.allocations.get(id);
  }

  nodesNamed(name: string): Node[] {
    return [...(this.idsByName.get(name) ?? [])]
      .flatMap((id) => this.nodes.get(id) ?? [])
      .filter((n) => n.name === name);
  }

  failsRule(nodeId: string, rule: NodeRule): boolean {
    return this.ruledOut.get(ruleKey(rule))?.has(nodeId) ?? false;
  }

  allocationsOn(nodeId: string): Allocation[] {
    return this.allocations.liveOn(nodeId);
  }

  allocationsOf(job: string): Allocation[] {
    return this.allocations.liveOf(job);
  }

  copiesOf(job: string, group: string): Copies {
    return this.allocations.copiesOf(job, group);
  }

  /** With the ended ones, for a maintenance job. */
  allocationsWithEndedOf(job: string): Allocation[] {
    return this.allocations.allOf(job);
  }

  job(key: string): Job | undefined {
    return this.jobs.get(key);
  }

  deployment(job: string): Deployment | undefined {
    return this.deployments.get(job);
  }

  isBlocked(job: string): boolean {
    return this.blocked.has(job);
  }

  /** Why the scheduler has found no place for a copy. */
  placementFailure(job: string, group: string): PlacementFailure | undefined {
    return this.blocked.get(job)?.failures.get(group);
  }

  lastCasualty(job: string): Allocation | undefined {
    return this.casualties.get(job);
  }

  /** Whether any job but ours waits for room. */
  get anyBlocked(): boolean {
    return this.blocked.size > 0;
  }

  placedJobs(): string[] {
    return this.allocations.jobs();
  }

  jobsInSets(): Job[] {
    return [...this.setJobKeys].flatMap((key) => this.jobs.get(key) ?? []);
  }

  readingJobs(): Job[] {
    return [...this.readingJobKeys].flatMap((key) => this.jobs.get(key) ?? []);
  }

  systemJobs(): Job[] {
    return [...this.systemJobKeys].flatMap((key) => this.jobs.get(key) ?? []).filter((job) => job.type === 'system');
  }

  /** A key is a node's ID or a job's key. Gives the function that ends it. */
  listen(keys: readonly string[], listener: Listener): () => void {
    for (const key of keys) this.listeners.set(key, (this.listeners.get(key) ?? new Set()).add(listener));
    return () => {
      for (const key of keys) {
        this.listeners.get(key)?.delete(listener);
        if (this.listeners.get(key)?.size === 0) this.listeners.delete(key);
      }
    };
  }

  /** Notes a stop that Nomad has accepted, ahead of its event. */
  markLeaving(id: string): void {
    const known = this.allocations.get(id);
    if (known?.wanted) this.store({ ...known, wanted: false, leaving: true }, known);
    if (this.allocations.get(id)?.leaving) this.awaitingScheduler.add(id);
  }

  /** For a maintenance job, whose ID is never used again. */
  markPurged(job: string): void {
    this.purged.set(job, true);
    for (const allocation of this.allocationsWithEndedOf(job)) this.removeAllocation(allocation);
  }

  /** On a busy cluster, what has ended would pile up for as long as a process runs. */
  protected forgetOld(): void {
    this.endedAtIndex.age();
    this.purged.age();
    for (const { key, type, stopped } of this.jobs.values()) {
      // A service without copies may still be owed some.
      if (this.isUnused(key) && (stopped || (type !== 'service' && type !== 'system'))) this.jobs.delete(key);
    }
    const isGone = (job: string): boolean => !this.jobs.has(job) && this.isUnused(job);
    for (const { job, active } of this.deployments.values()) if (!active && isGone(job)) this.deployments.delete(job);
    for (const keys of [this.systemJobKeys, this.setJobKeys, this.readingJobKeys])
      for (const job of keys) if (isGone(job)) keys.delete(job);
    for (const job of this.casualties.keys()) if (isGone(job)) this.casualties.delete(job);
    for (const id of this.unready) if (!this.nodes.has(id) && !this.allocations.hasAnyOn(id)) this.unready.delete(id);
    for (const name of this.idsByName.keys()) if (this.nodesNamed(name).length === 0) this.idsByName.delete(name);
  }

  protected isUnused(job: string): boolean {
    return !this.allocations.anyOf(job) && !this.listeners.has(job);
  }

  protected notify(key: string, allocation?: Allocation): void {
    this.listeners.get(key)?.forEach((listener) => listener(allocation));
  }

  protected putNode(node: Node, source: HeardBy): void {
    const known = this.nodes.get(node.id);
    if (!supersedes(node, known, source)) return;
    this.nodes.set(node.id, node);
    this.setReady(node.id, node.status === 'ready');
    if (node.name !== known?.name)
      this.idsByName.set(node.name, (this.idsByName.get(node.name) ?? new Set<string>()).add(node.id));
    if (node.eligible && known?.eligible === false) this.onOpened?.(node);
    if (node.modifyIndex !== known?.modifyIndex || node.drainHasDeadline !== known.drainHasDeadline) {
      this.notify(node.id);
    }
  }

  protected removeNode(id: string): void {
    this.setReady(id, false);
    if (this.nodes.delete(id)) this.notify(id);
  }

  protected putAllocation(news: Allocation, source: HeardBy): void {
    const known = this.allocations.get(news.id);
    // An event has no version, so a list of the same age still tells something.
    const addsVersion =
      known && news.modifyIndex <= known.modifyIndex && known.jobVersion === undefined && news.jobVersion !== undefined;
    if (addsVersion) this.store({ ...known, jobVersion: news.jobVersion }, known, false);
    if (known ? !supersedes(news, known, source) : this.isOver(news)) return;
    const sibling = known ?? this.allocations.anyOf(news.job);
    const key = sibling?.job ?? news.job;
    const { cpu, memory } = news.memory === 0 && known ? known : news;
    // A stop cannot be taken back, so news that does not show ours is from before it.
    const stopped = Boolean(known?.leaving) && news.wanted;
    const allocation: Allocation = Object.assign(news, {
      // Equal strings are shared, since a large fleet would hold each many times.
      id: known?.id ?? news.id,
      job: key,
      jobId: sibling?.jobId ?? news.jobId,
      nodeId: known?.nodeId ?? this.nodes.get(news.nodeId)?.id ?? news.nodeId,
      jobType: news.jobType || known?.jobType || this.jobs.get(key)?.type || (sibling?.jobType ?? ''),
      jobVersion: news.jobVersion ?? known?.jobVersion ?? this.jobs.get(key)?.version,
      wanted: news.wanted && !stopped,
      leaving: news.leaving || stopped,
      cpu,
      memory,
    });
    if (hasEnded(allocation) && !isOfMaintenanceJob(allocation)) {
      this.endedAtIndex.set(allocation.id, allocation.modifyIndex);
      if (known?.wanted && isService(allocation) && allocation.clientStatus !== 'complete')
        this.casualties.set(key, allocation);
      if (known) this.removeAllocation(known);
    } else this.store(allocation, known, allocation.modifyIndex !== known?.modifyIndex);
  }

  /** Takes in a complete answer. What was known `before` the question, and is not in the answer, is gone. */
  protected replaceAllocations(before: readonly Allocation[], answer: readonly Allocation[], source: HeardBy): void {
    for (const allocation of answer) this.putAllocation(allocation, source);
    if (before.length === 0) return;
    const present = new Set(answer.map((allocation) => allocation.id));
    for (const old of before) {
      if (present.has(old.id) || this.allocations.get(old.id) !== old) continue;
      // A list also leaves out what has ended, as it may have if it was stopped or is batch work.
      if (!isOfMaintenanceJob(old) && (source === 'read' || (old.wanted && !isBatch(old)))) this.onVanished?.(old);
      this.removeAllocation(old);
    }
  }

  protected putJob(job: Job): boolean {
    const known = this.jobs.get(job.key);
    if (known && known.specIndex > job.specIndex) return false;
    this.jobs.set(job.key, job);
    if (job.type === 'system') this.systemJobKeys.add(job.key);
    if (job.groups.some(({ terms }) => terms?.set)) this.setJobKeys.add(job.key);
    if (job.groups.some(({ reading }) => reading)) this.readingJobKeys.add(job.key);
    for (const allocation of this.allocationsWithEndedOf(job.key)) {
      if (!allocation.jobType) this.store({ ...allocation, jobType: job.type }, allocation);
    }
    if (job.specIndex !== known?.specIndex) this.notify(job.key);
    return true;
  }

  protected putDeployment(deployment: Deployment): void {
    const known = this.deployments.get(deployment.job);
    const index = known?.id === deployment.id ? 'modifyIndex' : 'createIndex';
    if (known && known[index] >= deployment[index]) return;
    this.deployments.set(deployment.job, deployment);
    this.notify(deployment.job);
  }

  private isOver({ id, job, modifyIndex }: Allocation): boolean {
    return modifyIndex <= (this.endedAtIndex.get(id) ?? -1) || this.purged.has(job);
  }

  private store(allocation: Allocation, known: Allocation | undefined, changed = true): void {
    this.allocations.put(allocation);
    if (known?.leaving && !allocation.leaving) this.awaitingScheduler.delete(allocation.id);
    if (changed) this.announce(allocation, known, allocation);
  }

  private removeAllocation(allocation: Allocation): void {
    this.allocations.remove(allocation);
    this.awaitingScheduler.delete(allocation.id);
    this.announce(allocation, allocation, undefined);
  }

  private announce(allocation: Allocation, before?: Allocation, now?: Allocation): void {
    for (const listener of this.allocationListeners) listener(before, now);
    this.notify(allocation.nodeId, allocation);
    this.notify(allocation.job, allocation);
  }

  private setReady(id: string, ready: boolean): void {
    if (ready !== this.unready.has(id)) return;
    if (ready) this.unready.delete(id);
    else this.unready.add(id);
    this.allocations.reclassifyOn(id);
  }
}

function supersedes(news: { modifyIndex: number }, known: { modifyIndex: number } | undefined, by: HeardBy): boolean {
  return !known || news.modifyIndex > known.modifyIndex || (news.modifyIndex === known.modifyIndex && by === 'read');
}
