import { uniq } from 'es-toolkit';
import type { Change } from '../clients/event-stream';
import { ignoring } from '../clients/http';
import { refOf, type JobDocument } from '../clients/job-document';
import { jobsThatMayRead } from '../clients/job-services';
import { summarizeJob } from '../clients/job-summary';
import type { Nomad } from '../clients/nomad';
import type { NodeDetails } from '../clients/replies';
import { coalesce, eachAtOnce } from '../model/async';
import type { Batching } from '../model/batching';
import type { Clock } from '../model/clock';
import {
  allocationsOnAll,
  hasEnded,
  isOfMaintenanceJob,
  isParkedJobId,
  isService,
  isSystem,
  jobKey,
  jobRef,
  ruleKey,
  writesToNode,
  type Allocation,
  type Evaluation,
  type Group,
  type Job,
  type Node,
  type NodeFacts,
  type NodeRef,
  type NodeRule,
} from '../model/cluster';
import { Follower } from './follower';
import { Mirror } from './mirror';
import { ruledOutBy } from './ruled-out';
import { skeletonOf } from './stand-in';

/** Somebody needs the nodes that a wide cordon keeps closed. */
export interface Disturbance {
  readonly kind: 'blocked' | 'system-job';
  readonly job: string;
}

const VERSIONS_FRESH_FOR_MS = 10_000;
const RULES_FRESH_FOR_MS = 10_000;
/** A client's longest `kill_timeout` by default, and the time that it takes to hear of a purge. */
const LEAST_STOP_MS = 30_000;
const STOP_MARGIN_MS = 5000;
/** Above this many nodes, one list is cheaper than a read of each. */
const READS_PER_LIST = 50;

/** Where Nomad cannot search the templates, at most this many jobs are read for them. */
const MOST_READ_FOR_TEMPLATES = 100;

const isOurs = (job: string): boolean => isParkedJobId(jobRef(job).jobId);

const isInSet = (job: Job): boolean => job.groups.some(({ terms }) => terms?.set);

/** Shares one read for each key. A failure is not kept. */
function readOnce<T>(reads: Map<string, Promise<T>>, key: string, read: () => Promise<T>): Promise<T> {
  const known = reads.get(key);
  if (known) return known;
  const result = read();
  reads.set(key, result);
  result.catch(() => reads.get(key) === result && reads.delete(key));
  return result;
}

/** The mirror, with what fills it: Nomad's lists, single reads and events. */
export class View extends Mirror {
  readonly follower: Follower;
  onDisturbance?: (disturbance: Disturbance) => void;
  /** Whether any job that it has read has one. */
  hasMigratingDisks = false;
  /** Until when each node may still run tasks whose allocations Nomad has forgotten, as it does those of a purged job. */
  readonly unseenTasksUntil = new Map<string, number>();
  /** The namespaces with sets whose jobs the token may not list. */
  readonly unlisted = new Set<string>();
  /** Each node's ended allocations with migrating disks, as of its last read. */
  readonly legacies = new Map<string, Allocation[]>();
  /** How long the copies of each job may take to stop. It outlasts the job. */
  private readonly stopTimes = new Map<string, number>();
  private readonly skeletons = new Map<string, JobDocument>();
  private readonly jobReads = new Map<string, Promise<unknown>>();
  private readonly namespaceReads = new Map<string, Promise<void>>();
  private readonly readerSearches = new Map<string, Promise<void>>();
  private readonly versionsRead = new Map<string, { readonly state: string; readonly at: number }>();
  private readonly ruleReads = new Map<string, { readonly read: Promise<unknown>; readonly at: number }>();
  private readonly detailed = new Set<string>();
  /** The latest of each system job and maintenance job, whose evaluations a run waits for. */
  private readonly evaluations = new Map<string, Evaluation>();
  private readonly hearAllocations: () => Promise<boolean>;
  private readonly hearNodes: () => Promise<boolean>;

  constructor(
    private readonly nomad: Nomad,
    private readonly clock: Clock,
    private readonly batching: Batching,
  ) {
    super();
    const followed = {
      take: this.take.bind(this),
      reload: this.reload.bind(this),
      audit: this.audit.bind(this),
      forgetOld: this.forgetOld.bind(this),
      countAllocations: (): number => this.allocations.size,
    };
    this.follower = new Follower({ nomad, clock, batching, followed });
    this.hearAllocations = batching.shared(async () => {
      const [index, covers] = await Promise.all([nomad.allocationsIndex(), this.follower.coversNamespaces()]);
      return covers && this.follower.catchUp(index);
    });
    this.hearNodes = batching.shared(async () => this.follower.catchUp(await nomad.nodesIndex()));
    this.onVanished = ({ nodeId, job }) => {
      const until = clock.now() + Math.max(LEAST_STOP_MS, this.stopTimes.get(job) ?? 0) + STOP_MARGIN_MS;
      this.unseenTasksUntil.set(nodeId, Math.max(until, this.unseenTasksUntil.get(nodeId) ?? 0));
    };
  }

  /** Whether every change is being heard of. */
  get current(): boolean {
    return this.follower.current;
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
    const listed: Allocation[] = [];
    // A later list is taken in at once, or a copy that has ended would count beside its replacement.
    const take = (each: Allocation): unknown =>
      before.length === 0 ? this.putAllocation(each, 'list') : listed.push(each);
    const [, deployments] = await Promise.all([this.nomad.forEachAllocation(take), this.nomad.activeDeployments()]);
    this.replaceAllocations(before, listed, 'list');
    for (const deployment of deployments) this.putDeployment(deployment);
    const stillActive = new Set(deployments.map((deployment) => deployment.id));
    await eachAtOnce(
      active.filter(({ id }) => !stillActive.has(id)),
      ({ job }) => this.refreshDeployment(job),
    );
  }

  /** Reads each job once; events keep it true from then on. */
  async loadJobs(keys: Iterable<string>): Promise<void> {
    await eachAtOnce(new Set(keys), (key) => readOnce(this.jobReads, key, () => this.refreshJob(key)));
  }

  async loadJobsOn(nodes: readonly NodeRef[]): Promise<void> {
    const work = allocationsOnAll(this, nodes, (each) => !isOfMaintenanceJob(each));
    const keys = new Set(work.map((allocation) => allocation.job));
    await this.loadJobs(keys);
    const services = [...keys].flatMap((key) => this.job(key) ?? []).filter(({ type }) => type === 'service');
    const withData = services.flatMap((job) => job.groups.filter(writesToNode));
    if (withData.some(({ rules }) => rules?.length)) await this.loadRulesOf(withData);
    if (services.some(isInSet)) await this.loadSetsOf(services);
    // Nomad's own services are read only in their namespace.
    const reach = services.flatMap(({ namespace, groups }) =>
      groups.flatMap(({ registers = [] }) => registers.map(({ provider }) => (provider === 'nomad' ? namespace : '*'))),
    );
    if (reach.length > 0)
      await eachAtOnce(reach.includes('*') ? ['*'] : new Set(reach), (each) => this.loadReadersIn(each));
  }

  async loadRulesOf(groups: readonly Group[]): Promise<void> {
    await eachAtOnce(
      groups.flatMap(({ rules = [] }) => rules),
      (rule) => this.loadRule(rule),
    );
  }

  async loadSetsOf(jobs: readonly Job[]): Promise<void> {
    await eachAtOnce(new Set(jobs.filter(isInSet).map((job) => job.namespace)), (each) => this.loadServicesIn(each));
  }

  /** Those that are loaded. */
  services(): Job[] {
    return [...this.jobs.values()].filter(({ type }) => type === 'service');
  }

  /** From now on this stands for the registered version, if there is one. Only for a view that follows no events. */
  supposeJob(document: JobDocument): Job {
    const job = summarizeJob(document);
    this.jobs.delete(job.key);
    this.deployments.delete(job.key);
    this.jobReads.set(this.takeJob(document), Promise.resolve());
    return this.job(job.key) ?? job;
  }

  supposeCopies(job: string, copies: readonly Allocation[]): void {
    this.replaceAllocations(this.allocationsOf(job), copies, 'read');
  }

  /** Once, since events tell of later jobs. It costs nothing where every job that runs is loaded already. */
  private loadReadersIn(namespace: string): Promise<void> {
    const load = async (): Promise<void> => {
      const running = this.allocations.all().filter((each) => isService(each) || isSystem(each));
      const inReach = running.filter((each) => namespace === '*' || each.namespace === namespace);
      const unread = uniq(inReach.map(({ job }) => job)).filter((job) => !this.jobs.has(job));
      const found = unread.length > 1 ? await jobsThatMayRead(this.nomad.http, namespace) : undefined;
      await this.loadJobs(found ? unread.filter((job) => found.has(job)) : unread.slice(0, MOST_READ_FOR_TEMPLATES));
    };
    return this.readerSearches.get('*') ?? readOnce(this.readerSearches, namespace, load);
  }

  /** A member of a set may have no copy that runs, and then only the list of jobs shows it. */
  private loadServicesIn(namespace: string): Promise<void> {
    const load = async (): Promise<void> => {
      const ids = await this.nomad.serviceIds(namespace).catch(ignoring(({ denied }) => denied));
      if (!ids) this.unlisted.add(namespace);
      const running = this.allocations.all().filter((each) => isService(each) && each.namespace === namespace);
      await this.loadJobs([
        ...(ids ?? []).map((jobId) => jobKey({ namespace, jobId })),
        ...running.map(({ job }) => job),
      ]);
    };
    return readOnce(this.namespaceReads, namespace, load);
  }

  /** A node's meta can change at any time. */
  private async loadRule(rule: NodeRule): Promise<void> {
    const key = ruleKey(rule);
    const now = this.clock.now();
    if (now - (this.ruleReads.get(key)?.at ?? -Infinity) > RULES_FRESH_FOR_MS) {
      const read = ruledOutBy(this.nomad, rule, [...this.nodes.keys()]).then((ids) => this.ruledOut.set(key, ids));
      this.ruleReads.set(key, { read, at: now });
      read.catch(() => this.ruleReads.delete(key));
    }
    await this.ruleReads.get(key)?.read;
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
  async refreshCopyVersionsIfStale(job: string): Promise<void> {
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
    return this.readAllocationsOn({ id });
  }

  /** Nomad's own word, however large the wave: for what a task or a verdict rests on. */
  async readAllocationsOn({ id }: Pick<NodeRef, 'id'>): Promise<Allocation[]> {
    return (await this.refreshAllocationsOn(id)).filter((allocation) => !hasEnded(allocation));
  }

  /** Gives Nomad's own answer, ended allocations included. */
  async refreshAllocationsOn(nodeId: string): Promise<Allocation[]> {
    const before = this.allocationsOn(nodeId);
    const answer = await this.nomad.allocationsOn(nodeId);
    this.replaceAllocations(before, answer, 'read');
    const legacies = answer.filter(({ legacy }) => legacy);
    if (legacies.length > 0) this.legacies.set(nodeId, legacies);
    else this.legacies.delete(nodeId);
    return answer;
  }

  /** Likewise. */
  async refreshAllocationsOf(job: string): Promise<Allocation[]> {
    const before = this.allocationsWithEndedOf(job);
    const answer = await this.nomad.allocationsOf(jobRef(job));
    this.replaceAllocations(before, answer, 'read');
    return answer;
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

  protected override forgetOld(): void {
    super.forgetOld();
    const { stopTimes, skeletons, jobReads, versionsRead, detailed, evaluations } = this;
    for (const byJob of [stopTimes, skeletons, jobReads, versionsRead, detailed, evaluations]) {
      for (const job of byJob.keys()) if (!this.jobs.has(job) && this.isUnused(job)) byJob.delete(job);
    }
    for (const [id, until] of this.unseenTasksUntil) if (until < this.clock.now()) this.unseenTasksUntil.delete(id);
  }

  private async reload(): Promise<void> {
    const [blocked] = await Promise.all([this.nomad.blockedEvaluations(), this.loadNodes(), this.loadWork()]);
    for (const [job, { id }] of this.blocked) if (!blocked.some((each) => each.id === id)) this.blocked.delete(job);
    for (const evaluation of blocked) this.takeEvaluation(evaluation);
    this.jobReads.clear();
    this.namespaceReads.clear();
    this.readerSearches.clear();
    this.detailed.clear();
    const watched = [...this.listeners.keys()].filter((key) => key.includes('/'));
    const system = this.systemJobs().map((job) => job.key);
    await this.loadJobs(uniq([...watched, ...system]).filter((key) => !isOurs(key)));
    // The list leaves out the tasks' states, which tell how maintenance work went.
    await eachAtOnce(watched.filter(isOurs), (key) => this.refreshAllocationsOf(key));
    const draining = [...this.listeners.keys()].filter((key) => this.nodes.get(key)?.draining);
    await eachAtOnce(draining, (id) => this.refreshNode(id));
  }

  private async audit(turn: number): Promise<void> {
    const keys = [...this.listeners.keys()];
    const key = keys[turn % keys.length];
    if (key) await (key.includes('/') ? this.refreshAllocationsOf(key) : this.refreshAllocationsOn(key));
  }

  private take({ index, removed, node, allocation, job, deployment, evaluation }: Change): void {
    if (node && removed) this.removeNode(node.id);
    else if (node) this.putNode(node, 'read');
    if (deployment) this.putDeployment(deployment);
    if (evaluation) this.takeEvaluation(evaluation);
    // Older versions tell of a purge only by its evaluation.
    const key = job ? this.takeJob(job, index) : evaluation?.job;
    if (key && removed && !isOurs(key)) {
      this.refreshJob(key)
        .then(() => this.refreshAllocationsOf(key))
        .catch(this.follower.noteBreak);
    }
    if (allocation) {
      this.putAllocation(isParkedJobId(allocation.jobId) ? { ...allocation, jobType: 'sysbatch' } : allocation, 'read');
      if (this.allocations.get(allocation.id)?.jobType === '')
        this.loadJobs([allocation.job]).catch(this.follower.noteBreak);
    }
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
    this.hasMigratingDisks ||= job.groups.some(({ disk }) => disk === 'migrating');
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
    const known = this.blocked.get(job)?.id === id;
    if (known && status !== 'blocked') this.blocked.delete(job);
    if (known || status !== 'blocked' || isOurs(job)) return;
    this.blocked.set(job, evaluation);
    this.notify(job);
    this.onDisturbance?.({ kind: 'blocked', job });
  }
}
