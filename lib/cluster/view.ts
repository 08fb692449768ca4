import { uniq } from 'es-toolkit';
import { changes, type Change } from '../clients/event-stream';
import { ApiError } from '../clients/http';
import { refOf, type JobDocument } from '../clients/job-document';
import { summarizeJob } from '../clients/job-summary';
import type { Nomad } from '../clients/nomad';
import type { NodeDetails } from '../clients/replies';
import { Bell, coalesce, eachAtOnce } from '../model/async';
import type { Batching } from '../model/batching';
import type { Clock } from '../model/clock';
import {
  allocationsOnAll,
  hasEnded,
  isOfMaintenanceJob,
  isParkedJobId,
  jobKey,
  jobRef,
  type Allocation,
  type Evaluation,
  type Node,
  type NodeFacts,
  type NodeRef,
} from '../model/cluster';
import { Mirror } from './mirror';
import { skeletonOf } from './stand-in';

/** Somebody needs the nodes that a wide cordon keeps closed. */
export interface Disturbance {
  readonly kind: 'blocked' | 'system-job';
  readonly job: string;
}

const STREAM_OPENS_WITHIN_MS = 2000;
const STREAM_QUIET_MS = 200;
const LARGE_WAVE_WAITS_MS = 1000;
const VERSIONS_FRESH_FOR_MS = 10_000;
const AUDIT_EVERY_MS = 5000;
/** Far longer than any answer can be on its way. */
const FORGET_EVERY_MS = 10 * 60_000;
const DENIED_STREAM_RETRY_MS = 60_000;
/** A client's longest `kill_timeout` by default, and the time that it takes to hear of a purge. */
const LEAST_STOP_MS = 30_000;
const STOP_MARGIN_MS = 5000;
/** Above this many nodes, one list is cheaper than a read of each. */
const READS_PER_LIST = 50;

const isOurs = (job: string): boolean => isParkedJobId(jobRef(job).jobId);

/** Keeps the mirror true: by lists, then by one event stream, and by lists again whenever that is broken. */
export class View extends Mirror {
  onDisturbance?: (disturbance: Disturbance) => void;
  /** Told once if the token may not have events. */
  onStreamDenied?: (error: ApiError) => void;
  /** Until when each node may still run tasks whose allocations Nomad has forgotten, as it does those of a purged job. */
  readonly unseenTasksUntil = new Map<string, number>();
  /** How long the copies of each job may take to stop. It outlasts the job. */
  private readonly stopTimes = new Map<string, number>();
  private readonly skeletons = new Map<string, JobDocument>();
  private readonly jobReads = new Map<string, Promise<void>>();
  private readonly versionsRead = new Map<string, { readonly state: string; readonly at: number }>();
  private readonly detailed = new Set<string>();
  /** The latest of each system job and maintenance job, whose evaluations a run waits for. */
  private readonly evaluations = new Map<string, Evaluation>();
  private readonly audit: Bell;
  private readonly hearAllocations: () => Promise<boolean>;
  private readonly hearNodes: () => Promise<boolean>;
  private heardUpTo = 0;
  private heardAt = 0;
  private streaming = false;
  private streamDenied = false;
  /** A reload makes up for the breaks before it. */
  private streamBreaks = 0;
  private breaksMadeUp = 0;

  constructor(
    private readonly nomad: Nomad,
    private readonly clock: Clock,
    private readonly batching: Batching,
  ) {
    super();
    this.audit = new Bell(clock);
    this.hearAllocations = batching.shared(async () => this.catchUp(await nomad.allocationsIndex()));
    this.hearNodes = batching.shared(async () => this.catchUp(await nomad.nodesIndex()));
    this.onVanished = ({ nodeId, job }) => {
      const until = clock.now() + Math.max(LEAST_STOP_MS, this.stopTimes.get(job) ?? 0) + STOP_MARGIN_MS;
      this.unseenTasksUntil.set(nodeId, Math.max(until, this.unseenTasksUntil.get(nodeId) ?? 0));
    };
  }

  /** Whether every change is being heard of. */
  get current(): boolean {
    return this.streaming && this.streamBreaks === this.breaksMadeUp;
  }

  /**
   * Whether the stream has told of every change up to `index`. One small request for a table's index then stands in for
   * a read of each job or node, which a large wave cannot afford. It waits for as long as events keep coming.
   */
  private async catchUp(index: number): Promise<boolean> {
    // In a large wave, the reads that follow a miss cost far more than a longer wait.
    const until = this.batching.manyInFlight ? this.clock.now() + LARGE_WAVE_WAITS_MS : 0;
    while (this.heardUpTo < index && this.clock.now() < Math.max(until, this.heardAt + STREAM_QUIET_MS)) {
      await this.clock.sleep(STREAM_QUIET_MS / 10);
    }
    return this.current && this.heardUpTo >= index;
  }

  latestEvaluation(job: string): Evaluation | undefined {
    return this.evaluations.get(job);
  }

  override markPurged(job: string): void {
    super.markPurged(job);
    this.evaluations.delete(job);
  }

  skeleton(job: string): JobDocument | undefined {
    return this.skeletons.get(job);
  }

  readonly loadNodes = coalesce(async (): Promise<void> => {
    const before = new Map(this.nodes);
    for (const node of await this.nomad.nodes()) {
      this.putNode(node, 'list');
      before.delete(node.id);
    }
    for (const [id, node] of before) if (this.nodes.get(id) === node) this.removeNode(id);
  });

  async loadWork(): Promise<void> {
    const before = this.allocations.all().filter((allocation) => !isOfMaintenanceJob(allocation));
    const active = [...this.deployments.values()].filter((deployment) => deployment.active);
    // A later list is taken in at once, or a copy that has ended would count beside its replacement.
    const early = before.length === 0 ? (each: Allocation): void => this.putAllocation(each, 'list') : undefined;
    const [allocations, deployments] = await Promise.all([
      this.nomad.allocations(early),
      this.nomad.activeDeployments(),
    ]);
    if (!early) this.replaceAllocations(before, allocations, 'list');
    for (const deployment of deployments) this.putDeployment(deployment);
    const stillActive = new Set(deployments.map((deployment) => deployment.id));
    await eachAtOnce(
      active.filter(({ id }) => !stillActive.has(id)),
      ({ job }) => this.refreshDeployment(job),
    );
  }

  /** Reads each job once; events keep it true from then on. */
  async loadJobs(keys: Iterable<string>): Promise<void> {
    await eachAtOnce(new Set(keys), (key) => {
      const read = this.jobReads.get(key) ?? this.refreshJob(key).then(() => undefined);
      this.jobReads.set(key, read);
      return read;
    });
  }

  loadJobsOn(nodes: readonly NodeRef[]): Promise<void> {
    const work = allocationsOnAll(this, nodes, (each) => !isOfMaintenanceJob(each));
    return this.loadJobs(work.map((allocation) => allocation.job));
  }

  async refreshJob(key: string): Promise<JobDocument | undefined> {
    const document = await this.nomad.job(jobRef(key));
    if (document) this.takeJob(document);
    else if (this.jobs.delete(key)) this.notify(key);
    return document;
  }

  async refreshDeployment(job: string): Promise<void> {
    const deployment = await this.nomad.latestDeployment(jobRef(job));
    if (deployment) this.putDeployment(deployment);
    else if (this.deployments.delete(job)) this.notify(job);
  }

  async refreshNode(id: string): Promise<NodeDetails | undefined> {
    const details = await this.nomad.node(id);
    // Meta and attributes are too large to keep for a fleet.
    const lean = details && { ...details, Meta: undefined, Attributes: undefined };
    if (lean) this.putNode(lean, 'read');
    else this.removeNode(id);
    return details;
  }

  async factsOf(id: string): Promise<NodeFacts | undefined> {
    return this.nodes.get(id)?.facts ?? (await this.refreshNode(id))?.facts;
  }

  /** No event tells which version a copy has after an update in place. */
  async refreshVersions(job: string): Promise<void> {
    await this.refreshJob(job);
    await this.refreshAllocationsOf(job);
    await this.refreshDeployment(job);
  }

  /** For a caller that asks often, and that an old answer only makes more careful. */
  async refreshVersionsAtTimes(job: string): Promise<void> {
    const known = this.versionsRead.get(job);
    const state = `${this.job(job)?.version} ${this.deployment(job)?.status}`;
    if (known?.state === state && this.clock.now() - known.at < VERSIONS_FRESH_FOR_MS) return;
    this.versionsRead.set(job, { state, at: this.clock.now() });
    await this.refreshAllocationsOf(job);
  }

  /** Afterwards the mirror has these nodes as they were when it was called, or later. */
  async confirmNodes(nodes: readonly NodeRef[]): Promise<void> {
    const many = this.batching.manyInFlight || nodes.length > READS_PER_LIST;
    if (many && this.current && (await this.hearNodes())) return;
    if (nodes.length > Math.max(READS_PER_LIST, this.nodes.size / 20)) await this.loadNodes();
    else await eachAtOnce(nodes, ({ id }) => this.refreshNode(id));
  }

  async confirmNode(ref: NodeRef): Promise<Node | undefined> {
    await this.confirmNodes([ref]);
    return this.nodes.get(ref.id);
  }

  /** Likewise. Gives those that have not ended. */
  async confirmAllocationsOn({ id }: NodeRef): Promise<Allocation[]> {
    if (this.batching.manyInFlight && this.current && (await this.hearAllocations())) return this.allocationsOn(id);
    return (await this.refreshAllocationsOn(id)).filter((allocation) => !hasEnded(allocation));
  }

  /** Gives Nomad's own answer, ended allocations included. */
  async refreshAllocationsOn(nodeId: string): Promise<Allocation[]> {
    const before = this.allocationsOn(nodeId);
    const answer = await this.nomad.allocationsOn(nodeId);
    this.replaceAllocations(before, answer, 'read');
    return answer;
  }

  async refreshAllocationsOf(job: string): Promise<void> {
    const before = this.allocationsWithEndedOf(job);
    this.replaceAllocations(before, await this.nomad.allocationsOf(jobRef(job)), 'read');
  }

  /** Makes sure of a job's allocations. The list hides a task that restarts beside others, so that takes a read once. */
  async confirmAllocationsOf(job: string): Promise<void> {
    const known = this.detailed.has(job) || this.job(job)?.groups.every((group) => (group.tasks?.length ?? 1) === 1);
    const heard = this.current && (await this.hearAllocations());
    if (!heard || !known) await this.refreshAllocationsOf(job);
    if (!heard) await this.catchUpOn(job);
    this.detailed.add(job);
  }

  /** A stream that is behind may have missed a new count or version too, and the copies are judged by those. */
  private async catchUpOn(job: string): Promise<void> {
    const before = this.job(job)?.version ?? -1;
    // In a large wave it is often a little behind, so there a job is read only if a copy shows a newer version.
    const isNewer = ({ jobVersion = -1 }: Allocation): boolean => jobVersion > before;
    if (this.batching.manyInFlight && !this.allocationsOf(job).some(isNewer)) return;
    await this.refreshJob(job);
    if (this.job(job)?.version !== before) await this.refreshDeployment(job);
  }

  /** Resolves once the mirror is loaded, and keeps it true until `signal` aborts. */
  async follow(signal: AbortSignal): Promise<void> {
    // The stream opens first, so that no change falls between it and the lists.
    void this.stream(await this.nomad.nodesIndex(), signal);
    signal.addEventListener('abort', () => (this.audit.ring(), this.audit.silence()));
    await this.audit.wait(STREAM_OPENS_WITHIN_MS);
    this.audit.silence();
    await this.reload();
    void this.keepAuditing(signal);
  }

  private async stream(from: number, signal: AbortSignal): Promise<void> {
    for (let index = from; !signal.aborted;) {
      let restMs = 1000;
      try {
        for await (const batch of changes(this.nomad.http, index, signal)) {
          if (!this.streaming) this.setStreaming(true);
          for (const change of batch) {
            this.apply(change);
            index = change.index;
          }
          this.heardUpTo = index;
          this.heardAt = this.clock.now();
          // Whoever waits then looks once at many changes.
          await this.batching.gather(STREAM_QUIET_MS / 2);
        }
      } catch (error) {
        // Lists stand in until it is open again.
        if (error instanceof ApiError && error.denied && !this.nomad.http.renewToken())
          restMs = this.deniedStream(error);
      }
      if (this.streaming) this.setStreaming(false);
      await this.clock.sleep(restMs, signal);
    }
  }

  private deniedStream(error: ApiError): number {
    if (!this.streamDenied) this.onStreamDenied?.(error);
    this.streamDenied = true;
    return DENIED_STREAM_RETRY_MS;
  }

  private setStreaming(streaming: boolean): void {
    this.streaming = streaming;
    if (!streaming) return;
    this.streamBreaks++;
    this.audit.ring();
  }

  /** Nomad sends no event for what it deletes, so what is being waited for is also read, slowly and in turn. */
  private async keepAuditing(signal: AbortSignal): Promise<void> {
    for (let turn = 0, forgotAt = this.clock.now(); !signal.aborted; turn++) {
      if (this.clock.now() - forgotAt > FORGET_EVERY_MS) {
        this.forgetOld();
        forgotAt = this.clock.now();
      }
      // A break is short, but a denial lasts for the whole run.
      const listsEveryMs = (1000 + this.allocations.size / 10) * (this.streamDenied ? 3 : 1);
      await this.audit.wait(this.current ? AUDIT_EVERY_MS : listsEveryMs);
      if (signal.aborted) return;
      const keys = [...this.listeners.keys()];
      const key = keys[turn % keys.length];
      try {
        if (!this.current) await this.reload();
        else if (key) await (key.includes('/') ? this.refreshAllocationsOf(key) : this.refreshAllocationsOn(key));
      } catch {
        // The run's own requests report a lasting failure.
        this.streamBreaks++;
      }
    }
  }

  protected override forgetOld(): void {
    super.forgetOld();
    const { stopTimes, skeletons, jobReads, versionsRead, detailed, evaluations } = this;
    for (const byJob of [stopTimes, skeletons, jobReads, versionsRead, detailed, evaluations]) {
      for (const job of byJob.keys()) if (!this.jobs.has(job) && this.isUnused(job)) byJob.delete(job);
    }
    for (const [id, until] of this.unseenTasksUntil) if (until < this.clock.now()) this.unseenTasksUntil.delete(id);
  }

  private async reload(): Promise<void> {
    const { streamBreaks } = this;
    const [blocked] = await Promise.all([this.nomad.blockedEvaluations(), this.loadNodes(), this.loadWork()]);
    for (const [job, id] of this.blocked) if (!blocked.some((each) => each.id === id)) this.blocked.delete(job);
    for (const evaluation of blocked) this.takeEvaluation(evaluation);
    this.jobReads.clear();
    this.detailed.clear();
    const watched = [...this.listeners.keys()].filter((key) => key.includes('/'));
    const system = this.systemJobs().map((job) => job.key);
    await this.loadJobs(uniq([...watched, ...system]).filter((key) => !isOurs(key)));
    // The list leaves out the tasks' states, which tell how maintenance work went.
    await eachAtOnce(watched.filter(isOurs), (key) => this.refreshAllocationsOf(key));
    const draining = [...this.listeners.keys()].filter((key) => this.nodes.get(key)?.draining);
    await eachAtOnce(draining, (id) => this.refreshNode(id));
    this.breaksMadeUp = streamBreaks;
  }

  private apply({ index, removed, node, allocation, job, deployment, evaluation }: Change): void {
    if (node && removed) this.removeNode(node.id);
    else if (node) this.putNode(node, 'read');
    if (deployment) this.putDeployment(deployment);
    if (evaluation) this.takeEvaluation(evaluation);
    // Older versions tell of a purge only by its evaluation.
    const key = job ? this.takeJob(job, index) : evaluation?.job;
    if (key && removed && !isOurs(key)) {
      this.inBackground(this.refreshJob(key).then(() => this.refreshAllocationsOf(key)));
    }
    if (allocation) {
      this.putAllocation(isParkedJobId(allocation.jobId) ? { ...allocation, jobType: 'sysbatch' } : allocation, 'read');
      if (this.allocations.get(allocation.id)?.jobType === '') this.inBackground(this.loadJobs([allocation.job]));
    }
  }

  private inBackground(read: Promise<unknown>): void {
    read.catch(() => this.streamBreaks++);
  }

  private takeJob(document: JobDocument, eventIndex?: number): string {
    const ref = refOf(document);
    if (isParkedJobId(ref.jobId)) return jobKey(ref);
    const job = summarizeJob(document);
    const known = this.jobs.get(job.key);
    if (!this.putJob(job)) return job.key;
    this.stopTimes.set(
      job.key,
      Math.max(this.stopTimes.get(job.key) ?? 0, ...job.groups.map((each) => each.stopMs ?? 0)),
    );
    if (job.type === 'service') this.skeletons.set(job.key, skeletonOf(document));
    const updated = known ? job.specIndex > known.specIndex : job.specIndex === eventIndex;
    if (job.type === 'system' && updated && !job.stopped) this.onDisturbance?.({ kind: 'system-job', job: job.key });
    return job.key;
  }

  private takeEvaluation(evaluation: Evaluation): void {
    const { id, job, status } = evaluation;
    const awaited = isOurs(job) ? !this.purged.has(job) : this.jobs.get(job)?.type === 'system';
    if (awaited && status !== 'pending') {
      this.evaluations.set(job, evaluation);
      this.notify(job);
    }
    const known = this.blocked.get(job) === id;
    if (known && status !== 'blocked') this.blocked.delete(job);
    if (known || status !== 'blocked' || isOurs(job)) return;
    this.blocked.set(job, id);
    this.notify(job);
    this.onDisturbance?.({ kind: 'blocked', job });
  }
}
